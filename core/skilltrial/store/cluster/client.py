"""Calls the records service, by way of whatever reaches the API server."""

import asyncio
import contextlib
import json
from collections.abc import Awaitable, Callable, Sequence
from typing import NamedTuple, TypeVar
from urllib.parse import urlencode

from skilltrial.errors import Blocked, Unavailable
from skilltrial.store.cluster import protocol
from skilltrial.store.cluster.batching import Batcher
from skilltrial.store.cluster.protocol import Answer
from skilltrial.store.cluster.read_only import ReadOnlyStore

T = TypeVar("T")
Get = Callable[[str], Awaitable[tuple[int, bytes]]]  # It takes a path of the API server, and gives a status and a body.
PAUSES = (0.25, 0.5, 1, 2, 4, 4)  # These are the seconds between tries. They outlast the loss of a replica.
PASSING_STATUSES = (429, 500, 502, 503, 504)  # `kubectl proxy` answers 500 when it has lost the API server.


class NotServed(Blocked):
    """No release serves the namespace's records."""


class RecordsClient(NamedTuple):
    get: Get
    group: str
    namespace: str
    names: Sequence[str] = ()  # These resources may have been granted by name.

    async def has_whole_namespace(self) -> bool:
        """Raises Blocked if the caller may read nothing there."""
        return bool(json.loads(await self._call(protocol.ACCESS, []))["isWholeNamespace"])

    def store(self) -> ReadOnlyStore:
        return ReadOnlyStore(Batcher(lambda queries: with_retries(lambda: self._send(queries))).ask)

    async def _send(self, queries: list[str]) -> list[Answer]:
        try:
            return protocol.unpack_answers(await self._call(protocol.OBJECTS, queries))
        except (NotServed, ValueError) as error:
            raise Unavailable(f"the records service has stopped answering: {error}") from error

    async def _call(self, name: str, queries: list[str]) -> bytes:
        names = [urlencode({protocol.NAME_PARAMETER: each}) for each in self.names]
        path = protocol.resource_path(self.group, self.namespace)
        return body_of(*await self.get(f"{path}/{name}?{'&'.join([*names, *queries])}"))


def body_of(status: int, body: bytes) -> bytes:
    """Raises the error that any status but 200 stands for."""
    if status == 200:
        return body
    message = body.decode(errors="replace")
    with contextlib.suppress(ValueError, KeyError, TypeError):
        message = str(json.loads(body)["message"])
    message = " ".join(message.split())[:400]
    if status in PASSING_STATUSES:
        raise Unavailable(f"the cluster cannot give records now: {message}")
    if status == 401:
        raise Blocked(f"the cluster does not accept your login ({message}); check that kubectl works")
    raise (NotServed if status == 404 else Blocked)(message if status == 403 else f"the cluster says: {message}")


async def with_retries(call: Callable[[], Awaitable[T]]) -> T:
    for pause in PAUSES:
        try:
            return await call()
        except Unavailable:
            await asyncio.sleep(pause)
    return await call()
