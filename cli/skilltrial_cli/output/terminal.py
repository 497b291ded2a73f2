"""Text from skills and agents is shown as text, never as escapes."""

import contextlib
import logging
import re
import sys
from collections.abc import Iterator

from skilltrial.util.program_output import lines_of

CONTROL_CHARACTERS = re.compile(r"[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]+")


def one_line(text: str) -> str:
    return CONTROL_CHARACTERS.sub(" ", text)


def indented(note: str, margin: str = "  ") -> Iterator[str]:
    """Further lines, such as a failed build's, are set off so that none can pass for one of ours."""
    first, *others = lines_of(note)
    yield f"{margin}{first}"
    yield from (f"{margin}  | {line}" for line in others)


def note(message: str) -> None:
    with contextlib.suppress(BrokenPipeError):
        sys.stdout.flush()  # Where both streams go to one pipe, they keep their order.
    print(one_line(message), file=sys.stderr)


def long_note(message: str) -> None:
    for line in indented(message, margin=""):
        note(line)


class NoteHandler(logging.Handler):
    """Shows each warning of the library once."""

    def __init__(self) -> None:
        super().__init__(logging.WARNING)
        self._shown: set[str] = set()
        # That logger has a line for each failed call, for a cluster's logs. Here a trial's fault tells the cause.
        self.addFilter(lambda record: record.name != "skilltrial_gateway.failures")

    def emit(self, record: logging.LogRecord) -> None:
        if (message := record.getMessage()) not in self._shown:
            self._shown.add(message)
            note(message)
        if record.exc_info:
            print(self.format(record), file=sys.stderr)
