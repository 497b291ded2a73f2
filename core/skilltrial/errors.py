"""The three ways in which work cannot go on."""


class InputError(Exception):
    """A file, manifest or option is wrong. The message names the place and the cause."""


class Blocked(Exception):
    """Something that the work needs is missing or misconfigured. The message names the remedy."""


class Unavailable(Exception):
    """A service did not answer. The same call may succeed later."""


def printable(value: object) -> str:
    """A file's name need not be valid UTF-8, and a message must be."""
    return str(value).encode(errors="surrogateescape").decode(errors="replace")
