"""A gateway in the test's own event loop, and a model whose replies the test releases."""

import asyncio
import contextlib
import json

import aiohttp
from aiohttp import web

from harness import check_classifier, scripted_model
from skilltrial.model.models import CallLimits, Model, Price
from skilltrial.model.records import TrialLabel
from skilltrial.model.specs import Agent
from skilltrial.ports import Job, TokenRequest
from skilltrial_gateway.sandbox_api import SandboxApi
from skilltrial_gateway.upstream import ModelResponse

ASK = {"messages": [{"role": "user", "content": "hi"}]}
ANSWER = {"choices": [{"message": {"content": "hello"}}], "usage": {"prompt_tokens": 10, "completion_tokens": 100}}
CALL_USD, WORST_CASE_USD = 0.1, 1.0


class HeldModel:
    """Answers only once `answering` is set."""

    name, price, max_output_tokens = "held", Price(input=0, output=1000), 1000

    def __init__(self, **limits):
        self.model = Model(model="held", limits=CallLimits(**limits))
        self.calls, self.answering = 0, asyncio.Event()
        self.classifications = 0  # So many of the calls asked for the classes of checks.
        self.judgements = 0
        self.reply = ModelResponse(200, json.dumps(ANSWER).encode())

    async def prepare(self, protocol):
        pass

    async def send(self, request, max_tokens):
        self.calls += 1
        await self.answering.wait()
        if check_classifier.is_request(request.fields):
            self.classifications += 1
            return ModelResponse(200, check_classifier.reply_to(request.fields))
        if "You grade the work" in str(request.fields):
            self.judgements += 1
            message = {"content": scripted_model.act(request.fields)[0]}
            return ModelResponse(200, json.dumps(ANSWER | {"choices": [{"message": message}]}).encode())
        return self.reply

    async def close(self):
        pass


def token_request(key, model=None, budgets=(), is_judge=False, **job):
    label = TrialLabel(case="c", agent=Agent(name="builtin"), attempt=1, arm="with")
    job = None if is_judge else Job(agent="builtin", timeout_seconds=60, workdir="/w", **job)
    return TokenRequest(key=key, trial=label, model=model, timeout_seconds=60, tokens=10**6, budgets=budgets, job=job)


@contextlib.asynccontextmanager
async def sandbox_client(service):
    """Gives a function that sends a request, such as "GET /trial/job", with a token, and returns its status."""
    server = web.AppRunner(SandboxApi(service).application(), shutdown_timeout=0.1)
    await server.setup()
    await web.TCPSite(server, "127.0.0.1", 0).start()
    try:
        async with aiohttp.ClientSession(f"http://127.0.0.1:{server.addresses[0][1]}") as http:

            async def send(token, request, data=None, **headers):
                async with http.request(*request.split(), data=data, headers=headers | {"x-api-key": token}) as reply:
                    await reply.read()
                    return reply.status

            yield send
    finally:
        await server.cleanup()


async def until(condition):
    async with asyncio.timeout(30):
        while not condition():
            await asyncio.sleep(0.001)
