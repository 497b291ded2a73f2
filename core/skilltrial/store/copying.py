"""Copies one store into another, for a backup or a restore. It deletes nothing, and puts no older page over a newer."""

from datetime import timedelta
from typing import NamedTuple

from pydantic import ValidationError
from pydantic_core import from_json

from skilltrial.store import layout
from skilltrial.store.grade_batches import trials_in_batch
from skilltrial.store.ledger.pages import PageHead, PageId
from skilltrial.store.objects import OWN_FOLDERS, StoredObject, WholeStore, objects_of
from skilltrial.util.batches import in_batches

OBJECTS_AT_ONCE = 16
CLOCK_TOLERANCE = timedelta(days=1)
COPIED_FOLDERS = [folder for folder in OWN_FOLDERS if folder != layout.LEASES]


class Copied(NamedTuple):
    objects: int
    bytes: int
    unchanged: int


async def copy_store(source: WholeStore, target: WholeStore) -> Copied:
    found, present = await _consistent_listing(source), await objects_of(target, COPIED_FOLDERS)

    async def has_run_again(execution: str) -> bool:
        """Then the two stores hold different trials under one id, and the records of one must not join the other's."""
        return (
            execution in found and execution in present and await source.read(execution) != await target.read(execution)
        )

    async def copy(key: str) -> int | None:
        if (data := await source.read(key)) is None:
            return None
        if any([await has_run_again(execution) for execution in _executions_behind(key, data)]):
            return None
        if key not in present and await target.create(key, data):
            return len(data)
        if not _supersedes(key, data, await target.read(key) or b""):
            return None
        await target.replace(key, data)
        return len(data)

    wanted = [key for key, own in found.items() if key not in present or _may_differ(own, present[key])]
    sizes: list[int] = []
    for rank in sorted(set(map(_rank, wanted)), reverse=True):  # An interrupted copy then lacks nothing that it names.
        copied = await in_batches(copy, [key for key in wanted if _rank(key) == rank], OBJECTS_AT_ONCE)
        sizes += (size for size in copied if size is not None)
    return Copied(len(sizes), sum(sizes), len(found) - len(sizes))


def _rank(key: str) -> int:
    """A record depends only on those of a higher rank."""
    if key.startswith((f"{layout.ARCHIVES}/", f"{layout.LEDGER}/")):
        return 3
    return {"executions": 2, "rewards": 1, "plans": 1}.get(key.split("/")[-2], 0)


def _executions_behind(key: str, data: bytes) -> list[str]:
    """The keys of the executions that this record says something about."""
    folder, _, kind = key.rpartition("/")[0].rpartition("/")
    trials: set[str] = set()
    if kind == "packs":
        trials = trials_in_batch(data)
    elif kind in ("grades", "rewards", "ratings", "losses"):
        trials = {layout.name_of(key).partition(".")[0]}
    return [f"{layout.records_folder(folder, 'executions')}/{trial}.json" for trial in trials]


async def _consistent_listing(store: WholeStore) -> dict[str, StoredObject]:
    """Trials go on meanwhile. What a record depends on was written before it, and so is in any later listing."""
    found = await objects_of(store, COPIED_FOLDERS)
    found |= {key: own for key, own in (await objects_of(store, COPIED_FOLDERS)).items() if _rank(key)}
    return found | await objects_of(store, [layout.ARCHIVES, layout.LEDGER])


def _may_differ(source: StoredObject, target: StoredObject) -> bool:
    is_fresh_page = PageId.of(source.key) is not None and source.modified_at > target.modified_at - CLOCK_TOLERANCE
    return source.size != target.size or is_fresh_page


def _supersedes(key: str, data: bytes, standing: bytes) -> bool:
    """Only a later state of a ledger's page replaces an object, or a sound copy of one that is damaged."""
    if PageId.of(key):
        ours, theirs = _page(data), _page(standing)
        return ours is not None and (theirs is None or ours.renewed_at > theirs.renewed_at)
    if key.endswith(".json"):
        return _is_json(data) and not _is_json(standing)
    return len(data) > len(standing) and data.startswith(standing)


def _page(data: bytes) -> PageHead | None:
    try:
        return PageHead.model_validate_json(data)
    except ValidationError:
        return None


def _is_json(data: bytes) -> bool:
    try:
        from_json(data)
    except ValueError:
        return False
    return True
