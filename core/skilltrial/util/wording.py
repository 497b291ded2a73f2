"""Counts and lists as they stand in a sentence."""

from collections.abc import Sequence


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def some_of(names: Sequence[str], count: int) -> str:
    """The names, which are the first of so many."""
    return ", ".join(names) + (f" and {count - len(names):,} more" if count > len(names) else "")
