"""The viewer's work between requests."""

import asyncio
import contextlib
from collections.abc import Callable, Coroutine, Iterator

PAUSE_SECONDS, MAX_PAUSES = 0.02, 10


class SingleFlight:
    """Work that requests start, and share while it is under way. It outlives a request that is cut off."""

    def __init__(self, work: Callable[[], Coroutine[None, None, None]]) -> None:
        self._work = work
        self._task: asyncio.Task[None] | None = None

    async def run(self, seconds: float | None) -> bool:
        """Whether it has ended in time. Its error is raised once, even if it came after the last wait."""
        task = self._task
        if task is None or (task.done() and not task.exception()):
            task = self._task = asyncio.create_task(self._work())
        await asyncio.wait([task], timeout=seconds)
        if task.done():
            if self._task is task:
                self._task = None
            task.result()
        return task.done()


class Requests:
    """Those that a reader is waiting for, which go before other work."""

    def __init__(self) -> None:
        self._open = 0
        self._has_news = False

    @contextlib.contextmanager
    def answering(self) -> Iterator[None]:
        self._open += 1
        try:
            yield
        finally:
            self._open -= 1
            self._has_news = True

    async def give_way(self) -> None:
        """One answer often leads to the next request, so it waits for a lull, but not for ever."""
        for _ in range(MAX_PAUSES):
            if not (self._open or self._has_news):
                return
            self._has_news = False
            await asyncio.sleep(PAUSE_SECONDS)
