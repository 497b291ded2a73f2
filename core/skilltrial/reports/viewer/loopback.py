"""Serves the viewer to one user of this machine.

Every user of the machine can connect to a loopback port, so each path begins with a secret. A cookie would not do:
a browser sends it to every port of the host, and so to another user's server.
"""

import contextlib
import hmac
import secrets
from collections.abc import AsyncIterator

from aiohttp import hdrs, web

from skilltrial.errors import Blocked
from skilltrial.reports.viewer.library import Library
from skilltrial.reports.viewer.server import viewer_application

ADDRESS = "127.0.0.1"
# A site that points its own name at this machine still sends that name. The port is free, because a tunnel changes it.
OWN_HOSTS = frozenset({ADDRESS, "localhost", "[::1]"})


@contextlib.asynccontextmanager
async def serving(library: Library, port: int) -> AsyncIterator[str]:
    """Gives the page's address. With port 0, the system chooses one."""
    secret = secrets.token_urlsafe(24)

    async def library_for(request: web.Request) -> Library:
        host = request.headers.get(hdrs.HOST, "").lower()
        if OWN_HOSTS.isdisjoint({host, host.rpartition(":")[0]}):
            raise web.HTTPForbidden(text=f"The viewer answers only as {ADDRESS} or localhost.")
        if not hmac.compare_digest(request.match_info["secret"].encode(errors="replace"), secret.encode()):
            raise web.HTTPForbidden(text="Open the address that `skilltrial view` printed. It changes at each start.")
        return library

    runner = web.AppRunner(viewer_application(library_for, "/{secret}"), access_log=None, shutdown_timeout=1)
    await runner.setup()
    try:
        try:
            await web.TCPSite(runner, ADDRESS, port).start()
        except OSError as error:
            raise Blocked(f"--port {port}: {error.strerror}; name another, or none") from error
        yield f"http://{ADDRESS}:{runner.addresses[0][1]}/{secret}/"
    finally:
        await runner.cleanup()
