"""The input files of drafted cases. A model chose their names and content, so both are checked."""

import re
from pathlib import PurePosixPath

from pydantic import BaseModel

from skilltrial.documents.writing import file_from
from skilltrial.suite.files import PRIVATE_NAMES

FOLDER = "input"  # Both arms find the files here.
MAX_FILES, MAX_CHARACTERS = 5, 100_000
STEP = r"\w(?:[\w.-]{0,58}\w)?"
NAME = re.compile(rf"{STEP}(?:/{STEP}){{0,3}}", re.ASCII)
# The author's own tools would obey these where they are written, and Windows takes the last kinds for devices.
OBEYED = re.compile(r"(?:skill|claude|agents|gemini)\.md|conftest\.py|(?:con|prn|aux|nul|com\d|lpt\d)(?:\..*)?")
CITED = re.compile(rf"(?<![\w/]){FOLDER}/({NAME.pattern})", re.ASCII)


class DraftFile(BaseModel, defer_build=True):
    name: str
    content: str


def made_files(files: list[DraftFile], prompt: str) -> dict[str, bytes]:
    """By their names below the inputs' folder. Raises ValueError, with words for the model."""
    if len(files) > MAX_FILES:
        raise ValueError(f"a case has more than {MAX_FILES} files")
    made: dict[str, bytes] = {}
    for file in files:
        name = file.name.removeprefix(f"{FOLDER}/")
        try:
            _require_usable(name, made)
            if len(file.content) > MAX_CHARACTERS:
                raise ValueError(f"it has more than {MAX_CHARACTERS:,} characters")
            made[name] = file_from(name, file.content)
        except ValueError as error:
            raise ValueError(f"the file {name[:80]!r} was refused: {error}") from error
    for cited in CITED.findall(prompt):
        if PurePosixPath(cited).suffix and cited not in made:
            raise ValueError(f"a prompt names {FOLDER}/{cited}, which is not among its files")
    return made


def with_paths(prompt: str, names: list[str]) -> str:
    """Not every agent is told of its inputs, so the prompt must lead to each."""
    unnamed = [path for name in names if (path := f"{FOLDER}/{name}") not in prompt]
    return f"{prompt}\n\nFiles: {', '.join(unnamed)}" if unnamed else prompt


def _require_usable(name: str, made: dict[str, bytes]) -> None:
    steps = name.lower().split("/")
    if not NAME.fullmatch(name):
        raise ValueError("a name is a short relative path of ASCII letters, digits, dots and dashes")
    if any(OBEYED.fullmatch(step) or step in PRIVATE_NAMES for step in steps):
        raise ValueError("tools give that name a meaning of its own")
    if any(all(map(str.__eq__, steps, other.lower().split("/"))) for other in made):
        raise ValueError("it clashes with another file of the case")
