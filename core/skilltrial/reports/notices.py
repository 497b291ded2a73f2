"""What a reader must know before any figure."""

from typing import Literal

from pydantic import Field

from skilltrial.util.schema import Documented

NoticeKind = Literal["failed", "capped", "unfinished", "lost", "caveat", "gate-passed", "gate-failed", "note"]


class Notice(Documented):
    kind: NoticeKind
    """What it is about."""
    result: int | None = None
    """The index of the one result that it is about; null if it is about the whole run."""
    title: str
    """What happened, in one sentence."""
    causes: list[str] = Field(default_factory=list)
    """Each cause, with how many trials it hit and in which arm."""
    output: str | None = None
    """What a program printed about it."""
    remedy: str | None = None
    """What to do about it."""
    command: str | None = None
    """The next command, for a POSIX shell."""

    def __str__(self) -> str:
        return "\n".join(filter(None, [self.title, *self.causes, self.output, self.remedy, self.command]))
