"""Names what an agent found missing in its sandbox, from the errors that it was shown."""

import re

from skilltrial.grading.actions import actions_of
from skilltrial.model.records import AgentOutput

ERRORS = [
    ("the Python package {}", re.compile(r"No module named '?(\w{1,60})")),
    ("the Node package {}", re.compile(r"Cannot find (?:module|package) '((?:@[\w-]{1,60}/)?\w[\w-]{0,60})['/]")),
    ("the library {}", re.compile(r"(lib[\w+-]{1,60}\.so[\d.]{0,12}): cannot open shared object file")),
    ("the program {}", re.compile(r"\b(?:sh|line \d+|sh: \d+): ([\w+-][\w.+-]{0,60}): (?:command )?not found")),
    # Python's subprocess says so. Its last line alone would fit any missing file.
    ("the program {}", re.compile(r"err_filename\)\nFileNotFoundError: .{0,60}: '([\w+-][\w.+-]{0,60})'")),
    (
        "network access",
        re.compile(r"Could not resolve host|failure in name resolution|Network is unreachable|EAI_AGAIN"),
    ),
]
# An error ends the output of the command that met it.
TAIL_CHARACTERS = 4000


def missing_dependency(output: AgentOutput) -> str | None:
    """The first one, because an agent's attempts to install it then fail for want of a network."""
    texts = [*(result.content for _, result in actions_of(output) if result), output.error or "", output.answer]
    for text in texts:
        for name, pattern in ERRORS:
            if found := pattern.search(text[-TAIL_CHARACTERS:]):
                return name.format(*found.groups())
    return None
