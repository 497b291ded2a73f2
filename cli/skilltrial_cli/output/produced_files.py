"""Writes an agent's files to a folder. The agent chose their names, so none may lead out of it or replace anything."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from skilltrial.errors import InputError
from skilltrial.model.records import OutputFile
from skilltrial.reports.trial_detail import bytes_of
from skilltrial.suite.skills import manifest_of
from skilltrial_cli.output.terminal import CONTROL_CHARACTERS

OUTSIDE = "_outside"  # Files that lay outside the agent's working folder go below this one.
NOT_ON_WINDOWS = re.compile(r'[<>:"\\|?*]|[. ]$')
# Windows takes the first kind for devices. A shell's prompt or an editor would obey the settings of a planted .git.
SPECIAL_NAME = re.compile(r"(?:con|prn|aux|nul|(?:com|lpt)[\d¹²³]|conin\$|conout\$) *(?:\..*)?|\.git", re.IGNORECASE)


class Written(NamedTuple):
    path: Path
    problem: str | None = None


def require_unused(folder: Path) -> None:
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise InputError(f"--files: {folder} must be new or empty, because the agent chose the names of its files")
    place = folder.resolve()
    for skill in filter(manifest_of, filter(Path.is_dir, (place, *place.parents))):
        if not place.is_relative_to(skill / "evals"):
            raise InputError(f"--files: {folder} is inside the skill {skill}, whose agent would get these answers")


def write_files(folder: Path, files: Sequence[OutputFile]) -> Iterator[Written]:
    """One that cannot be written stops no other. None is made executable."""
    for file in files:
        path, data = folder.joinpath(*_safe_steps(file.path)), bytes_of(file)
        if data is None:
            yield Written(path, "it was too large to be kept")
            continue
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            with path.open("xb") as target:
                target.write(data)
        except OSError as error:
            yield Written(path, error.strerror)
        else:
            yield Written(path)


def _safe_steps(path: str) -> list[str]:
    names = [CONTROL_CHARACTERS.sub("_", name) for name in path.split("/") if name not in ("", ".")]
    steps = [f"_{name}" if SPECIAL_NAME.fullmatch(name) else name for name in names]
    return [*([OUTSIDE] if path.startswith("/") else []), *(NOT_ON_WINDOWS.sub("_", step) for step in steps or ["_"])]
