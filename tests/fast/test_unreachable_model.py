"""A call that is sent into a network's outage must not wait out TCP's own pauses after it."""

import ctypes
import socket
import struct

import pytest
from aiohttp import web

from harness.fakes import MemoryStore
from harness.gateway import ASK, token_request
from harness.scripted_model import KEY, ScriptedModel
from skilltrial.model.models import Model
from skilltrial_gateway import network
from skilltrial_gateway.routing import Route
from skilltrial_gateway.service import GatewayService

SO_ATTACH_FILTER = 26
BPF_RETURN = 6


def drop_all_packets_to(connection):
    program = ctypes.create_string_buffer(struct.pack("HBBI", BPF_RETURN, 0, 0, 0))
    connection.setsockopt(socket.SOL_SOCKET, SO_ATTACH_FILTER, struct.pack("HP", 1, ctypes.addressof(program)))


@pytest.mark.timeout(120)
@pytest.mark.parametrize("speaks", ["chat", "messages"])
async def test_a_request_that_is_not_acknowledged_is_sent_again_on_a_new_connection(speaks, monkeypatch):
    monkeypatch.setattr(network, "UNACKNOWLEDGED_SECONDS", 0.1)
    monkeypatch.setattr(network, "_is_loopback", lambda _: False)
    model = ScriptedModel()
    await (server := web.AppRunner(model.application(), shutdown_timeout=0.1)).setup()
    await web.TCPSite(server, "127.0.0.1", 0).start()
    url = f"http://127.0.0.1:{server.addresses[0][1]}/v1"
    route = Route(Model(model="m", base_url=url, protocols=[speaks], api_key_env="KEY"), {"KEY": KEY})
    service = GatewayService(MemoryStore(), {"m": route})
    token = await service.open(token_request("judge", "m", is_judge=True))
    try:
        assert (await service.complete(token, dict(ASK)))[0] == 200
        (kept_alive,) = server.server.connections
        drop_all_packets_to(kept_alive.transport.get_extra_info("socket"))
        assert (await service.complete(token, dict(ASK)))[0] == 200
    finally:
        await service.shut_down()
        await server.cleanup()
    assert model.totals["calls"] == 2
