"""What a program printed, for people to read."""

import re

COLOUR_CODE = re.compile(r"\x1b\[[0-9;]*m")


def lines_of(output: str) -> list[str]:
    """The output, or a message that quotes it, without the codes that coloured it. There is at least one line."""
    return COLOUR_CODE.sub("", output).splitlines() or [""]
