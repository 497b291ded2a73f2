"""What a dataset holds that is not run, as data for `validate` and as notes for every result."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Literal, NamedTuple

from skilltrial.errors import InputError
from skilltrial.util.wording import counted, first_of

CASES_NAMED = 5

OmissionKind = Literal["dataset", "case", "check"]


class NoEquivalent(InputError):
    """The file is right for the tool that it was written for, and asks for something that skilltrial lacks."""

    def __init__(self, where: str, what: str) -> None:
        super().__init__(f"{where}: {what} has no equivalent")


class Omission(NamedTuple):
    kind: OmissionKind
    file: Path
    place: str  # It is a path such as evals[2].assertions[0] or a line, and empty for the whole file.
    cause: str
    case: str | None = None  # The case's id, if it could be read.
    is_fault: bool = True  # It is False if the file is right for its own tool, and only has no equivalent here.

    @classmethod
    def of(cls, kind: OmissionKind, error: InputError, file: Path, where: str, case: str | None = None) -> "Omission":
        """An error opens with its place: a field, or another file than the case's own."""
        place, cause = where, str(error).removeprefix(": ")
        opening, _, rest = cause.partition(": ")
        if rest and Path(opening).is_absolute():
            file, place, cause = Path(opening), "", rest
            opening, _, rest = cause.partition(": ")
        if rest and (" " not in opening or (where and opening.startswith(where))):
            place, cause = opening, rest
        return cls(kind, file, place, cause, case, is_fault=not isinstance(error, NoEquivalent))

    def origin(self, folder: Path, root: Path) -> str:
        return ": ".join(filter(None, (shown_path(self.file, folder, root), self.place)))


def shown_path(path: Path, folder: Path, root: Path) -> str:
    """It is the same wherever the files were checked out."""
    base = next((base for base in (folder, root) if path.is_relative_to(base)), path.parent)
    return path.relative_to(base).as_posix()


def describe(omissions: Iterable[Omission], folder: Path, root: Path) -> Iterator[str]:
    """One note for each cause, with the first place at which it was met."""
    by_cause: dict[tuple[object, ...], list[Omission]] = defaultdict(list)
    for each in omissions:
        by_cause[each.kind, each.cause, each.file if each.kind == "dataset" else None].append(each)
    for (kind, cause, _), alike in by_cause.items():
        why = f"{alike[0].origin(folder, root)}: {cause}"
        names = list(dict.fromkeys(repr(each.case) for each in alike))
        cases = f"case {names[0]} is" if len(names) == 1 else f"cases {first_of(names, CASES_NAMED)} are"
        if kind == "dataset":
            yield f"what looks like cases is not run: {why}"
        elif kind == "case":
            yield f"{cases} not run: {why}"
        else:
            yield f"{cases} easier to pass, without {counted(len(alike), 'check')}: {why}"
