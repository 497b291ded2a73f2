"""Counts and lists as they stand in a sentence."""

from collections.abc import Sequence

PLURAL_NOUNS = {"criterion": "criteria"}
PLURAL_VERBS = {"is": "are", "was": "were", "has": "have"}


def counted(count: int, noun: str, verb: str | None = None) -> str:
    """Such as "1 case is" and "2,000 cases are". The noun and the verb are given in the singular."""
    if count != 1:
        noun = PLURAL_NOUNS.get(noun) or (f"{noun[:-1]}ies" if noun.endswith("try") else f"{noun}s")
        verb = verb and PLURAL_VERBS.get(verb, verb.removesuffix("s"))
    return f"{count:,} {noun} {verb}" if verb else f"{count:,} {noun}"


def with_rest_counted(names: Sequence[str], count: int) -> str:
    """The names, which are the first of so many."""
    return ", ".join(names) + (f" and {count - len(names):,} more" if count > len(names) else "")


def first_of(names: Sequence[str], limit: int) -> str:
    return with_rest_counted(names[:limit], len(names))


def shortened(text: str, length: int) -> str:
    return text if len(text) <= length else f"{text[: length - 3]}..."
