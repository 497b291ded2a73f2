"""`import skilltrial`, as docs/python.md describes it."""

import asyncio
import signal
import subprocess
import sys

import pytest

import skilltrial
from harness.gateway import until
from harness.in_process import command
from harness.skills import cases


def test_evaluate_gives_the_commands_results_and_prints_nothing(make_skill, options, capfd):
    handlers = [signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)]
    seen = []
    evaluation = skilltrial.evaluate(
        make_skill(cases(8)), on_event=lambda _: seen.append(signal.getsignal(signal.SIGINT)), min_lift=5, **options
    )
    assert capfd.readouterr() == ("", "")
    assert set(seen) == {handlers[0]}
    assert [signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)] == handlers
    (result,) = evaluation.results
    assert (result.verdict, result.lift.value, result["plannedPairs"]) == ("helps", 1, 8)
    assert evaluation.gate.passed
    flags = [word for name, value in options.items() for word in (f"--{name.replace('_', '-')}", value)]
    repeated = command("run", "skills", "--json", *flags)
    assert repeated.result == result.model_dump(mode="json")
    assert "16 trials came from the store, and 0 ran now." in repeated.stderr
    assert skilltrial.read_results().results == [result]


def test_events_tell_of_each_trial_and_of_progress(make_skill, options):
    events = []
    skilltrial.evaluate(make_skill(cases(2)), on_event=events.append, **options)
    finished = {(e.case, e.arm, e.score) for e in events if isinstance(e, skilltrial.TrialFinished)}
    assert finished == {("0", "with", 1), ("0", "without", 0), ("1", "with", 1), ("1", "without", 0)}
    progress = [(e.done, e.planned) for e in events if isinstance(e, skilltrial.ProgressUpdate)]
    assert progress == [(0, 4), (1, 4), (2, 4), (3, 4), (4, 4)]


def test_an_error_in_the_callback_reaches_the_caller_and_loses_no_trial(make_skill, options, model):
    def fail(event):
        if isinstance(event, skilltrial.TrialFinished):
            raise ZeroDivisionError

    with pytest.raises(ZeroDivisionError):
        skilltrial.evaluate(make_skill(cases(20)), on_event=fail, **options)
    assert len(model.requests) < 40
    assert skilltrial.evaluate("skills", **options).results[0].pairs == 20
    assert len(model.requests) == 40


async def test_the_async_form_runs_side_by_side_and_the_plain_form_works_inside_a_loop(make_skill, options):
    skills = [make_skill(cases(2), name) for name in ("one", "two")]
    evaluations = await asyncio.gather(*(skilltrial.evaluate_async(skill, **options) for skill in skills))
    assert [evaluation.trials.ran for evaluation in evaluations] == [4, 4]
    assert skilltrial.evaluate("skills", **options).trials.stored == 8
    assert [result.skill for result in (await skilltrial.read_results_async(skills[1])).results] == ["two"]


async def test_cancelling_lets_the_calls_in_flight_finish(make_skill, options, model, hold):
    task = asyncio.create_task(skilltrial.evaluate_async(make_skill(cases(10, hold.direction)), **options))
    await until(lambda: hold.waiting == 8)
    task.cancel()
    await asyncio.sleep(0)
    hold.release()
    with pytest.raises(asyncio.CancelledError):
        await task
    assert (await skilltrial.evaluate_async("skills", **options)).trials.stored == 8
    assert len(model.requests) == 20


def test_a_stop_or_a_broken_skill_is_returned_with_a_typed_reason(make_skill, options):
    make_skill(cases(4), "capped")
    make_skill([], "bare")
    make_skill(cases(1), "broken", files={"evals/evals.json": "{"})
    evaluation = skilltrial.evaluate("skills", price=(1, 1000), max_cost=0, min_lift=0, **options)
    assert sorted(problem.reason for problem in evaluation.problems) == [
        "BudgetExhausted",
        "InvalidInput",
        "NothingToGrade",
    ]
    assert not evaluation.gate.passed


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"attempts": 0}, "attempts: Input should be greater"),
        ({"atempts": 1}, "atempts: Extra inputs"),
        ({"agent": "x"}, "'x' is not"),
    ],
)
def test_a_bad_option_raises_an_error_that_names_it(make_skill, options, changes, message):
    with pytest.raises(skilltrial.InputError, match=message):
        skilltrial.evaluate(make_skill(cases(1)), **options | changes)


def test_plan_and_validate_call_no_model_and_write_nothing(make_skill, options, model, tmp_path):
    skill = make_skill(cases(3), body="See [the guide](missing.md).")
    (planned,) = skilltrial.plan(skill, **options)
    assert (planned.name, planned.cases, planned.trials) == ("demo", 3, 6)
    (report,) = skilltrial.validate(skill)
    assert "missing.md" in " ".join(finding.message for finding in report.findings)
    assert model.requests == []
    assert not (tmp_path / ".skilltrial").exists()


def test_a_failed_validation_keeps_a_skill_from_running(make_skill, options, model):
    skill = make_skill(cases(1), files={"SKILL.md": "---\nname: demo\n---\nIt has no description."})
    evaluation = skilltrial.evaluate(skill, validate=True, **options)
    assert [problem.reason for problem in evaluation.problems] == ["ValidationFailed"]
    assert model.requests == []


def test_importing_the_package_loads_nothing_else():
    code = "import skilltrial, sys; print([name for name in ('pydantic', 'aiohttp') if name in sys.modules])"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout == "[]\n"
