"""Waits out a service that is away."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from typing import TypeVar

from skilltrial.errors import Unavailable

T = TypeVar("T")
Waiting = Callable[[str | None], None]  # It is told why something waits, and None once that is over.
log = logging.getLogger(__name__)

FIRST_PAUSE_SECONDS = 0.25
MAX_PAUSE_SECONDS = 4
PAUSE_GROWTH = 1.25  # Work then goes on within about a quarter of the outage's length after it has ended.
CONNECTED_SECONDS = 15  # Every client gives up connecting sooner.


async def retry(call: Callable[[], Awaitable[T]], waiting: Waiting | None = None, takes_long: bool = False) -> T:
    """Repeat `call` for as long as a service is unavailable, telling `waiting` why and when it is over.

    If the call `takes_long`, its return would come too late as the sign that the service is back.
    """
    pause, failed = FIRST_PAUSE_SECONDS, False
    connected: asyncio.TimerHandle | None = None
    try:
        while True:
            if failed and waiting and takes_long:
                connected = asyncio.get_running_loop().call_later(CONNECTED_SECONDS, waiting, None)
            try:
                return await call()
            except Unavailable as error:
                if not failed:
                    log.warning("waiting: %s", error)
                failed = True
                if waiting:
                    waiting(str(error))
            finally:
                if connected:
                    connected.cancel()
            await asyncio.sleep(pause)
            pause = min(PAUSE_GROWTH * pause, MAX_PAUSE_SECONDS)
    finally:
        if failed and waiting:
            waiting(None)
