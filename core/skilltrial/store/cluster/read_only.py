"""A Store whose every call is a query to the records service."""

import re
from collections import defaultdict
from collections.abc import Awaitable, Callable

from skilltrial.errors import Blocked
from skilltrial.store import layout
from skilltrial.store.cluster.protocol import Answer, Operation, Query

QUOTED_DIGEST = re.compile(rb'"([0-9a-f]{20})"')


class ReadOnlyStore:
    def __init__(self, ask: Callable[[Query], Awaitable[Answer]]) -> None:
        self._ask = ask
        # For each archive's key, this has the plans that were read and seem to name it.
        self._sources: dict[str, dict[str, None]] = defaultdict(dict)

    async def create(self, key: str, data: bytes) -> bool:
        await self.replace(key, data)
        return True

    async def replace(self, key: str, data: bytes) -> None:
        raise Blocked(f"cannot write {key}: only the cluster writes to its store")

    async def read(self, key: str) -> bytes | None:
        if key.startswith(f"{layout.ARCHIVES}/"):
            return await self._read_archive(key)
        data = await self._ask(Query("read", key))
        for digest in QUOTED_DIGEST.findall(data) if data and layout.home_of(key) else ():
            self._sources[layout.archive_key(digest.decode())][key] = None
        return data

    async def keys(self, folder: str) -> list[str]:
        return await self._list("keys", folder)

    async def folders(self, folder: str) -> list[str]:
        return await self._list("folders", folder)

    async def _read_archive(self, key: str) -> bytes | None:
        """A plan may also hold a digest for other ends, such as that of the blessed version."""
        for plan_key in list(self._sources.get(key, ())):
            if (data := await self._ask(Query("read", key, plan_key))) is not None:
                return data
        return None

    async def _list(self, operation: Operation, folder: str) -> list[str]:
        return (await self._ask(Query(operation, folder)) or b"").decode().splitlines()
