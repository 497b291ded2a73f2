"""The store as a user with some rights sees it. Whatever is not theirs is absent."""

import contextlib
import re
import time
from collections.abc import Collection

from skilltrial.ports import Store
from skilltrial.store import layout
from skilltrial.store.archive_refs import archives_of
from skilltrial.store.cluster.address import ALL_NAMESPACES, NAMESPACE_NAME
from skilltrial.store.cluster.protocol import Answer, Query
from skilltrial.store.records import read_plan
from skilltrial.util.batches import in_batches
from skilltrial_records.named import NamedRecords
from skilltrial_records.rights import Rights

# Only in these folders is the next step of a key a namespace. In `local/` or `damaged/` it could be taken for one.
OF_EVALUATIONS = frozenset(
    {layout.INDEX, layout.TRIALS, layout.RESOURCES, layout.CLASSES, layout.IMPROVEMENTS}
    | {layout.EVALUATIONS_V1, layout.HISTORY_V1}
)
OF_SWEEPS = frozenset({layout.SWEEPS, layout.REPORTS, layout.ROUTINGS})
OF_NAMESPACES = OF_EVALUATIONS | OF_SWEEPS | {layout.LEDGER, layout.NAMESPACE_SPEND}
# A key of ours is made of these. A server or a proxy before it might resolve `..`, `//`, a backslash or a space.
STEP = re.compile(r"(?!\.+$)[A-Za-z0-9_.~%+-]+")
MAX_KEY_CHARACTERS = 1000
KEPT_SECONDS, MAX_KEPT = 300, 64


class PermittedRecords:
    def __init__(self, store: Store, rights: Rights, watch_namespaces: Collection[str]) -> None:
        self._store, self._namespace, self._watch_namespaces = store, rights.namespace, watch_namespaces
        self._named = None if rights.is_whole_namespace else NamedRecords(store, rights)
        self._whole_folders = OF_NAMESPACES
        if self._named:
            kinds = ((OF_EVALUATIONS, rights.evaluations), (OF_SWEEPS, rights.sweeps))
            self._whole_folders = frozenset(top for tops, names in kinds if names is None for top in tops)

    async def answer(self, query: Query) -> Answer:
        if not _is_well_formed(query.key):
            return None
        if self._named:
            await self._named.refresh()
        if query.operation != "read":
            return "\n".join(await (self._keys if query.operation == "keys" else self._folders)(query.key)).encode()
        if query.key.startswith(f"{layout.ARCHIVES}/"):
            is_theirs = query.key in map(layout.archive_key, await self._archives_named_by(query.source))
            return await self._store.read(query.key) if is_theirs else None
        return await self._read(query.key)

    async def _read(self, key: str) -> bytes | None:
        if self._is_whole(key):
            return await self._store.read(key)
        if not self._named:
            return None
        if key.startswith(f"{layout.INDEX}/"):
            return self._named.index.get(key)
        data = await self._store.read(key) if self._named.has(key) else None
        return self._named.own_part_of_batch(key, data) if data and self._named.is_batch(key) else data

    async def _keys(self, folder: str) -> list[str]:
        if "/" not in folder:
            listings = await in_batches(self._keys, await self._namespace_folders(folder))
            return sorted(key for listing in listings for key in listing)
        if self._is_whole(folder):
            return await self._store.keys(folder)
        if not self._named:
            return []
        if folder.startswith(f"{layout.INDEX}/"):
            return sorted(key for key in self._named.index if key.startswith(f"{folder}/"))
        if not any(map(self._named.leads_to_some, (folder, folder.rpartition("/")[0]))):
            return []
        return list(filter(self._named.has, await self._store.keys(folder)))

    async def _folders(self, folder: str) -> list[str]:
        if self._is_whole(folder):
            return await self._store.folders(folder)
        if self._named and f"{folder}/".startswith(f"{layout.INDEX}/"):
            depth = folder.count("/") + 2
            paths = (key.split("/") for key in await self._keys(folder))
            return sorted({"/".join(steps[:depth]) for steps in paths if len(steps) > depth})
        if folder not in OF_NAMESPACES and not (self._named and self._named.leads_to_some(folder)):
            return []
        below = await self._store.folders(folder)
        return [each for each in below if self._is_whole(each) or (self._named and self._named.leads_to_some(each))]

    async def _namespace_folders(self, top: str) -> list[str]:
        return await self._folders(top) if self._namespace == ALL_NAMESPACES else [f"{top}/{self._namespace}"]

    def _is_whole(self, key: str) -> bool:
        """Whether the user may read this key, and all below it."""
        top, namespace, *_ = [*key.split("/"), ""]
        if top not in self._whole_folders or not re.fullmatch(NAMESPACE_NAME, namespace):
            return False
        is_served = not self._watch_namespaces or namespace in self._watch_namespaces
        return is_served and self._namespace in (namespace, ALL_NAMESPACES)

    async def _archives_named_by(self, key: str) -> set[str]:
        """Only the fields that name archives count. Anyone can write a digest into a prompt."""
        if not (_is_well_formed(key) and (self._is_whole(key) or (self._named and self._named.has(key)))):
            return set()
        plan = await read_plan(self._store, key) if layout.name_of(key.rpartition("/")[0]) == "plans" else None
        return archives_of(plan) if plan else set()


class RecordsByRights:
    """Users with the same rights share what has been found out about their records, for a while."""

    def __init__(self, store: Store, watch_namespaces: Collection[str]) -> None:
        self._store, self._watch_namespaces = store, watch_namespaces
        self._kept: dict[Rights, tuple[float, PermittedRecords]] = {}

    def serves(self, namespace: str) -> bool:
        return not self._watch_namespaces or namespace in (*self._watch_namespaces, ALL_NAMESPACES)

    def of(self, rights: Rights) -> PermittedRecords:
        now = time.monotonic()
        with contextlib.suppress(KeyError):
            expires_at, records = self._kept[rights]
            if now < expires_at:
                return records
        fresh = [(each, kept) for each, kept in self._kept.items() if now < kept[0]]
        records = PermittedRecords(self._store, rights, self._watch_namespaces)
        self._kept = dict([*fresh[-MAX_KEPT:], (rights, (now + KEPT_SECONDS, records))])
        return records


def _is_well_formed(key: str) -> bool:
    return len(key) <= MAX_KEY_CHARACTERS and all(map(STEP.fullmatch, key.split("/")))
