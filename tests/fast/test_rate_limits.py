"""A provider's rate limit slows every caller, and costs no trial and no answered call. Time is virtual."""

import asyncio
import itertools
import json
import random

import pytest
from aiohttp import web

import skilltrial
from harness import quotas, scripted_wire
from harness.fakes import MemoryStore
from harness.gateway import HeldModel, token_request
from harness.skills import cases
from harness.virtual_time import run_in_virtual_time
from skilltrial.cluster.replicas import Sync
from skilltrial.model.models import CallLimits
from skilltrial.model.records import AgentOutput
from skilltrial.ports import Budget
from skilltrial.util.retry import retry
from skilltrial_gateway import metering
from skilltrial_gateway.protocols import CHAT
from skilltrial_gateway.replica import Replica
from skilltrial_gateway.service import GatewayService
from skilltrial_gateway.upstream import ModelResponse
from skilltrial_operator.clients.shares import share_of


def now():
    return asyncio.get_running_loop().time()


def refusal(document=quotas.PLAIN, retry_after=None):
    return ModelResponse(429, json.dumps(document).encode(), retry_after=retry_after)


async def chunks(events):
    for event in events:
        yield event.encode()


class Provider(HeldModel):
    """`refuse` is given the tokens of the prompt and the limit on the reply."""

    max_output_tokens = 32_000

    def __init__(self, refuse, reply_tokens=100):
        super().__init__()
        self.refuse, self.reply_tokens = refuse, reply_tokens
        self.sent_at, self.answered_limits, self.forwarded = [], [], []
        self.service = GatewayService(MemoryStore(), {"m": self})
        self._keys = itertools.count()

    async def send(self, request, max_tokens):
        self.sent_at.append(now())
        refused = self.refuse(prompt := quotas.prompt_tokens(request.fields), max_tokens)
        await asyncio.sleep(0.05 if refused else 2)
        if refused:
            return refused
        self.answered_limits.append(max_tokens)
        output = min(self.reply_tokens, max_tokens)
        turn = scripted_wire.Turn("m", "id", "hello", None, prompt, output, 0, cut=output < self.reply_tokens)
        whole, events = scripted_wire.PROTOCOLS["/v1/chat/completions"]
        if request.fields.get("stream"):
            return ModelResponse(200, stream=chunks(events(turn, request.fields)))
        return ModelResponse(200, json.dumps(whole(turn)).encode())

    async def trial(self, prompts=(10,), stream=False, **terms):
        """Makes one call for each size of prompt, as an agent with 60 s, and gives the session's result."""
        request = token_request(str(next(self._keys)), "m", **terms)
        session = self.service.session(await retry(lambda: self.service.open(request)))
        self.service.start(session)
        for tokens in prompts:
            body = {"messages": [{"role": "user", "content": "word" * tokens}], "stream": stream}
            await metering.complete(session, CHAT, body, {}, self._keep)
        if session.job:
            await self.service.conclude(session, AgentOutput(status="timeout" if session.is_overdue else "ok"))
        return await self.service.close(request.key, None)

    async def _keep(self, chunk):
        self.forwarded.append(chunk)


@pytest.fixture
def run(monkeypatch):
    return lambda scenario: run_in_virtual_time(scenario(), monkeypatch)


def endings(results):
    return {result.fault.reason if result.fault else "judged" if not result.execution else "ok" for result in results}


@pytest.mark.parametrize("states_delay", [False, True])
@pytest.mark.parametrize(
    ("counts_tokens", "per_minute", "size"), [(False, 50, 50), (False, 50, 2), (False, 600, 10), (True, 30_000, 30_000)]
)
def test_an_undeclared_limit_is_found_and_no_answered_call_is_wasted(
    run, counts_tokens, per_minute, size, states_delay
):
    async def scenario():
        bucket, chance = quotas.Bucket(per_minute / 60, size, now), random.Random(0)

        def refuse(prompt, _):
            seconds = bucket.refuses(prompt if counts_tokens else 1)
            return seconds and refusal(retry_after=seconds if states_delay else None)

        provider = Provider(refuse)
        prompts = ([chance.choice([100, 500, 6000]) for _ in range(8)] for _ in range(32))
        trials = (provider.trial(own, is_judge=number % 4 == 0) for number, own in enumerate(prompts))
        return await asyncio.gather(*trials), bucket

    results, bucket = run(scenario)
    assert endings(results) == {"ok", "judged"}
    assert {result.execution.report.status for result in results if result.execution} == {"ok"}
    assert len(bucket.taken) == 32 * 8
    assert bucket.share_used > 0.9
    assert bucket.refusals < (1.5 if counts_tokens else 0.4) * len(bucket.taken)


