"""Skills in an image that root can change: its copies go, and the arm's own appear where its Dockerfile put them."""

import contextlib
import hashlib
import os
import re
import shutil
from collections.abc import Collection, Iterable
from pathlib import Path

from skilltrial_runner import filesystem

MARK = ".skilltrial-skills"  # The image was built with this file in place of the skills.
NAME = re.compile(rb"^name:[ \t]*[\"']?([^\"'\r\n]+)", re.MULTILINE | re.IGNORECASE)
PACKAGE_FILES = ("__init__.py", "package.json", "pyproject.toml")


def clear(paths: Iterable[str], withheld: Collection[str]) -> list[Path]:
    """Returns the folders that the Dockerfile copied the skills to."""
    places = []
    for path in (Path(path) for path in paths if path.lower().endswith((f"/{MARK}", "/skill.md"))):
        if path.name == MARK:
            filesystem.remove(path)
            places.append(path.parent)
        elif not _name_digests(path).isdisjoint(withheld):
            _remove_copy(path)
    return places


def copy_to(places: Iterable[Path], skills_folder: Path) -> None:
    """Programs that walk a folder would skip a symbolic link to a skill."""
    for place in places:
        if place != skills_folder.absolute():
            shutil.copytree(skills_folder, place, copy_function=_link_or_copy, dirs_exist_ok=True)


def _link_or_copy(source: str, target: str) -> None:
    """A hard link is stored once among the trial's changes, but cannot lead into a volume."""
    try:
        os.link(source, target)
    except FileExistsError:
        pass
    except OSError:
        shutil.copy2(source, target)


def _name_digests(manifest: Path) -> set[str]:
    names = [manifest.parent.name.encode(errors="replace")]
    with contextlib.suppress(OSError), manifest.open("rb") as file:
        names += NAME.findall(file.read(20_000))[:1]
    return {hashlib.sha256(name.strip().lower()).hexdigest() for name in names}


def _remove_copy(manifest: Path) -> None:
    """A skill may lie among a package's code or in the working folder, and both arms need the rest of those."""
    folder = manifest.parent
    is_shared = Path.cwd().is_relative_to(folder) or any((folder / name).exists() for name in PACKAGE_FILES)
    for path in (manifest, folder / "references") if is_shared else (folder,):
        filesystem.remove(path)
