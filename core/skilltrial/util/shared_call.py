"""Lets callers that wait at the same time share one call."""

import asyncio
from collections.abc import Awaitable, Callable


class SharedCall:
    """Callers share one run of a call, and each gets a run that began after it asked."""

    def __init__(self, call: Callable[[], Awaitable[None]]) -> None:
        self._call, self._turn = call, asyncio.Lock()
        self._next: asyncio.Task[None] | None = None

    async def __call__(self) -> None:
        self._next = self._next or asyncio.create_task(self._run())
        await asyncio.shield(self._next)

    async def _run(self) -> None:
        async with self._turn:
            self._next = None
            await self._call()
