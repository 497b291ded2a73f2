"""Trials in real pods, from apply to graded result, beside Harbor and beside pods that only start Python."""

import json
import resource
import tempfile
import time
import uuid
from pathlib import Path

import regrade_speed
from measuring import medians
from peers import HARBOR

from harness.cluster import eventually, start_cluster
from harness.evaluations import Team
from harness.release import Release
from harness.skills import KNOWS_FACT, cases, harbor_task, skill_files, write_files

TRIALS, ROUNDS = 96, 3
RESOURCES = {"requests": {"cpu": "10m"}}


def bare_pods(release, team, name, concurrency):
    container = {"name": "bare", "image": team.cluster.image, "command": ["python3", "-c", ""], "resources": RESOURCES}
    pod = {"containers": [container], "restartPolicy": "Never", "automountServiceAccountToken": False}
    spec = {"completions": TRIALS, "parallelism": concurrency, "template": {"spec": pod}}
    metadata = {"name": name, "namespace": team.namespace}
    team.cluster.apply({"apiVersion": "batch/v1", "kind": "Job", "metadata": metadata, "spec": spec})
    team.kubectl("wait", f"job/{name}", "--for=condition=Complete", "--timeout=10m")


def ours(release, team, name, concurrency):
    files = skill_files(cases(TRIALS // 2, assertions=[KNOWS_FACT | {"file": "code.txt"}]))
    team.submit(name, files, agents=[{"name": "command:echo 4711 > code.txt"}], budget={"concurrency": concurrency})
    (result,) = team.wait(name, seconds=600)["results"]
    assert (result["pairs"], result["score"]) == (TRIALS // 2, {"with": 1, "without": 1})


def harbor(release, team, name, concurrency):
    cluster, files = team.cluster, {path.removeprefix("evals/harbor/"): text for path, text in harbor_task().items()}
    del files["write/environment/skills/demo/SKILL.md"]
    files["write/solution/solve.sh"] = "#!/bin/bash\nmkdir -p /app; echo 4711 > /app/code.txt"
    files["write/tests/test.sh"] = "#!/bin/bash\n" + files["write/tests/test.sh"]
    files["write/environment/Dockerfile"] = "FROM scratch"
    files["write/task.toml"] += (
        f'[environment]\ndocker_image = "{cluster.image}"\ncpus = 1\nmemory_mb = 128\nstorage_mb = 128\n'
    )
    container = {"securityContext": {"privileged": False, "runAsUser": 0}, "resources": RESOURCES}
    pod = json.dumps({"spec": {"containers": [container]}})
    settings = [f"namespace={team.namespace}", f"kubeconfig={cluster.state}/kubeconfig", f"pod_overrides={pod}"]
    with tempfile.TemporaryDirectory() as folder:
        write_files(Path(folder), files)
        quiet = ["env", "--chdir", folder, f"HOME={folder}", "HARBOR_TELEMETRY=0", "LITELLM_LOCAL_MODEL_COST_MAP=True"]
        work = ["-p", "write", "-a", "oracle", "-e", "ack", "-k", TRIALS, "-n", concurrency, "-y"]
        cluster.run(*quiet, HARBOR, "run", *work, *(f"--ek={setting}" for setting in settings))
        assert [path.read_text() for path in Path(folder).glob("jobs/*/*/verifier/reward.txt")] == ["1\n"] * TRIALS


def measure(release, work, concurrency):
    """Trials a second, and for each the milliseconds of CPU of what drives them: the operator, or Harbor's command."""

    def cpu_seconds():
        return release.usage("operator")[0] if work is ours else sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])

    team, before, began = Team(release.cluster, "default"), cpu_seconds(), time.monotonic()
    work(release, team, f"speed-{uuid.uuid4().hex[:8]}", concurrency)
    figures = TRIALS / (time.monotonic() - began), 1000 * (cpu_seconds() - before) / TRIALS
    team.kubectl("delete", "jobs,skillevaluations,pods", "--all")
    eventually(
        lambda: len(release.cluster.run_on_node("pgrep", "-f", "^containerd-shim|/containerd-shim").stdout.split()) <= 5
    )
    return figures


def compare(release, concurrency, rounds=ROUNDS):
    contenders = (lambda work=work: measure(release, work, concurrency) for work in (ours, harbor, bare_pods))
    (rate, cpu), (their_rate, their_cpu), (floor, _) = medians(rounds, *contenders)
    print(
        f"concurrency {concurrency}: {rate:.2f} trials/s, Harbor {their_rate:.2f}: {rate / their_rate:.2f}x;"
        f" bare pods {floor:.2f}/s; CPU a trial {cpu:.1f} ms, Harbor {their_cpu:.0f} ms: {their_cpu / cpu:.1f}x"
    )


if __name__ == "__main__":
    with start_cluster() as cluster:
        installed = Release(cluster)
        installed.values["concurrency"] = regrade_speed.CALLS_AT_ONCE
        installed.values["models"]["slow"] = regrade_speed.JUDGE
        installed.install()
        for slots in (8, 32):
            compare(installed, slots)
        regrade_speed.measure(installed)
