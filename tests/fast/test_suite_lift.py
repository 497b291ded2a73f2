"""The lift over a suite of tasks, its gates, and the plan for a large one."""

import random
from statistics import fmean

import pytest

from harness.in_process import command
from harness.simulated_runs import until_settled
from harness.simulated_suites import drawn, summary_of, task_result
from harness.skills import write_files
from harness.tasks import task_files
from skilltrial.evaluation.summary import SkillOutcome, Summary
from skilltrial.model.phases import Problem, Reason
from skilltrial.model.specs import Gate
from skilltrial.scoring.results import Recall, Result
from skilltrial.scoring.statistics import Observation
from skilltrial.scoring.stopping import pairs_before_any_stop

WIN, LOSS, TIE, FAILURE = (1, 0), (0, 1), (1, 1), (0, 0)


def stopped(name, reason, *results):
    return SkillOutcome(name, results, problem=Problem(reason=reason, message="why"))


def test_every_task_counts_equally_however_many_attempts_it_has():
    (suite,) = summary_of([[WIN] * 30, [LOSS], [FAILURE] * 3, [(0.5, 0)] * 2]).suites
    assert (suite.lift.value, suite.score.with_, suite.score.without) == (0.125, 0.375, 0.25)
    assert (suite.tasks, suite.pairs, suite.tasks_better, suite.tasks_worse) == (4, 36, 2, 1)


@pytest.mark.parametrize("attempts", [(1,), (3,), (1, 2, 10)])
def test_both_intervals_cover_their_truths_when_tasks_differ(attempts):
    kinds = [(0.02, 0.02), (0.02, 0.02), (0.05, 0.95), (0.1, 0.5), (0.6, 0.3), (0.95, 0.95)]
    chance, these, similar = random.Random(1), [], []
    for _ in range(200):
        rates = chance.choices(kinds, k=20)
        (suite,) = summary_of([drawn(chance, own, chance.choice(attempts)) for own in rates]).suites
        these.append(suite.lift.low <= fmean(b - a for a, b in rates) <= suite.lift.high)
        wider = suite.lift_on_similar_tasks
        similar.append(wider.low <= fmean(b - a for a, b in kinds) <= wider.high)
    assert min(fmean(these), fmean(similar)) >= 0.92


@pytest.mark.parametrize("most", [1, 3, 10, 40, 200])
def test_no_scores_stop_a_task_within_the_pairs_that_count_for_its_suite(most):
    chance = random.Random(most)
    steady = [[value] * most for value in (1, -1, 0, 0.5)]
    mixed = [chance.choices((1, 0, -1), k=most) for _ in range(30)]
    rules = [until_settled([Observation("task", each) for each in values])[0] for values in (*steady, *mixed)]
    assert min(rule.schedule.position for rule in rules) == pairs_before_any_stop(most)


def test_tasks_that_are_left_out_are_counted_by_cause_and_leave_a_gate_undecided():
    unbuilt = [stopped(f"unbuilt{number}", Reason.NOT_BUILT) for number in range(7)]
    summary = summary_of([[WIN] * 3] * 5, *unbuilt, SkillOutcome("lost", [task_result("lost", [(1, None)])]))
    (suite,) = summary.suites
    assert (suite.verdict, suite.tasks) == ("helps", 5)
    assert [(each.reason, each.tasks, len(each.examples)) for each in suite.left_out] == [
        (Reason.NOT_BUILT, 7, 5),
        (Reason.STOPPED, 1, 1),
    ]
    assert len(summary.decide(Gate(min_lift=0)).gaps) == 7
    assert summary_of([[WIN] * 3] * 5 + [[(1, None)]]).decide(Gate(min_lift=0)).gaps


@pytest.mark.parametrize("reason", [Reason.CAPPED, Reason.UNFINISHED, Reason.SWEEP_STOPPED])
def test_an_unfinished_suite_has_a_lift_and_no_verdict(reason):
    (suite,) = summary_of([[WIN] * 3] * 9, stopped("last", reason, task_result("last", [WIN]))).suites
    assert (suite.verdict, suite.lift.value, suite.tasks) == (None, 1, 10)


