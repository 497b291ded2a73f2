"""Turns signals into an orderly stop of a command that spends money."""

import asyncio
import contextlib
import os
import signal
import sys
from collections.abc import Coroutine, Iterator
from typing import TypeVar

from skilltrial.util import event_loop
from skilltrial_cli.output.terminal import note

T = TypeVar("T")


def run_interruptibly(work: Coroutine[None, None, T]) -> T:
    """Raises KeyboardInterrupt once a signal has stopped the work."""
    try:
        return event_loop.run(_with_signal_handlers(work))
    except asyncio.CancelledError:
        note("Interrupted. Finished trials are stored, and the same command resumes.")
        raise KeyboardInterrupt from None


@contextlib.contextmanager
def restoring_signals() -> Iterator[None]:
    """For a command that goes on after its work. A closed uvloop leaves handlers behind that ignore their signals."""
    handlers = {number: signal.getsignal(number) for number in _stop_signals()}
    try:
        yield
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)


def _stop_signals() -> tuple[signal.Signals, ...]:
    return () if sys.platform == "win32" else (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


async def _with_signal_handlers(work: Coroutine[None, None, T]) -> T:
    task, loop = asyncio.current_task(), asyncio.get_running_loop()
    assert task
    if sys.platform == "win32":  # Its loops take no handlers. asyncio itself cancels the work at Ctrl-C.
        return await work

    def stop(number: int) -> None:
        if number == signal.SIGHUP:  # The terminal is gone, and writing to it would fail.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stderr.fileno())
            if task.cancelling():  # Both the terminal and the shell send this signal.
                return
        if not task.cancelling():
            note("Stopping once the calls in flight have settled. Ctrl-C again stops at once.")
        task.cancel()

    for number in _stop_signals():
        if number != signal.SIGHUP or signal.getsignal(number) is not signal.SIG_IGN:  # `nohup` ignores it.
            loop.add_signal_handler(number, stop, number)
    return await work
