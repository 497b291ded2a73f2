"""Gates mean what an author means, and noise alone hardly ever fails one."""

import itertools
import json
import random
from types import SimpleNamespace

import pytest
from aiohttp import web

from harness.in_process import command
from harness.scripted_model import KEY
from harness.simulated_gates import regression_gate, simulated_result
from harness.simulated_runs import one_attempt_each
from harness.skills import FACT, cases
from skilltrial.evaluation.gate import GateTests
from skilltrial.model.specs import Gate
from skilltrial.scoring.gate_metrics import cost_increase
from skilltrial.scoring.results import Recall, Result
from skilltrial.scoring.scored import Pair, Scored


@pytest.fixture
def run(model, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MODEL_KEY", KEY)
    server = ["--model", "scripted", "--base-url", f"{model.url}/v1", "--api-key-env", "MODEL_KEY"]
    return lambda *arguments: command("run", "skills", "--json", "--agent", "chat", *server, *arguments)


def not_knowing(marker, pattern=(True,)):
    """The agent has no answer to the cases with this marker, in each call for which the repeating pattern is true."""
    fails = itertools.cycle(pattern)
    reply = {"choices": [{"message": {"content": "No idea."}}], "usage": {"prompt_tokens": 1, "completion_tokens": 1}}

    def interfere(body):
        text = json.dumps(body)
        return web.json_response(reply) if marker in text and "Knows the harbour" in text and next(fails) else None

    return interfere


@pytest.fixture
def blessed(run, make_skill):
    make_skill(cases(6))
    run()
    assert command("bless", "skills", "--reviewer", "one").returncode == 0
    make_skill(cases(6), body=f"{FACT}\nRevised.")


def test_a_skill_that_helps_passes_the_minimum_lift(run, make_skill):
    make_skill(cases(6))
    assert run("--min-lift", 5).returncode == 0


def test_a_skill_that_has_stopped_working_does_not_pass_it(run, make_skill):
    make_skill([*cases(6), *cases(7, f"{FACT}. Which code?")[6:]], body="Nothing.")
    done = run("--min-lift", 5)
    assert done.returncode == 3
    assert "the gate cannot be decided: demo, chat: its lift of +0.0 [" in done.stderr
    assert "attempts) would show no-effect" in done.stderr
    report = command("report", "--format", "markdown", "--min-lift", 5)
    assert report.returncode == 3
    assert "**Gate undecided.**" in report.stdout
    assert run("--min-lift", 50).returncode == 1


def test_a_gain_below_the_minimum_is_undecided_until_its_interval_is_below_it(run, make_skill):
    make_skill([*cases(5), *cases(10, f"{FACT}. Which code?")[5:]])
    undecided = run("--min-lift", 55)
    assert (undecided.result["verdict"], undecided.result["lift"]["value"]) == ("helps", 0.5)
    assert undecided.returncode == 3
    assert run("--min-lift", 50).returncode == 0
    assert run("--min-lift", 80).returncode == 1


def test_a_negative_minimum_asks_only_for_no_greater_harm(run, make_skill):
    make_skill(cases(6, f"{FACT}. Which code?"))
    assert run("--min-lift", -30).returncode == 0
    assert run("--min-lift", -1).returncode == 3


@pytest.mark.parametrize("design", [[], ["--until-settled"]])
def test_one_case_that_broke_is_retested_and_named(run, model, blessed, design):
    model.interfere, before = not_knowing("(4)"), len(model.requests)
    done = run("--no-regression", *design)
    assert done.returncode == 1
    assert "gate failed: demo, chat: case '4' has broken: good in 0 of 11 trials, blessed at 3 of 3" in done.stderr
    (suspect,) = done.result["suspectCases"]
    assert (
        done.result["agentSpend"]["calls"]
        == len(model.requests) - before
        == 2 * done.result["pairs"] + suspect["retests"]
    )
    calls = len(model.requests)
    assert run("--no-regression", *design).result == done.result
    assert command("report", "--json", "--no-regression").returncode == 1
    assert len(model.requests) == calls


def test_retests_leave_the_lift_alone_and_report_asks_for_them(run, model, blessed):
    model.interfere = not_knowing("(4)")
    plain = run().result
    report = command("report", "--json", "--no-regression")
    assert report.returncode == 3
    assert "case '4' may have broken: good in 0 of 3 trials, blessed at 3 of 3; `run --no-regression`" in report.stderr
    retested = run("--no-regression").result
    assert [retested[name] for name in ("lift", "pairs", "details")] == [
        plain[name] for name in ("lift", "pairs", "details")
    ]


def test_an_unlucky_case_is_cleared_by_a_few_retests(run, model, blessed):
    model.interfere, before = not_knowing("(4)", [True] * 3 + [False] * 100), len(model.requests)
    assert run("--no-regression").returncode == 0
    assert len(model.requests) - before <= 36 + 4


def test_a_case_whose_trials_are_all_lost_does_not_pass_for_unchanged(run, model, blessed):
    is_refused = not_knowing("(4)")
    model.interfere = lambda body: None if is_refused(body) is None else web.Response(status=400)
    done = run("--no-regression")
    assert done.returncode == 3
    assert "3 trials were lost with the skill, and could hide a broken case" in done.stderr


def test_a_fall_from_scores_of_older_grading_asks_for_a_new_blessing(run, model, blessed, tmp_path):
    path = tmp_path / "skills/demo/evals/blessed.json"
    path.write_text(path.read_text().replace('"judgeVersion": 2,', ""))
    assert run("--no-regression").returncode == 0
    model.interfere = not_knowing("code?")
    done = run("--no-regression", "--fresh")
    assert done.returncode == 3
    assert "from the blessed one, but it was blessed under older grading" in done.stderr


def test_a_skill_without_a_scored_pair_does_not_pass_on_the_strength_of_another():
    results = [simulated_result(one_attempt_each([1] * 10)), Result(skill="ungraded", agent="a", planned_pairs=6)]
    assert GateTests(Gate(min_lift=0.05), results).decision().gaps == ["ungraded, a: none of its 6 pairs was scored"]


def test_a_skill_that_broke_as_a_whole_needs_no_retest(run, model, blessed):
    model.interfere, before = not_knowing("code?"), len(model.requests)
    assert run("--no-regression").returncode == 1
    assert len(model.requests) - before == 36


@pytest.mark.parametrize(
    ("loaded", "failures", "gaps"),
    [(18, 0, 0), (15, 0, 0), (13, 0, 1), (0, 1, 0)],
)
def test_recall_passes_at_its_minimum_and_fails_only_when_clearly_below(loaded, failures, gaps):
    result = Result(skill="s", agent="a", recall=Recall(loaded=loaded, trials=18))
    decision = GateTests(Gate(min_recall=0.8), [result]).decision()
    assert (len(decision.failures), len(decision.gaps)) == (failures, gaps)


@pytest.mark.parametrize(("skills", "pairs"), [(1, 5), (1, 30), (50, 10)])
def test_noise_alone_hardly_ever_fails_a_gate_that_is_met_exactly(skills, pairs):
    chance, gate = random.Random(3), Gate(min_lift=0, max_cost_increase=0, min_recall=0.8)
    cell = SimpleNamespace(case=SimpleNamespace(id="only"))

    def result():
        arms = (
            {arm: Scored(0, cost_usd=chance.lognormvariate(0, 0.7)) for arm in ("with", "without")}
            for _ in range(pairs)
        )
        differences = one_attempt_each((chance.random() < 0.5) - (chance.random() < 0.5) for _ in range(pairs))
        return simulated_result(differences).with_changes(
            cost_increase=cost_increase([Pair(cell, 1, both) for both in arms]),
            recall=Recall(loaded=sum(chance.random() < 0.8 for _ in range(pairs)), trials=pairs),
        )

    decisions = [GateTests(gate, [result() for _ in range(skills)]).decision() for _ in range(200)]
    assert sum(bool(decision.failures) for decision in decisions) <= 8


@pytest.mark.parametrize("rate", [0.3, 0.5, 0.9])
def test_noise_alone_hardly_ever_stops_the_regression_gate(rate):
    chance = random.Random(5)
    decisions = [regression_gate(chance, [rate] * 10, [rate] * 10, attempts=3)[0] for _ in range(300)]
    assert sum(not decision.passed for decision in decisions) <= 7
