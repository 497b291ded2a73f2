"""What a reader must know before any figure."""

from typing import Literal

from pydantic import Field

from skilltrial.util.schema import Documented


class Notice(Documented):
    kind: Literal["failed", "capped", "unfinished", "lost", "caveat", "gate-passed", "gate-failed", "note"]
    """What it is about."""
    title: str
    """What happened, in one sentence."""
    causes: list[str] = Field(default_factory=list)
    """Each cause, with how many trials it hit and in which arm."""
    output: str | None = None
    """What a program printed about it."""
    remedy: str | None = None
    """What to do about it."""
    command: str | None = None
    """The command that does so."""
