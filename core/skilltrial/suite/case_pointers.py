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


def fixtures_of(fields: Fields, entry: Entry, reading: Reading) -> list[InputEntry]:
    """A folder is the working folder. Fixtures that are only described stay unread."""
    files = []
    for key in fields.present("fixture", "fixtures", "scaffold"):
        names = value if isinstance(value := fields.peek(key), list) else [value]
        found = [each for name in names if isinstance(name, str) and (each := _fixture(name, entry, reading))]
        if len(found) == len(names):
            fields.get(key)
            files += found
    return files


def _fixture(name: str, entry: Entry, reading: Reading) -> InputEntry | None:
    home = entry.file.parent
    above = [folder for folder in home.parents if folder.is_relative_to(reading.root)]
    places = [f"{home}/", *(f"{base}/{within}/" for base in (home, *above) for within in ("fixtures", "templates"))]
    if "/" in name.strip("/"):  # A single word could be any folder of the repository by chance.
        places += [f"{base}/" for base in above]
    for path in (place + name for place in places if name.strip(" ./")):
        if os.path.isdir(path):  # noqa: PTH112 (it takes any text)
            if os.path.isfile(f"{path}/setup.sh"):  # noqa: PTH113
                reading.notes.append("a fixture's setup.sh is given to the agent as a file, and is not run")
            return InputEntry(os.path.relpath(path, home), place=".")
        if path.startswith(f"{home}/") and os.path.isfile(path):  # noqa: PTH113
            return InputEntry(os.path.relpath(path, home))
    return None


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
