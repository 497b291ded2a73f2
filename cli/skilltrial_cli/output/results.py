"""Prints an evaluation, and chooses the exit code."""

import json

from pydantic_core import to_jsonable_python

from skilltrial.evaluation.gate import GateDecision
from skilltrial.model.phases import Reason
from skilltrial.scoring.results import Result
from skilltrial_cli.exit_codes import EXIT_BAD_INPUT, EXIT_BLOCKED, EXIT_FAILED_CHECK
from skilltrial_cli.output import display
from skilltrial_cli.output.terminal import note
from skilltrial_local.evaluation import Evaluation, TrialCounts

GAPS_SHOWN = 5
STOPS = {Reason.UNFINISHED, Reason.CAPPED, Reason.STOPPED, Reason.SWEEP_STOPPED, Reason.NOT_INSTALLED, Reason.NOT_BUILT}
FAILED_CHECKS = {Reason.VALIDATION_FAILED, Reason.DEDUPLICATION_FAILED}


def show_evaluation(evaluation: Evaluation, as_json: bool) -> int:
    """All that differs when a command is repeated goes to standard error."""
    if as_json:
        document = {"results": evaluation.results, "ranking": evaluation.ranking}
        print(json.dumps(to_jsonable_python(document), indent=2))
        for problem in evaluation.problems:
            if problem.reason not in (Reason.NOTHING_TO_GRADE, Reason.NOT_RUN):
                note(f"error: {problem.message}")
    else:
        display.show_results(evaluation.results, evaluation.ranking)
    if evaluation.trials != TrialCounts():
        note(_origins(evaluation.trials))
    for message in evaluation.notes:
        note(f"Note: {message}")
    show_gate(evaluation.gate)
    return _exit_code(evaluation)


def show_gate(decision: GateDecision | None) -> None:
    for failure in decision.failures if decision else ():
        note(f"gate failed: {failure}")
    for gap in decision.gaps[:GAPS_SHOWN] if decision else ():
        note(f"error: the gate cannot be decided: {gap}")


def gate_exit_code(decision: GateDecision | None) -> int:
    if decision is None or decision.passed:
        return 0
    return EXIT_BLOCKED if decision.gaps else EXIT_FAILED_CHECK


def _origins(trials: TrialCounts) -> str:
    regraded = f" ({trials.regraded:,} of them graded now)" if trials.regraded else ""
    return f"{trials.stored + trials.regraded:,} trials came from the store{regraded}, and {trials.ran:,} ran now."


def _exit_code(evaluation: Evaluation) -> int:
    reasons = {problem.reason for problem in evaluation.problems}
    if Reason.INVALID_INPUT in reasons:
        return EXIT_BAD_INPUT
    if reasons & STOPS:
        return EXIT_BLOCKED
    if reasons & FAILED_CHECKS:
        return EXIT_FAILED_CHECK
    return gate_exit_code(evaluation.gate) if any(map(_shows_something, evaluation.results)) else EXIT_BLOCKED


def _shows_something(result: Result) -> bool:
    is_trigger_set = result.details is not None and not result.planned_pairs
    return bool(result.pairs or is_trigger_set) and not result.never_worked
