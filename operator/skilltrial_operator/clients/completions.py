"""Model calls of the operator's own."""

from typing import Any

import aiohttp

from skilltrial.cluster.model_calls import post_to_gateway
from skilltrial.cluster.tokens import gateway_url_of
from skilltrial.evaluation.classifying import CALL_SECONDS
from skilltrial.model.agents import Protocol

PATHS: dict[Protocol, str] = {"chat": "chat/completions", "messages": "messages", "responses": "responses"}


async def call_model(protocol: Protocol, token: str, body: dict[str, Any]) -> tuple[int, bytes]:
    async with aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(total=CALL_SECONDS, sock_connect=10)) as http:
        return await post_to_gateway(http, f"{gateway_url_of(token)}/v1/{PATHS[protocol]}", token, body)
