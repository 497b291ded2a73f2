"""Model calls of the operator's own. They go through the gateway with a token, as a judge's do."""

from typing import Any

import aiohttp

from skilltrial.cluster import tls
from skilltrial.cluster.tokens import gateway_url_of
from skilltrial.evaluation.classifying import CALL_SECONDS
from skilltrial.model.agents import Protocol

PATHS: dict[Protocol, str] = {"chat": "chat/completions", "messages": "messages", "responses": "responses"}


class RemoteCompletions:
    async def call(self, protocol: Protocol, token: str, body: dict[str, Any]) -> tuple[int, bytes]:
        timeout = aiohttp.ClientTimeout(total=CALL_SECONDS, sock_connect=10)
        url = f"{gateway_url_of(token)}/v1/{PATHS[protocol]}"
        headers = {"Authorization": f"Bearer {token}"}
        try:
            async with (
                aiohttp.ClientSession(timeout=timeout) as http,
                http.post(url, json=body, headers=headers, **tls.client_options()) as response,
            ):
                return response.status, await response.read()
        except (aiohttp.ClientError, TimeoutError) as error:
            return 503, f"the gateway did not answer: {error}".encode()
