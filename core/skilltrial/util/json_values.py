"""Looks into decoded JSON of any shape."""

from collections.abc import Iterator


def strings_in(value: object) -> Iterator[str]:
    """The values that are text, at any depth. Keys are left out."""
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from strings_in(item)
