"""Keeps an operator that was frozen or cut off from acting beside its successor."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from typing import TypeVar

from skilltrial.errors import Unavailable

T = TypeVar("T")
RETRY_SECONDS = 0.25


class FenceClosed(Unavailable):
    """It is no fault of the service that was to be called. No status can be written before it has passed."""


class Fence:
    def __init__(self) -> None:
        self._closes_at = 0.0

    def open_until(self, moment: float) -> None:
        self._closes_at = moment

    @property
    def is_open(self) -> bool:
        return time.monotonic() < self._closes_at

    def require_open(self) -> None:
        if not self.is_open:
            raise FenceClosed("the operator cannot renew its Lease")


async def retry_while_fenced(call: Callable[[], Awaitable[T]]) -> T:
    """For a call that takes long. The engine would report its trial as waiting until the repeated call returns."""
    while True:
        try:
            return await call()
        except FenceClosed:
            await asyncio.sleep(RETRY_SECONDS)
