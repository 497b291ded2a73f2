"""Gates, baselines and comparisons."""

import json

import pytest
from aiohttp import web

from harness.skills import FACT, cases, catalog, write_files


def test_a_dear_skill_fails_the_cost_gate(laptop, make_skill):
    skill = make_skill(cases(4), body=FACT + "\nfiller" * 500)
    assert laptop.run(skill, "--agent", "chat", "--max-cost-increase", 100_000).returncode == 0
    done = laptop.command("report", "--format", "junit", "--max-cost-increase", "50%")
    assert done.returncode == 1
    assert "to the cost" in done.stderr
    assert '<failure message="demo' in done.stdout


def test_false_activation_fails_and_a_gate_with_nothing_to_check_does_not_pass(laptop, make_skill):
    def gated(prompt, agent="builtin"):
        negative = {"id": "other", "prompt": prompt, "should_trigger": False}
        return laptop.run(make_skill([*cases(1), negative]), "--agent", agent, "--no-false-activation")

    assert gated("[[ignore skills]]").returncode == 0
    assert "mostly loaded in 1 negative case" in gated("Sing.").stderr
    assert "no result has a negative case" in gated("Sing.", "chat").stderr


def test_only_bless_writes_a_baseline_and_a_clear_fall_from_it_fails(laptop, make_skill, model):
    skill, gate = make_skill(cases(8)), ["--agent", "chat", "--no-regression"]
    assert "no result has a blessed score" in laptop.run(skill, *gate).stderr
    assert not (skill / "evals/blessed.json").exists()
    assert laptop.command("bless", skill, "--reviewer", " ").returncode == 2
    assert laptop.command("bless", skill, "--reviewer", "the owner").returncode == 0
    blessed = (skill / "evals/blessed.json").read_bytes()
    assert json.loads(blessed)["blessings"][0]["reviewer"] == "the owner"
    assert laptop.run(skill, *gate).returncode == 0
    assert len(model.requests) == 16

    make_skill(cases(8), body="Nothing.")
    assert "has not been run as it is now" in laptop.command("bless", skill, "--reviewer", "x").stderr
    fallen = laptop.run(skill, *gate)
    assert fallen.returncode == 1
    assert fallen.result["changeFromBlessed"]["value"] == -1
    assert laptop.command("bless", skill, "--reviewer", "x").returncode == 3
    assert (skill / "evals/blessed.json").read_bytes() == blessed


def test_revisions_and_models_are_compared_on_the_cases_that_they_share(laptop, make_skill):
    laptop.run(make_skill(cases(8), body="Nothing."), "--agent", "chat")
    skill = make_skill([*cases(8), {"id": "judged", "prompt": "Code?", "assertions": ["Gives '4711'"]}])
    laptop.run(skill, "--agent", "chat", "--model", "second")
    older = laptop.command("report", "--list", "--json").json["runs"][-1]["run"]
    assert "choose one with --agent and --model" in laptop.command("compare", older, skill).stderr
    revisions = laptop.command("compare", older, skill, "--model", "scripted", "--json").json
    assert revisions["differences"] == ["skill"]
    assert revisions["pairs"] == 8
    assert revisions["verdict"] == "better"
    assert revisions["scoreChange"]["value"] == 1
    assert revisions["liftChange"]["value"] == 1
    assert revisions["scoreChange"]["low"] == pytest.approx(0.408)
    models = laptop.command("compare", skill, "--model", "scripted", "--model", "second")
    assert "What differs: model." in models.stdout
    assert "+0.0 [" in models.stdout


def test_runs_with_different_judges_are_not_comparable(laptop, make_skill):
    skill = make_skill(cases(2, assertions=["Gives '4711'"]))
    for judge in ("scripted", "other"):
        laptop.run(skill, "--agent", "chat", "--judge-model", judge)
    done = laptop.command("compare", *(row["run"] for row in laptop.command("report", "--list", "--json").json["runs"]))
    assert done.returncode == 3
    assert "Not comparable: they had different judges" in done.stdout


def test_a_report_passes_no_gate_on_part_of_a_folder(laptop, make_skill, model):
    def gated(*arguments):
        return laptop.command("report", *arguments, "--format", "csv", "--min-lift", 5)

    harmful = cases(8, assertions=[{"type": "contains", "phrase": "not know"}])
    write_files(
        laptop.folder,
        catalog({"same": (cases(8), FACT)}, "twins/a") | catalog({"same": (harmful, FACT + ".")}, "twins/b"),
    )
    laptop.run("twins", "--agent", "chat")
    assert gated("twins").returncode == 1
    assert gated().returncode == 1
    laptop.run(make_skill(cases(6), "done"), "--agent", "chat")
    assert gated("skills").returncode == 0
    make_skill(cases(1, "refused"), "new")
    assert "cannot be decided: 1 skill has not been run as it is now: new" in gated("skills").stderr
    model.interfere = lambda _: web.Response(status=401)
    laptop.run("skills/new", "--agent", "chat")
    assert "cannot be decided: new, chat on scripted: failed" in gated("skills").stderr
    make_skill(harmful, "done")
    assert gated("skills/done").returncode == 3


def test_a_blessing_holds_for_its_own_model_and_is_not_shed_by_editing_the_cases(laptop, make_skill):
    skills, gate = [make_skill(cases(2), name) for name in "ab"], ["--agent", "chat", "--no-regression"]
    laptop.run("skills", "--agent", "chat", "--model", "abandoned", MODEL_KEY="wrong")
    laptop.run("skills", "--agent", "chat")
    assert laptop.command("bless", *skills, "--reviewer", "the owner").returncode == 0
    other = laptop.run("skills", *gate, "--model", "other").json["results"]
    assert [(result["model"], result["isBlessed"]) for result in other[:2]] == [("scripted", True), ("other", False)]
    make_skill(cases(2, "Another question?"), "a", "Nothing.")
    assert "a, chat: its cases or its judge have changed" in laptop.run("skills", *gate).stderr
