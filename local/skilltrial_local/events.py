"""What a caller of the Python API is told while an evaluation goes on."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Note:
    """Something that a person should read now, such as why trials run again."""

    message: str


@dataclass(frozen=True)
class ProgressUpdate:
    done: int  # These trials are graded or given up, the stored ones included.
    planned: int  # It falls when a skill stops early.
    waiting: str | None = None  # This says why some trial waits, if one does.
    spent_usd: float | None = None  # The stored trials are included. It is None if a price is unknown.
    likely_total_usd: float | None = None  # This forecast for all planned trials is None until a pair is graded.
    may_stop_early: bool = False  # If so, fewer trials than are planned may run.


@dataclass(frozen=True)
class TrialFinished:
    skill: str
    case: str
    agent: str
    model: str | None
    attempt: int
    arm: str
    score: float | None  # It is None if the trial was given up, or has no outcome to score.
    fault: str | None = None  # This says why it was given up.


@dataclass(frozen=True)
class AgentStep:
    """What an agent has just said or done. Only a partial run tells of these."""

    skill: str
    case: str
    agent: str
    model: str | None
    attempt: int
    arm: str
    kind: Literal["message", "call", "result"]
    tool: str | None
    text: str  # For a call, this is its arguments, which are usually JSON.


Event = Note | ProgressUpdate | TrialFinished | AgentStep
OnEvent = Callable[[Event], None]


def ignore(_: Event) -> None:
    pass
