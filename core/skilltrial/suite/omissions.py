"""What a dataset holds that is not run, as data for `validate` and as notes for every result."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Literal, NamedTuple

NAMED = 5


class Omission(NamedTuple):
    kind: Literal["dataset", "case", "check"]
    file: Path
    place: str  # It is a path such as evals[2].assertions[0] or a line, and empty for the whole file.
    cause: str
    case: str | None = None  # The case's id, if it could be read.
    is_fault: bool = True  # It is False if the file is right for its own tool, and only has no equivalent here.


def describe(omissions: Iterable[Omission], root: Path) -> Iterator[str]:
    """One note for each cause."""
    by_cause: dict[tuple[str, str], list[Omission]] = defaultdict(list)
    for omission in omissions:
        by_cause[omission.kind, omission.cause].append(omission)
    for (kind, cause), alike in by_cause.items():
        first, names = alike[0], list(dict.fromkeys(repr(each.case) for each in alike))
        files = [
            each.file.relative_to(root).as_posix() if each.file.is_relative_to(root) else each.file.name
            for each in alike
        ]
        more = f" and {len(names) - NAMED} more" if len(names) > NAMED else ""
        cases = f"{'case' if len(names) == 1 else 'cases'} {', '.join(names[:NAMED])}{more}"
        origin = ": ".join(filter(None, (files[0], first.place)))
        if kind == "dataset":
            yield from (f"{file} looks like cases, but is not run: {cause}" for file in files)
        elif kind == "case":
            yield f"{cases} {'is' if len(names) == 1 else 'are'} not run: {cause} ({origin})"
        else:
            yield f"{len(alike)} checks are left out, which makes {cases} easier to pass: {cause} ({origin})"
