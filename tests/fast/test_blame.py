"""Whose failure it is, when a trial's report reaches the gateway."""

import asyncio
import json
import time
from types import SimpleNamespace

import pytest

from harness.gateway import ANSWER, ASK, HeldModel, sandbox_client, token_request, until
from skilltrial.model.records import AgentOutput
from skilltrial.ports import SandboxExit
from skilltrial.store.folder import FolderStore
from skilltrial_gateway import clocks, exchange, metering, session
from skilltrial_gateway.service import GatewayService
from skilltrial_gateway.upstream import ModelResponse, error_response


@pytest.fixture
def clock(monkeypatch):
    """Time that passes only as a test says, with a detector of pauses whose thread does nothing."""
    clock = SimpleNamespace(monotonic=1000.0, wall=1000.0)
    fake = SimpleNamespace(monotonic=lambda: clock.monotonic, time=lambda: clock.wall, sleep=time.sleep)
    for module in (clocks, exchange, metering, session):
        monkeypatch.setattr(module, "time", fake)
    monkeypatch.setattr(clocks.PauseDetector, "_keep_ticking", lambda _: None)
    detector = clocks.PauseDetector(fake.monotonic, fake.time)
    monkeypatch.setattr(session, "pause_detector", lambda: detector)

    def run_for(seconds):
        for _ in range(2 * seconds):
            clock.monotonic += 0.5
            clock.wall += 0.5
            detector.now()

    clock.run_for = run_for
    return clock


class Trial:
    def __init__(self, folder):
        self.model = HeldModel()
        self.model.answering.set()
        self.service = GatewayService(FolderStore(folder), {"m": self.model})

    async def start(self, agent="builtin", keeps_workspace=False, **terms):
        request = token_request("trial", "m", keeps_workspace=keeps_workspace)
        self.token = await self.service.open(request.with_changes(job=request.job.with_changes(agent=agent), **terms))
        self.session = self.service.session(self.token)
        self.service.start(self.session)

    async def call(self, body=ASK):
        return (await self.service.complete(self.token, body))[0]

    async def slow_call(self, clock, seconds):
        self.model.answering.clear()
        call = asyncio.create_task(self.call())
        await until(lambda: self.session.calls_in_flight)
        clock.run_for(seconds)
        self.model.answering.set()
        await call

    async def end(self, status):
        """The fault's reason, or else the stored status and cause."""
        await self.service.conclude(self.session, AgentOutput(status=status, seconds=1))
        return await self.close()

    async def close(self, ending=None):
        result = await self.service.close("trial", ending)
        return result.fault.reason if result.fault else (result.execution.report.status, result.execution.report.error)


@pytest.fixture
def trial(tmp_path, clock):
    return Trial(tmp_path)


def replying(input_tokens, cached):
    usage = {"prompt_tokens": input_tokens, "completion_tokens": 1, "prompt_tokens_details": {"cached_tokens": cached}}
    return ModelResponse(200, json.dumps(ANSWER | {"usage": usage}).encode())


async def test_a_long_trial_whose_context_is_cached_finishes(trial):
    await trial.start()
    trial.model.reply = replying(25_000, 23_750)
    assert {await trial.call() for _ in range(100)} == {200}
    assert await trial.end("ok") == ("ok", None)


@pytest.mark.parametrize(
    ("tokens", "ending"), [(1_000_000, "OutOfTokens"), (900_000, ("token-limit", "used its 900,000 tokens"))]
)
async def test_only_a_limit_on_tokens_that_the_user_set_is_the_agents(trial, tokens, ending):
    await trial.start(tokens=tokens)
    trial.model.reply = replying(500_000, 0)
    assert [await trial.call() for _ in range(3)] == [200, 200, 402]
    assert await trial.end("crashed") == ending


@pytest.mark.parametrize(
    ("message", "ending"),
    [
        ("messages.2: reasoning_content is missing in the assistant's tool call", "RequestRejected"),
        ("Invalid 'messages[2].tool_calls[0].id': string too long", "RequestRejected"),
        ("The response was filtered by the content management policy", "ContentRefused"),
        ("prompt is too long: 200001 tokens > 200000 maximum", ("crashed", "its context grew too long for the model")),
        ("Your input exceeds the context window of this model", ("crashed", "its context grew too long for the model")),
    ],
)
async def test_a_400_on_a_later_call_is_the_agents_only_for_an_overlong_context(trial, message, ending):
    await trial.start()
    await trial.call()
    trial.model.reply = error_response(400, message)
    await trial.call()
    assert await trial.end("crashed") == ending


