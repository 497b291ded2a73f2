"""An event loop whose clock jumps to its next timer, so that hours of waiting take no time."""

import asyncio
import selectors
import time
from types import SimpleNamespace

from skilltrial_gateway import circuit_breaker, clocks, exchange, metering, rate_limiter, reply_limits, session


class JumpingSelector(selectors.DefaultSelector):
    now = 1000.0

    def select(self, timeout=None):
        assert timeout is not None, "every task waits, and no timer is set"
        self.now += timeout + 1e-9
        return super().select(0)


def run_in_virtual_time(scenario, monkeypatch):
    """The gateway's clocks follow the loop's. The scenario may use no thread and no socket."""
    selector = JumpingSelector()
    loop = asyncio.SelectorEventLoop(selector)
    loop.time = lambda: selector.now
    for module in (circuit_breaker, clocks, exchange, metering, rate_limiter, reply_limits, session):
        monkeypatch.setattr(module, "time", SimpleNamespace(monotonic=loop.time, sleep=time.sleep))
    never_paused = SimpleNamespace(now=loop.time, longest_since=lambda _: 0)
    monkeypatch.setattr(session, "pause_detector", lambda: never_paused)
    with asyncio.Runner(loop_factory=lambda: loop) as runner:
        return runner.run(scenario)
