"""A replica's ports, and its orderly end."""

import asyncio
import contextlib
import ssl
from collections.abc import AsyncIterator

from aiohttp import web

from skilltrial.cluster.installation import CONTROL_PORT, SANDBOX_PORT
from skilltrial.cluster.replicas import PROBE_PORT, TLS_PORT
from skilltrial.util.retry import retry
from skilltrial_gateway.control_api import control_application
from skilltrial_gateway.replica import Replica
from skilltrial_gateway.sandbox_api import SandboxApi

SHUT_DOWN_SECONDS = 15  # The store may have gone for good, as on uninstalling.


@contextlib.asynccontextmanager
async def serving(replica: Replica, address: str, secret: str) -> AsyncIterator[None]:
    await retry(replica.models.reload)
    sandbox_api = SandboxApi(replica.service, closed_ports=[CONTROL_PORT])
    runners = [
        await _listen(web.Application(), address, PROBE_PORT),
        await _listen(control_application(replica, secret), address, CONTROL_PORT, replica.tls),
        *([await _listen(sandbox_api.application(), address, TLS_PORT, replica.tls)] if replica.tls else []),
        await _listen(sandbox_api.application(), address, SANDBOX_PORT),  # It comes last, as it tells of readiness.
    ]
    following = asyncio.create_task(replica.models.follow())
    try:
        yield
    finally:
        following.cancel()
        await asyncio.gather(*(runner.cleanup() for runner in runners))
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(replica.service.shut_down(), SHUT_DOWN_SECONDS)
        await replica.models.close()


async def _listen(
    application: web.Application, address: str, port: int, tls: ssl.SSLContext | None = None
) -> web.AppRunner:
    runner = web.AppRunner(application, access_log=None, shutdown_timeout=2)
    await runner.setup()
    await web.TCPSite(runner, address, port, ssl_context=tls, backlog=4096).start()
    return runner
