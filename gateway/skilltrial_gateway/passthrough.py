"""Calls a server that speaks the request's own protocol. The response's bytes are not touched."""

import asyncio
import contextlib
import time
from collections.abc import AsyncGenerator

import aiohttp
from pydantic_core import to_json

from skilltrial_gateway.credentials import key_headers, merged_headers
from skilltrial_gateway.network import impatient_socket, proxy_for, tls_context
from skilltrial_gateway.protocols import CHAT, MESSAGES
from skilltrial_gateway.request_policy import ModelRequest
from skilltrial_gateway.settings import without_foreign_fields
from skilltrial_gateway.upstream import (
    CALL_TIMEOUT_SECONDS,
    NO_ANSWER,
    NOT_SENT,
    ModelResponse,
    error_response,
    retry_after,
)

ANTHROPIC_VERSION = "2023-06-01"
# Each read costs a wake-up and a write. So a stream whose reads keep coming this close together is read in batches.
DENSE_GAP_SECONDS = 0.004
DENSE_READS = 8
BATCH_SECONDS = 0.025  # half of the 50 ms that the gateway may add to a chunk


class PassthroughClient:
    def __init__(self, base_url: str, model_name: str, key: str | None, headers: dict[str, str]) -> None:
        self._base_url = base_url
        self._model_name = model_name
        self._key, self._own_headers = key, headers
        tls = tls_context() if base_url.startswith("https:") else True
        self._http = aiohttp.ClientSession(
            # uvicorn drops idle connections at 5 s.
            connector=aiohttp.TCPConnector(limit=0, keepalive_timeout=4, ssl=tls, socket_factory=impatient_socket),
            timeout=aiohttp.ClientTimeout(total=None, sock_connect=10, sock_read=CALL_TIMEOUT_SECONDS),
            cookie_jar=aiohttp.DummyCookieJar(),
            proxy=proxy_for(base_url),  # aiohttp's own look at the environment would take credentials from ~/.netrc.
        )

    async def send(self, request: ModelRequest, max_tokens: int, chat_length_field: str) -> ModelResponse:
        dialect = request.dialect
        length_field = chat_length_field if dialect is CHAT else dialect.length_field
        body = to_json(
            without_foreign_fields(dialect, request.fields) | {"model": self._model_name, length_field: max_tokens}
        )
        url = self._base_url + dialect.path
        try:
            response = await self._http.post(url, data=body, headers=self._headers(request), allow_redirects=False)
            if response.status == 200 and request.fields.get("stream"):
                return ModelResponse(200, stream=_chunks(response))
            async with response:
                data = await response.read()
        except (aiohttp.ClientConnectorError, aiohttp.ConnectionTimeoutError) as error:
            return error_response(NOT_SENT, str(error))
        except (aiohttp.ClientError, TimeoutError) as error:
            return error_response(NO_ANSWER, f"no answer from {url}: {type(error).__name__}", may_be_billed=True)
        if response.status == 200:
            return ModelResponse(200, data)
        return ModelResponse(response.status, data, retry_after=retry_after(response.headers))

    async def close(self) -> None:
        await self._http.close()

    def _headers(self, request: ModelRequest) -> dict[str, str]:
        is_messages = request.dialect is MESSAGES
        headers = {"content-type": "application/json"} | key_headers(self._key, is_messages)
        if is_messages:
            headers["anthropic-version"] = ANTHROPIC_VERSION
        return merged_headers(headers | request.headers, self._own_headers)


async def _chunks(response: aiohttp.ClientResponse) -> AsyncGenerator[bytes, None]:
    """A stream that breaks off simply ends. Its reader then finds it incomplete."""
    async with response:
        with contextlib.suppress(aiohttp.ClientError, TimeoutError):
            dense_reads, asked_at = 0, time.monotonic()
            while chunk := await response.content.readany():
                dense_reads = dense_reads + 1 if time.monotonic() - asked_at < DENSE_GAP_SECONDS else 0
                yield chunk
                if dense_reads >= DENSE_READS:
                    await _pause_reading(response, BATCH_SECONDS)
                asked_at = time.monotonic()


async def _pause_reading(response: aiohttp.ClientResponse, seconds: float) -> None:
    """What arrives meanwhile gathers in the kernel. A response that has arrived whole has no connection any more."""
    transport = response.connection.transport if response.connection else None
    if transport is None or not transport.is_reading():  # aiohttp pauses it too, while its own buffer is full.
        return
    transport.pause_reading()
    try:
        await asyncio.sleep(seconds)
    finally:
        if not transport.is_closing():
            transport.resume_reading()