def test_the_pace_rises_again_when_the_limit_is_lifted(run):
    async def scenario():
        bucket = quotas.Bucket(0.5, 5, now)
        provider = Provider(lambda *_: len(bucket.taken) < 100 and bucket.refuses(1) and refusal())
        await asyncio.gather(*(provider.trial([10] * 20) for _ in range(32)))
        return provider.sent_at

    sent_at = run(scenario)
    assert sent_at[-100] - sent_at[-260] < 11  # Five rounds of 32 calls take the model 10 s.


def test_refusals_by_chance_do_not_bring_the_pace_to_a_crawl(run):
    async def scenario():
        chance = random.Random(0)
        provider = Provider(lambda *_: chance.random() < 0.2 and refusal())
        await asyncio.gather(*(provider.trial([10] * 10) for _ in range(32)))
        return provider.sent_at

    sent_at = run(scenario)
    assert sent_at[-1] - sent_at[0] < 60


@pytest.mark.parametrize(
    ("refused", "seconds"),
    [
        (refusal(retry_after=600), 600),
        (refusal(quotas.GEMINI_MINUTE), 26),
        (refusal(quotas.error("Please try again in 1m12.5s.")), 72.5),
        (refusal(quotas.error("Please retry after 7 seconds.")), 7),
        (refusal(quotas.error("Please try again in 820ms.")), 0.82),
    ],
)
def test_a_stated_delay_holds_back_every_caller(run, refused, seconds):
    async def scenario():
        provider = Provider(lambda *_: len(provider.sent_at) == 1 and refused)
        first = asyncio.create_task(provider.trial())
        await asyncio.sleep(0.1)
        return await asyncio.gather(first, provider.trial()), provider.sent_at

    results, sent_at = run(scenario)
    assert endings(results) == {"ok"}
    assert sent_at[1] - sent_at[0] == pytest.approx(seconds, abs=0.1)


@pytest.mark.parametrize(
    ("refused", "most_seconds"), [(refusal(), 330), (refusal(retry_after=20_000), 1), (refusal(quotas.GEMINI_DAY), 1)]
)
def test_a_limit_that_does_not_lift_stops_everyone_and_is_forgotten_afterwards(run, refused, most_seconds):
    async def scenario():
        provider, began_at = Provider(lambda *_: refused), now()
        stopped = await asyncio.gather(*(provider.trial() for _ in range(32)))
        assert now() - began_at < most_seconds
        await asyncio.sleep(100)
        bucket = quotas.Bucket(1, 2, now)
        provider.refuse = lambda *_: bucket.refuses(1) and refusal()
        return stopped, await asyncio.gather(*(provider.trial() for _ in range(8)))

    stopped, resumed = run(scenario)
    assert {(result.fault.reason, result.fault.remedy) for result in stopped} == {("QuotaExhausted", "fix")}
    assert endings(resumed) == {"ok"}


def test_a_run_that_a_daily_quota_has_stopped_resumes(model, make_skill, options):
    skill = make_skill(cases(10))
    model.interfere = lambda _: web.json_response(quotas.GEMINI_DAY, status=429) if model.totals["calls"] >= 8 else None
    stopped = skilltrial.evaluate(skill, **options, concurrency=1)
    assert stopped.results[0].pairs == 4
    assert "the account's quota is used up" in stopped.problems[0].message
    model.interfere = None
    assert skilltrial.evaluate(skill, **options).results[0].pairs == 10
    assert model.totals["calls"] == 20


def test_a_rate_limit_that_a_stream_states_after_its_opening_is_unseen_and_unpaid(run):
    failed = scripted_wire.typed("error", error={"code": "rate_limit_exceeded"})

    async def scenario():
        refused = ModelResponse(200, stream=chunks([": PROCESSING\n\n", failed]))
        provider = Provider(lambda *_: len(provider.sent_at) == 1 and refused)
        return await provider.trial(stream=True, budgets=[Budget(account="a", usd=100)]), b"".join(provider.forwarded)

    result, forwarded = run(scenario)
    assert result.fault is None
    assert result.spent["a"] == pytest.approx(0.1)
    assert b"hello" in forwarded
    assert b"PROCESSING" not in forwarded


def account_of_30_000_tokens(name):
    """Each of these providers counts the limit on the reply when it takes a call."""
    bucket = quotas.Bucket(500, 30_000, now)

    def refuse(prompt, limit):
        if name == "openai":
            amount = max(prompt, limit)
            return bucket.refuses(amount) and refusal(
                quotas.OPENAI_TOO_LARGE if amount > 30_000 else quotas.OPENAI_TOKENS
            )
        if not (seconds := bucket.refuses(prompt + limit)):
            return None
        if name == "azure":
            return refusal(quotas.AZURE_TOKENS, 86_400 if prompt + limit > 30_000 else seconds)
        return refusal(quotas.BEDROCK_TOKENS if name == "bedrock" else quotas.PLAIN)

    return refuse


