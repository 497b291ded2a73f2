"""Edits in place, drains, and settings that change."""

import pytest

from harness.cluster import eventually
from harness.evaluations import evaluation
from harness.release import GIT_URL, TRIALS
from harness.skills import FACT, TOKEN, cases, catalog, skill_files
from skilltrial.model.records import EVICTED, TRIES


def completes(team, name, run):
    return team.until(name, lambda status: (status.get("run"), status["phase"]) == (run, "Complete"))


def test_a_sweep_follows_edits_of_its_ref_and_suppressions_and_its_evaluations_refuse_them(release, team, history):
    skills = {"sound": (cases(1), FACT), "leaky": (cases(1), f"{FACT}\n\nLog in with {TOKEN}")}
    source = {"url": f"{GIT_URL}/{team.namespace}.git", "ref": release.commit(f"{team.namespace}.git", catalog(skills))}
    name = team.sweep("edited", {"git": source})
    assert "1 of 2 skills failed" in str(team.wait(name, "Degraded")["conditions"])
    team.wait(name)
    with pytest.raises(RuntimeError, match="edit its SkillSweep"):
        team.edit(team.evaluations()[0]["metadata"]["name"], attempts=2)

    commit = release.commit(f"{team.namespace}.git", {"README.md": "No skill changes."})
    suppression = {"rule": "secrets/*", "reason": "It is an example."}
    team.edit(name, source={"git": {"ref": commit}}, template={"validation": {"suppress": [suppression]}})
    status = team.wait(name)  # It must not return for the last run.
    assert (status["run"], status["commit"]) == (2, commit)
    assert status["skills"] == {"total": 2, "unfinished": 0, "measured": 1, "unchanged": 1, "failed": 0}
    team.wait(name, "Degraded=False")
    assert len(history.created) == 4


def test_an_evaluation_resumes_on_an_annotation_and_follows_an_edit(team, history):
    team.submit("late")
    assert "there is no ConfigMap" in team.failure("late")["message"]
    team.submit("late", skill_files(cases(1)))
    team.kubectl("annotate", "skillevaluation/late", "skilltrial.dev/retry=1")
    assert completes(team, "late", 1)["observed"]["retry"] == "1"
    team.edit("late", attempts=2)
    assert completes(team, "late", 2)["trials"]["stored"] == 2
    assert len(history.created) == 4


def test_what_is_measured_of_an_upload_cannot_be_edited(team):
    team.cluster.apply(evaluation("uploaded", team.namespace, skill={"upload": {"name": "absent", "parts": 1}}))
    waiting = team.until("uploaded", lambda status: "upload" in status.get("message", ""))
    assert waiting["message"] == "waiting for the upload to arrive in the ConfigMap 'absent-0'"
    team.edit("uploaded", suspend=True)
    for edit in ({"attempts": None}, {"baseline": {"configMap": {"name": "older"}}}, {"judge": {"model": "sonnet"}}):
        with pytest.raises(RuntimeError, match="submit it again"):
            team.edit("uploaded", **edit)


def test_drains_do_not_count_against_a_trial_and_the_tries_that_they_cut_are_listed(cluster, team):
    """Each try pays for one call, and then sleeps until its pod is evicted."""
    nodes = [node["metadata"]["name"] for node in cluster.get("nodes")["items"]]
    team.submit(
        "drained", skill_files(cases(1, "[[run: sleep 600]]")), agents=[{"name": "builtin", "model": "scripted"}]
    )

    def is_asleep(pod):
        look = ["exec", "-n", TRIALS, pod["metadata"]["name"], "--", "sh", "-c", "cat /proc/[0-9]*/comm"]
        return pod["status"]["phase"] == "Running" and "sleep" in cluster.kubectl(*look, check=False)

    for _ in range(TRIES):
        eventually(lambda: sum(map(is_asleep, team.pods())) == 2)
        own = f"--pod-selector=skilltrial.dev/namespace={team.namespace}"
        try:
            cluster.kubectl("drain", *nodes, own, "--ignore-daemonsets", "--delete-emptydir-data", "--timeout=60s")
        finally:
            cluster.kubectl("uncordon", *nodes)
    status = team.until("drained", lambda s: sum(t["count"] for t in s["results"][0]["failedTries"]) == 2 * TRIES)
    (tries,) = status["results"][0]["failedTries"]
    assert (status["phase"], status["trials"]["lost"], tries["reason"]) == ("Running", 0, EVICTED)
    assert 0 < tries["costUsd"] == pytest.approx(status["results"][0]["agentSpend"]["costUsd"])


@pytest.mark.usefixtures("two_gpus")
def test_a_team_gets_gpu_pods_only_within_its_budget_which_changes_without_a_restart(release, team, history):
    def give(gpus):
        budgets = release.values["namespaceBudgets"]
        budgets.insert(0, {"namespaces": [team.namespace], "gpus": gpus})
        release.values["models"][team.namespace] = release.values["models"]["scripted"]
        release.upgrade()
        del budgets[0], release.values["models"][team.namespace]

    (operator,) = release.pods("operator")
    give(0)
    agents = [{"name": "chat", "model": team.namespace}]
    team.submit("gpu", skill_files(cases(1)), sandbox={"profile": "gpu"}, agents=agents)
    assert team.failure("gpu")["reason"] == "NoGpuBudget"
    assert history.created == []
    give(1)
    assert team.wait("gpu")["trials"]["graded"] == 2
    assert history.most_at_once() == 1
    assert [pod["metadata"]["uid"] for pod in release.pods("operator")] == [operator["metadata"]["uid"]]
