"""Runs a shell command under a deadline, keeping a bounded amount of what it prints."""

import contextlib
import os
import selectors
import shutil
import signal
import subprocess
import threading
import time
from collections.abc import Callable
from typing import NamedTuple

READ_BYTES = 2**20  # This is more than a pipe holds, so that one read drains it.


class Finished(NamedTuple):
    code: int | None  # It is None if the command ran out of time.
    stdout: str
    stderr: str


class Capture:
    """The start and the end of a stream."""

    def __init__(self, limit: int) -> None:
        self._half, self._data, self._dropped = limit // 2, bytearray(), 0

    def add(self, chunk: bytes) -> None:
        self._data += chunk
        if (excess := len(self._data) - 2 * self._half) > 0:
            del self._data[self._half : self._half + excess]
            self._dropped += excess

    def __str__(self) -> str:
        gap = f"\n[{self._dropped} bytes left out]\n".encode() if self._dropped else b""
        return (self._data[: self._half] + gap + self._data[self._half :]).decode(errors="replace")


def run(
    command: str | list[str], stdin: str, environment: dict[str, str], deadline: Callable[[], float], keep_bytes: int
) -> Finished:
    """`command` is a shell script, or a program with its arguments."""
    with os.fdopen(os.memfd_create("stdin"), "r+b") as prompt:
        prompt.write(stdin.encode())
        prompt.seek(0)
        process = subprocess.Popen(
            [shutil.which("bash") or "/bin/sh", "-c", command] if isinstance(command, str) else command,
            stdin=prompt,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            env=os.environ | environment,
            start_new_session=True,
        )
    captures, code = (Capture(keep_bytes), Capture(keep_bytes)), None
    with selectors.DefaultSelector() as selector:
        for pipe, capture in zip((process.stdout, process.stderr), captures, strict=True):
            assert pipe
            selector.register(pipe, selectors.EVENT_READ, capture)
        # The command's end decides, not the pipes': a background child may hold those open.
        while code is None and deadline() > time.monotonic():
            code = process.poll()
            _reap_orphans(process.pid)
            # Once both pipes are closed, the exit is near and nothing else will wake this loop.
            poll_seconds = 0.05 if selector.get_map() else 0.002
            for key, _ in selector.select(poll_seconds if code is None else 0):
                if chunk := os.read(key.fd, READ_BYTES):
                    key.data.add(chunk)
                else:
                    selector.unregister(key.fd)
        # A background child, such as a server, would die if its pipe were closed.
        for key in selector.get_map().values():
            threading.Thread(target=_discard, args=(os.dup(key.fd),), daemon=True).start()
    if code is None:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
    with process:
        return Finished(code, *map(str, captures))


def _reap_orphans(spared: int) -> None:
    """The sandbox's first process inherits orphans. Until it reaps one that has ended, `kill -0` says that it lives."""
    with contextlib.suppress(ChildProcessError):
        while (ended := os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT)) and ended.si_pid != spared:
            os.waitpid(ended.si_pid, 0)


def _discard(pipe: int) -> None:
    while os.read(pipe, READ_BYTES):
        pass
    os.close(pipe)
