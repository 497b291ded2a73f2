"""A circuit breaker for one model. It opens when a model that has worked begins to fail every call.

While it is open, the callers that have met a failure wait, and one at a time probes the model.
"""

import asyncio
import time
from collections.abc import Callable

MAX_OPEN_SECONDS = 300  # after this, the outage is no longer waited out, and calls fail as usual
MIN_PROBE_SECONDS = 0.25
MAX_PROBE_SECONDS = 4
PROBE_SHARE = 0.25  # the time between two probes is this share of the outage so far


class CircuitBreaker:
    def __init__(self) -> None:
        self.has_answered = False  # a model that has never answered may simply have a wrong address
        self._lock = asyncio.Lock()
        self._reset()

    def _reset(self) -> None:
        self._first_failure_at: float | None = None
        self._failed_callers: set[str] = set()
        self._is_outage = False
        self._next_probe_at = 0.0

    @property
    def open_since(self) -> float | None:
        """When the outage began; None while the breaker is closed."""
        began = self._first_failure_at
        if began is None or not (self.has_answered and self._is_outage):
            return None
        return began if time.monotonic() < began + MAX_OPEN_SECONDS else None

    def record_failure(self, caller: str, may_be_callers_own: bool) -> None:
        """A failure that one odd request could cause counts as an outage only once a second caller meets it."""
        if self._first_failure_at is None:
            self._first_failure_at = time.monotonic()
        self._failed_callers.add(caller)
        if not may_be_callers_own or len(self._failed_callers) > 1:
            self._is_outage = True

    def record_success(self, sent_at: float) -> None:
        """Only a call that was sent after the first failure shows that the model is back."""
        self.has_answered = True
        if self._first_failure_at is not None and sent_at > self._first_failure_at:
            self._reset()

    async def await_turn(self, caller: str, is_wanted: Callable[[], bool]) -> None:
        """Return when the caller may probe, when the breaker has closed, or when its call is no longer wanted."""
        if caller not in self._failed_callers:
            return
        async with self._lock:
            while (began := self.open_since) is not None and is_wanted():
                now = time.monotonic()
                if now >= self._next_probe_at:
                    interval = PROBE_SHARE * (now - began)
                    self._next_probe_at = now + min(max(interval, MIN_PROBE_SECONDS), MAX_PROBE_SECONDS)
                    return
                await asyncio.sleep(MIN_PROBE_SECONDS)
