"""Calls to the other services of a cluster."""

import asyncio
import contextlib
from collections.abc import AsyncIterator

import aiohttp
from aiohttp.http import HttpProcessingError
from pydantic_core import to_json

from skilltrial.cluster import tls
from skilltrial.errors import Blocked, Unavailable
from skilltrial_operator.kube.fence import Fence

SECOND_CHANCE_SECONDS = 3
LONGEST_LINE_BYTES = 16 * 2**20


class Crashed(Blocked):
    """The request itself seems to end whatever serves it."""


class Declined(Unavailable):
    """The service is there, and has answered that it cannot do this now."""

    def __init__(self, message: str, status: int) -> None:
        super().__init__(message)
        self.status = status


class Service:
    def __init__(self, name: str, url: str | None, secret: str, seconds: float, fence: Fence) -> None:
        """Without a `url`, each request gives its whole one."""
        self._name, self._fence = name, fence
        tls.client_options()  # A bad Secret then stops the operator at its start.
        self._http = aiohttp.ClientSession(
            url,
            connector=aiohttp.TCPConnector(limit=0),
            timeout=aiohttp.ClientTimeout(total=seconds, sock_connect=5),
            headers={"Authorization": f"Bearer {secret}", "Content-Type": "application/json"},
        )

    async def post(self, path: str, document: object) -> bytes:
        has_crashed = False
        while True:
            self._fence.require_open()
            try:
                async with self._http.post(path, data=to_json(document), **tls.client_options()) as response:
                    body = await response.read()
            except (aiohttp.ClientError, TimeoutError) as error:
                raise Unavailable(f"the {self._name} is unavailable: {str(error) or 'no answer'}") from error
            if response.status == 200:
                return body
            if response.status == 500:
                if has_crashed:
                    raise Crashed(
                        f"the {self._name} failed twice on one request: {body[:300].decode(errors='replace')}"
                    )
                has_crashed = True
                await asyncio.sleep(SECOND_CHANCE_SECONDS)
            elif response.status != 202:
                message = f"the {self._name} answered {response.status}: {body[:500].decode(errors='replace')}"
                # Ray answers 404 until the application is deployed.
                may_pass = response.status >= 500 or response.status == 404
                raise Declined(message, response.status) if may_pass else Blocked(message)

    async def lines(self, path: str, document: object) -> AsyncIterator[bytes]:
        """Those of the answer, as they come. After any failure there are no more."""
        with contextlib.suppress(Unavailable, aiohttp.ClientError, HttpProcessingError, TimeoutError):
            self._fence.require_open()
            data, options = to_json(document), tls.client_options()
            async with self._http.post(path, data=data, read_bufsize=LONGEST_LINE_BYTES, **options) as response:
                while response.ok and (line := await response.content.readline()).endswith(b"\n"):
                    yield line

    async def close(self) -> None:
        await self._http.close()
