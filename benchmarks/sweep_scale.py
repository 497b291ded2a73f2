"""The operator's cost as a sweep grows, with only the kubelet and the trials' work simulated.

Usage: sweep_scale.py [SKILLSxTRIALS]...    The default is 50x100 500x100.
"""

import json
import re
import sys
import tempfile
import time
import uuid
from pathlib import Path

from harness.cluster import eventually, start_cluster
from harness.evaluations import Team
from harness.release import GIT_URL, NAME, SYSTEM, TRIALS, Release
from harness.skills import FACT, cases, catalog

SLOTS, CASES, KILL_AT = 128, 10, 0.9
WRITE = re.compile(
    r'^apiserver_request_total\{.*,resource="(pods|events|skill\w+)".*subresource="(\w*)"'
    r',verb="(POST|PUT|PATCH|DELETE)".*\} (\S+)',
    re.MULTILINE,
)


def api_writes(cluster):
    """By every client, but for the simulated kubelet's updates of pods."""
    counts = WRITE.findall(cluster.kubectl("get", "--raw", "/metrics"))
    return sum(float(count) for resource, part, _, count in counts if (resource, part) != ("pods", "status"))


def largest_status(*watched):
    events = (json.loads(line) for file in watched for line in Path(file.name).read_text().split("\n")[:-1])
    return max(len(json.dumps(event["object"].get("status"), separators=(",", ":"))) for event in events)


def measure(release, skills, trials_each):
    cluster, team, total = release.cluster, Team(release.cluster, "default"), skills * trials_each
    name = f"scale-{uuid.uuid4().hex[:6]}"  # The store may hold the trials of an earlier run.
    release.commit(name, catalog({f"{name}-{n}": (cases(CASES), FACT) for n in range(skills)}))
    cluster.kubectl("rollout", "restart", "-n", SYSTEM, f"deploy/{NAME}-operator")
    cluster.kubectl("rollout", "status", "-n", SYSTEM, f"deploy/{NAME}-operator")
    eventually(lambda: len(release.pods("operator")) == 1)
    watch = ["kubectl", "get", "--raw"]
    path = "/apis/skilltrial.dev/v1alpha1/{}?watch=true&timeoutSeconds=36000"
    with (
        tempfile.NamedTemporaryFile() as seen,
        tempfile.NamedTemporaryFile() as sweeps,
        tempfile.NamedTemporaryFile() as evaluations,
        cluster.background(sys.executable, Path(__file__).with_name("simulated_node.py"), TRIALS, output=seen),
        cluster.background(*watch, path.format("skillsweeps"), output=sweeps),
        cluster.background(*watch, path.format("skillevaluations"), output=evaluations),
    ):

        def pod_times():
            return [float(line) for line in Path(seen.name).read_text().split("\n")[:-1]]

        writes, (idle_cpu, _), began = api_writes(cluster), release.usage("operator"), time.time()
        budget = {"concurrency": SLOTS, "usd": 10_000}
        template = {"attempts": trials_each // (2 * CASES), "sandbox": {"profile": "simulated"}, "budget": budget}
        sweep = team.sweep(name, {"git": {"url": f"{GIT_URL}/{name}"}}, template, budget=budget)
        eventually(lambda: len(pod_times()) >= KILL_AT * total, seconds=7200, every=2)
        (cpu, memory), done = release.usage("operator"), len(pod_times())
        release.kill("operator")
        killed_at = time.time()
        resumed_at = eventually(lambda: next((t for t in pod_times() if t > killed_at + 1), None), 600, every=1)
        status = team.wait(sweep, seconds=3600)
        seconds, writes = time.time() - began, api_writes(cluster) - writes
        assert (status["trials"]["graded"], len(pod_times())) == (total, total), (status, len(pod_times()))
        print(
            f"{skills} skills, {total} trials in {seconds:.0f} s: operator {1000 * (cpu - idle_cpu) / done:.2f} ms of"
            f" CPU a trial, peak {memory:.0f} MB and {release.usage('operator')[1]:.0f} MB after its restart;"
            f" {writes / total:.2f} API writes a trial; largest status {largest_status(sweeps, evaluations)} bytes;"
            f" first new pod {resumed_at - killed_at:.1f} s after the kill",
            flush=True,
        )
    team.kubectl("delete", sweep, "--cascade=foreground")
    return (cpu - idle_cpu) / done


def main(release):
    release.values["concurrency"] = SLOTS
    # The operator knows the id of its own image. For any other it would start a pod, which no kubelet runs here.
    release.values["sandbox"]["profiles"]["simulated"] = {
        "image": release.cluster.image,
        "pod": {"schedulerName": "none"},
    }
    release.install()
    costs = [measure(release, *map(int, size.split("x"))) for size in sys.argv[1:] or ["50x100", "500x100"]]
    print("CPU for a trial, against the first:", ", ".join(f"{cost / costs[0]:.2f}x" for cost in costs))


if __name__ == "__main__":
    with start_cluster() as started:
        main(Release(started))
