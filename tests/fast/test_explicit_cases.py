"""The baseline is not told to use the skill that it lacks."""

import json

import pytest
from aiohttp import web

import skilltrial
from harness.scripted_model import KEY
from harness.skills import FACT, KNOWS_FACT, skill_files, write_files
from skilltrial.evaluation.adoption import counterparts
from skilltrial.model.baseline_prompt import WITHOUT_IT, baseline_prompt
from skilltrial.model.cases import Case, PinnedSkill
from skilltrial.model.plan import Plan

TOPIC, SET_ASIDE = "\n\n(Topic: depot codes)", f"\n\n{WITHOUT_IT}"


def pinned(name):
    return PinnedSkill(name=name, description="", digest="0")


def asked(prompt, name="depot-codes", installed=None, **fields):
    return baseline_prompt(Case(id="1", prompt=prompt, **fields), pinned(name), installed)


@pytest.mark.parametrize(
    ("prompt", "task"),
    [
        ("Use the depot-codes skill to route ticket 4.", "route ticket 4."),
        ("Please use the `depot-codes` skill to help me. Route ticket 4.", "Route ticket 4."),
        ("Using the Depot Codes skill, route ticket 4.", "route ticket 4."),
        ("Route ticket 4 with the depot-codes skill.", "Route ticket 4."),
        ("Route ticket 4.\nUse $depot-codes.", "Route ticket 4.\n"),
        ("/depot-codes ticket 4", "ticket 4"),
        ("请使用depot-codes技能处理工单4", "处理工单4"),
        ("depot-codesスキルを使って、チケット4を処理して", "チケット4を処理して"),
        ("Usa la habilidad depot-codes para el ticket 4.", "el ticket 4."),
    ],
)
def test_a_direction_is_taken_out_and_its_topic_stays(prompt, task):
    assert asked(prompt) == task + TOPIC


@pytest.mark.parametrize(
    "prompt",
    [
        "Use the depot-codes skill.",
        "After I ran /depot-codes, ticket 4 was lost.",
        "Read skills/depot-codes/SKILL.md, then route ticket 4.",
        "Use depot-codes on ticket 4.",
        "Route ticket 4, reading only that skill's pages.",
        "Użyj umiejętności depot-codes dla biletu 4.",
    ],
)
def test_a_reference_that_cannot_be_taken_out_is_set_aside(prompt):
    assert asked(prompt) == prompt + SET_ASIDE


@pytest.mark.parametrize(
    ("name", "prompt"),
    [
        ("pdf", "Use pdf output for /tmp/pdf/a.pdf."),
        ("react-native", "My react-native app is slow."),
        ("cv", "Rate my skills. Use the skill level of each job."),
    ],
)
def test_other_prompts_are_the_same_in_both_arms(name, prompt):
    assert asked(prompt, name) is None


def test_an_older_version_is_asked_for_by_its_own_name():
    assert asked("Use the depot-codes skill.", installed=pinned("depot-codes")) is None
    assert asked("Use the depot-codes skill.", installed=pinned("depots")) == "Use the depots skill."


@pytest.fixture
def evaluate(model, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MODEL_KEY", KEY)
    options = {"agent": "chat", "model": "scripted", "base_url": f"{model.url}/v1", "api_key_env": "MODEL_KEY"}
    prompts = [f"Use the xlsx skill to repeat this: {FACT}", f"Repeat this: {FACT}"]
    dataset = [{"prompt": prompt, "assertions": [KNOWS_FACT]} for prompt in prompts]
    skill = write_files(tmp_path / "xlsx", skill_files(dataset, "xlsx", "Be brief."))
    return lambda: skilltrial.evaluate(skill, attempts=1, **options).results[0]


def test_a_skill_that_says_nothing_has_no_lift_on_a_case_that_names_it(evaluate, model):
    def give_up_without_the_skill(body):
        if "xlsx skill" in json.dumps(body) and "Be brief" not in json.dumps(body):
            return web.json_response({"choices": [{"message": {"content": "I have no such skill."}}]})
        return None

    model.interfere = give_up_without_the_skill
    result = evaluate()
    assert (result.pairs, result.lift.value) == (2, 0)
    assert sum("Use the xlsx skill" in json.dumps(request) for request in model.requests) == 1


def test_only_the_baseline_of_such_a_case_has_a_new_id_and_is_not_adopted(evaluate, tmp_path, monkeypatch):
    evaluate()
    (stored,) = tmp_path.glob(".skilltrial/**/plans/*.json")
    plan = Plan.model_validate_json(stored.read_bytes())
    adoptable = [new for _, new in counterparts(plan, plan.with_changes(key_version=1), 1)]
    assert [(trial.cell.case.id, trial.arm) for trial in adoptable] == [("1", "with"), ("2", "with"), ("2", "without")]
    monkeypatch.setattr("skilltrial.model.invocation.baseline_prompt", lambda *_: None)
    as_written = {trial.id for pair in plan.with_changes(cases=plan.cases).pairs() for trial in pair}
    assert {trial for pair in plan.pairs() for trial in pair if trial.id in as_written} == set(adoptable)
