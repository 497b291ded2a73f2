"""A real catalog as one SkillSweep in real pods, with a scripted model: sweep_catalog.py FOLDER-OF-SKILLS."""

import json
import sys
import time
from pathlib import Path

from harness.cluster import start_cluster
from harness.evaluations import Team
from harness.release import GIT_URL, STAND_INS, Release

SLOTS = 16


def main(release):
    release.values["concurrency"] = SLOTS
    release.install()
    copy = f'tar -c -C "$0" . | kubectl exec -i -n {STAND_INS} servers -- tar -x -C /tmp/git/catalog'
    release.on_servers("mkdir", "-p", "/tmp/git/catalog")
    release.cluster.run("sh", "-c", copy, Path(sys.argv[1]).resolve())
    release.commit("catalog", {})
    team, began, before = Team(release.cluster, "default"), time.monotonic(), release.model_totals()
    template = {"agents": [{"name": "builtin", "model": "scripted"}]}
    budget = {"concurrency": SLOTS, "usd": 1000}
    sweep = team.sweep("catalog", {"git": {"url": f"{GIT_URL}/catalog"}}, template, budget=budget)
    status = team.wait(sweep, seconds=7200)
    print(f"{time.monotonic() - began:.0f} s: {status['skills']}, {status['trials']}")
    print(f"${status['costUsd']:.4f}, and ${release.billed_since(before):.4f} by the model's own count")
    print(
        f"largest status: {max(len(json.dumps(each)) for each in (status, *(e['status'] for e in team.evaluations())))}"
    )
    for component in ("operator", "gateway", "judge", "s3"):
        print(f"{component}: peak {release.usage(component)[1]:.0f} MB")


if __name__ == "__main__":
    with start_cluster() as started:
        main(Release(started))
