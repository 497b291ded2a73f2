"""One task folder, with its tests, in real pods: beside Harbor, and beside pods that only start Python.

Usage: cluster_speed.py [TRIALS ROUNDS CONCURRENCY...]. With those, it leaves out the regrade.
"""

import json
import resource
import sys
import tempfile
import time
import uuid
from collections import Counter
from pathlib import Path

import regrade_speed
from measuring import medians
from peers import HARBOR

from harness import image
from harness.cluster import eventually, start_cluster
from harness.evaluations import Team
from harness.node import REGISTRY
from harness.registry import PASSWORD, USERNAME, real_registry
from harness.release import GIT_URL, TRIALS, Release, registry_login
from harness.skills import harbor_task, write_files
from skilltrial.suite import read_suite

COUNT, ROUNDS, *CONCURRENCIES = map(int, sys.argv[1:] or (96, 3, 8, 32))
RESOURCES = {"requests": {"cpu": "10m"}}
TASK_IMAGE = f"{REGISTRY}/task:1"
PARTS = ("kubelet", "containerd", "kube-apiserver", "etcd", "kube-scheduler", "kube-controller")


def task_files():
    files = {path.removeprefix("evals/harbor/write/"): text for path, text in harbor_task().items()}
    settings = f'[environment]\ndocker_image = "{TASK_IMAGE}"\ncpus = 1\nmemory_mb = 128\nstorage_mb = 128\n'
    return files | {
        "task.toml": files["task.toml"] + settings,
        "environment/Dockerfile": f"FROM {TASK_IMAGE}\nWORKDIR /app\n",
        "solution/solve.sh": "#!/bin/bash\nmkdir -p /app; echo 4711 > /app/code.txt",
        "tests/test.sh": "#!/bin/bash\n" + files["tests/test.sh"],
    }


def push_image(cluster, task):
    """Neither contender builds or pulls: the node has the image, and the registry has it under our tag too."""
    (case,), login = read_suite(task, task).cases, f"{USERNAME}:{PASSWORD}"
    for name in (TASK_IMAGE, f"{REGISTRY}/trials/default:{case.container.build.content}"):
        cluster.run(*image.BUILDAH, "push", "--tls-verify=false", f"--creds={login}", image.BASE, name)
        cluster.run_on_node("ctr", "--namespace=k8s.io", "images", "pull", "--plain-http", f"--user={login}", name)


def bare_pods(team, task, name, concurrency):
    container = {"name": "bare", "image": TASK_IMAGE, "command": ["python3", "-c", ""], "resources": RESOURCES}
    pod = {"containers": [container], "restartPolicy": "Never", "automountServiceAccountToken": False}
    spec = {"completions": COUNT, "parallelism": concurrency, "template": {"spec": pod}}
    metadata = {"name": name, "namespace": team.namespace}
    team.cluster.apply({"apiVersion": "batch/v1", "kind": "Job", "metadata": metadata, "spec": spec})
    team.kubectl("wait", f"job/{name}", "--for=condition=Complete", "--timeout=10m")


