"""Files into the working folder, and the agent's files out of it."""

import base64
import contextlib
import filecmp
import io
import itertools
import os
import shutil
import stat
import tarfile
import time
import zlib
from collections import deque
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from skilltrial_runner.not_output import is_not_output
from skilltrial_runner.trial import Files, Json

PACKAGES = Path("/opt/skilltrial/packages")
PYTHON_PACKAGES, NODE_PACKAGES = PACKAGES / "python", PACKAGES / "node"
# Projects commonly keep skills here, whichever agent runs. The folder of the trial's own agent comes with its job.
COMMON_SKILL_FOLDERS = (".agents/skills", ".claude/skills", ".codex/skills", ".opencode/skills")
NOT_PACKED = frozenset({".venv", "__pycache__"})
# An agent can write to these too, besides its working folder and its home.
SHARED_FOLDERS = (Path("/tmp"), Path("/logs"), Path("/dev/shm"))
KERNEL_FOLDERS = ("/proc", "/sys", "/dev")  # An image's working folder may be its root.
DOCUMENT_SUFFIXES = (".docx", ".xlsx", ".pptx", ".pdf", ".png", ".jpg", ".jpeg", ".gif")
MAX_FILES = 5_000
MAX_FILE_BYTES = 4 * 2**20  # A document or a picture may take all the room.
MAX_TOTAL_BYTES = 16 * 2**20
MAX_PACKED_BYTES = 100 * 2**20

Entry = tuple[Path, os.stat_result]


class Snapshot(NamedTuple):
    folders: list[Path]
    files: dict[Path, tuple[int, int]]  # Each has its size and its time.
    checksums: dict[Path, int | None]  # These tell a file that was written again from one that has changed.
    installed: set[Path]  # These are the skills' files.


def skill_homes(skills_folder: str, installed: Iterable[str] = ()) -> frozenset[str]:
    """The folders that skills are installed in, and the files that came with them, from the working folder."""
    return frozenset((*COMMON_SKILL_FOLDERS, skills_folder, *installed))


def unpack(archives: Iterable[tuple[str, bytes]]) -> Files:
    return {
        path: (data, bool(member.mode & stat.S_IXUSR)) for path, member, data in _members(archives) if member.isreg()
    }


def restore_folders_and_links(archives: Iterable[tuple[str, bytes]]) -> None:
    """Restore the rest of a packed working folder. Call it after the files, so that none is written through a link."""
    links = []
    for path, member, _ in sorted(_members(archives), key=lambda entry: entry[1].issym()):
        with contextlib.suppress(OSError):
            if member.isdir():
                Path(path).mkdir(parents=True, exist_ok=True)
            elif member.issym() and Path(path).parent.resolve() == Path(path).parent.absolute():
                Path(path).symlink_to(member.linkname)
                links.append(Path(path))
    for link in links:  # A link to the grader's own files would pass them off as the agent's work.
        target = Path(os.path.realpath(link))
        if target == Path("/") or target.is_relative_to("/tests") or target.is_relative_to("/logs"):
            link.unlink()


def _members(archives: Iterable[tuple[str, bytes]]) -> Iterator[tuple[str, tarfile.TarInfo, bytes]]:
    """Each member that stays within its folder. An agent may have made the archive, so others are skipped."""
    for folder, data in archives:
        with tarfile.open(fileobj=io.BytesIO(data), mode="r:", encoding="utf-8") as archive:
            for member in archive:
                name = PurePosixPath(member.name)
                if not member.issparse() and not name.is_absolute() and ".." not in name.parts:
                    yield str(folder / name), member, data[member.offset_data : member.offset_data + member.size]


def write(files: Files) -> None:
    for name, (data, executable) in files.items():
        path = Path(name)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(data)
        path.chmod(0o755 if executable else 0o644)


def copy_readable(source: Path, target: Path) -> None:
    """Seed a writable folder with what an image holds at its place."""
    with contextlib.suppress(OSError):  # copytree raises at its end, if only root may read some files.
        shutil.copytree(source, target, symlinks=True, dirs_exist_ok=True)


def snapshot(root: Path, homes: frozenset[str], others: Sequence[Path] | None = None) -> Snapshot:
    """The files that are there before the agent starts, in every folder that it can write to."""
    folders = list(dict.fromkeys([root, *((Path.home(), *SHARED_FOLDERS) if others is None else others)]))
    found = {path: (status.st_size, status.st_mtime_ns) for path, status in regular_files(folders)}
    if found:
        time.sleep(0.011)  # File times advance in ticks, and an edit within this one would go unseen.
    skills = {root / home for home in homes}
    installed = {path for path in found if path in skills or not skills.isdisjoint(path.parents)}
    checksums, room = {}, MAX_TOTAL_BYTES
    for path, (size, _) in itertools.islice(found.items(), MAX_FILES):
        if size <= room and path not in installed:
            checksums[path], room = _checksum(path), room - size
    return Snapshot(folders, found, checksums, installed)


