"""Serves each build its own context from the store, so that no build needs the store's credentials."""

import contextlib
import hmac
from collections.abc import AsyncIterator

from aiohttp import web

from skilltrial.errors import Blocked, Unavailable
from skilltrial.ports import Store
from skilltrial.store import layout


class ContextServer:
    def __init__(self, store: Store, url: str, secret: str) -> None:
        self._store, self._url, self._secret = store, url, secret

    def url_of(self, digest: str) -> str:
        """It is signed, so it opens no other archive, and the next operator honours it."""
        return f"{self._url}/{digest}/{self._signature(digest)}"

    @contextlib.asynccontextmanager
    async def serving(self, host: str | None, port: int) -> AsyncIterator[int]:
        """Gives the port."""
        application = web.Application()
        application.router.add_get("/{digest:[0-9a-f]+}/{signature:[0-9a-f]+}", self._answer)
        runner = web.AppRunner(application, access_log=None, shutdown_timeout=1)
        await runner.setup()
        try:
            await web.TCPSite(runner, host, port).start()
            yield runner.addresses[0][1]
        finally:
            await runner.cleanup()

    async def _answer(self, request: web.Request) -> web.Response:
        digest = request.match_info["digest"]
        if not hmac.compare_digest(request.match_info["signature"], self._signature(digest)):
            raise web.HTTPForbidden
        try:
            archive = await self._store.read(layout.archive_key(digest))
        except (Unavailable, Blocked) as error:
            raise web.HTTPServiceUnavailable from error
        return web.Response(body=archive, status=404 if archive is None else 200)

    def _signature(self, digest: str) -> str:
        return hmac.new(self._secret.encode(), f"context {digest}".encode(), "sha256").hexdigest()
