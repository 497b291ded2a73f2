"""Finds the project file, and names the line of each of its keys."""

import bisect
import json
import re
import tomllib
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from skilltrial.errors import InputError, printable
from skilltrial.model.models import Model, Price
from skilltrial.suite.files import PROJECT_FILE

# Each of these options names one file or folder, by its path from the project file.
PATH_OPTIONS = ("baseline", "catalog", "policy")

Key = tuple[str, ...]  # These are the steps from the top of the file, as they were written.


@dataclass(frozen=True)
class Project:
    path: Path
    text: str
    digest: str = ""  # Consent is given to this.
    options: dict[str, Any] = field(default_factory=dict)  # These are filed by the fields of the option classes.
    models: dict[str, Model] = field(default_factory=dict)
    prices: dict[str, Price] = field(default_factory=dict)  # Its options give these, by the model that each is for.
    key_server: str | None = None  # The key that its options name is for this base URL or provider.
    keys: dict[Key, Key] = field(default_factory=dict)  # This gives the written key for the names of fields.

    def error(self, key: Key, cause: object) -> InputError:
        return InputError(f"{printable(self.path)}:{self.line_of(key)}: {dotted(key)}: {cause}")

    def line_of(self, key: Key) -> int:
        """tomllib keeps no positions, so this searches for the shortest start of the file that has the key."""
        lines = self.text.split("\n")

        def steps_found(count: int) -> int:
            for end in range(count, len(lines) + 1):
                try:
                    return _steps_found(tomllib.loads("\n".join(lines[:end])), key)
                except tomllib.TOMLDecodeError:  # The cut is within a value of several lines.
                    continue
            raise AssertionError("the whole file has been parsed")

        return bisect.bisect_left(range(len(lines) + 1), steps_found(len(lines)), key=steps_found)


def find_project_file(named: object) -> Path | None:
    """`named` is the file or its folder, False for none, or None for the nearest within this repository."""
    if named is False:
        return None
    if named is None:
        for folder in (here := Path.cwd(), *here.parents):
            if (folder / PROJECT_FILE).is_file():
                return folder / PROJECT_FILE
            if (folder / ".git").exists():
                break
        return None
    path = Path(str(named))
    if path.is_dir():
        path /= PROJECT_FILE
    if path.name != PROJECT_FILE:  # Only by that name is it kept out of skills and sandboxes.
        raise InputError(f"--project: {printable(path)} is neither a {PROJECT_FILE} nor a folder")
    return path.parent.resolve() / path.name


def dotted(key: Key) -> str:
    return ".".join(step if re.fullmatch(r"[\w-]+", step) else json.dumps(step) for step in key)


def _steps_found(document: object, key: Key) -> int:
    if key and isinstance(document, dict) and key[0] in document:
        return 1 + _steps_found(document[key[0]], key[1:])
    return 0
