"""Waits out a service that is away."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from typing import TypeVar

from skilltrial.errors import Unavailable

T = TypeVar("T")
log = logging.getLogger(__name__)

FIRST_PAUSE_SECONDS = 0.25
MAX_PAUSE_SECONDS = 4
PAUSE_GROWTH = 1.25  # Work then goes on within about a quarter of the outage's length after it has ended.


async def retry(call: Callable[[], Awaitable[T]], waiting: Callable[[str | None], None] | None = None) -> T:
    """Repeat `call` for as long as a service is unavailable, telling `waiting` why and when it is over."""
    pause, failed = FIRST_PAUSE_SECONDS, False
    while True:
        try:
            result = await call()
        except Unavailable as error:
            if not failed:
                log.warning("waiting: %s", error)
            if waiting:
                waiting(str(error))
            await asyncio.sleep(pause)
            pause, failed = min(PAUSE_GROWTH * pause, MAX_PAUSE_SECONDS), True
        else:
            if failed and waiting:
                waiting(None)
            return result
