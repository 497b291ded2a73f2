"""What the records service and the viewer both do as pods: listen, answer probes, and stop."""

import asyncio
import contextlib
import signal
import ssl
from collections.abc import AsyncIterator, Callable

from aiohttp import web

HEALTH_PORT = 8081
SHUTDOWN_SECONDS = 10
UNLISTING_SECONDS = 3  # Requests still come for a moment after the pod is told to stop.


def stop_signal() -> asyncio.Event:
    stopped = asyncio.Event()
    asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, stopped.set)
    return stopped


def health(is_ready: Callable[[], bool]) -> web.Application:
    async def answer(_: web.Request) -> web.Response:
        return web.Response(status=200 if is_ready() else 503)

    application = web.Application()
    application.router.add_get("/healthz", answer)
    return application


@contextlib.asynccontextmanager
async def listening(application: web.Application, port: int, tls: ssl.SSLContext | None = None) -> AsyncIterator[None]:
    runner = web.AppRunner(application, access_log=None, shutdown_timeout=SHUTDOWN_SECONDS)
    await runner.setup()
    try:
        await web.TCPSite(runner, None, port, ssl_context=tls).start()
        yield
    finally:
        await runner.cleanup()
