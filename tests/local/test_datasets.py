"""What the command makes of a dataset."""

import json

import pytest

from harness.skills import cases, write_files


@pytest.mark.parametrize(
    "triggers",
    [
        [{"query": "yes", "should_trigger": True}, {"query": "[[ignore skills]]", "should_trigger": False}],
        {"should_trigger": ["yes"], "should_not_trigger": ["[[ignore skills]]"]},
    ],
)
def test_a_trigger_set_runs_when_named_with_the_skill_alone_and_gives_no_lift(laptop, make_skill, triggers):
    skill = make_skill(cases(1), files={"evals/triggers.json": json.dumps(triggers)})
    assert laptop.plan(skill).json["skills"][0]["problems"] == [
        "other datasets are run only when named: evals/triggers.json"
    ]
    done = laptop.run(skill, "--dataset", "triggers.json")
    found = done.result["details"]["dimensions"]["discoverability"]
    assert done.returncode == 0
    assert found["precision"] == 1
    assert found["recall"] == 1
    assert done.result["lift"]["value"] is None
    assert [execution["trial"]["arm"] for execution in laptop.records("executions")] == ["with", "with"]


def test_a_field_that_is_not_read_is_named_and_notes_never_reach_the_agent(laptop, make_skill, model):
    skill = make_skill(cases(1, trap="the-trap", expected_workflow="the-workflow", must_not=["Says 'rude'"]))
    assert laptop.plan(skill).json["skills"][0]["problems"] == [
        "evals.json: these fields are not checked or applied: expected_workflow"
    ]
    laptop.run(skill, "--agent", "builtin", "--agent", "command:cat; env; find . /tmp ~ -type f -exec cat {} +")
    assert "the-trap" not in json.dumps([model.requests, laptop.records("executions")])
    assert "The agent does not do this: Says 'rude'" in json.dumps(model.requests)


def test_tool_assertions_on_the_tools_that_a_case_offers_to_chat(laptop, make_skill):
    expectations = [
        ({"type": "tool-called", "name": "bash"}, 1),
        ({"type": "tool-not-called", "name": "bash"}, 0),
        ({"type": "tool-arg-equals", "name": "bash", "path": "command", "value": "ls -l"}, 1),
        ({"type": "tool-arg-contains", "name": "bash", "path": "command", "value": "-x"}, 0),
        ({"type": "tool-arg-matches", "name": "bash", "path": "command", "pattern": "^LS", "flags": "i"}, 1),
        ({"type": "tool-arg-equals", "name": "bash", "path": "a.b[0]", "value": None}, 0),
        ({"type": "tool-call-count", "max": 1}, 1),
    ]
    dataset = cases(1, "[[run: ls -l]]", [], tool_assertions=[check for check, _ in expectations])
    tools = [{"type": "function", "function": {"name": "bash", "parameters": {"type": "object"}}}]
    skill = make_skill({"evals": dataset, "defaults": {"tools": tools}})
    laptop.run(skill, "--agent", "chat")
    assert [c["score"] for c in laptop.by_arm("grades")["without"]["assessment"]["checks"]] == [
        s for _, s in expectations
    ]
    assert (
        "shows no tool calls, so 7 checks are not graded"
        in laptop.plan(skill, "--agent", "command:x").json["skills"][0]["problems"][0]
    )


def test_a_dataset_may_be_named_from_the_current_folder(laptop, make_skill, tmp_path):
    write_files(tmp_path, {"mine.json": json.dumps(cases(4))})
    assert laptop.plan(make_skill(cases(1)), "--dataset", "mine.json").json["skills"][0]["cases"] == 4
