"""Keeps commands that share a store from paying for the same trials at the same time.

A command appends a lease that names what it will work on, then waits for every earlier live lease that overlaps it
(Lamport's bakery algorithm). The order of the leases rules out deadlock.
"""

import asyncio
import contextlib
import time
import uuid
from collections.abc import AsyncIterator, Callable, Collection
from datetime import UTC, datetime, timedelta

import filelock
from pydantic import Field

from skilltrial.errors import Blocked, Unavailable
from skilltrial.ports import Store
from skilltrial.store import layout
from skilltrial.store.holders import is_locked_here, lock_path
from skilltrial.store.records import read_record, read_records
from skilltrial.util.retry import retry
from skilltrial.util.schema import Record

POLL_SECONDS = 0.25
RENEW_SECONDS = 10
EXPIRY_SECONDS = 45  # A lease of another machine has ended once it has been seen unchanged for so long.
CLOCK_TOLERANCE = timedelta(minutes=10)  # One whose own date is older than this has ended too.
PREFIX = f"{layout.LEASES}/"


class Lease(Record):
    holder: str = Field(pattern=r"^[0-9a-f]{32}$")
    subjects: list[str]  # These are empty once it has ended.
    oldest_live: int  # No lease with a lower number was live when this one began.
    renewed_at: datetime


@contextlib.asynccontextmanager
async def leased(store: Store, subjects: Collection[str], on_wait: Callable[[], None]) -> AsyncIterator[None]:
    """Waits until no other command works on these subjects. `on_wait` is called once if that takes any time."""
    holder = uuid.uuid4().hex
    try:
        with filelock.FileLock(lock_path(holder)):
            key, lease, earlier = await _append(store, holder, subjects)
            renewal = asyncio.create_task(_renew(store, key, lease))
            try:
                overlapping = [(at, other) for at, other in earlier.items() if set(other.subjects) & set(subjects)]
                if overlapping:
                    on_wait()
                    await asyncio.gather(*(_await_end(store, *each) for each in overlapping))
                yield
            finally:
                renewal.cancel()
                await asyncio.gather(renewal, return_exceptions=True)
                await _end(store, key, lease)
    finally:
        lock_path(holder).unlink(missing_ok=True)


async def _append(store: Store, holder: str, subjects: Collection[str]) -> tuple[str, Lease, dict[str, Lease]]:
    """The new lease with its key, and the earlier ones that are live."""
    while True:
        series = layout.numbered_in(PREFIX, await store.keys(layout.LEASES))
        newest = await read_record(store, series[-1][1], Lease) if series else None
        candidates = {key: number for number, key in series if newest is None or number >= newest.oldest_live}
        found = await read_records(store, list(candidates), Lease)
        live = {key: lease for key, lease in found.items() if not await _has_ended(store, key, lease)}
        number = series[-1][0] + 1 if series else 0
        oldest_live = min((candidates[key] for key in live), default=number)
        lease = Lease(holder=holder, subjects=sorted(subjects), oldest_live=oldest_live, renewed_at=datetime.now(UTC))
        if await store.create(key := layout.numbered(PREFIX, number), lease.model_dump_json().encode()):
            return key, lease, live


async def _renew(store: Store, key: str, lease: Lease) -> None:
    while True:
        await asyncio.sleep(RENEW_SECONDS)
        writing = asyncio.ensure_future(
            store.replace(key, lease.with_changes(renewed_at=datetime.now(UTC)).model_dump_json().encode())
        )
        try:
            await asyncio.wait([writing])
        finally:
            await asyncio.gather(writing, return_exceptions=True)  # A late renewal would undo the lease's end.


async def _end(store: Store, key: str, lease: Lease) -> None:
    with contextlib.suppress(Unavailable, Blocked):  # It then expires.
        await store.replace(key, lease.with_changes(subjects=[]).model_dump_json().encode())


async def _await_end(store: Store, key: str, lease: Lease) -> None:
    changed_at, pause = time.monotonic(), POLL_SECONDS
    while not await _has_ended(store, key, lease):
        if is_locked_here(lease.holder) is None and time.monotonic() > changed_at + EXPIRY_SECONDS:
            await _end(store, key, lease)
            return
        await asyncio.sleep(pause)
        pause = min(pause * 1.2, RENEW_SECONDS / 2)
        if (current := await retry(lambda: read_record(store, key, Lease))) is None:
            return
        if current != lease:
            lease, changed_at = current, time.monotonic()


async def _has_ended(store: Store, key: str, lease: Lease) -> bool:
    if not lease.subjects:
        return True
    is_locked = is_locked_here(lease.holder)
    if is_locked is False:  # Its command was killed.
        await _end(store, key, lease)
        with contextlib.suppress(OSError):
            lock_path(lease.holder).unlink()
        return True
    return is_locked is None and lease.renewed_at < datetime.now(UTC) - CLOCK_TOLERANCE
