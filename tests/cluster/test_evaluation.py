"""The main job, from kubectl apply to Prometheus."""

import json

import pytest

from harness.cluster import eventually
from harness.evaluations import evaluation
from harness.release import GIT_URL, SYSTEM
from harness.skills import KNOWS_FACT, cases, skill_files


def test_a_skill_from_git_is_measured_stored_and_scraped(release, team, history, prometheus):
    script = {"scripts/code.sh": "echo 4711 > code.txt"}
    checks = ["Gives '4711'", KNOWS_FACT | {"file": "code.txt"}, "Reads SKILL.md", "启用了 demo 技能"]
    files = skill_files(cases(3, "[[run: sh .agents/skills/demo/scripts/code.sh]]", checks)) | script
    commit = release.commit("main.git", {f"skills/demo/{name}": text for name, text in files.items()})
    before = release.model_totals()
    team.submit(
        "demo",
        skill={"git": {"url": f"{GIT_URL}/main.git", "ref": "main", "path": "skills/demo"}},
        agents=[{"name": "builtin", "model": "sonnet"}],
        judge={"model": "scripted"},
        attempts=2,
        budget={"concurrency": 4, "usd": 20},
    )
    status = team.wait("demo")
    used = {name: total - before[name] for name, total in release.model_totals().items()}
    cost = (3 * used["input"] + 15 * used["output"]) / 1e6

    (result,) = status["results"]
    assert result["verdict"] == "helps"
    assert result["pairs"] == 6
    assert result["score"] == {"with": 1, "without": 0}
    assert result["tokens"] == used["input"] + used["output"]
    assert result["costUsd"] == pytest.approx(cost)
    calls = {spend["model"]: spend["calls"] for spend in result["judgeSpend"]}
    assert calls == {"scripted": 12 + 1, "scripted (probe)": 1, "sonnet (probe)": 1}  # One call classes the checks.
    assert status["skill"]["commit"] == commit
    assert status["observedGeneration"] == 1
    columns, row = (line.split() for line in team.kubectl("get", "skillevaluations").splitlines())
    assert columns == ["NAME", "PHASE", "PROGRESS", "LIFT", "VERDICT", "COST", "AGE"]
    assert row[:-1] == ["demo", "Complete", "12/12", "+100.0", "[+26.0,", "+100.0]", "helps", f"${cost:.4f}"]
    assert len(history.created) == 12
    assert history.most_at_once() == 4
    assert team.pods() == []

    def scraped(expression):
        return prometheus(expression.replace("{", f'{{namespace="{team.namespace}",evaluation="demo",'))

    eventually(lambda: scraped('skilltrial_evaluation_phase{phase="Complete"}'))
    assert scraped("sum(skilltrial_cost_usd{})") == [pytest.approx(cost)]
    assert scraped("sum(skilltrial_tokens{})") == [result["tokens"]]
    assert scraped('skilltrial_lift{skill="demo",agent="builtin",model="sonnet"}') == [1]
    assert len(scraped('skilltrial_cost_usd{role="probe",model="sonnet"}')) == 1
    assert scraped("skilltrial_lift_low{}") == [result["lift"]["low"]]
    assert scraped('skilltrial_trials{state="graded"}') == [12]
    assert scraped("skilltrial_budget_usd{}") == [20]
    assert prometheus("skilltrial_queue_trials") == [0]
    on_ray = ["exec", "-n", SYSTEM, "deploy/skilltrial-judge", "--", "sh", "-c", "cat /proc/[0-9]*/cmdline; true"]
    assert release.cluster.kubectl(*on_ray).count("ray::ServeReplica") == 2

    team.kubectl("delete", "skillevaluation", "demo")
    records = release.records_of(status)
    grades = [record for key, record in records.items() if key.startswith("grades/")]
    assert (
        sorted((grade["trial"]["arm"], grade["assessment"]["score"]) for grade in grades)
        == [("with", 1)] * 6 + [("without", 0)] * 6
    )
    assert sum(key.startswith("executions/") for key in records) == 12
    assert {key for key, record in records.items() if record["format"] != 1} == {"plans/pinned.json"}


def test_each_agent_gets_a_result_and_both_arms_get_the_input_files(team):
    dataset = [{"id": "a", "question": "Q", "expected_behavior": [{"type": "contains", "phrase": "FACT given"}]}]
    files = skill_files({"cases": dataset}) | {"evals/files/note.txt": "FACT given\n"}
    team.submit("inputs", files, agents=[{"name": "chat", "model": "scripted"}, {"name": "command:cat input/note.txt"}])
    chat, command = team.wait("inputs")["results"]
    assert chat["score"] == command["score"] == {"with": 1, "without": 1}
    assert command["lift"]["value"] == 0
    assert command["tokens"] == 0


@pytest.mark.parametrize(
    ("spec", "cause"),
    [
        ({"skill": {}}, "set one of git, s3, configMap"),
        ({"skill": {"configMap": {"name": "a"}, "s3": {"url": "s3://b/c"}}}, "set one of git, s3, configMap"),
        ({"skill": {"git": {"url": "file:///etc"}}}, "spec.skill.git.url"),
        ({"skill": {"git": {"url": "https://host/r", "ref": "--upload-pack=x"}}}, "spec.skill.git.ref"),
        ({"skill": {"git": {"url": "https://host/r", "path": "a/../../b"}}}, "must stay inside the repository"),
        ({"agents": []}, "spec.agents"),
        ({"agents": [{"name": "clever", "model": "scripted"}]}, "spec.agents[0].name"),
        ({"agents": [{"name": "chat"}]}, "this agent needs a model"),
        ({"agents": [{"name": "command:true"}] * 2}, "lists an agent twice"),
        ({"attempts": 0}, "spec.attempts"),
        ({"budget": {"usd": -1}}, "spec.budget.usd"),
        ({"budget": {"dollars": 1}}, 'unknown field "spec.budget.dollars"'),
    ],
    ids=lambda value: str(value)[:40],
)
def test_a_bad_manifest_is_rejected_when_applied(release, spec, cause):
    manifest = json.dumps(evaluation("bad", "default", **spec))
    done = release.cluster.run("kubectl", "apply", "--dry-run=server", "--filename=-", stdin=manifest, check=False)
    assert done.returncode
    assert cause in done.stderr


@pytest.mark.parametrize("plural", ["skillevaluations", "skillsweeps"])
def test_every_field_is_explained(release, plural):
    def undescribed(schema, path):
        for name, field in schema.get("items", schema).get("properties", {}).items():
            if not field.get("description"):
                yield f"{path}.{name}"
            yield from undescribed(field, f"{path}.{name}")

    (version,) = release.cluster.get("crd", f"{plural}.skilltrial.dev")["spec"]["versions"]
    assert list(undescribed(version["schema"]["openAPIV3Schema"], "")) == []
    assert "Hard cap" in release.cluster.kubectl("explain", f"{plural}.spec.budget.usd")
