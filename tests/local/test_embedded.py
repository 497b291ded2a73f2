"""The real small model."""

import shutil

from harness.skills import KNOWS_FACT, cases
from harness.tools import REPOSITORY


def test_the_useful_example_helps_and_the_useless_one_does_not(laptop):
    done = laptop.command("run", REPOSITORY / "examples/skills", "--attempts", 1, "--json")
    verdicts = {result["skill"]: result["verdict"] for result in done.json["results"]}
    assert done.returncode == 0
    assert verdicts == {"office-facts": "helps", "good-manners": "inconclusive"}
    assert "the embedded HuggingFaceTB/SmolLM2-360M-Instruct" in done.stderr


def test_it_never_grades_prose_unasked(laptop, make_skill):
    mixed = make_skill(cases(1, "Reply with one word.", ["Is polite", KNOWS_FACT]), "mixed")
    result = laptop.command("run", mixed, "--attempts", 1, "--json").result
    assert result["pairs"] == 1
    assert result["judgeSpend"] == []
    assert "1 prose check is not graded" in result["problems"][0]
    shutil.rmtree(laptop.store)
    prose = laptop.command("run", make_skill(cases(1, assertions=["Is polite"]), "prose"), "--json")
    assert prose.returncode == 3
    assert prose.result["verdict"] == "not-run"


def test_a_skill_too_long_for_it_is_the_agents_failure(laptop, make_skill):
    skill = make_skill(cases(1, "Reply with one word."), body="word " * 10_000)
    assert laptop.command("run", skill, "--attempts", 1, "--json").result["agentFailures"] == {"with": 1, "without": 0}


def test_it_refuses_an_agent_that_needs_tools(laptop, make_skill):
    done = laptop.command("run", make_skill(cases(1)), "--agent", "builtin")
    assert done.returncode == 3
    assert "cannot use tools" in done.stdout
