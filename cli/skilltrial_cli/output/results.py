"""Prints an evaluation, and chooses the exit code."""

from collections.abc import Iterable

from skilltrial.evaluation.gate import GateDecision
from skilltrial.evaluation.oracle import SoundnessCounts
from skilltrial.model.phases import Reason
from skilltrial.reports.figures import dollars
from skilltrial.scoring.results import Result, total_cost
from skilltrial.util.wording import counted
from skilltrial_cli.exit_codes import EXIT_BAD_INPUT, EXIT_BLOCKED, EXIT_FAILED_CHECK
from skilltrial_cli.output import cases, display, tasks
from skilltrial_cli.output.json_output import print_json
from skilltrial_cli.output.layout import Section, section_lines, short
from skilltrial_cli.output.terminal import long_note, note
from skilltrial_local.evaluation import Evaluation, TrialCounts

GAPS_SHOWN = 5
PARTIAL = "This is a partial run: it gives no verdict, and changes none."
STOPS = {Reason.UNFINISHED, Reason.CAPPED, Reason.STOPPED, Reason.SWEEP_STOPPED, Reason.NOT_INSTALLED, Reason.NOT_BUILT}
FAILED_CHECKS = {Reason.VALIDATION_FAILED, Reason.DEDUPLICATION_FAILED}


def show_evaluation(evaluation: Evaluation, as_json: bool, next_commands: Iterable[str] = ()) -> int:
    """All that differs when a command is repeated goes to standard error."""
    if as_json:
        document = {"results": evaluation.results, "ranking": evaluation.ranking}
        of_tasks = {"suites": evaluation.suites, "soundness": evaluation.soundness}
        optional = of_tasks | {"cases": evaluation.cases if evaluation.is_partial else None}
        present = {name: figures for name, figures in optional.items() if figures}
        print_json(document | present)
        for problem in evaluation.problems:
            if problem.reason not in (Reason.NOTHING_TO_GRADE, Reason.NOT_RUN):
                long_note(f"error: {problem.message}")
    elif evaluation.is_partial and not evaluation.soundness:
        _show_partial(evaluation)
    else:
        _show_tables(evaluation)
    if evaluation.trials != TrialCounts():
        is_repeat = evaluation.is_partial and not evaluation.trials.ran
        note(_origins(evaluation.trials) + (" --fresh runs new ones." if is_repeat else ""))
    for message in evaluation.notes:
        note(f"Note: {message}")
    show_gate(evaluation.gate)
    for command in () if as_json else next_commands:
        note(command)
    return _exit_code(evaluation)


def _show_tables(evaluation: Evaluation) -> None:
    """A suite's lift comes last, where it is seen after a long list of tasks."""
    of_agents = [result for result in evaluation.results if not result.soundness]
    if evaluation.soundness:
        tasks.show_soundness([result for result in evaluation.results if result.soundness], evaluation.soundness)
    if evaluation.soundness and of_agents:
        print()
    if of_agents:
        display.show_results(of_agents, evaluation.ranking, has_suite=bool(evaluation.suites))
        cases.show_losing_cases(evaluation)
    if evaluation.suites:
        print()
        tasks.show_suites(evaluation.suites)


def _show_partial(evaluation: Evaluation) -> None:
    if not (results := evaluation.results):
        return
    cost = total_cost(result.cost_usd for result in results)
    lines = [
        "Scores are in points out of 100." + ("" if cost is None else f" This result cost {dollars(cost)}."),
        PARTIAL,
    ]
    lines += [display.SYNTHETIC] if any(result.synthetic for result in results) else []
    sections = [Section(r.skill, f"{r.skill}, {short(r.agent)}", [], r.problems) for r in results]
    lines = lines if any(own.scores for own in evaluation.cases) else []
    cases.show_cases(evaluation.cases, [*lines, *section_lines(sections, "skill")])


def show_gate(decision: GateDecision | None) -> None:
    if decision is None:
        return
    for failure in decision.failures:
        note(f"gate failed: {failure}")
    for gap in decision.gaps[:GAPS_SHOWN]:
        note(f"error: the gate cannot be decided: {gap}")


def gate_exit_code(decision: GateDecision | None) -> int:
    if decision is None or decision.passed:
        return 0
    return EXIT_BLOCKED if decision.gaps else EXIT_FAILED_CHECK


def _origins(trials: TrialCounts) -> str:
    regraded = f" ({trials.regraded:,} of them graded now)" if trials.regraded else ""
    stored = counted(trials.stored + trials.regraded, "trial")
    return f"{stored} came from the store{regraded}, and {trials.ran:,} ran now."


def _exit_code(evaluation: Evaluation) -> int:
    reasons = {problem.reason for problem in evaluation.problems}
    if Reason.INVALID_INPUT in reasons:
        return EXIT_BAD_INPUT
    soundness = evaluation.soundness or SoundnessCounts()
    if soundness.unsound:
        return EXIT_FAILED_CHECK
    if reasons & STOPS:
        return EXIT_BLOCKED
    if reasons & FAILED_CHECKS:
        return EXIT_FAILED_CHECK
    if soundness.undecided or soundness.not_run:
        return EXIT_BLOCKED
    if evaluation.is_partial and not soundness.sound:  # With --failed, there may be nothing left to run.
        is_graded = any(own.scores for own in evaluation.cases) and not all(r.never_worked for r in evaluation.results)
        return 0 if is_graded or not evaluation.results else EXIT_BLOCKED
    return gate_exit_code(evaluation.gate) if any(map(_shows_something, evaluation.results)) else EXIT_BLOCKED


def _shows_something(result: Result) -> bool:
    is_trigger_set = result.details is not None and not result.planned_pairs
    return bool(result.pairs or is_trigger_set) and not result.never_worked
