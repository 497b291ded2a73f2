"""Snapshots of users' files: read once under limits, named by content, stored as an archive."""

import hashlib
import io
import os
import stat
import tarfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from skilltrial.errors import InputError
from skilltrial.suite.own_outputs import is_own_output
from skilltrial.util.schema import fingerprint

MAX_FILES = 10_000
MAX_BYTES = 128 * 2**20
MAX_DEPTH = 32
MAX_FILES_IN_ALL, MAX_BYTES_IN_ALL = 1_000_000, 512 * 2**20

PROJECT_FILE = "skilltrial.toml"
# Version control, local secrets and settings, and caches are never part of a skill or a case.
PRIVATE_NAMES = frozenset({".git", ".env", ".venv", ".skilltrial", "__pycache__", ".DS_Store", PROJECT_FILE})

Hidden = Callable[[Path], bool]


class File(NamedTuple):
    data: bytes
    executable: bool


class TreeLimits(NamedTuple):
    files: int = MAX_FILES
    bytes: int = MAX_BYTES


USUAL_LIMITS = TreeLimits()


@dataclass(frozen=True)
class Tree:
    files: dict[str, File]

    @cached_property
    def digest(self) -> str:
        listing = [(path, hashlib.sha256(data).hexdigest(), mode) for path, (data, mode) in sorted(self.files.items())]
        return fingerprint(listing)

    @classmethod
    def of_archive(cls, archive: bytes) -> "Tree":
        files = {}
        with tarfile.open(fileobj=io.BytesIO(archive), mode="r:", encoding="utf-8") as tar:
            for member in tar:
                data = archive[member.offset_data : member.offset_data + member.size]
                files[member.name] = File(data, executable=bool(member.mode & stat.S_IXUSR))
        return cls(files)

    def archive(self) -> bytes:
        buffer = io.BytesIO()
        with tarfile.open(fileobj=buffer, mode="w", encoding="utf-8") as archive:
            for path, file in sorted(self.files.items()):
                member = tarfile.TarInfo(path)
                member.size, member.mode = len(file.data), 0o755 if file.executable else 0o644
                archive.addfile(member, io.BytesIO(file.data))
        return buffer.getvalue()


class QuotaExceeded(InputError):
    """It is no fault of the case that happens to cross the limit."""


class InputQuota:
    """Limits the inputs of all of a skill's cases together. A short dataset can name one large folder in many ways."""

    def __init__(self) -> None:
        self._files = self._bytes = 0

    def take(self, files: dict[str, File]) -> dict[str, File]:
        self.count(len(files), sum(len(file.data) for file in files.values()))
        return files

    def count(self, files: int, size: int = 0) -> None:
        self._files, self._bytes = self._files + files, self._bytes + size
        if self._files > MAX_FILES_IN_ALL or self._bytes > MAX_BYTES_IN_ALL:
            raise QuotaExceeded(
                f"the cases take more than {MAX_FILES_IN_ALL:,} files or {MAX_BYTES_IN_ALL:,} bytes in all"
            )


def is_private(path: Path) -> bool:
    name = path.name
    return name in PRIVATE_NAMES or (name.startswith(".env.") and path.suffix != ".example")


def confine(path: Path, root: Path, hidden: Hidden = is_private) -> Path:
    """Where `path` really is, provided that no link leads out of `root` or into hidden files."""
    depth = len(root.parts)
    real = path if _is_plainly_within(path, root) else Path(os.path.realpath(path))
    if not root.is_absolute() or real.parts[:depth] != root.parts:
        raise InputError(f"{path}: leads outside {root}")
    step = root
    for name in real.parts[depth:]:
        step /= name
        if hidden(step):
            raise InputError(f"{path}: leads to {real}, which an agent may not see")
    return real


def _is_plainly_within(path: Path, root: Path) -> bool:
    """Whether no link lies between them. The root is a real path already, so its own steps need no look."""
    depth, step = len(root.parts), str(root)
    if os.name != "posix" or path.parts[:depth] != root.parts or ".." in path.parts:
        return False
    for name in path.parts[depth:]:
        step = f"{step}/{name}"
        if os.path.islink(step):  # noqa: PTH114 (speed)
            return False
    return True