@pytest.mark.parametrize(
    ("agent", "status", "ending"),
    [("codex", "ok", "RequestRefused"), ("command:x", "crashed", "RequestRefused"), ("command:x", "ok", ("ok", None))],
)
async def test_the_gateways_own_refusal_of_a_later_call_is_not_the_agents_failure(trial, agent, status, ending):
    await trial.start(agent)
    await trial.call()
    assert await trial.call(ASK | {"tools": [{"type": "web_search"}]}) == 400
    assert await trial.end(status) == ending


@pytest.mark.parametrize(("status", "ending"), [("crashed", "RequestRefused"), ("ok", ("ok", None))])
async def test_an_agent_that_needs_a_route_that_is_not_served_is_not_scored(trial, status, ending):
    await trial.start("command:x")
    async with sandbox_client(trial.service) as send:
        assert await send(trial.token, "POST /v1/embeddings") == 404
    assert await trial.end(status) == ending


@pytest.mark.parametrize(("then", "ending"), [("the task", "RequestRejected"), ("a part", ("ok", None))])
async def test_a_sub_agents_failed_call_is_mended_only_by_its_own_retry(trial, clock, then, ending):
    def asking(text):
        tools = [{"type": "function", "function": {"name": "bash"}}]
        return {"messages": [{"role": "user", "content": text}], "tools": tools}

    await trial.start("opencode")
    await trial.call(asking("the task"))
    answer, trial.model.reply = trial.model.reply, error_response(400, "unknown field")
    await trial.call(asking("a part"))
    trial.model.reply = answer
    clock.run_for(1)
    await trial.call(asking(then))
    assert await trial.end("ok") == ending


async def test_an_error_within_the_gateway_is_not_the_agents(trial):
    await trial.start()
    trial.model.reply = None
    with pytest.raises(AttributeError):
        await trial.call()
    assert await trial.end("crashed") == "GatewayFailed"


@pytest.mark.parametrize(
    ("agent", "limit", "ending"),
    [("opencode", 32_000, "ReplyTooLong"), ("claude-code", 1, ("ok", None)), ("command:x", 32_000, ("ok", None))],
)
async def test_a_clis_own_limit_is_not_the_users_but_a_commands_is(trial, agent, limit, ending):
    trial.model.max_output_tokens = 64_000
    await trial.start(agent)
    trial.model.reply = ModelResponse(200, b'{"choices": [{"message": {}, "finish_reason": "length"}]}')
    await trial.call(ASK | {"max_tokens": limit})
    assert await trial.end("ok") == ending


@pytest.mark.parametrize(
    ("timeout", "model_seconds", "credit", "ending"),
    [(600, 100, 100, ("timeout", None)), (600, 700, 600, "ModelTooSlow"), (500, 400, 0, ("timeout", None))],
)
async def test_the_default_time_limit_does_not_count_the_models_time(
    trial, clock, timeout, model_seconds, credit, ending
):
    await trial.start(timeout_seconds=timeout)
    await trial.slow_call(clock, model_seconds)
    assert trial.session.seconds_credited == credit
    assert await trial.end("timeout") == ending


async def test_a_working_folder_that_could_not_be_handed_over_is_not_scored(trial):
    await trial.start(keeps_workspace=True)
    assert await trial.end("ok") == "WorkspaceTooLarge"


@pytest.mark.parametrize(
    ("status", "seconds", "ending"),
    [("timeout", 4, "Paused"), ("crashed", 4, "Paused"), ("ok", 4, ("ok", None)), ("ok", 30, "Paused")],
)
@pytest.mark.parametrize("kind", ["signal", "sleep"])
async def test_a_trial_that_a_pause_may_have_changed_runs_again(trial, clock, kind, status, seconds, ending):
    await trial.start()
    clock.wall += seconds
    clock.monotonic += seconds if kind == "signal" else 0.1
    assert await trial.end(status) == ending


async def test_a_pause_before_the_agent_starts_excuses_nothing(trial, clock):
    clock.monotonic += 60
    await trial.start()
    assert await trial.end("timeout") == ("timeout", None)


@pytest.mark.parametrize(("seconds", "ending"), [(30, ("crashed", "it ended")), (700, "SandboxUnresponsive")])
async def test_a_sandbox_that_stays_frozen_until_its_deadline_is_not_scored(trial, clock, seconds, ending):
    await trial.start()
    clock.run_for(seconds)
    assert await trial.close(SandboxExit(message="it ended")) == ending
