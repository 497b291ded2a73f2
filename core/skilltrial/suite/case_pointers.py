"""Fields of a case whose values point to something else: to a file with the text, to fixtures, or to skills."""

import os
import re

from skilltrial.suite.fields import Fields
from skilltrial.suite.reading import Entry, InputEntry, Reading

TEXT_FILE = re.compile(r"\w[\w./-]{0,200}\.(?:md|txt)")
SKILL_NAME = re.compile(r"\w+(?:-\w+)+")  # A single word is more likely a phrase that is expected.


def with_pointers_followed(fields: Fields, entry: Entry, reading: Reading) -> Fields:
    """A value counts as a pointer only if what it names is there."""
    changes: dict[str, object] = {}
    if prompt := _text_of(fields, entry, reading, "prompt", "prompt_file"):
        changes["prompt"] = prompt
        if reference := _text_of(fields, entry, reading, "expected", "expected_output"):
            changes["expected_output"] = reference
    for key in fields.present("expect", "expected"):
        names = value if isinstance(value := fields.peek(key), list) else [value]
        has_own_field = fields.present("expected_skill", "expected_skills")
        if names and not has_own_field and all(_is_skill(name, reading) for name in names):
            changes["expected_skills"] = fields.get(key)
    return Fields(fields.rest() | changes, fields.where) if changes else fields


def fixtures_of(fields: Fields, entry: Entry) -> list[InputEntry]:
    """A folder is the working folder. Fixtures that are only described stay unread."""
    files = []
    for key in fields.present("fixture", "fixtures"):
        names = value if isinstance(value := fields.peek(key), list) else [value]
        paths = [f"{entry.file.parent}/{name}" for name in names if isinstance(name, str) and name.strip(" ./")]
        if len(paths) == len(names) and all(map(os.path.exists, paths)):
            places = ("." if os.path.isdir(path) else None for path in paths)  # noqa: PTH112 (it takes any text)
            files += [InputEntry(name, place=place) for name, place in zip(fields.texts(key), places, strict=True)]
    return files


def _text_of(fields: Fields, entry: Entry, reading: Reading, *keys: str) -> str | None:
    """The text of the file beside the cases that the only one of these fields names."""
    present = fields.present(*keys)
    name = fields.peek(present[0]) if len(present) == 1 else None
    if not (isinstance(name, str) and TEXT_FILE.fullmatch(name) and os.path.isfile(entry.file.parent / name)):  # noqa: PTH113
        return None
    return reading.text(entry.file.parent / fields.get(present[0])).strip()


def _is_skill(name: object, reading: Reading) -> bool:
    if not (isinstance(name, str) and SKILL_NAME.fullmatch(name)):
        return False
    return name in reading.members or os.path.isfile(reading.folder.parent / name / "SKILL.md")  # noqa: PTH113
