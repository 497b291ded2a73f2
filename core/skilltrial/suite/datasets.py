"""A dataset in any layout, read into cases. An entry that cannot be used is left out, and the others are kept."""

import re
from pathlib import Path
from typing import NamedTuple

from skilltrial.errors import InputError
from skilltrial.suite.case_fields import PLACEHOLDER, WrittenCase, read_case
from skilltrial.suite.checks_beside import with_checks_beside
from skilltrial.suite.fields import plain_key
from skilltrial.suite.layouts import read_layout
from skilltrial.suite.reading import MAX_CASES, Entry, Reading, name_in

__all__ = ["PLACEHOLDER", "Dataset", "read_dataset"]

OWNER_KEYS = frozenset({"skill", "skills", "skillname", "expectedskill", "expectedskills", "targetskill"})
MANIFEST_PATH = re.compile(r"(?<![\w-])([\w-]++)/SKILL\.md")
NAMED_IN_PROMPT = re.compile(r"\A\s*[/$]([\w:-]+)|\bskills/([\w-]+)/SKILL\.md")


class Dataset(NamedTuple):
    path: Path
    cases: list[WrittenCase]
    reading: Reading
    of_other_skills: int


def read_dataset(path: Path, reading: Reading, is_shared: bool = False) -> Dataset:
    """Of a dataset that several skills share, only the cases that name this skill are read."""
    try:
        read_layout(path, reading)
        reading.entries = with_checks_beside(path, reading)
        if len(reading.entries) > MAX_CASES:
            raise InputError(f"has {len(reading.entries):,} cases; the limit is {MAX_CASES:,}")
    except InputError as error:
        is_placed = Path(str(error).partition(": ")[0]).is_absolute()
        raise error if is_placed else InputError(f"{path}: {error}") from None
    entries = _naming_skill(reading) if is_shared else _of_skill(reading)
    cases: dict[str, WrittenCase] = {}
    for number, entry in enumerate(entries, 1):
        with reading.case(entry.file, entry.where, name_in(entry.fields) or str(number)):
            written = read_case(entry, number, reading)
            name = written.case.id
            while name in cases:
                name = f"{name}#{number}"
            if name != written.case.id:
                reading.notes.append("an id names more than one case, so the later ones have their number added")
            cases[name] = (
                written._replace(case=written.case.with_changes(id=name)) if name != written.case.id else written
            )
    return Dataset(path, list(cases.values()), reading, len(reading.entries) - len(entries))


def _of_skill(reading: Reading) -> list[Entry]:
    """The cases that are for this skill, since a rubric may cover several."""
    names = {name.lower() for name in (reading.name, *reading.members)}
    owners = [str(_fields(entry).get("skill") or "").strip().lower().rpartition(":")[2] for entry in reading.entries]
    if len(set(owners) - {""}) <= 1 and names.isdisjoint(owners):
        return reading.entries
    return [entry for entry, owner in zip(reading.entries, owners, strict=True) if not owner or owner in names]


def _naming_skill(reading: Reading) -> list[Entry]:
    names = {reading.name.lower(), reading.folder.name.lower()}

    def is_own(entry: Entry) -> bool:
        owners = owners_of(entry) or [entry.file.stem, entry.file.parent.name]
        return not names.isdisjoint(owner.strip().lower() for owner in owners)

    return list(filter(is_own, reading.entries))


def owners_of(entry: Entry) -> list[str]:
    """The skills that a case names: in its fields, or else in its file's, or else in its request."""
    fields = _fields(entry)
    values = (value if isinstance(value, list) else [value] for key, value in fields.items() if key in OWNER_KEYS)
    stated = [name for names in values for name in names if isinstance(name, str)]
    stated += [name for key, value in fields.items() if "skill" in key for name in MANIFEST_PATH.findall(str(value))]
    in_prompt = ["".join(found) for found in NAMED_IN_PROMPT.findall(str(fields.get("prompt")))]
    return [name.rpartition(":")[2] for name in stated or entry.owners or in_prompt]


def _fields(entry: Entry) -> dict[str, object]:
    return {plain_key(key): value for key, value in entry.fields.items()} if isinstance(entry.fields, dict) else {}