def _has_changed(path: Path, status: os.stat_result, before: Snapshot) -> bool:
    size, modified = before.files.get(path, (None, None))
    if size == status.st_size and modified != status.st_mtime_ns and path in before.checksums:
        return before.checksums[path] != _checksum(path)
    return (size, modified) != (status.st_size, status.st_mtime_ns)


def _checksum(path: Path) -> int | None:
    try:
        return zlib.crc32(path.read_bytes())
    except OSError:
        return None


def collect(root: Path, before: Snapshot) -> list[Json]:
    """What the agent made or changed, shallowest first. Past the size limits a file is listed without content.

    The working folder's files come first. The paths of all others are absolute.
    """
    changed = (entry for entry in regular_files(before.folders) if _has_changed(*entry, before))
    sizes = {path: status.st_size for path, status in itertools.islice(changed, 2 * MAX_FILES)}
    of_skills = _of_skills(sizes.keys(), before.installed)
    paths = [path for path in sizes if path not in of_skills][:MAX_FILES]
    contents, room = {}, MAX_TOTAL_BYTES
    for path in sorted(paths, key=lambda path: (not path.is_relative_to(root), sizes[path] > MAX_FILE_BYTES)):
        limit = room if path.suffix.lower() in DOCUMENT_SUFFIXES else min(room, MAX_FILE_BYTES)
        contents[path] = _content(path) if sizes[path] <= limit else {}
        room -= sizes[path] if contents[path] else 0
    return [{"path": path.as_posix().removeprefix(f"{root}/"), "size": sizes[path], **contents[path]} for path in paths]


def _of_skills(changed: Collection[Path], installed: set[Path]) -> set[Path]:
    """Those that are an installed skill's files, in their place or in a copy of the skill's whole folder."""
    found = installed.intersection(changed)
    manifests = [path for path in installed if path.name == "SKILL.md"]
    for copy, manifest in itertools.product((path for path in changed if path.name == "SKILL.md"), manifests):
        if _are_equal(copy, manifest):
            own = (path for path in installed if manifest.parent in path.parents)
            copies = ((path, copy.parent / path.relative_to(manifest.parent)) for path in own)
            found.update(copied for path, copied in copies if _are_equal(path, copied))
    return found


def _are_equal(one: Path, other: Path) -> bool:
    try:
        return filecmp.cmp(one, other, shallow=False)
    except OSError:
        return False


def pack(root: Path, homes: frozenset[str]) -> bytes | None:
    """The whole working folder without the skills, for the grader's sandbox; None if it is too large."""
    buffer, skills = io.BytesIO(), {root / home for home in homes}

    def is_skipped(path: Path) -> bool:
        """The grader's sandbox mounts the same read-only folders."""
        return path.name in NOT_PACKED or path in skills or _is_read_only_folder(path)

    with tarfile.open(fileobj=buffer, mode="w", encoding="utf-8") as archive:
        for path, status in _entries(root, is_skipped):
            if buffer.tell() + status.st_size > MAX_PACKED_BYTES:
                return None
            archive.dereference = not stat.S_ISLNK(status.st_mode)  # A hard link is then stored as a file.
            with contextlib.suppress(OSError):
                archive.add(path, path.relative_to(root).as_posix(), recursive=False)
    return buffer.getvalue()


def _content(path: Path) -> Json:
    try:
        data = path.read_bytes()
    except OSError:
        return {}
    with contextlib.suppress(UnicodeDecodeError):
        if b"\0" not in data:
            return {"text": data.decode()}
    return {"base64": base64.b64encode(data).decode()}


def regular_files(folders: Sequence[Path]) -> Iterator[Entry]:
    """Those that could be an agent's output. A folder that is mounted read-only cannot hold any."""
    home = Path.home()

    def is_skipped(path: Path) -> bool:
        return path in folders or str(path) in KERNEL_FOLDERS or is_not_output(path, home) or _is_read_only_folder(path)

    for folder in folders:
        for path, own_status in _entries(folder, is_skipped):
            status = _status_of_target(path, folders) if stat.S_ISLNK(own_status.st_mode) else own_status
            if status and stat.S_ISREG(status.st_mode):
                yield path, status


def _status_of_target(link: Path, folders: Sequence[Path]) -> os.stat_result | None:
    """A link counts as the file that it leads to, if that too lies where an agent can write."""
    target = Path(os.path.realpath(link))
    with contextlib.suppress(OSError):
        if any(map(target.is_relative_to, folders)) and not _is_read_only_folder(target.parent):
            return target.stat()
    return None


def _is_read_only_folder(path: Path) -> bool:
    try:
        return path.is_dir() and bool(os.statvfs(path).f_flag & os.ST_RDONLY)
    except OSError:
        return False


def _entries(root: Path, is_skipped: Callable[[Path], bool]) -> Iterator[Entry]:
    folders = deque([root])
    while folders:
        with contextlib.suppress(OSError):
            for entry in sorted(os.scandir(folders.popleft()), key=lambda entry: entry.name):
                if not is_skipped(path := Path(entry)):
                    yield path, entry.stat(follow_symlinks=False)
                    if entry.is_dir(follow_symlinks=False):
                        folders.append(path)
