"""The engine's calls to the gateway, over HTTP: POST /METHOD with the arguments as a JSON object."""

import asyncio
import hmac
from collections.abc import Awaitable, Callable

from aiohttp import web
from pydantic import validate_call
from pydantic_core import to_json

from skilltrial.ports import SandboxExit, SessionResult, TokenRequest
from skilltrial_gateway.replica import Replica
from skilltrial_gateway.sandbox_api import bearer_token, errors_as_statuses

LONG_POLL_SECONDS = 30


def control_application(replica: Replica, secret: str) -> web.Application:
    service = replica.service

    # The names of the parameters are the keys of the JSON. They must stay: an upgrade mixes old and new services.
    async def open_token(grant: TokenRequest, identities: dict[str, str] | None = None) -> str | None:
        return await replica.open(grant, identities or {})

    async def close_session(key: str, ending: SandboxExit | None) -> SessionResult:
        return await service.close(key, ending)

    methods: dict[str, Callable[..., Awaitable[object]]] = {
        "sync": validate_call(replica.sync),
        "price": validate_call(replica.price),
        "server": validate_call(replica.server),
        "set_budget": validate_call(service.set_budget),
        "release_budget": validate_call(service.release_budget),
        "open": validate_call(open_token),
        "wait": validate_call(service.wait),
        "close": validate_call(close_session),
    }

    async def call(request: web.Request) -> web.Response:
        presented = bearer_token(request).encode(errors="replace")
        if not hmac.compare_digest(presented, secret.encode()):
            raise web.HTTPUnauthorized
        name = request.match_info["method"]
        if name not in methods:
            raise web.HTTPNotFound
        try:
            async with asyncio.timeout(LONG_POLL_SECONDS if name == "wait" else None):
                arguments = await request.json()
                result = await methods[name](**arguments)
        except TimeoutError:
            return web.Response(status=202)  # the engine then asks again
        return web.json_response(body=to_json(result))

    application = web.Application(client_max_size=64 * 2**20, middlewares=[errors_as_statuses])
    application.router.add_post("/{method}", call)
    return application
