"""Measures time that is not an agent's: its waits, and pauses of this process."""

import contextlib
import functools
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from typing import NamedTuple

TICK_SECONDS = 0.25
MIN_PAUSE_SECONDS = 1
PAUSES_KEPT = 256


class Stopwatch:
    """Adds up waits. Those that overlap count once."""

    def __init__(self) -> None:
        self._waits = 0
        self._started_at = 0.0
        self._seconds_before = 0.0

    @contextlib.contextmanager
    def running(self) -> Iterator[None]:
        if not self._waits:
            self._started_at = time.monotonic()
        self._waits += 1
        try:
            yield
        finally:
            self._waits -= 1
            if not self._waits:
                self._seconds_before += time.monotonic() - self._started_at

    @property
    def is_running(self) -> bool:
        return self._waits > 0

    @property
    def seconds(self) -> float:
        return self._seconds_before + (time.monotonic() - self._started_at if self._waits else 0)


class Pause(NamedTuple):
    ended_at: float  # on the monotonic clock
    seconds: float


class PauseDetector:
    """Finds the gaps in a thread's ticks. A signal, a frozen container and a sleeping laptop each leave one."""

    def __init__(self, monotonic: Callable[[], float] = time.monotonic, wall: Callable[[], float] = time.time) -> None:
        self._read_monotonic, self._read_wall = monotonic, wall
        self._lock = threading.Lock()
        self._pauses: deque[Pause] = deque(maxlen=PAUSES_KEPT)
        self._monotonic, self._wall = monotonic(), wall()
        threading.Thread(target=self._keep_ticking, name="pause-detector", daemon=True).start()

    def longest_since(self, moment: float) -> float:
        """The seconds of the longest pause that ended after this moment of the monotonic clock."""
        with self._lock:
            self._tick()  # After a pause, the caller may wake before the thread does.
            return max((pause.seconds for pause in self._pauses if pause.ended_at > moment), default=0.0)

    def now(self) -> float:
        """A moment of the monotonic clock that lies after every pause so far."""
        with self._lock:
            self._tick()
            return self._monotonic

    def _keep_ticking(self) -> None:
        while True:
            time.sleep(TICK_SECONDS)
            self.now()

    def _tick(self) -> None:
        monotonic, wall = self._read_monotonic(), self._read_wall()
        # The monotonic clock stands still while a laptop sleeps.
        gap = max(monotonic - self._monotonic, wall - self._wall)
        self._monotonic, self._wall = monotonic, wall
        if gap >= MIN_PAUSE_SECONDS:
            self._pauses.append(Pause(monotonic, gap))


@functools.cache
def pause_detector() -> PauseDetector:
    """A pause stops the whole process, so one detector serves all its sessions."""
    return PauseDetector()