def read_file(path: Path, limit: int) -> File:
    try:
        status = path.stat()
        if not stat.S_ISREG(status.st_mode):
            raise InputError(f"{path}: is not a regular file")
        if status.st_size > limit:
            raise InputError(f"{path}: is larger than the limit of {limit:,} bytes")
        with path.open("rb", buffering=0) as file:
            return File(file.readall(), bool(status.st_mode & stat.S_IXUSR))
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from error


def read_tree(
    top: Path,
    root: Path,
    hidden: Hidden,
    left_out: dict[str, Path] | None = None,
    keeps_own_outputs: bool = False,
    limits: TreeLimits = USUAL_LIMITS,
    broken_links: list[str] | None = None,
) -> dict[str, File]:
    """The files under `top` by relative path; a single file has the path ''.

    What skilltrial itself wrote below `top` is left out, and added to `left_out`. `top` is read whatever it is,
    because someone has named it. A link to nothing or to a folder above itself is refused, unless `broken_links` is
    there to take its path.
    """
    walk = _Walk(top, root, hidden, keeps_own_outputs, limits.files, broken_links)
    files, size = {}, 0
    for name, path in walk.files():
        files[name] = read_file(path, limits.bytes)
        size += len(files[name].data)
        if len(files) > limits.files or size > limits.bytes:
            raise InputError(f"{top}: holds more than the limit of {limits.files:,} files or {limits.bytes:,} bytes")
    if left_out is not None:
        left_out.update(walk.own_outputs)
    return files


class _Walk:
    """One walk through a folder. It follows links as long as they stay within `root`."""

    def __init__(
        self,
        top: Path,
        root: Path,
        hidden: Hidden,
        keeps_own_outputs: bool,
        max_files: int,
        broken_links: list[str] | None,
    ) -> None:
        self._top, self._root, self._hidden, self._broken_links = top, root, hidden, broken_links
        self._keeps_own_outputs, self._max_files = keeps_own_outputs, max_files
        self._entries_seen = 0
        self.own_outputs: dict[str, Path] = {}

    def files(self) -> Iterator[tuple[str, Path]]:
        """Each file's path from the top, with its real place."""
        top = self._follow(self._top)
        if top.is_dir():
            yield from self._files_in(top, "", ())
        else:
            yield "", top

    def _files_in(self, folder: Path, prefix: str, above: tuple[Path, ...]) -> Iterator[tuple[str, Path]]:
        if folder in above or len(above) >= MAX_DEPTH:
            raise InputError(f"{folder}: links back to itself, or is nested more than {MAX_DEPTH} folders deep")
        for entry in _entries_of(folder):
            path = folder / entry.name
            if self._hidden(path):
                continue
            self._entries_seen += 1
            if self._entries_seen >= 2 * self._max_files:  # Folders count too.
                raise InputError(f"{self._top}: holds more than the limit of {self._max_files:,} files")
            name = prefix + os.fsencode(entry.name).decode(errors="replace")  # This is the same under every locale.
            if entry.is_symlink() and self._broken_links is not None and self._is_broken(path, (*above, folder)):
                self._broken_links.append(name)
                continue
            real = self._follow(path) if entry.is_symlink() else path
            if not self._keeps_own_outputs and is_own_output(path):
                self.own_outputs[name] = real
            elif entry.is_dir():
                yield from self._files_in(real, f"{name}/", (*above, folder))
            else:
                yield name, real

    def _is_broken(self, link: Path, above: tuple[Path, ...]) -> bool:
        real = confine(link, self._root, self._hidden)
        return not real.exists() or any(folder.is_relative_to(real) for folder in above)

    def _follow(self, link: Path) -> Path:
        real = confine(link, self._root, self._hidden)
        if link.is_symlink() and not real.exists():
            raise InputError(f"{link}: is a link to nothing")
        return real


def _entries_of(folder: Path) -> list[os.DirEntry[str]]:
    try:
        with os.scandir(folder) as entries:
            return sorted(entries, key=lambda entry: entry.name)
    except OSError as error:
        raise InputError(f"{folder}: {error.strerror}") from error
