"""Reads untrusted files, each in a process of its own, and once for each digest."""

import asyncio
import base64
import contextlib
import hashlib
import json
import os
import subprocess
import sys
from collections import OrderedDict
from collections.abc import AsyncIterator, Iterable
from pathlib import PurePosixPath
from weakref import WeakValueDictionary

from skilltrial.documents.content import Content, Picture
from skilltrial.documents.formats import format_of, is_plain_text
from skilltrial.documents.limits import CRASHED, OUT_OF_TIME
from skilltrial.documents.text import read_other_encoding, read_text
from skilltrial.errors import Blocked
from skilltrial.model.records import OutputFile

MAX_WORKERS = 2
MAX_CACHED_BYTES = 64 * 2**20
# The limit that decides is the worker's own, on CPU time, which neither load nor a pause uses up.
WAIT_SECONDS = 600


class ConverterFailed(Blocked):
    """The cause lies with this machine and not with the file, so a later try may succeed."""


class Converter:
    def __init__(self, cached_bytes: int = MAX_CACHED_BYTES) -> None:
        self._cached_bytes = cached_bytes
        self._workers = asyncio.Semaphore(MAX_WORKERS)
        self._cached: OrderedDict[str, tuple[Content, int]] = OrderedDict()  # The least recently used comes first.
        self._locks: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()
        self._waiting: dict[str, asyncio.subprocess.Process] = {}  # These workers have no file yet, by its format.

    @contextlib.asynccontextmanager
    async def expecting(self, paths: Iterable[str]) -> AsyncIterator[None]:
        """Starts workers for files that are yet to be made. A worker's imports take longer than most conversions."""
        kinds = dict.fromkeys(filter(None, (format_of(b"", PurePosixPath(path).suffix.lower()) for path in paths)))
        try:
            for kind in list(kinds)[:MAX_WORKERS]:
                self._waiting[kind] = await _start_worker(kind)
            yield
        finally:
            while self._waiting:
                await _end_worker(self._waiting.popitem()[1])

    async def read(self, file: OutputFile) -> Content:
        suffix = PurePosixPath(file.path).suffix.lower()
        if file.text is not None and is_plain_text(file.text):
            return read_text(file.text, suffix)
        if file.text is None and file.base64 is None:
            return Content(unread="it is too large to be kept")
        try:
            data = file.text.encode() if file.text else base64.b64decode(file.base64 or "", validate=True)
        except ValueError:
            return Content(unread="it was not stored whole")
        if kind := format_of(data, suffix):
            return await self._converted(kind, data)
        return read_other_encoding(data, suffix)

    async def measure_pdf(self, data: bytes) -> Content:
        return await self._converted("pdf-measures", data)

    async def preview(self, kind: str, data: bytes) -> Content:
        """The blocks of a file that has this format."""
        return await self._converted(f"{kind}-preview", data)

    async def _converted(self, kind: str, data: bytes) -> Content:
        key = f"{kind}:{hashlib.sha256(data).hexdigest()}"
        async with self._locks.setdefault(key, asyncio.Lock()):
            if key not in self._cached:
                async with self._workers:
                    worker = self._waiting.pop(kind) if kind in self._waiting else await _start_worker(kind)
                    written = await _run_worker(worker, data)
                self._keep(key, _parse(written), len(written))
            self._cached.move_to_end(key)
            return self._cached[key][0]

    def _keep(self, key: str, content: Content, size: int) -> None:
        room = self._cached_bytes - size - sum(kept for _, kept in self._cached.values())
        while self._cached and room < 0:
            _, (_, freed) = self._cached.popitem(last=False)
            room += freed
        self._cached[key] = content, size


def _parse(written: bytes) -> Content:
    fields = json.loads(written)
    return Content(**fields | {"pictures": [Picture(*picture) for picture in fields.get("pictures", ())]})


async def _start_worker(kind: str) -> asyncio.subprocess.Process:
    """It inherits no variable, because one may hold a key."""
    needed = {name: os.environ[name] for name in ("SYSTEMROOT",) if name in os.environ}  # Windows' libraries need it.
    try:
        return await asyncio.create_subprocess_exec(
            *(sys.executable, "-P", "-m", "skilltrial.documents.worker", kind),
            env=needed | {"PYTHONPATH": os.pathsep.join(filter(None, sys.path))},
            cwd="/",
            stdin=asyncio.subprocess.PIPE,
            stdout=asyncio.subprocess.PIPE,
            stderr=asyncio.subprocess.PIPE,
            start_new_session=True,  # Ctrl-C lets the grading under way finish.
            creationflags=getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0),  # This does the same on Windows.
        )
    except OSError as error:
        raise ConverterFailed(f"the converter did not start: {error}") from error


async def _end_worker(process: asyncio.subprocess.Process) -> None:
    if process.returncode is None:
        with contextlib.suppress(ProcessLookupError):
            process.kill()
        await process.wait()


async def _run_worker(process: asyncio.subprocess.Process, data: bytes) -> bytes:
    """The file's content as JSON."""
    try:
        written, errors = await asyncio.wait_for(process.communicate(data), WAIT_SECONDS)
    except TimeoutError as error:
        raise ConverterFailed(f"the converter did not end within {WAIT_SECONDS} s") from error
    finally:
        await _end_worker(process)
    code = process.returncode or 0
    if code == 0:
        return written
    if code in OUT_OF_TIME:
        return b'{"unread": "reading it takes too long"}'
    if code in CRASHED:
        return b'{"unread": "reading it takes too much memory, or breaks the converter"}'
    raise ConverterFailed(f"the converter ended with {code}: {errors[-300:].decode(errors='replace').strip()}")
