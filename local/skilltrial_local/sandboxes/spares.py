"""Starts bubblewrap sandboxes ahead of their trials, since starting Python is most of a short trial's time."""

import asyncio
import contextlib
from asyncio.subprocess import Process
from collections import deque
from collections.abc import Mapping
from typing import NamedTuple

from skilltrial_local.sandboxes.bubblewrap import end_sandbox

SPARES_OF_A_COMMAND = 2  # Both arms of a pair start together.
MAX_SPARES = 8


class Spare(NamedTuple):
    command: list[str]
    starting: asyncio.Task[Process]


class Spares:
    """A spare has no job and no token until it is taken, and it serves one trial only."""

    def __init__(self, environment: Mapping[str, str]) -> None:
        self._environment = environment
        self._spares: deque[Spare] = deque()  # The oldest comes first.

    async def take(self, command: list[str], token: str) -> Process:
        """A spare, or else a new sandbox. Its runner gets the token on stdin."""
        process = await self._live_spare(command) or await self._start(command)
        assert process.stdin
        if not process.stdin.is_closing():  # A sandbox that has ended already says why on stderr.
            process.stdin.write(f"{token}\n".encode())
            process.stdin.close()
        return process

    async def refill(self, command: list[str]) -> None:
        while sum(spare.command == command for spare in self._spares) < SPARES_OF_A_COMMAND:
            self._spares.append(Spare(command, asyncio.create_task(self._start(command))))
        await self.trim(MAX_SPARES)

    async def trim(self, count: int) -> None:
        """Ends the oldest until so many are left."""
        while len(self._spares) > count:
            with contextlib.suppress(OSError):  # It could not be started.
                await end_sandbox(await self._spares.popleft().starting)

    async def _live_spare(self, command: list[str]) -> Process | None:
        while spare := next((spare for spare in self._spares if spare.command == command), None):
            self._spares.remove(spare)
            if (process := await spare.starting).returncode is None:
                return process
        return None

    async def _start(self, command: list[str]) -> Process:
        return await asyncio.create_subprocess_exec(
            *command,
            env=self._environment,  # Other users can read a process's arguments, but not its environment.
            stdin=asyncio.subprocess.PIPE,
            stdout=asyncio.subprocess.DEVNULL,
            stderr=asyncio.subprocess.PIPE,
            start_new_session=True,
        )
