"""A service's own model calls. They go through the gateway with a token, as an agent's do."""

from typing import Any

import aiohttp

from skilltrial.cluster import tls


async def post_to_gateway(
    http: aiohttp.ClientSession, url: str, token: str, body: dict[str, Any], idempotency_key: str | None = None
) -> tuple[int, bytes]:
    """The status and the body. A gateway that does not answer gives a 503, so that the caller tries again."""
    headers = {"Authorization": f"Bearer {token}"} | ({"Idempotency-Key": idempotency_key} if idempotency_key else {})
    try:
        async with http.post(url, json=body, headers=headers, **tls.client_options()) as response:
            return response.status, await response.read()
    except (aiohttp.ClientError, TimeoutError) as error:
        return 503, f"the gateway did not answer: {error}".encode()
