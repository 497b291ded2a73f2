"""An orderly stop sends no more calls, lets those in flight settle, and leaves only what was spent on record."""

import asyncio
import json

import pytest

from harness.gateway import ASK, CALL_USD, WORST_CASE_USD, HeldModel, sandbox_client, token_request, until
from harness.ledger import taken_from
from skilltrial.model.records import AgentOutput
from skilltrial.ports import Budget
from skilltrial.store.folder import FolderStore
from skilltrial_gateway.service import GatewayService
from skilltrial_gateway.session import MAX_CONCURRENT_CALLS
from skilltrial_gateway.upstream import ModelResponse

pytestmark = pytest.mark.timeout(60)


async def start_trial(service, key, cap=10):
    budgets = [Budget(account="narrow", usd=None), Budget(account="spend", usd=cap)]
    token = await service.open(token_request(key, "held", budgets))
    service.start(service.session(token))
    return token


@pytest.mark.parametrize(
    ("limits", "cap"),
    [({"concurrent_calls": 1}, 10), ({"requests_per_minute": 1}, 10), ({}, 1.5 * WORST_CASE_USD)],
    ids=["for a slot", "for the rate", "for money"],
)
def test_the_call_in_flight_is_delivered_and_the_one_that_waits_is_never_sent(tmp_path, caplog, limits, cap):
    async def scenario():
        model = HeldModel(**limits)
        service = GatewayService(FolderStore(tmp_path), {"held": model})
        tokens = [await start_trial(service, key, cap) for key in ("sent", "queued", "late")]
        async with sandbox_client(service) as send:

            def call(token):
                return asyncio.create_task(send(token, "POST /v1/chat/completions", json.dumps(ASK)))

            sent = call(tokens[0])
            await until(lambda: model.calls)
            queued = call(tokens[1])
            await until(lambda: service.session(tokens[1]).seconds_queued > 0.05)
            settling = asyncio.create_task(service.settle(600))
            late = call(tokens[2])
            await until(lambda: service.session(tokens[2]).seconds_queued > 0.05)
            assert not settling.done()
            model.answering.set()
            await settling
            assert await sent == 200
            assert not queued.done()
            assert not late.done()
            calls = [(await service.close(key, None)).usage.calls for key in ("sent", "queued", "late")]
            assert calls == [1, 0, 0]
            assert await asyncio.gather(queued, late) == [402, 402]
            await service.shut_down()
        assert model.calls == 1

    asyncio.run(scenario())
    assert taken_from(tmp_path, "spend") == pytest.approx(CALL_USD)
    assert taken_from(tmp_path, "narrow") == pytest.approx(CALL_USD)
    assert caplog.messages == []


def test_a_call_that_outlasts_the_stop_keeps_only_its_own_money_held(tmp_path):
    async def scenario():
        model = HeldModel(concurrent_calls=1)
        service = GatewayService(FolderStore(tmp_path), {"held": model})
        token = await start_trial(service, "trial")
        calls = [asyncio.create_task(service.complete(token, ASK)) for _ in range(3)]
        await until(lambda: model.calls)
        await service.settle(0.01)
        await service.shut_down()
        await until(lambda: sum(call.done() for call in calls) == 2)

    asyncio.run(scenario())
    assert taken_from(tmp_path, "spend") == pytest.approx(WORST_CASE_USD)


def test_money_that_is_being_claimed_at_the_stop_is_given_back(tmp_path):
    written, answering = asyncio.Event(), asyncio.Event()

    class SlowStore(FolderStore):
        async def replace(self, key, data):
            await super().replace(key, data)
            written.set()
            await answering.wait()

    async def scenario():
        service = GatewayService(SlowStore(tmp_path), {"held": HeldModel()})
        call = asyncio.create_task(service.complete(await start_trial(service, "trial"), ASK))
        await written.wait()
        await service.settle(600)
        asyncio.get_running_loop().call_soon(answering.set)
        await service.shut_down()
        await call

    asyncio.run(scenario())
    assert taken_from(tmp_path, "narrow") == 0


def test_a_failed_call_is_not_sent_again_and_its_pause_ends_with_its_session(tmp_path):
    async def scenario():
        model = HeldModel()
        model.reply = ModelResponse(429, retry_after=120)
        service = GatewayService(FolderStore(tmp_path), {"held": model})
        call = asyncio.create_task(service.complete(await start_trial(service, "trial"), ASK))
        await until(lambda: model.calls)
        model.answering.set()
        await service.settle(600)
        await service.close("trial", None)
        await call
        return model.calls

    assert asyncio.run(scenario()) == 1


@pytest.mark.parametrize("status", ["ok", "crashed", "timeout"])
def test_an_agent_that_gives_up_on_a_paused_call_is_not_scored(tmp_path, status):
    async def scenario():
        service = GatewayService(FolderStore(tmp_path), {"held": HeldModel()})
        token = await start_trial(service, "trial")
        session = service.session(token)
        await service.settle(600)
        call = asyncio.create_task(service.complete(token, ASK))
        await until(lambda: session.seconds_queued)
        await service.conclude(session, AgentOutput(status=status))
        await call
        return await service.close("trial", None)

    result = asyncio.run(scenario())
    assert result.execution is None
    assert result.fault.reason == "Stopped"


def test_a_sandbox_that_is_removed_while_its_calls_wait_leaves_no_traceback(tmp_path, caplog):
    async def scenario():
        service = GatewayService(FolderStore(tmp_path), {"held": HeldModel()})
        token = await start_trial(service, "trial")
        session = service.session(token)
        await service.settle(600)
        async with sandbox_client(service) as send:
            request = (token, "POST /v1/chat/completions", json.dumps(ASK))
            calls = [asyncio.create_task(send(*request)) for _ in range(2 * MAX_CONCURRENT_CALLS)]
            await until(lambda: session.seconds_queued > 0.05)
            for call in calls:
                call.cancel()
            await asyncio.wait(calls)
            await send(token, "GET /healthz")  # by its answer, the server has seen the connections close
            await service.close("trial", None)
            await service.shut_down()

    asyncio.run(scenario())
    assert caplog.messages == []