def ours(team, task, name, concurrency, **sandbox):
    """As Harbor does, it runs the task as root in the task's image. The tests get a second pod."""
    source, sandbox = {"git": {"url": f"{GIT_URL}/task.git"}}, sandbox or {"profile": "root"}
    method = {"agents": [{"name": "oracle"}], "attempts": COUNT // 2, "sandbox": sandbox, "fresh": True}
    team.submit(name, skill=source, budget={"concurrency": concurrency}, **method)
    (result,) = team.wait(name, seconds=900)["results"]
    assert (result["pairs"], result["score"]) == (COUNT // 2, {"with": 1, "without": 0}), result


def ours_in_the_trial_image(*arguments):
    """That image has the runner already, so a pod has one container."""
    ours(*arguments, image="default")


def harbor(team, task, name, concurrency):
    container = {"securityContext": {"privileged": False, "runAsUser": 0}, "resources": RESOURCES}
    pod = json.dumps({"spec": {"containers": [container]}})
    settings = [f"namespace={team.namespace}", f"kubeconfig={team.cluster.state}/kubeconfig", f"pod_overrides={pod}"]
    with tempfile.TemporaryDirectory() as folder:
        quiet = ["env", "--chdir", folder, f"HOME={folder}", "HARBOR_TELEMETRY=0", "LITELLM_LOCAL_MODEL_COST_MAP=True"]
        work = ["-p", task, "-a", "oracle", "-e", "ack", "-k", COUNT, "-n", concurrency, "-y"]
        team.cluster.run(*quiet, HARBOR, "run", *work, *(f"--ek={setting}" for setting in settings))
        assert [path.read_text() for path in Path(folder).glob("jobs/*/*/verifier/reward.txt")] == ["1\n"] * COUNT


def cpu_seconds(cluster):
    """So far: of the whole machine, of this script's commands, and of the programs that outlast a trial."""
    user, nice, system, _, _, *interrupts = map(int, Path("/proc/stat").read_text().split()[1:8])
    ticks = Counter(all=user + nice + system + sum(interrupts))
    script = (
        'for each in /proc/[0-9]*; do echo "$(cat $each/stat) $(grep -aom1 "skilltrial_[a-z]*" $each/cmdline)"; done'
    )
    for line in cluster.run_on_node("sh", "-c", script).stdout.splitlines():
        program, _, rest = line.partition("(")[2].rpartition(")")
        fields = rest.split()
        if fields and (fields[-1] in ("skilltrial_operator", "skilltrial_gateway") or program in PARTS):
            ticks[program if program in PARTS else fields[-1]] += int(fields[11]) + int(fields[12])
    own = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    named = [ticks[name] / 100 for name in ("all", "skilltrial_operator", "skilltrial_gateway", *PARTS)]
    return [*named, own]


def measure(release, task, work, concurrency):
    """Trials a second, then the milliseconds of CPU for each, in the order of `cpu_seconds`."""

    def containers():
        return len(release.cluster.run_on_node("pgrep", "-f", "^containerd-shim|/containerd-shim").stdout.split())

    team, at_rest = Team(release.cluster, "default"), containers()
    before, began = cpu_seconds(release.cluster), time.monotonic()
    work(team, task, f"speed-{uuid.uuid4().hex[:8]}", concurrency)
    rate = COUNT / (time.monotonic() - began)
    used = [1000 * (now - then) / COUNT for now, then in zip(cpu_seconds(release.cluster), before, strict=True)]
    team.kubectl("delete", "jobs,skillevaluations,pods", "--all")
    eventually(lambda: containers() <= at_rest)
    return rate, *used


def compare(release, task, concurrency):
    works = (harbor, ours, ours_in_the_trial_image, bare_pods)
    figures = medians(ROUNDS, *(lambda work=work: measure(release, task, work, concurrency) for work in works))
    print(f"concurrency {concurrency}, {COUNT} trials:")
    for work, (rate, total, *parts) in zip(works, figures, strict=True):
        named = dict(zip(("operator", "gateway", *PARTS, "commands"), parts, strict=True))
        named["pods, their runtime and the rest"] = total - sum(parts)
        profile = ", ".join(f"{name} {milliseconds:.0f}" for name, milliseconds in named.items())
        print(f"  {work.__name__}: {rate:.2f}/s, {rate / figures[0][0]:.2f}x; CPU a trial {total:.0f} ms: {profile}")


def install(cluster):
    release = Release(cluster)
    registry = {"repository": f"http://{REGISTRY}/trials", "pullSecret": "registry"}
    release.values["sandbox"]["profiles"]["root"] = {"root": True, "userNamespace": "never", "registry": registry}
    release.values["concurrency"] = regrade_speed.CALLS_AT_ONCE
    release.values["models"]["slow"] = regrade_speed.JUDGE
    release.install()
    cluster.apply(registry_login(TRIALS))
    release.commit("task.git", task_files())
    return release


if __name__ == "__main__":
    with start_cluster() as cluster, tempfile.TemporaryDirectory() as scratch:
        installed, folder = install(cluster), write_files(Path(scratch, "task"), task_files())
        with cluster.on_its_network(), real_registry(REGISTRY, Path(scratch)):
            push_image(cluster, folder)
            for slots in CONCURRENCIES:
                compare(installed, folder, slots)
        if not sys.argv[1:]:
            regrade_speed.measure(installed)