@pytest.mark.parametrize("name", ["openai", "azure", "bedrock", "unknown"])
def test_an_account_with_30_000_tokens_a_minute_works_with_no_tuning(run, name):
    async def scenario():
        provider = Provider(account_of_30_000_tokens(name))
        return await asyncio.gather(*(provider.trial([1000, 5000, 25_000]) for _ in range(8))), provider

    results, provider = run(scenario)
    assert endings(results) == {"ok"}
    assert len(provider.answered_limits) == 24
    assert provider.answered_limits[-16:] == [4096] * 16


@pytest.mark.parametrize("name", ["openai", "azure", "bedrock"])
def test_a_stream_that_a_spared_limit_cuts_is_withheld_and_costs_no_trial(run, name):
    async def scenario():
        provider = Provider(account_of_30_000_tokens(name), reply_tokens=10_000)
        return await provider.trial([10, 10], stream=True), provider

    result, provider = run(scenario)
    assert result.fault is None
    assert [limit > 10_000 for limit in provider.answered_limits] == [False, True, True]
    assert b"".join(provider.forwarded).count(b"[DONE]") == 2


@pytest.mark.parametrize("name", ["openai", "azure", "bedrock"])
def test_a_prompt_that_exceeds_the_quota_stops_with_its_cause(run, name):
    async def scenario():
        return await Provider(account_of_30_000_tokens(name)).trial([40_000])

    fault = run(scenario).fault
    assert (fault.reason, fault.remedy) == ("QuotaExhausted", "fix")


@pytest.mark.parametrize("status", ["ok", "crashed"])
def test_a_program_that_gives_up_on_a_waiting_call_is_not_scored(run, status):
    async def scenario():
        service = Provider(lambda *_: refusal()).service
        session = service.session(await service.open(token_request("trial", "m")))
        service.start(session)
        call = asyncio.create_task(service.complete(session.token, {"messages": [{"role": "user"}]}))
        await asyncio.sleep(30)
        await service.conclude(session, AgentOutput(status=status, seconds=30))
        await call
        return await service.close("trial", None)

    assert run(scenario).fault.reason == "HeldUp"


@pytest.mark.parametrize(("has_started", "reason"), [(True, "SandboxUnresponsive"), (False, "SandboxFailed")])
def test_the_gateway_ends_a_sandbox_that_outlives_its_time(run, has_started, reason):
    async def scenario():
        service, began_at = Provider(None).service, now()
        session = service.session(await service.open(token_request("trial", "m")))
        session.begin_set_up(60)
        if has_started:
            service.start(session)
        await service.wait("trial")
        return now() - began_at, await service.close("trial", None)

    seconds, result = run(scenario)
    assert 180 <= seconds < 200
    assert result.fault.reason == reason


@pytest.mark.parametrize("trials", [(8, 8), (15, 1), (16, 0)])
@pytest.mark.parametrize("limit", [{"requests_per_minute": 60}, {"tokens_per_minute": 60 * 110}])
def test_replicas_together_keep_a_declared_rate_and_use_it_however_the_trials_are_spread(run, limit, trials):
    async def scenario():
        providers = [Provider(lambda *_: None) for _ in trials]
        replicas = [Replica(MemoryStore(), "store", None, "127.0.0.1") for _ in trials]
        for provider, replica in zip(providers, replicas, strict=True):
            provider.model = provider.model.with_changes(limits=CallLimits(**limit))
            provider.service, replica.models.routes["m"] = replica.service, provider
        demands = [(await replica.sync(Sync(store="store"))).demands["m"] for replica in replicas]

        async def keep_in_sync():
            for index, replica in itertools.cycle(enumerate(replicas)):
                state = await replica.sync(Sync(store="store", shares={"m": share_of(index, demands)}))
                demands[index] = state.demands["m"]
                await asyncio.sleep(0.1)

        syncing = asyncio.create_task(keep_in_sync())
        work = (each.trial([10] * 20) for each, count in zip(providers, trials, strict=True) for _ in range(count))
        results = await asyncio.gather(*work)
        syncing.cancel()
        return results, sorted(moment for provider in providers for moment in provider.sent_at)

    results, moments = run(scenario)
    assert endings(results) == {"ok"}
    tokens_a_call = results[0].usage.tokens / 20
    per_minute = limit.get("requests_per_minute") or limit["tokens_per_minute"] / tokens_a_call
    # Tokens are known only when a call has ended, so those that begin together may go ahead of the rate.
    allowed = per_minute + (len(trials) if "requests_per_minute" in limit else sum(trials))
    assert max(sum(start <= moment < start + 60 for moment in moments) for start in moments) <= allowed
    assert 60 * len(moments) / (moments[-1] - moments[0]) > 0.9 * per_minute
