"""Checks that lie in a file of their own beside the cases, under each case's id."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from skilltrial.errors import InputError
from skilltrial.suite.fields import plain_key
from skilltrial.suite.omissions import Omission
from skilltrial.suite.reading import Entry, Reading

CHECKS_FILE = re.compile(r"(?i)(?:assertions|checks|criteria|expectations|expected|rubrics?)\.(?:json|ya?ml)")
ID_KEYS = ("id", "evalid", "caseid", "taskid", "testid")
WHOLE_CASE_KEYS = ("prompt", "query", "question", "task", "name", "description")


def with_checks_beside(path: Path, reading: Reading) -> list[Entry]:
    """The dataset's entries. What a case says itself takes priority."""
    entries = reading.entries
    names = () if path.is_dir() else sorted(filter(CHECKS_FILE.fullmatch, os.listdir(path.parent)))  # noqa: PTH208 (speed)
    for file in (path.parent / name for name in names if name != path.name):
        was_source = file in reading.sources
        try:
            document = reading.document(file)
        except InputError as error:
            reading.left_out.append(Omission.of("dataset", error, file, ""))
            continue
        if by_id := dict(_by_id(document, {_id_of(entry.fields) for entry in entries} - {None})):
            entries = [_joined(entry, by_id) for entry in entries]
            reading.notes.append(f"checks are also taken from {file.name}")
        elif not was_source:
            reading.sources.pop(file, None)
    return entries


def _joined(entry: Entry, by_id: dict[str, dict[str, object]]) -> Entry:
    if type(entry.fields) is not dict or (added := by_id.get(_id_of(entry.fields) or "")) is None:
        return entry
    stated = {*ID_KEYS, *WHOLE_CASE_KEYS, *(plain_key(key) for key, value in entry.fields.items() if value)}
    added = {key: value for key, value in added.items() if plain_key(key) not in stated}
    kept = {key: value for key, value in entry.fields.items() if plain_key(key) not in map(plain_key, added)}
    return entry._replace(fields=kept | added)


def _by_id(value: object, ids: set[str | None], depth: int = 0) -> Iterator[tuple[str, dict[str, object]]]:
    """The checks may be filed under the ids, or be listed with them, at the top or under one further key."""
    if isinstance(value, list):
        yield from ((name, item) for item in value if (name := _id_of(item)) and name in ids)
    elif isinstance(value, dict):
        for key, inner in value.items():
            if str(key) in ids:
                yield str(key), {"assertions": inner}
            elif depth == 0:
                yield from _by_id(inner, ids, depth + 1)


def _id_of(item: object) -> str | None:
    fields = {plain_key(key): value for key, value in item.items()} if isinstance(item, dict) else {}
    return next((str(fields[key]) for key in ID_KEYS if isinstance(fields.get(key), str | int)), None)
