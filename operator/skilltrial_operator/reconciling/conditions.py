"""The phase and the conditions of a status."""

from datetime import UTC, datetime
from typing import TypeVar

from skilltrial.checks.stages import Stage
from skilltrial.cluster.status import Condition, Status
from skilltrial.evaluation.gate import GateDecision
from skilltrial.model.phases import Phase
from skilltrial.model.records import Fault

S = TypeVar("S", bound=Status)
MAX_PROBLEMS = 10
MAX_CHARACTERS = 1000
PROBLEM_CHARACTERS = 400
NEXT_RUN_WAITS = "a new run begins once the trials under way have finished"
SUSPENDED = "spec.suspend is set"
QUEUED = "waiting for its turn under the concurrency and money budgets"
STAGE_CONDITIONS = {"validation": "Validated", "deduplication": "Deduplicated"}
# Each of these conditions is true in exactly one phase.
CONDITION_OF: dict[Phase, str] = {
    "Complete": "Complete",
    "Failed": "Failed",
    "Suspended": "Suspended",
    "Capped": "BudgetExhausted",
}


def timestamp(moment: datetime | None = None) -> str:
    return (moment or datetime.now(UTC)).strftime("%Y-%m-%dT%H:%M:%SZ")


def in_phase(
    status: S, before: Status, generation: int, phase: Phase, reason: str, message: str | None, pinned: str | None
) -> S:
    """`pinned` says what has been planned, if anything has."""
    message = message and message[:MAX_CHARACTERS]
    states = [("Planned", True, "Planned", pinned) if pinned else ("Planned", False, reason, message)]
    states += [
        (kind, True, reason, message) if phase == when else (kind, False, phase, None)
        for when, kind in CONDITION_OF.items()
    ]
    conditions = [_condition(before, generation, *state) for state in states]
    changes = {"observed_generation": generation, "phase": phase, "message": message, "conditions": conditions}
    return status.with_changes(**changes)


def interrupted(status: S, generation: int, cause: Fault | str | None) -> S:
    """Failed with a fault, or else waiting to be planned. Results from before stay."""
    counts, planned = status.trials, status.condition("Planned")
    idle = counts.with_changes(queued=counts.queued + counts.running + counts.judging, running=0, waiting=0, judging=0)
    pinned = planned.message if planned and planned.status == "True" else None
    status = status.with_changes(trials=idle)
    if isinstance(cause, Fault):
        return in_phase(status, status, generation, "Failed", cause.reason, cause.message, pinned)
    return in_phase(status, status, generation, "Pending", "Planning", cause, pinned)


def acknowledged(status: S, generation: int) -> S:
    seen = {"observed_generation": generation}
    return status.with_changes(**seen | {"conditions": [c.with_changes(**seen) for c in status.conditions]})


def with_gate(status: S, before: Status, decision: GateDecision | None) -> S:
    conditions = [condition for condition in status.conditions if condition.type != "GatePassed"]
    if decision:
        message = "; ".join([*decision.failures, *decision.gaps])[:MAX_CHARACTERS]
        reason = "GatePassed" if decision.passed else "GateFailed" if decision.failures else "GateUndecided"
        conditions.append(
            _condition(before, status.observed_generation, "GatePassed", decision.passed, reason, message)
        )
    return status.with_changes(conditions=conditions)


def with_losses(status: S, before: Status, losses: str | None) -> S:
    """`losses` says which of a sweep's skills have failed, if any has."""
    reason = "SkillsFailed" if losses else "NoSkillFailed"
    message = losses and losses[:MAX_CHARACTERS]
    degraded = _condition(before, status.observed_generation, "Degraded", bool(losses), reason, message)
    return status.with_changes(conditions=[*status.conditions, degraded])


def with_checks(status: S, before: Status, stages: list[Stage]) -> S:
    """`stages` are those of one skill, or of all the skills of a sweep."""
    conditions = [condition for condition in status.conditions if condition.type not in STAGE_CONDITIONS.values()]
    for name, kind in STAGE_CONDITIONS.items():
        if own := [stage for stage in stages if stage.name == name]:
            failed = sum(not stage.passed for stage in own)
            message = f"{failed} of {len(own)} skills did not pass" if len(own) > 1 else str(own[0])
            reason = f"{name.capitalize()}{'Failed' if failed else 'Passed'}"
            conditions.append(_condition(before, status.observed_generation, kind, not failed, reason, message))
    return status.with_changes(conditions=conditions)


def first_problems(problems: list[str], where: str | None = None) -> list[str]:
    listed = f", listed in {where}" if where else ""
    more = [f"and {len(problems) - MAX_PROBLEMS} more{listed}"] if len(problems) > MAX_PROBLEMS else []
    return [*(problem[:PROBLEM_CHARACTERS] for problem in problems[:MAX_PROBLEMS]), *more]


def _condition(before: Status, generation: int, kind: str, holds: bool, reason: str, message: str | None) -> Condition:
    old = before.condition(kind)
    return Condition(
        type=kind,
        status="True" if holds else "False",
        reason=reason,
        message=message or "",
        observed_generation=generation,
        last_transition_time=old.last_transition_time if old and old.status == str(holds) else timestamp(),
    )
