"""The parts of a result that are about single cases: those that lost, and a trigger set's shares."""

from typing import Literal

from pydantic import Field

from skilltrial.util.schema import Documented
from skilltrial.util.wording import counted

Cause = Literal["agent-failed", "wrongly-loaded", "not-loaded", "package-missing", "script-failed", "check-failed"]
CAUSE_WORDS: dict[Cause, str] = {
    "agent-failed": "agent failed",
    "wrongly-loaded": "loaded in a negative case",
    "not-loaded": "not loaded",
    "package-missing": "package missing",
    "script-failed": "script failed",
    "check-failed": "check failed",
}


class LosingCase(Documented):
    case: str
    """The case's id."""
    cause: Cause
    """The commonest cause among its trials that fell short."""
    failed: int
    """Trials with the skill that fell short."""
    trials: int
    """Graded trials with the skill."""
    attempt: int
    """The worst attempt with that cause."""
    detail: str | None = Field(None, exclude_if=lambda detail: detail is None)
    """The error, package, check or prompt of that attempt. A result leaves it to the report."""

    @property
    def why(self) -> str:
        said = CAUSE_WORDS[self.cause] + (f" ({self.failed} of {self.trials} fell short)" if self.trials > 1 else "")
        return f"{said}: {self.detail}" if self.detail else said


class CaseScores(Documented):
    case: str
    """The case's id."""
    with_: float | None = Field(None, alias="with")
    """Its mean score with the skill, from 0 to 1."""
    without: float | None = None
    """That in the comparison arm."""
    loaded: float | None = None
    """Of its trials with the skill that can show it, the share that loaded the skill."""


class Share(Documented):
    value: float
    """From 0 to 1."""
    low: float
    """Lower end of the 95% interval, for prompts like these."""
    high: float
    """Upper end of that interval."""
    count: int
    """The trials that count in its favour."""
    trials: int
    """The trials that it is a share of."""

    def __str__(self) -> str:
        interval = f"[{100 * self.low:.1f}, {100 * self.high:.1f}]"
        return f"{100 * self.value:.1f} {interval}, {self.count} of {self.trials}"


class Triggers(Documented):
    recall: Share | None = None
    """Of the trials that should have loaded the skill, those that did. Absent if there is none."""
    precision: Share | None = None
    """Of the trials that loaded it, those that should have. Absent without negative cases, or if none did."""
    prompts: int
    """Cases whose trials show whether the skill was loaded."""
    missed_prompts: int
    """Of those, the ones with a trial that went the wrong way."""

    def __str__(self) -> str:
        shares = [
            f"{name} {share}" for name, share in (("recall", self.recall), ("precision", self.precision)) if share
        ]
        return "; ".join([*shares, f"{self.missed_prompts:,} of {counted(self.prompts, 'prompt')} missed"])
