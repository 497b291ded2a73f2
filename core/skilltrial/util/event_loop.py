"""Runs the engine or a service on an event loop."""

import asyncio
import contextlib
import gc
import sys
import threading
from collections.abc import Coroutine, Iterator
from typing import TypeVar

if sys.platform == "win32":  # uvloop is not made for it.
    from asyncio import new_event_loop
else:
    from uvloop import new_event_loop

T = TypeVar("T")
OBJECTS_BETWEEN_COLLECTIONS = 50_000  # At the default of 700, the collector keeps searching the trials under way.


def run(work: Coroutine[None, None, T]) -> T:
    """For a program of ours. It changes the settings of the process's garbage collector."""
    gc.freeze()
    gc.set_threshold(OBJECTS_BETWEEN_COLLECTIONS)
    results: list[T] = []

    async def keep_result() -> None:
        """Python 3.11 makes the `repr` of the task's result as it resets its signal handler, and a report is large."""
        results.append(await work)

    with asyncio.Runner(loop_factory=new_event_loop) as runner:
        runner.run(keep_result())
    return results[0]


def run_in_background(work: Coroutine[None, None, T]) -> T:
    """For someone else's program, which may have a loop of its own, as a notebook has. It sets no signal handler.

    The work runs in another thread. Ctrl-C cancels it, and is raised again once the work has stopped.
    """
    loop, has_stopped = new_event_loop(), threading.Event()
    task = loop.create_task(work)

    def run_loop() -> None:
        try:
            with _rare_collections(), asyncio.Runner(loop_factory=lambda: loop) as runner:
                runner.run(asyncio.wait([task]))
        finally:
            has_stopped.set()

    threading.Thread(target=run_loop, name="skilltrial", daemon=True).start()
    interrupt: BaseException | None = None
    while not has_stopped.is_set():
        try:
            has_stopped.wait()
        except BaseException as error:  # The caller's own handler of a signal may raise anything.
            interrupt = error
            with contextlib.suppress(RuntimeError):  # The loop may just have closed.
                loop.call_soon_threadsafe(task.cancel)
    if interrupt:
        raise interrupt
    return task.result()


@contextlib.contextmanager
def _rare_collections() -> Iterator[None]:
    """Leaves the collector alone if it is off, or if the program or another call has already made it rare."""
    before = gc.get_threshold()
    is_frequent = 0 < before[0] < OBJECTS_BETWEEN_COLLECTIONS
    if is_frequent:
        gc.set_threshold(OBJECTS_BETWEEN_COLLECTIONS)
    try:
        yield
    finally:
        if is_frequent:
            gc.set_threshold(*before)
