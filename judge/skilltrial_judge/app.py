"""Grades trials and checks skills, over HTTP.

A replica holds no key and no store credential: each submission brings its own token.
"""

import asyncio
import hmac
import os
from collections.abc import AsyncIterator
from typing import Any

import aiohttp
from pydantic_core import from_json, to_json
from ray import serve
from starlette.requests import Request
from starlette.responses import Response, StreamingResponse

from skilltrial.cluster.model_calls import post_to_gateway
from skilltrial.cluster.tokens import gateway_url_of
from skilltrial.grading.grader import Grader
from skilltrial.ports import Submission
from skilltrial.util.schema import fingerprint
from skilltrial_judge.checks import CHECKS

MAX_REQUESTS_PER_REPLICA = 256  # Serve's default of 5 would leave replicas idle: judging is mostly waiting.
LINGER_SECONDS = 0.05  # A judgement waits this long for others to share its message.
GATEWAY_TIMEOUT_SECONDS = 3000


class JudgeReplica:
    def __init__(self) -> None:
        self._authorization = f"Bearer {os.environ['SKILLTRIAL_SECRET']}".encode()
        self._gateway_url = os.environ["SKILLTRIAL_GATEWAY"]  # It serves the tokens that name no replica.
        self._http: aiohttp.ClientSession | None = None
        self._grader = Grader(self._complete)

    async def __call__(self, request: Request) -> Response:
        if not hmac.compare_digest(request.headers.get("authorization", "").encode(), self._authorization):
            return Response(status_code=401)
        body = await request.body()
        if request.url.path == "/each":
            return StreamingResponse(self._grade_each(from_json(body)))
        try:
            answer = await self._answer(request.url.path, body)
            return Response(to_json(answer), media_type="application/json")
        except Exception as error:  # The operator would take a 500 for a replica that has died.
            return Response(repr(error), status_code=422)

    async def _answer(self, path: str, body: bytes) -> object:
        if check := CHECKS.get(path):
            return await asyncio.to_thread(lambda: check.model_validate_json(body).run())
        return await self._grader.grade(Submission.model_validate_json(body))

    async def _grade_each(self, submissions: list[object]) -> AsyncIterator[bytes]:
        """Yield a line for each submission, as they finish. One whose grading raises an error gets no line."""

        async def line(index: int) -> bytes:
            judgement = await self._grader.grade(Submission.model_validate(submissions[index]))
            return to_json([index, judgement]) + b"\n"

        pending = {asyncio.create_task(line(index)) for index in range(len(submissions))}
        try:
            while pending:
                await asyncio.wait(pending, return_when=asyncio.FIRST_COMPLETED)
                done, pending = await asyncio.wait(pending, timeout=LINGER_SECONDS)
                yield b"".join(task.result() for task in done if not task.exception())
        finally:
            for task in pending:
                task.cancel()

    async def _complete(self, token: str, body: dict[str, Any]) -> tuple[int, bytes]:
        # A client needs a running event loop, so it is made on first use.
        self._http = self._http or aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0),
            timeout=aiohttp.ClientTimeout(total=GATEWAY_TIMEOUT_SECONDS, sock_connect=10),
        )
        url = f"{gateway_url_of(token) or self._gateway_url}/v1/chat/completions"
        return await post_to_gateway(self._http, url, token, body, idempotency_key=fingerprint(body))


def build(arguments: dict[str, Any]) -> Any:
    """The application builder that both the bundled Ray and KubeRay call."""
    return serve.deployment(
        JudgeReplica,
        name="judge",
        num_replicas=int(arguments["replicas"]),
        max_ongoing_requests=MAX_REQUESTS_PER_REPLICA,
        ray_actor_options={"num_cpus": 0},
        logging_config={"enable_access_log": False},
    ).bind()
