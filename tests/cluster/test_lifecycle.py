"""Budgets, edits, deletion and crashes."""

from collections import Counter

import pytest

from harness.cluster import eventually
from harness.release import CLUSTER_SLOTS, resource
from harness.skills import cases, skill_files

SLEEPER = [{"name": "command:sleep 600"}]


def started(pods):
    return [pod for pod in pods if pod["status"]["phase"] == "Running"]


def test_killing_the_operator_halfway_loses_no_trial_repeats_none_and_keeps_the_budget(
    release, team, history, remote_hold
):
    before = release.model_totals()["calls"]
    remote_hold.release(14)
    team.submit("crash", skill_files(cases(8, remote_hold.direction)), attempts=2, budget={"concurrency": 4})
    team.until("crash", lambda status: status["trials"]["graded"] >= 14)
    eventually(lambda: remote_hold.waiting == 4)
    release.kill("operator")
    assert team.status("crash")["phase"] == "Running"
    # Two trials finish without an operator, and the other two stay in mid-call until the next one has taken over.
    remote_hold.release(2)
    eventually(lambda: team.status("crash")["trials"]["graded"] >= 16, seconds=240)
    remote_hold.release()
    status = team.wait("crash", seconds=240)
    assert status["results"][0]["pairs"] == 16
    assert status["results"][0]["lift"]["value"] == 1
    assert release.model_totals()["calls"] - before == 32
    assert list(Counter(pod["metadata"]["name"] for pod in history.created).values()) == [1] * 32
    assert history.most_at_once() == 4
    kinds = Counter(key.partition("/")[0] for key in release.records_of(status))
    assert kinds["executions"] == 32
    assert kinds["grades"] == 32
    assert kinds["faults"] == 0


def test_evaluations_share_the_clusters_budget(new_team, history, remote_hold):
    teams = new_team(), new_team()
    for team in teams:
        team.submit("shared", skill_files(cases(5, remote_hold.direction)), budget={"concurrency": 100})
    for team in teams:
        team.until("shared", lambda status: status["trials"]["queued"])
    eventually(lambda: remote_hold.waiting >= CLUSTER_SLOTS)
    remote_hold.release()
    assert [team.wait("shared")["results"][0]["pairs"] for team in teams] == [5, 5]
    assert history.most_at_once() == CLUSTER_SLOTS
    order = [pod["metadata"]["labels"]["skilltrial.dev/namespace"] for pod in history.created]
    assert teams[1].namespace in order[:10]


def test_suspend_and_both_budgets_change_live(release, team, history):
    before = release.model_totals()
    team.submit("live", skill_files(cases(8)), suspend=True, budget={"concurrency": 1, "usd": 0.002})
    assert team.wait("live", "Suspended")["trials"]["queued"] == 16
    assert history.created == []
    team.edit("live", suspend=False)
    capped = team.wait("live", "BudgetExhausted")
    used = {name: total - before[name] for name, total in release.model_totals().items()}
    assert (3 * used["input"] + 15 * used["output"]) / 1e6 == pytest.approx(capped["costUsd"])
    assert capped["phase"] == "Capped"
    assert history.most_at_once() == 1
    assert capped["costUsd"] <= 0.002
    assert 0 < capped["results"][0]["pairs"] < 8
    team.edit("live", budget={"concurrency": 4, "usd": 1})
    status = team.wait("live")
    assert status["results"][0]["pairs"] == 8
    assert status["observedGeneration"] == 3
    assert history.most_at_once() == 4
    team.edit("live", suspend=True)
    assert team.until("live", lambda status: status["observedGeneration"] == 4)["results"] == status["results"]


def test_deleting_an_evaluation_stops_its_pods_even_while_the_operator_is_down(release, team):
    for name in ("seen", "unseen"):
        team.submit(name, skill_files(cases(1), name), agents=SLEEPER)
    eventually(lambda: len(started(team.pods())) == 4)
    team.kubectl("delete", "skillevaluation", "seen")
    eventually(lambda: len(team.pods()) == 2, seconds=20)
    release.kill("operator")
    team.kubectl("delete", "skillevaluation", "unseen")
    eventually(lambda: not team.pods())


def test_a_wrong_key_or_image_fails_quickly_with_its_cause(team, history):
    team.submit("key", skill_files(cases(50)), agents=[{"name": "chat", "model": "keyless"}], budget={"concurrency": 2})
    team.submit("image", skill_files(cases(50)), sandbox={"profile": "missing-image"}, budget={"concurrency": 2})
    assert "answered 401" in team.failure("key")["message"]
    assert team.failure("image")["reason"] == "InvalidImageName"
    assert len(history.created) == 4
    assert team.pods() == []


def test_a_pod_that_its_node_cannot_start_shows_its_events(cluster, team):
    cluster.apply(resource("RuntimeClass", "unknown", handler="absent") | {"apiVersion": "node.k8s.io/v1"})
    team.submit("stuck", skill_files(cases(1)), sandbox={"profile": "unknown-runtime"})
    status = team.until("stuck", lambda status: status["trials"]["waiting"])
    assert "FailedCreatePodSandBox" in status["message"]
    assert "absent" in status["message"]
