"""Model calls of the operator's own. They go through the gateway with a token, as a judge's do."""

from typing import Any

import aiohttp

from skilltrial.cluster.installation import SANDBOX_PORT
from skilltrial.cluster.tokens import gateway_host_of
from skilltrial.evaluation.classifying import CALL_SECONDS
from skilltrial.model.agents import Protocol

PATHS: dict[Protocol, str] = {"chat": "chat/completions", "messages": "messages", "responses": "responses"}


class RemoteCompletions:
    async def call(self, protocol: Protocol, token: str, body: dict[str, Any]) -> tuple[int, bytes]:
        timeout = aiohttp.ClientTimeout(total=CALL_SECONDS, sock_connect=10)
        url = f"http://{gateway_host_of(token)}:{SANDBOX_PORT}/v1/{PATHS[protocol]}"
        headers = {"Authorization": f"Bearer {token}"}
        try:
            async with aiohttp.request("POST", url, json=body, headers=headers, timeout=timeout) as response:
                return response.status, await response.read()
        except (aiohttp.ClientError, TimeoutError) as error:
            return 503, f"the gateway did not answer: {error}".encode()