def test_lost_pairs_count_against_the_verdict():
    assert summary_of([[WIN]] * 6).suites[0].verdict == "helps"
    (suite,) = summary_of([[WIN, (0, None)]] * 6).suites
    assert (suite.verdict, suite.lift.value, suite.lost_pairs) == ("inconclusive", 1, 6)
    assert "--retry-lost" in suite.to_settle


def test_a_suite_in_which_nothing_passed_does_not_show_that_skills_have_no_effect():
    assert summary_of([[TIE] * 3] * 30).suites[0].verdict == "no-effect"
    (suite,) = summary_of([[FAILURE] * 3] * 30).suites
    assert (suite.verdict, suite.caveat) == ("inconclusive", "nothing passed in either arm of any task")


def test_a_gate_holds_the_suite_to_its_limits_and_no_single_task():
    summary = summary_of([[WIN] * 3] * 12 + [[FAILURE] * 3] * 7 + [[LOSS] * 20])
    assert summary.decide(Gate(min_lift=0.5)).passed
    assert "may be luck" in summary.decide(Gate(min_lift=0.56)).gaps[0]
    assert summary.decide(Gate(min_lift=0.9)).failures[0].startswith("the suite of 20 tasks, a: its lift of +55.0")
    assert summary_of([[WIN] * 3]).suites == []


def test_cost_and_recall_are_gated_over_the_suite():
    def task(name, cost, loaded):
        figures = {"cost_usd": {"with": cost, "without": 1}}
        return SkillOutcome(name, [task_result(name, [WIN] * 3, task=figures, recall=Recall(loaded=loaded, trials=3))])

    summary = Summary([task(str(number), 2 + number / 100, 3 if number else 0) for number in range(10)])
    assert summary.decide(Gate(min_recall=0.9, max_cost_increase=1.1)).passed
    assert "to the cost" in summary.decide(Gate(max_cost_increase=0.5)).failures[0]


def test_each_agent_has_its_own_suite_and_skills_are_ranked_apart():
    tasks = [SkillOutcome(n, [task_result(n, [WIN]), task_result(n, [LOSS], agent="b")]) for n in "xy"]
    skills = [SkillOutcome(name, [Result(skill=name, agent="a", pairs=1)]) for name in ("pdf", "xlsx")]
    summary = Summary([*tasks, *skills, stopped("unreadable", Reason.INVALID_INPUT)])
    assert [(suite.agent, suite.lift.value, suite.left_out) for suite in summary.suites] == [
        ("a", 1, []),
        ("b", -1, []),
    ]
    assert [entry.skill for entry in summary.ranking] == ["pdf", "xlsx"]


def test_a_task_with_two_results_counts_once_and_the_wider_one_is_gated_too():
    wider = [SkillOutcome(str(number), [task_result(str(number), [LOSS] * 3)]) for number in range(6)]
    summary = summary_of([[WIN]] * 6, *wider)
    assert [(suite.tasks, suite.lift.value) for suite in summary.suites] == [(6, 1)]
    assert summary.decide(Gate(min_lift=0)).failures


def test_plan_gives_a_common_note_once_and_what_the_whole_suite_can_detect(tmp_path, options):
    for number in range(20):
        write_files(tmp_path / f"tasks/t{number:02}", task_files(test="pip install pytest"))
    write_files(tmp_path / "tasks/bare", {name: text for name, text in task_files().items() if "skills/" not in name})
    shown = command("plan", "tasks", "--agent=builtin").stdout
    assert shown.count("its tests install packages") == 1
    assert "\n20 tasks (t00, t01, t02 and 17 more):\n  its tests install packages" in shown
    assert "\nbare: not run: the task has no skill" in shown
    assert shown.endswith("\n20 of 21 tasks will run.\n")
    (total,) = (line.split() for line in shown.splitlines() if line.startswith("21 tasks"))
    assert (total[2], 20 < float(total[-1]) < 30) == ("120", True)
    assert not {"Detects", "Forecast", "Judge:"} & set(command("plan", "tasks", "--agent=oracle").stdout.split())
