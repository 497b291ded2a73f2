"""Adds to an upload the files that its skills refer to outside their folders."""

import os
import posixpath
from collections.abc import Mapping
from pathlib import Path

from skilltrial.errors import printable
from skilltrial.suite.files import File

WIDER_TOP = "repository"


def with_referenced(
    files: dict[str, File], places: list[str], top: str, stands_for: Path, referenced: Mapping[Path, File]
) -> tuple[dict[str, File], list[str]]:
    """The upload's folder `top` stands for a local one. It moves down if files above that are needed."""
    base = Path(os.path.commonpath([stands_for, *(path.parent for path in referenced)]))
    new_top = top if base == stands_for else WIDER_TOP
    moved = posixpath.normpath(f"{new_top}/{printable(stands_for.relative_to(base).as_posix())}")

    def placed(name: str) -> str:
        return moved + name.removeprefix(top) if f"{name}/".startswith(f"{top}/") else name

    added = {f"{new_top}/{printable(path.relative_to(base).as_posix())}": file for path, file in referenced.items()}
    return added | {placed(name): file for name, file in files.items()}, list(map(placed, places))


def folder_of_all(places: list[str], top: str) -> str:
    """A sweep of a wider folder would also find the skills that are only referred to."""
    return posixpath.commonpath(places) if places[0].startswith(f"{WIDER_TOP}/") else top
