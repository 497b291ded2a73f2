"""A Store whose every call is a query to the records service."""

import re
from collections.abc import Awaitable, Callable

from skilltrial.errors import Blocked
from skilltrial.store import layout
from skilltrial.store.cluster.protocol import Answer, Operation, Query

QUOTED_DIGEST = re.compile(rb'"([0-9a-f]{20})"')
NAMES_ARCHIVES = re.compile(r".*/(plans|executions)/[^/]+")


class ReadOnlyStore:
    def __init__(self, ask: Callable[[Query], Awaitable[Answer]]) -> None:
        self._ask = ask
        self._sources: dict[str, str] = {}  # For each archive's key, this has a record that seems to name it.

    async def create(self, key: str, data: bytes) -> bool:
        await self.replace(key, data)
        return True

    async def replace(self, key: str, data: bytes) -> None:
        raise Blocked(f"cannot write {key}: only the cluster writes to its store")

    async def read(self, key: str) -> bytes | None:
        data = await self._ask(Query("read", key, self._sources.get(key, "")))
        if data and NAMES_ARCHIVES.fullmatch(key):
            self._sources |= {layout.archive_key(digest.decode()): key for digest in QUOTED_DIGEST.findall(data)}
        return data

    async def keys(self, folder: str) -> list[str]:
        return await self._list("keys", folder)

    async def folders(self, folder: str) -> list[str]:
        return await self._list("folders", folder)

    async def _list(self, operation: Operation, folder: str) -> list[str]:
        return (await self._ask(Query(operation, folder)) or b"").decode().splitlines()
