"""A suite's lift and the oracle's findings as people read them, the same in every format."""

from collections.abc import Iterable, Iterator

from skilltrial.evaluation.labels import agent_label
from skilltrial.evaluation.outcomes import NO_AGENT
from skilltrial.model.phases import Reason
from skilltrial.reports.figures import points, verdict_with_caveat
from skilltrial.reports.model import Report
from skilltrial.scoring.results import Result
from skilltrial.scoring.suite_lift import SuiteLift
from skilltrial.util.program_output import lines_of
from skilltrial.util.wording import counted, with_rest_counted

CAUSES = {
    Reason.INVALID_INPUT: "cannot be read",
    Reason.NOTHING_TO_GRADE: "unsupported, or without a skill",
    Reason.VALIDATION_FAILED: "blocked by validation",
    Reason.DEDUPLICATION_FAILED: "blocked as a duplicate",
    Reason.NOT_INSTALLED: "packages not installed",
    Reason.NOT_BUILT: "image not built",
    Reason.NOT_RUN: "not run",
    Reason.UNFINISHED: "unfinished",
    Reason.CAPPED: "stopped at the money cap",
    Reason.STOPPED: "trials could not be scored",
    Reason.SWEEP_STOPPED: "stopped by the failures of other tasks",
}
FEW_PAIRS = "A task's own verdict takes at least five pairs, and among many tasks some verdicts are luck."
SOUND = "A task is sound if its tests pass its solution, and do not pass doing nothing."


def subject_noun(results: Iterable[Result]) -> str:
    """What these are the results of. One without an agent is of something that was never read."""
    are_tasks = {bool(result.task or result.soundness) for result in results if result.agent != NO_AGENT}
    return "task" if are_tasks == {True} else "skill"


def title(report: Report) -> str:
    if report.studies and not report.evaluations:
        return "Routing and improvements"
    names = list(dict.fromkeys(evaluation.skill for evaluation in report.evaluations))
    subjects = names[0] if len(names) == 1 else counted(len(names), subject_noun(report.results))
    return f"{'Soundness' if report.is_of_oracle_alone else 'Skill Lift'}: {subjects}"


def conclusion(result: Result) -> str:
    """One line on a result of any kind."""
    if result.triggers:
        return f"{verdict_with_caveat(result)}, {result.triggers}"
    if result.soundness is None:
        return f"{verdict_with_caveat(result)}, lift {result.lift}"
    finding = verdict_with_caveat(result) + (f": {reason}" if (reason := result.soundness.reason) else "")
    return "; ".join(filter(None, (oracle_scores(result), finding)))


def oracle_scores(result: Result) -> str:
    scores = {"the solution": result.score.with_, "doing nothing": result.score.without}
    return ", ".join(f"{what} scored {points(score)}" for what, score in scores.items() if score is not None)


def oracle_notes(result: Result) -> list[str]:
    """Why the task is not sound, and what else its author should know. A cause is given once."""
    reason = (result.soundness and result.soundness.reason) or ""
    notes = [note for note in result.problems if note.removeprefix("stopped: ") not in reason]
    return [reason, *notes] if reason else notes


def why_not_sound(result: Result) -> str:
    """One line, for a table."""
    is_sound = result.soundness is not None and result.soundness.finding == "sound"
    return "" if is_sound else lines_of(next(iter(oracle_notes(result)), ""))[0]


def oracle_outputs(result: Result) -> Iterator[str]:
    """Each output that shows why the task is unsound, after a line that says whose it is."""
    found = result.soundness
    outputs = {"solution's": found.solution_output, "tests'": found.tests_output} if found else {}
    for whose, output in outputs.items():
        if output is not None:
            yield f"the end of the {whose} output:\n{output}" if output else f"the {whose} output is empty"


def suite_headline(suite: SuiteLift) -> str:
    left_out = f", {count:,} left out" if (count := tasks_left_out(suite)) else ""
    verdict = verdict_with_caveat(suite) if suite.verdict else "unfinished"
    return f"{agent_label(suite)}: {verdict}, lift {suite.lift} over {counted(suite.tasks, 'task')}{left_out}"


def tasks_left_out(suite: SuiteLift) -> int:
    return sum(cause.tasks for cause in suite.left_out)


def suite_remarks(suite: SuiteLift) -> Iterator[str]:
    if suite.tasks:
        better, worse = suite.tasks_better, suite.tasks_worse
        yield f"With their skills, {better} scored more, {worse} less and {suite.tasks - better - worse} the same."
        yield f"Lift on tasks like these: {suite.lift_on_similar_tasks}"
    for cause in suite.left_out:
        names = with_rest_counted(cause.examples, cause.tasks)
        yield f"{counted(cause.tasks, 'task')} left out ({CAUSES[cause.reason]}): {names}"
    if suite.lost_pairs:
        yield f"{counted(suite.lost_pairs, 'pair')} of the counted tasks could not be scored."
    if suite.unused_pairs:
        yield (
            f"Tasks stopped early, so only the first pairs of each count here. The other {suite.unused_pairs:,} would"
            " overstate the lift: fixed attempts use them all."
        )
    if suite.recall:
        yield f"A skill was loaded in {suite.recall}."
    if suite.cost_increase.low is not None:
        yield f"The skills add {suite.cost_increase}% to the agent's cost."
    if suite.look > 1:
        yield f"This is look {suite.look} at these trials, so the interval is wider."
    if suite.to_settle:
        yield f"To settle it: {suite.to_settle}"
