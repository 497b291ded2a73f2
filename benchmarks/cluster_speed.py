"""One task folder, with its tests, in real pods: beside Harbor, and beside pods that only start Python.

Usage: cluster_speed.py [TRIALS ROUNDS CONCURRENCY...]. With those, it leaves out the regrade.
"""

import json
import resource
import sys
import tempfile
import time
import uuid
from pathlib import Path

import regrade_speed
from measuring import in_turns
from peers import HARBOR

from harness import image
from harness.cluster import eventually, start_cluster
from harness.evaluations import Team
from harness.node import REGISTRY
from harness.registry import PASSWORD, USERNAME, real_registry
from harness.release import GIT_URL, TRIALS, Release, registry_login
from harness.skills import KNOWS_FACT, cases, harbor_task, skill_files, write_files
from skilltrial.suite import read_suite

COUNT, ROUNDS, *CONCURRENCIES = map(int, sys.argv[1:] or (96, 3, 8, 32))
RESOURCES = {"requests": {"cpu": "10m"}}
TASK_IMAGE = f"{REGISTRY}/task:1"
DAEMONS = ("containerd", "kubelet", "kube-apiserver", "etcd", "kube-scheduler", "kube-controller-manager")
SERVICES = ("skilltrial_operator", "skilltrial_gateway")
# The control groups also count the processes that have ended.
NODE_CPU = """
import contextlib, json, pathlib, sys
(group,), programs = pathlib.Path("/sys/fs/cgroup").glob("*cpuacct*"), dict.fromkeys(sys.argv[1:], 0)
for process in pathlib.Path("/proc").glob("[0-9]*"):
    with contextlib.suppress(OSError):
        words, fields = (process / "cmdline").read_text().split("\\0"), (process / "stat").read_text().split(")")[-1]
        for name in programs.keys() & {words[0], *(words[2:3] if "-m" in words else ())}:
            programs[name] += sum(map(int, fields.split()[11:13])) / 100
groups = [int((folder / "cpuacct.usage").read_text()) / 1e9 for folder in (group, group / "kubepods")]
print(json.dumps([*groups, *programs.values()]))
"""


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
    """As Harbor does, it runs the task as root in the task's image. The tests get a second pod.

    The oracle runs the solution in one arm only, so half of the trials are spared its one line.
    """
    source, sandbox = {"git": {"url": f"{GIT_URL}/task.git"}}, sandbox or {"profile": "root"}
    method = {"agents": [{"name": "oracle"}], "attempts": COUNT // 2, "sandbox": sandbox, "fresh": True}
    team.submit(name, skill=source, budget={"concurrency": concurrency}, **method)
    (result,) = team.wait(name, seconds=900)["results"]
    assert (result["pairs"], result["score"]) == (COUNT // 2, {"with": 1, "without": 0}), result


def ours_in_the_trial_image(*arguments):
    """That image has the runner already, so a pod has one container."""
    ours(*arguments, image="default")


def ours_without_tests(team, task, name, concurrency):
    """Not the same work: the judge checks the file, so a trial is one pod."""
    files = skill_files(cases(COUNT // 2, assertions=[KNOWS_FACT | {"file": "code.txt"}]))
    agents = [{"name": "command:echo 4711 > code.txt"}]
    team.submit(name, files, agents=agents, fresh=True, budget={"concurrency": concurrency})
    (result,) = team.wait(name, seconds=900)["results"]
    assert (result["pairs"], result["score"]) == (COUNT // 2, {"with": 1, "without": 1}), result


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
    """So far, by who has used them. The machine's remainder is the kernel's threads, or other work."""
    user, nice, system, _, _, *interrupts = map(int, Path("/proc/stat").read_text().split()[1:8])
    counts = cluster.run_on_node(sys.executable, "-I", "-c", NODE_CPU, *DAEMONS, *SERVICES).stdout
    node, pods, *programs = json.loads(counts)
    daemons, services = programs[: len(DAEMONS)], programs[len(DAEMONS) :]
    commands = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    return {
        "commands": commands,
        **dict(zip(SERVICES, services, strict=True)),
        "other processes in pods": pods - sum(services),
        "runc, shims and CNI": node - pods - sum(daemons),
        **dict(zip(DAEMONS, daemons, strict=True)),
        "the machine's remainder": (user + nice + system + sum(interrupts)) / 100 - node - commands,
    }


def measure(release, task, work, concurrency):
    """Trials a second, then the milliseconds of CPU for each, in the order of `cpu_seconds`."""

    def containers():
        return len(release.cluster.run_on_node("pgrep", "-f", "^containerd-shim|/containerd-shim").stdout.split())

    team, at_rest = Team(release.cluster, "default"), containers()
    before, began = cpu_seconds(release.cluster), time.monotonic()
    work(team, task, f"speed-{uuid.uuid4().hex[:8]}", concurrency)
    rate = COUNT / (time.monotonic() - began)
    used = [1000 * (seconds - before[name]) / COUNT for name, seconds in cpu_seconds(release.cluster).items()]
    team.kubectl("delete", "jobs,skillevaluations,pods", "--all")
    eventually(lambda: containers() <= at_rest)
    return rate, *used


def compare(release, task, concurrency):
    works = (harbor, ours, ours_in_the_trial_image, ours_without_tests, bare_pods)
    figures = in_turns(ROUNDS, *(lambda work=work: measure(release, task, work, concurrency) for work in works))
    names = list(cpu_seconds(release.cluster))
    print(f"concurrency {concurrency}, {COUNT} trials:")
    for work, (rate, *parts) in zip(works, figures, strict=True):
        used = dict(zip(names, (part.median for part in parts), strict=True))
        ratio, total = rate.ratio_to(figures[0][0]), sum(used.values())
        print(f"  {work.__name__}: {rate.median:.2f}/s, {ratio}; CPU a trial {total:.0f} ms:")
        print("   ", "; ".join(f"{name} {milliseconds:.0f}" for name, milliseconds in used.items()))
    driver = figures[0][1 + names.index("commands")]
    for work in (ours, ours_without_tests):
        operator = figures[works.index(work)][1 + names.index("skilltrial_operator")]
        print(f"  Harbor's driver over the operator's CPU, {work.__name__}: {driver.ratio_to(operator)}")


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
