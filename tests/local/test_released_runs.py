"""The commands that wrote a store under the first release resume on it, and pay for no finished trial again."""

import json
import os

import filelock
import pytest

from harness.format_1 import EXPECTED, figures, unpack
from harness.local import Laptop, serving
from harness.packages import empty_cache, wheel
from harness.scripted_model import ScriptedModel
from harness.skills import write_files

SCENARIOS = {scenario["name"]: scenario for scenario in EXPECTED["local"]["scenarios"]}
UNFINISHED = ("killed", "capped")
PORT = 18481  # It is part of the stored trials' ids.


@pytest.fixture
def model(tmp_path_factory):
    scripted = ScriptedModel()
    one_test_at_a_time = filelock.FileLock(tmp_path_factory.getbasetemp().parent / f"port-{PORT}.lock")
    with one_test_at_a_time, serving(scripted.application(), PORT) as scripted.url:
        yield scripted


@pytest.fixture
def repeat(tmp_path, model):
    laptop = Laptop(unpack("local", tmp_path), model.url)

    def run(name, *more, **variables):
        scenario = SCENARIOS[name]
        return laptop.command(*scenario["arguments"], *more, **scenario["environment"] | variables)

    return run


def without_judging(results):
    """The trials are graded again, by a judge that is told more and so costs more."""
    spend = ("judgeSpend", "tokens", "costUsd")
    return [{name: value for name, value in result.items() if name not in spend} for result in figures(results)]


def agents_calls(model):
    return [request for request in model.requests if "response_format" not in request]


@pytest.mark.parametrize("name", [name for name in SCENARIOS if name not in UNFINISHED])
def test_the_same_command_gives_the_same_result_and_runs_no_agent(repeat, model, name):
    scenario, done = SCENARIOS[name], repeat(name)
    assert done.returncode == scenario["exitCode"]
    assert without_judging(done.json["results"]) == without_judging(scenario["results"])
    assert figures(done.json["ranking"]) == scenario.get("ranking", [])
    assert agents_calls(model) == []


def test_a_run_that_stopped_early_keeps_the_rule_that_settled_it(repeat, tmp_path):
    repeat("settled")
    plans = [json.loads(path.read_bytes()) for path in tmp_path.glob(".skilltrial/trials/**/plans/*.json")]
    assert {sampling["poolsCases"] for plan in plans for sampling in plan["samplings"]} == {True}


def test_trials_that_ran_without_the_skills_packages_are_not_taken_over(repeat, tmp_path):
    write_files(tmp_path / "wheels", wheel("tides", {}))
    write_files(tmp_path, {"skills/builtin/evals/config.yml": "packages: {pip: [tides]}"})
    index = {"PIP_CONFIG_FILE": os.devnull, "PIP_NO_INDEX": "1", "PIP_FIND_LINKS": str(tmp_path / "wheels")}
    done = repeat("builtin", XDG_CACHE_HOME=str(empty_cache(tmp_path / "cache")), **index)
    assert done.returncode == 0
    assert "\n0 trials came from the store" in done.stderr


def test_a_killed_run_pays_only_for_its_missing_trials(repeat, model):
    done = repeat("killed")
    assert done.result["pairs"] == 6
    assert len(model.requests) == 6
    assert "6 trials came from the store (6 of them graded now), and 6 ran now." in done.stderr


def test_a_capped_run_stays_capped_and_goes_on_under_a_higher_cap(repeat, model):
    (before,) = SCENARIOS["capped"]["results"]
    again = repeat("capped")
    assert again.returncode == 3
    assert again.result["costUsd"] <= 0.05
    raised = repeat("capped", "--max-cost", 5).result
    assert raised["pairs"] == before["plannedPairs"]
    assert raised["agentSpend"]["calls"] == before["agentSpend"]["calls"] + len(model.requests)


def test_a_lost_trial_is_tried_again_on_request(repeat, model):
    assert repeat("lost", "--retry-lost").result["lost"] == {"with": 0, "without": 0}
    assert len(model.requests) == 1


def test_old_trials_stand_for_only_the_first_value_of_a_variable(repeat, model):
    assert "were stored by an earlier release" in repeat("env").stderr
    changed = repeat("env", HARBOUR_NOTE="FACT the tide is low")
    assert "changed since the last run: the variable HARBOUR_NOTE" in changed.stderr
    assert "0 trials came from the store" in changed.stderr
    assert model.requests


@pytest.mark.parametrize(
    ("changes", "doubt"),
    [
        ({"report": {"status": "timeout"}}, "may have timed out while the machine was paused"),
        (
            {"report": {"status": "token-limit"}, "usage": {"cachedTokens": 9}},
            "filled the token limit with cache reads",
        ),
        ({"report": {"status": "crashed"}}, "may have failed on the way to the model"),
        ({"usage": {"outputTokens": 8192}}, "may have had a reply cut off or refused"),
        ({"report": {"answer": "It is [redacted]."}}, "had a part of their work redacted"),
    ],
    ids=["timeout", "token limit", "crash", "cut reply", "redaction"],
)
def test_a_trial_that_a_fault_of_that_release_may_have_decided_runs_again(repeat, model, tmp_path, changes, doubt):
    path = min(tmp_path.glob(".skilltrial/local/skills/plain/*/executions/*-with.json"))
    execution = json.loads(path.read_bytes())
    path.write_text(
        written := json.dumps(execution | {part: execution[part] | fields for part, fields in changes.items()})
    )
    done = repeat("plain")
    assert f"plain: changed since the last run: the handling of 1 trial that {doubt}" in done.stderr
    assert done.result["score"] == {"with": 1, "without": 0}
    assert len(agents_calls(model)) == 1
    assert path.read_text() == written
