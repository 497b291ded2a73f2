"""A call to a server that the network has lost must not wait out TCP's own pauses, or the whole time for a reply."""

import asyncio
import contextlib
import ctypes
import socket
import struct

import pytest
from aiohttp import web

from harness.fakes import MemoryStore
from harness.gateway import token_request, until
from harness.scripted_model import KEY, ScriptedModel
from skilltrial.model.models import Model
from skilltrial_gateway import network
from skilltrial_gateway.routing import Route
from skilltrial_gateway.service import GatewayService

pytestmark = pytest.mark.timeout(120)
SO_ATTACH_FILTER = 26
BPF_RETURN = 6


@pytest.fixture(autouse=True)
def impatient_on_loopback(monkeypatch):
    monkeypatch.setattr(network, "UNACKNOWLEDGED_SECONDS", 0.1)
    monkeypatch.setattr(network, "KEEPALIVE_SECONDS", 1)
    monkeypatch.setattr(network, "_is_loopback", lambda _: False)


@contextlib.asynccontextmanager
async def through_gateway(model, speaks):
    """Gives a function that makes a call, and one that drops all further packets to the model's one connection."""
    await (server := web.AppRunner(model.application(), shutdown_timeout=0.1)).setup()
    await web.TCPSite(server, "127.0.0.1", 0).start()
    url = f"http://127.0.0.1:{server.addresses[0][1]}/v1"
    route = Route(Model(model="m", base_url=url, protocols=[speaks], api_key_env="KEY"), {"KEY": KEY})
    service = GatewayService(MemoryStore(), {"m": route})
    token = await service.open(token_request("judge", "m", is_judge=True))

    async def call(text):
        status, _ = await service.complete(token, {"messages": [{"role": "user", "content": text}]})
        return status

    def cut_off():
        (connection,) = server.server.connections
        program = ctypes.create_string_buffer(struct.pack("HBBI", BPF_RETURN, 0, 0, 0))
        drop_all = struct.pack("HP", 1, ctypes.addressof(program))
        connection.transport.get_extra_info("socket").setsockopt(socket.SOL_SOCKET, SO_ATTACH_FILTER, drop_all)

    try:
        yield call, cut_off
    finally:
        await service.shut_down()
        await server.cleanup()


@pytest.mark.parametrize("speaks", ["chat", "messages"])
async def test_a_request_that_is_not_acknowledged_is_sent_again_on_a_new_connection(speaks):
    async with through_gateway(model := ScriptedModel(), speaks) as (call, cut_off):
        assert await call("first") == 200
        cut_off()
        assert await call("second") == 200
    assert model.totals["calls"] == 2


async def test_a_call_whose_server_has_gone_in_mid_thought_is_sent_again():
    hold = (model := ScriptedModel()).hold("thinking")
    async with through_gateway(model, "chat") as (call, cut_off):
        calling = asyncio.create_task(call(hold.direction))
        await until(lambda: hold.waiting)
        await asyncio.sleep(0.3)  # The server's acknowledgement of the request may be delayed.
        cut_off()
        await until(lambda: hold.waiting == 2)
        hold.release()
        assert await calling == 200
