"""`helm upgrade` from the first release, while an evaluation and a sweep run. It needs the repository's history."""

import json

import pytest

from harness import image
from harness.cluster import eventually
from harness.evaluations import Team
from harness.release import GIT_URL, Release, resource
from harness.skills import FACT, cases, catalog, skill_files

FIRST_RELEASE = "48de90f"
JUDGED = ["Gives '4711'"]
BUILTIN = [{"name": "builtin", "model": "scripted"}]


@pytest.fixture(scope="module")
def release(cluster, tmp_path_factory):
    source = image.check_out(FIRST_RELEASE, tmp_path_factory.mktemp("release"))
    name, archive = image.build_release(FIRST_RELEASE, source)
    cluster.run_on_node("ctr", "--namespace", "k8s.io", "images", "import", archive)
    installed = Release(cluster, source / "helm/skilltrial", name)
    try:
        installed.install()
        yield installed
    finally:
        print(installed.logs())
        installed.uninstall()


def figures(status):
    return [(result["pairs"], result["score"], result["lift"]) for result in status["results"]]


def test_an_upgrade_during_a_run_and_a_sweep_loses_nothing(release, history):
    team, before = Team(release.cluster, "team"), release.model_totals()
    release.cluster.apply(resource("Namespace", team.namespace))
    team.submit("finished", skill_files(cases(2, assertions=JUDGED), "finished"), agents=BUILTIN)
    finished = team.wait("finished")
    # The gateway lets calls in flight finish before it restarts, so they must end by themselves.
    slow = cases(8, "[[sleep: 4]]", JUDGED)
    team.submit("running", skill_files(slow, "running"), budget={"concurrency": 2, "usd": 1})
    release.commit("catalog.git", catalog({f"skill-{number}": (slow[:2], FACT) for number in range(6)}))
    source = {"git": {"url": f"{GIT_URL}/catalog.git"}}
    sweep = team.sweep("nightly", source, budget={"concurrency": 2, "usd": 1})
    eventually(lambda: all(team.status(name).get("trials", {}).get("graded") for name in ("running", sweep)))

    release.move_to_this_tree()
    assert [team.status(name)["phase"] for name in ("running", sweep)] == ["Running"] * 2
    running, swept = team.wait("running", seconds=300), team.wait(sweep, seconds=300)
    assert team.status("finished") == finished
    assert (running["results"][0]["pairs"], running["trials"]["lost"]) == (8, 0)
    assert (swept["skills"]["measured"], swept["trials"]["graded"]) == (6, 24)
    assert (running["results"][0]["agentSpend"]["calls"], running["results"][0]["failedTries"]) == (16, [])
    assert len(history.created) == 4 + 16 + 24
    # Only the grades that the new judge has replaced are missing from the costs.
    reported = sum(status["costUsd"] for status in (finished, running, swept))
    print(f"reported ${reported:.4f}, billed ${release.billed_since(before):.4f}")
    assert 0.7 * release.billed_since(before) < reported <= release.billed_since(before)
    report = json.loads(release.command("report", "team/nightly", "--json", "--store", "s3://skilltrial/results"))
    assert [evaluation["results"][0]["pairs"] for evaluation in report["evaluations"]] == [2] * 6

    team.kubectl("delete", "skillevaluation", "finished", "running")
    team.submit("finished", agents=BUILTIN)
    team.submit("running")
    assert figures(team.wait("finished")) == figures(finished)
    assert figures(team.wait("running")) == figures(running)
    assert team.wait(team.sweep("again", source))["trials"]["graded"] == 24
    assert len(history.created) == 4 + 16 + 24


def test_a_new_tag_on_the_same_image_repeats_no_trial(release):
    team, retagged = Team(release.cluster, "default"), "localhost/renamed:later"
    release.move_to_this_tree()
    team.submit("before", skill_files(cases(1)), agents=BUILTIN)
    assert team.wait("before")["unchanged"] is False
    for old, new in {release.cluster.image: retagged, release.cluster.trial_image: f"{retagged}-trial"}.items():
        release.cluster.run_on_node("ctr", "--namespace", "k8s.io", "images", "tag", old, new)
    release.values["image"] = dict(zip(("repository", "tag"), retagged.split(":"), strict=True))
    release.upgrade()
    team.submit("after", skill_files(cases(1)), agents=BUILTIN)
    assert team.wait("after")["unchanged"] is True
