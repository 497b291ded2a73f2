"""A store in a local folder."""

import asyncio
import contextlib
import errno
import os
import secrets
import sys
from datetime import UTC, datetime
from pathlib import Path

from skilltrial.errors import Blocked
from skilltrial.store.errors import StoreFull
from skilltrial.store.layout import TOP_FOLDERS
from skilltrial.store.objects import StoredObject
from skilltrial.util.shared_call import SharedCall

MAX_OPEN_FILES = 64
DEFAULT_STORE = ".skilltrial"
IGNORE_ALL = "# A store of skilltrial.\n*\n"


class Flusher:
    """Files that wait for the disk at the same time share one change of threads, which costs more than their flush."""

    def __init__(self) -> None:
        self._waiting: list[int] = []
        self._shared_flush = SharedCall(self._flush_waiting)

    async def flush(self, descriptor: int) -> None:
        self._waiting.append(descriptor)
        await self._shared_flush()

    async def _flush_waiting(self) -> None:
        descriptors, self._waiting = self._waiting, []
        await asyncio.to_thread(_flush, descriptors)


def _flush(descriptors: list[int]) -> None:
    if sys.platform == "linux":
        for descriptor in descriptors[1:]:  # Their writing begins now, so that they wait for the disk together.
            os.posix_fadvise(descriptor, 0, 0, os.POSIX_FADV_DONTNEED)
    for descriptor in descriptors:
        os.fsync(descriptor)


class FolderStore:
    """Paths are strings here: a Path costs more than the reading of a record."""

    def __init__(self, root: Path) -> None:
        self._root, self._flusher, self._open_files = root, Flusher(), asyncio.Semaphore(MAX_OPEN_FILES)

    def ignore_in_git(self) -> None:
        """Makes the folder, and keeps git out of it unless it also holds files that are not the store's."""
        try:
            self._root.mkdir(parents=True, exist_ok=True)
            names = set(os.listdir(self._root))
            # A project's own folder may hold nothing but `skills`, so that name alone proves nothing.
            is_ours = self._root.name == DEFAULT_STORE or not names or ("archives" in names and names <= TOP_FOLDERS)
            if is_ours and ".gitignore" not in names:
                (self._root / ".gitignore").write_text(IGNORE_ALL)
        except OSError as error:
            raise Blocked(f"cannot write to the store {self._root}: {error.strerror}") from error

    async def create(self, key: str, data: bytes) -> bool:
        return await self._write(key, data, replaces=False)

    async def replace(self, key: str, data: bytes) -> None:
        await self._write(key, data, replaces=True)

    async def _write(self, key: str, data: bytes, replaces: bool) -> bool:
        # A record has been paid for, so it is written even if its writer is cancelled.
        return await asyncio.shield(self._write_in_turn(f"{self._root}/{key}", data, replaces))

    async def _write_in_turn(self, path: str, data: bytes, replaces: bool) -> bool:
        try:
            async with self._open_files:
                return await self._write_file(path, data, replaces)
        except OSError as error:
            if error.errno in (errno.ENOSPC, errno.EDQUOT):
                raise StoreFull(str(self._root)) from error
            raise Blocked(f"cannot write {path}: {error.strerror}") from error

    async def _write_file(self, path: str, data: bytes, replaces: bool) -> bool:
        folder = os.path.dirname(path)
        if not os.path.isdir(folder):
            os.makedirs(folder, exist_ok=True)
        partial = f"{folder}/.partial-{secrets.token_hex(8)}"
        descriptor = os.open(partial, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)
        try:
            rest = memoryview(data)
            while rest:
                rest = rest[os.write(descriptor, rest) :]
            await self._flusher.flush(descriptor)
            if replaces:
                os.replace(partial, path)
            else:
                os.link(partial, path)  # Unlike a rename, it never replaces.
        except FileExistsError:
            return False
        finally:
            os.close(descriptor)
            with contextlib.suppress(FileNotFoundError):
                os.unlink(partial)
        return True

    async def read(self, key: str) -> bytes | None:
        try:
            with open(f"{self._root}/{key}", "rb", buffering=0) as file:
                return file.readall()
        except (FileNotFoundError, NotADirectoryError):
            return None
        except OSError as error:
            raise Blocked(f"cannot read {self._root}/{key}: {error.strerror}") from error

    async def keys(self, folder: str) -> list[str]:
        found, top = [], f"{self._root}/{folder}"
        for parent, _, names in os.walk(top):
            prefix = folder + parent.removeprefix(top).replace(os.sep, "/")
            found += [f"{prefix}/{name}" for name in names if not name.startswith(".")]
        return sorted(found)

    async def folders(self, folder: str) -> list[str]:
        _, names, _ = next(os.walk(f"{self._root}/{folder}"), ("", [], []))
        return sorted(f"{folder}/{name}" for name in names if not name.startswith("."))

    async def objects(self, folder: str) -> list[StoredObject]:
        found = []
        for key in await self.keys(folder):
            with contextlib.suppress(FileNotFoundError):
                status = os.stat(f"{self._root}/{key}")
                found.append(StoredObject(key, status.st_size, datetime.fromtimestamp(status.st_mtime, UTC)))
        return found

    async def delete(self, key: str) -> None:
        """Folders that this leaves empty go too, except the top ones."""
        try:
            Path(self._root, key).unlink(missing_ok=True)
        except OSError as error:
            raise Blocked(f"cannot delete {self._root}/{key}: {error.strerror}") from error
        with contextlib.suppress(OSError):
            for folder in Path(key).parents[:-2]:
                (self._root / folder).rmdir()
