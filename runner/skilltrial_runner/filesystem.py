"""Carries all that an agent has changed as root to the fresh container in which the tests run."""

import contextlib
import gzip
import io
import json
import os
import shutil
import stat
import tarfile
from collections.abc import Iterator, Sequence
from pathlib import Path

from skilltrial_runner.gateway import GatewayConnection
from skilltrial_runner.not_output import is_agents_own, is_not_carried

PART_BYTES = 32 * 2**20
MAX_PARTS = 128
MAX_BYTES = 16 * 2**30  # This is before compression.
# The engine and the runner provide these in every container.
NOT_THE_AGENTS = frozenset(
    {"/proc", "/sys", "/dev", "/opt/skilltrial", "/etc/hosts", "/etc/hostname", "/etc/resolv.conf", "/run/secrets"}
)

# Each path has its size and the time of its last change of any kind, which no program can set.
Listing = dict[str, tuple[int, int]]


class TooLarge(Exception):
    pass


def list_all() -> Listing:
    listing, folders, home = {}, ["/"], str(Path.home())
    while folders:
        with contextlib.suppress(OSError), os.scandir(folders.pop()) as entries:
            for entry in entries:
                if entry.path in NOT_THE_AGENTS or is_agents_own(entry.path):
                    continue
                status = entry.stat(follow_symlinks=False)
                is_folder = stat.S_ISDIR(status.st_mode)
                if not (is_folder and is_not_carried(entry.path, home)):
                    listing[entry.path] = status.st_size, status.st_ctime_ns
                    folders += [entry.path] if is_folder else []
    return listing


def send_changes(before: Listing, gateway: GatewayConnection) -> None:
    """The list of what is gone goes last. Without it, the gateway leaves the trial unscored."""
    after = list_all()
    changed = sorted(path for path, state in after.items() if before.get(path) != state)
    if sum(after[path][0] for path in changed) > MAX_BYTES:
        return
    with contextlib.suppress(TooLarge):
        parts = _PartSender(gateway)
        with (
            gzip.GzipFile("", "wb", 1, parts, mtime=0) as stream,
            tarfile.open(fileobj=stream, mode="w|", encoding="utf-8") as archive,
        ):
            for path in changed:
                with contextlib.suppress(OSError):
                    archive.add(path, recursive=False)
        parts.flush()
        gateway.send("PUT", "/trial/workspace", json.dumps(sorted(before.keys() - after.keys())).encode())


def apply_changes(digests: Sequence[str], gateway: GatewayConnection) -> None:
    """The archive may hold any path: its author was root in a container like this one."""
    bodies = (gateway.send("GET", f"/trial/archives/{digest}") for digest in digests)
    for path in json.loads(next(bodies)):
        remove(Path(path))
    with gzip.open(_PartReader(bodies)) as stream, tarfile.open(fileobj=stream, mode="r|", encoding="utf-8") as archive:
        archive.extraction_filter = lambda member, _: member
        for member in archive:
            target = Path("/", member.name)
            if not (member.isdir() and target.is_dir() and not target.is_symlink()):
                remove(target)
            archive.extract(member, "/", numeric_owner=True)


def remove(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path, ignore_errors=True)
    else:
        with contextlib.suppress(OSError):
            path.unlink()


class _PartSender:
    def __init__(self, gateway: GatewayConnection) -> None:
        self._gateway, self._sent, self._part = gateway, 0, bytearray()

    def write(self, data: bytes) -> None:
        self._part += data
        if len(self._part) >= PART_BYTES:
            self.flush()

    def flush(self) -> None:
        if self._sent == MAX_PARTS:
            raise TooLarge
        if self._part:
            self._gateway.send("PUT", f"/trial/changes/{self._sent}", bytes(self._part))
            self._sent, self._part = self._sent + 1, bytearray()


class _PartReader(io.RawIOBase):
    def __init__(self, parts: Iterator[bytes]) -> None:
        self._parts, self._part = parts, io.BytesIO()

    def readinto(self, buffer: bytearray) -> int:  # type: ignore[override]
        if count := self._part.readinto(buffer):
            return count
        self._part = io.BytesIO(next(self._parts, b""))
        return self._part.readinto(buffer)
