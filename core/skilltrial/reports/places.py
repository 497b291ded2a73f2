"""A place is a store's address followed by a run's home, as a report or a status gives it."""

import re

from skilltrial.store import layout

PLACE = re.compile(
    rf"(.+)/(?:(?:{layout.RESOURCES}|{layout.TRIALS}|{layout.EVALUATIONS_V1})(?:/[^/]+){{3}}"
    rf"|{layout.LOCAL_SKILLS_V1}(?:/[^/]+){{2}})/?"
)


def store_of(place: str) -> str | None:
    """The store's address, of whatever kind the store is."""
    match = PLACE.fullmatch(place)
    return match[1] if match else None
