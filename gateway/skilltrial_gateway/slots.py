"""A semaphore whose size can change. Callers are served in the order in which they came."""

import asyncio
import contextlib
import math
from collections import deque


class Slots:
    def __init__(self) -> None:
        self.in_use = 0
        self._size = math.inf
        self._waiters: deque[asyncio.Future[None]] = deque()

    @property
    def wanted(self) -> int:
        return self.in_use + len(self._waiters)

    def resize(self, size: float) -> None:
        """Those that are in use beyond a smaller size stay so until they are released."""
        self._size = size
        self._serve()

    async def acquire(self) -> None:
        if self.in_use < self._size:  # Nobody is waiting then.
            self.in_use += 1
            return
        waiter = asyncio.get_running_loop().create_future()
        self._waiters.append(waiter)
        try:
            await waiter
        except asyncio.CancelledError:
            if waiter.cancelled():
                with contextlib.suppress(ValueError):
                    self._waiters.remove(waiter)
            else:
                self.release()
            raise

    def release(self) -> None:
        self.in_use -= 1
        self._serve()

    def _serve(self) -> None:
        while self._waiters and self.in_use < self._size:
            if not (waiter := self._waiters.popleft()).cancelled():
                self.in_use += 1
                waiter.set_result(None)
