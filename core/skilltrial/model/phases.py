"""How far a run has come, and the typed reasons for which a skill has no complete result."""

from enum import StrEnum
from typing import Literal

from skilltrial.errors import InputError
from skilltrial.util.schema import Schema

Phase = Literal["Pending", "Running", "Suspended", "Capped", "Complete", "Failed"]
AT_REST = frozenset({"Complete", "Failed", "Capped"})
BudgetLevel = Literal["evaluation", "sweep", "namespace", "cluster"]


class Reason(StrEnum):
    """Why a skill has no complete result. Each value is also the reason of a resource's condition."""

    INVALID_INPUT = "InvalidInput"
    NOTHING_TO_GRADE = "NothingToGrade"
    VALIDATION_FAILED = "ValidationFailed"
    DEDUPLICATION_FAILED = "DeduplicationFailed"
    NOT_INSTALLED = "PackagesNotInstalled"
    NOT_BUILT = "ImageNotBuilt"
    NOT_RUN = "NotRun"
    UNFINISHED = "Unfinished"
    CAPPED = "BudgetExhausted"
    STOPPED = "Stopped"  # A fault stopped this skill alone.
    SWEEP_STOPPED = "SweepStopped"  # Faults of other skills stopped it.


class Problem(Schema):
    reason: Reason
    message: str


class Refusal(InputError):
    """A skill is not measured."""

    def __init__(self, problem: Problem) -> None:
        super().__init__(problem.message)
        self.reason = problem.reason


class CapReached(Schema):
    level: BudgetLevel
    usd: float
    charged_usd: float  # This includes money that is held for calls that never settled.
    period: str | None = None
