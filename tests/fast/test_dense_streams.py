"""A stream whose chunks come very close together is read in batches."""

import asyncio

import pytest
from aiohttp import web

from harness.local import serving
from skilltrial_gateway import passthrough
from skilltrial_gateway.protocols import CHAT
from skilltrial_gateway.request_policy import check_request

CHUNKS = [b"data: %d\n\n" % number for number in range(200)]


@pytest.fixture
def server():
    ports = []

    async def stream(request):
        ports.append(request.transport.get_extra_info("peername")[1])
        await request.read()
        await (response := web.StreamResponse()).prepare(request)
        for chunk in CHUNKS:
            await response.write(chunk)
            await asyncio.sleep(0.001)
        return response

    application = web.Application()
    application.router.add_post(CHAT.path, stream)
    with serving(application) as url:
        yield url, ports


async def test_it_arrives_whole_in_few_reads_and_its_connection_serves_the_next_call(server, monkeypatch):
    monkeypatch.setattr(passthrough, "DENSE_GAP_SECONDS", 60)  # A busy machine stretches the gaps.
    monkeypatch.setattr(passthrough, "BATCH_SECONDS", 0.1)
    url, ports = server
    client = passthrough.PassthroughClient(url, "model", None, {})
    request = check_request(CHAT, {"stream": True, "messages": [{"role": "user", "content": "Count."}]}, {}, {}, 10)
    try:
        for _ in range(2):
            reads = [read async for read in (await client.send(request, 10, "max_tokens")).stream]
            assert b"".join(reads) == b"".join(CHUNKS)
            assert len(reads) < len(CHUNKS) / 3
    finally:
        await client.close()
    assert ports[0] == ports[1]
