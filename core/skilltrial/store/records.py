"""Reads and writes records. A damaged one is named in the log and counts as absent, so its work is done again."""

import asyncio
import logging
from collections.abc import AsyncIterator, Iterable, Sequence
from typing import TypeVar

from pydantic import ValidationError

from skilltrial.errors import Blocked
from skilltrial.model import keys_v1
from skilltrial.model.plan import Plan
from skilltrial.ports import Store
from skilltrial.store import layout
from skilltrial.suite.files import Tree
from skilltrial.util.batches import CALLS_AT_ONCE, in_batches
from skilltrial.util.schema import Record, explain

R = TypeVar("R", bound=Record)
log = logging.getLogger(__name__)


async def read_record(store: Store, key: str, kind: type[R]) -> R | None:
    return _parse(key, await store.read(key), kind)


async def read_records(store: Store, keys: Sequence[str], kind: type[R]) -> dict[str, R]:
    found = await in_batches(lambda key: read_record(store, key, kind), keys)
    return {key: record for key, record in zip(keys, found, strict=True) if record}


async def stream_records(
    store: Store, keys: Sequence[str], kind: type[R], at_once: int = CALLS_AT_ONCE
) -> AsyncIterator[tuple[str, R]]:
    """Each record with its key. Only so many are in memory at a time, since they may hold whole transcripts."""
    for start in range(0, len(keys), at_once):
        for key, record in (await read_records(store, keys[start : start + at_once], kind)).items():
            yield key, record


async def read_plan(store: Store, key: str) -> Plan | None:
    data = await store.read(key)
    plan = _parse(key, data, Plan)
    if data and plan and plan.format == 1:
        return plan.with_changes(digest_v1=keys_v1.plan_digest(data))
    return plan


async def write_record(store: Store, key: str, record: R) -> R:
    """Stores `record` unless a sound one has the key, and returns the one that stands."""
    data = record.model_dump_json().encode()
    if await store.create(key, data):
        return record
    standing = await store.read(key)
    if sound := _parse(key, standing, type(record)):
        return sound
    await _replace_damaged(store, key, standing, data)
    return record


async def append_record(store: Store, prefix: str, record: Record) -> str:
    """Stores `record` as the newest of a numbered series, and returns its key."""
    series = layout.numbered_in(prefix, await store.keys(prefix.rpartition("/")[0]))
    number = series[-1][0] + 1 if series else 0
    while not await store.create(layout.numbered(prefix, number), record.model_dump_json().encode()):
        number += 1
    return layout.numbered(prefix, number)


async def read_newest(store: Store, prefix: str, keys: Iterable[str], kind: type[R]) -> R | None:
    """The newest record of a numbered series that is among the keys."""
    series = layout.numbered_in(prefix, keys)
    return await read_record(store, series[-1][1], kind) if series else None


async def write_archives(store: Store, trees: Iterable[Tree]) -> None:
    for tree in trees:
        key, data = layout.archive_key(tree.digest), await asyncio.to_thread(tree.archive)
        if not await store.create(key, data) and (standing := await store.read(key)) != data:
            _name_damage(key, f"it has {len(standing or b''):,} bytes, which are not the {len(data):,} of its files")
            await _replace_damaged(store, key, standing, data)


def _parse(key: str, data: bytes | None, kind: type[R]) -> R | None:
    if data is None:
        return None
    try:
        return kind.model_validate_json(data)
    except ValidationError as error:
        if _may_be_newer(error):
            raise Blocked(f"the record {key} is damaged or from a newer skilltrial: {explain(error)}") from error
        _name_damage(key, explain(error))
        return None


def _may_be_newer(error: ValidationError) -> bool:
    """What a later release has written must never be taken for damage, and replaced."""
    faults = error.errors()
    has_later_format = any(fault["loc"] == ("format",) and isinstance(fault["input"], int) for fault in faults)
    return has_later_format or all(fault["type"] == "extra_forbidden" for fault in faults)


def _name_damage(key: str, cause: str) -> None:
    log.warning("the store's %s is damaged, and counts as missing: %s", key, cause[:200])


async def _replace_damaged(store: Store, key: str, damaged: bytes | None, data: bytes) -> None:
    if damaged:
        await store.create(layout.damaged_copy(key), damaged)
    await store.replace(key, data)
