"""The HTTP proxy on the sandboxes' port. A trial's token opens the hosts of its job, for as long as the trial lasts."""

import asyncio
import base64
import os
from collections.abc import Collection

import aiohttp
from aiohttp import web
from aiohttp.typedefs import Handler
from yarl import URL

from skilltrial.model.hosts import Host
from skilltrial_gateway.destinations import Refused, destination_of
from skilltrial_gateway.forwarding import forward
from skilltrial_gateway.service import GatewayService
from skilltrial_gateway.session import Session
from skilltrial_gateway.traffic import OverLimit
from skilltrial_gateway.tunnels import tunnel


class Proxy:
    def __init__(self, service: GatewayService, closed_ports: Collection[int]) -> None:
        self._service, self._closed_ports = service, closed_ports

    @web.middleware
    async def intercept(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        if request.raw_path.startswith("/"):  # Only a request to a proxy names a host there.
            return await handler(request)
        session = self._service.session(_password(request))
        if session is None or session.job is None:
            response = _error(407, "this token is not valid")
            response.headers["Proxy-Authenticate"] = 'Basic realm="skilltrial"'  # git sends its token only when asked.
            return response
        try:
            host = _host_of(request)
        except ValueError as error:
            return _error(400, str(error))
        serving = asyncio.create_task(self._serve(request, session, host))
        ending = asyncio.create_task(session.until_over())
        try:
            await asyncio.wait((serving, ending), return_when=asyncio.FIRST_COMPLETED)
            return serving.result() if serving.done() else _hang_up(request)
        finally:
            serving.cancel()
            ending.cancel()

    async def _serve(self, request: web.Request, session: Session, host: Host) -> web.StreamResponse:
        try:
            return await self._connect(request, session, host)
        except OverLimit as error:  # Nobody chose this limit, so it must not decide a score.
            session.fail_for_good("NetworkLimit", str(error))
            return _hang_up(request)

    async def _connect(self, request: web.Request, session: Session, host: Host) -> web.StreamResponse:
        assert session.job
        traffic, reply = session.traffic, web.StreamResponse()
        meter = traffic.begin(str(host))
        scheme = "http" if request.raw_path.lower().startswith("http://") else "https"
        try:
            async with traffic.slots:
                destination = await destination_of(host, scheme, session.job.hosts, self._closed_ports)
                if request.method == "CONNECT":
                    await tunnel(request, destination, traffic, meter)
                else:
                    await forward(request, destination, traffic, meter, reply)
        except Refused as refusal:
            meter.outcome, meter.cause = "refused", str(refusal)
            return _error(403, f"{host} is refused: {refusal}")
        except (OSError, aiohttp.ClientError) as error:
            traffic.count(meter)  # The client library wraps an OverLimit that is raised within a request's body.
            if meter.outcome == "connected":
                return _hang_up(request)
            meter.cause = _cause(error)
            return _error(502, f"{host} cannot be reached: {meter.cause}")
        return reply


def _password(request: web.Request) -> str:
    _, _, credentials = request.headers.get("Proxy-Authorization", "").partition(" ")
    try:
        return base64.b64decode(credentials).decode().split(":")[-1]
    except ValueError:
        return ""


def _host_of(request: web.Request) -> Host:
    url = URL(f"//{request.raw_path}" if request.method == "CONNECT" else request.raw_path, encoded=True)
    if url.port is None or url.scheme not in ("", "http", "https"):
        raise ValueError("a request must name a host and a port, or an HTTP URL")
    return Host.parse(f"{url.host_subcomponent}:{url.port}")


def _cause(error: Exception) -> str:
    """A library's own message may quote the URL of the company's proxy, with its password."""
    error = getattr(error, "os_error", error)
    if not isinstance(error, OSError) or isinstance(error, aiohttp.ClientError):
        return type(error).__name__
    if isinstance(error, ConnectionError) and error.errno:
        return os.strerror(error.errno)
    return (error.strerror or str(error) or "it did not answer in time")[:200]


def _error(status: int, message: str) -> web.Response:
    response = web.Response(status=status, text=f"skilltrial: {message}\n")
    response.force_close()
    return response


def _hang_up(request: web.Request) -> web.Response:
    """An answer that is cut short must not look complete."""
    if request.transport:
        request.transport.abort()
    return web.Response()
