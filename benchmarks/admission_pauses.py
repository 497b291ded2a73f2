"""How long admission pauses for a change of settings, a new operator, and after an outage of the API server.

Usage: admission_pauses.py [SECONDS OF OUTAGE]    The default is 60. Trials run in real pods, with a scripted model.
"""

import itertools
import sys
import tempfile
import time
import uuid
from collections import Counter
from pathlib import Path

from harness import pod_log
from harness.cluster import eventually, start_cluster
from harness.evaluations import Team
from harness.faults import restart_api_server, seconds_to_start_a_pod
from harness.release import STAND_INS, TRIALS, Release
from harness.skills import cases, skill_files

SLOTS, SETTLING_SECONDS = 4, 6


def change_settings(values):
    scripted = values["models"]["scripted"]
    values["models"]["added"] = dict(scripted)
    scripted |= {"baseUrl": f"http://servers.{STAND_INS}.svc:8000/v1", "price": {"input": 2, "output": 10}}
    values["sandbox"]["profiles"]["default"]["labels"] = {"changed": "yes"}
    values["namespaceBudgets"].append({"namespaces": ["default"], "usd": 1000, "gpus": 0})


def replace_operator(values):
    values.setdefault("operator", {})["podAnnotations"] = {"replaced": uuid.uuid4().hex}


def longest_pause(starts, act):
    """Between two new pods, from before `act` until the cluster has settled after it."""
    first = len(starts()) - 1
    act()
    settled_at = time.time() + SETTLING_SECONDS
    eventually(lambda: starts()[-1][0] > settled_at, every=1)
    return max(later - earlier for (earlier, _), (later, _) in itertools.pairwise(starts()[first:]))


def measure_outage(team, starts, seconds):
    """The scheduler and the kubelet back off for up to a minute, so a plain pod shows when any pod can start."""
    restart_api_server(team.cluster, seconds)
    back_at = time.time()
    plain = seconds_to_start_a_pod(team.cluster)
    # One pod more than there are slots shows that a trial has run, too.
    later = eventually(lambda: (new := [at - back_at for at, _ in starts() if at > back_at])[SLOTS:] and new, every=1)
    print(
        f"{seconds} s without the API server. From its return: {later[0]:.1f} s to a new trial pod, {plain:.1f} s until"
        f" Kubernetes starts a plain pod, and {later[SLOTS]:.1f} s until a new trial has ended",
        flush=True,
    )


def measure(release, starts, seconds):
    team, name = Team(release.cluster, "default"), f"steady-{uuid.uuid4().hex[:6]}"
    team.submit(name, skill_files(cases(200, "[[sleep: 1]]"), name), attempts=5, budget={"concurrency": SLOTS})
    eventually(lambda: len(starts()) > SLOTS, every=1)
    print(f"undisturbed: {longest_pause(starts, lambda: time.sleep(5)):.1f} s between two new pods at most", flush=True)
    for what, change in (
        ("a model, address, price, profile and budget", change_settings),
        ("the operator", replace_operator),
    ):

        def upgrade(change=change):
            change(release.values)
            release.upgrade()
            eventually(lambda: len(release.pods("operator")) == 1, every=1)

        print(f"changing {what}: {longest_pause(starts, upgrade):.1f} s", flush=True)
    repeated = sum(count - 1 for count in Counter(pod for _, pod in starts()).values())
    print(f"{len(starts())} pods, {repeated} of them repeats; run {team.status(name)['run']}", flush=True)

    measure_outage(team, starts, seconds)
    status = team.status(name)
    print(f"{status['phase']}, with these failed tries: {status['results'][0]['failedTries']}")
    team.kubectl("delete", "skillevaluation", name)


def main(release, seconds):
    release.install()
    with (
        tempfile.NamedTemporaryFile() as log,
        release.cluster.background(sys.executable, "-I", pod_log.__file__, TRIALS, output=log),
    ):

        def starts():
            lines = map(str.split, Path(log.name).read_text().split("\n")[:-1])
            return [(float(at), pod) for at, pod, step in lines if step == "1" and pod.startswith("trial-")]

        measure(release, starts, seconds)


if __name__ == "__main__":
    with start_cluster() as started:
        main(Release(started), int(sys.argv[1]) if sys.argv[1:] else 60)
