"""Several replicas of the gateway behind the operator's client: routing, drains, kills and shared limits."""

import asyncio
import math
import time

import pytest
from hypothesis import given
from hypothesis import strategies as st

from harness.gateway import token_request, until
from harness.replicas import ReplicaCluster
from skilltrial.cluster.replicas import RATE_PARTS, Demand, Share
from skilltrial.cluster.tokens import gateway_host_of, token_suffix
from skilltrial.errors import Unavailable
from skilltrial.ports import Budget
from skilltrial.util.retry import retry
from skilltrial_gateway import draining
from skilltrial_operator.clients.shares import share_of
from skilltrial_operator.kube import fence


@pytest.fixture
def cluster(model, monkeypatch):
    return ReplicaCluster(model.url, monkeypatch)


def home_of(cluster, key):
    (pod,) = (pod for pod in cluster.pods if key in pod.keys)
    return pod


@pytest.mark.parametrize(("address", "host"), [("10.1.2.3", "10.1.2.3"), ("fd00:0::1", "[fd00::1]")])
def test_a_token_names_its_replica(address, host):
    assert gateway_host_of(f"trial-a_b{token_suffix(address)}") == host
    assert gateway_host_of("trial-0a010203") is None


async def test_sessions_are_spread_evenly_and_a_new_operator_finds_them(cluster, tmp_path):
    async with cluster.running(tmp_path):
        tokens = {key: await cluster.open(key, is_judge=key.startswith("j")) for key in ("t1", "t2", "j1", "j2")}
        assert [len(pod.keys) for pod in cluster.pods] == [2, 2]
        assert {await cluster.call(token) for token in tokens.values()} == {200}
        await cluster.restart_operator()
        for key in ("j2", "t2", "t1", "j1"):
            assert await cluster.open(key, is_judge=key.startswith("j")) == tokens[key]
            assert (await cluster.gateway.close(key, None)).usage.calls == 1


async def test_a_trial_that_works_through_a_lapse_of_the_lease_is_not_said_to_wait(cluster, tmp_path, monkeypatch):
    monkeypatch.setattr(fence, "RETRY_SECONDS", 0.01)
    reasons = []
    async with cluster.running(tmp_path, replicas=1):
        token = await cluster.open("trial")
        cluster.fence.open_until(0)
        reported = asyncio.create_task(retry(lambda: cluster.gateway.wait("trial"), reasons.append))
        await asyncio.sleep(0.03)
        cluster.fence.open_until(math.inf)
        assert not reported.done()
        await cluster.send(token, "PUT /trial/report", {"status": "ok"})
        await reported
    assert reasons == []


async def test_a_replica_is_not_given_up_because_the_operator_could_not_ask_it(cluster, tmp_path):
    async with cluster.running(tmp_path, replicas=1):
        await cluster.open("trial")
        cluster.fence.open_until(0)
        cluster.pods[0].report(is_ready=False)  # Kubernetes says so of working pods after an outage of its API.
        await asyncio.sleep(0.1)
        assert [replica.keys for replica in cluster.replicas.live] == [{"trial"}]


async def test_a_draining_replica_takes_nothing_new_and_lives_until_its_trial_and_its_judge_have_ended(
    cluster, tmp_path, model
):
    async with cluster.running(tmp_path, replicas=1):
        (old,), hold = cluster.pods, model.hold("judging")
        trial, judge = await cluster.open("trial"), await cluster.open("judge", is_judge=True)
        judging = asyncio.create_task(cluster.call(judge, hold.direction))
        new = await cluster.add_replica()
        await cluster.taking_sessions(2)
        evicted = asyncio.create_task(old.evict())
        await cluster.taking_sessions(1)
        for number in range(4):
            await cluster.open(f"later-{number}")
        assert len(new.keys) == 4
        await cluster.restart_operator()
        assert await cluster.open("trial") == trial
        assert await cluster.call(trial) == 200
        assert (await cluster.finish("trial", trial)).execution.usage.calls == 1
        assert not evicted.done()
        hold.release()
        assert await judging == 200
        assert (await cluster.gateway.close("judge", None)).usage.calls == 1
        await evicted


async def test_a_drain_waits_for_a_quiet_agent_but_not_for_a_pod_without_a_node(cluster, tmp_path, monkeypatch):
    """No operator is asking after the agent's trial, as when its own node is drained too."""
    monkeypatch.setattr(draining, "IDLE_SECONDS", 0)
    async with cluster.running(tmp_path, replicas=1):
        await cluster.gateway.open(token_request("pending", "m"))
        running = await cluster.open("running")
        evicted = asyncio.create_task(cluster.pods[0].evict())
        await cluster.gateway.wait("pending")
        assert (await cluster.gateway.close("pending", None)).fault.reason == "Preempted"
        assert (await cluster.finish("running", running)).execution
        await evicted


async def test_a_drain_that_runs_out_reads_a_paid_call_to_its_end_and_keeps_its_cost(cluster, tmp_path, model):
    async with cluster.running(tmp_path, replicas=1):
        token, hold = await cluster.open("long"), model.hold("long")
        calling = asyncio.create_task(cluster.call(token, hold.direction))
        await until(lambda: hold.waiting)
        evicted = asyncio.create_task(cluster.pods[0].evict(seconds=0))
        await cluster.taking_sessions(0)
        hold.release()
        await cluster.gateway.wait("long")
        result = await cluster.gateway.close("long", None)
        assert (result.fault.reason, result.usage.input_tokens) == ("Preempted", model.totals["input"])
        assert "gateway.drainSeconds" in result.fault.message
        await asyncio.gather(calling, evicted)


async def test_a_call_that_outlives_its_trial_is_still_metered_before_the_replica_ends(cluster, tmp_path, model):
    async with cluster.running(tmp_path, replicas=1):
        token, hold = await cluster.open("stopped", budgets=[Budget(account="spend/team", usd=5)]), model.hold("late")
        calling = asyncio.create_task(cluster.call(token, hold.direction))
        await until(lambda: hold.waiting)
        await cluster.gateway.close("stopped", None)
        draining_replica = asyncio.create_task(cluster.pods[0].replica.drain(3600))
        await cluster.taking_sessions(0)
        assert not draining_replica.done()
        hold.release()
        await asyncio.gather(calling, draining_replica)


async def test_a_trial_on_the_first_releases_gateway_is_adopted_and_no_other_goes_there(cluster, tmp_path):
    async with cluster.running(tmp_path, replicas=1):
        old = await cluster.add_first_release()
        token = await old.replica.service.open(token_request("running", "m"))
        cluster.add_trial_pod("running", token)
        await cluster.restart_operator()
        assert await cluster.gateway.open(token_request("running", "m")) == token
        await asyncio.gather(*(cluster.open(key) for key in "abc"))
        assert old.keys == {"running"}
        assert (await cluster.gateway.close("running", None)).fault.reason == "Stopped"
        assert old.keys == set()


async def test_a_killed_replica_loses_only_its_own_unfinished_trials(cluster, tmp_path):
    async with cluster.running(tmp_path):
        tokens = {key: await cluster.open(key) for key in "abcd"}
        killed = home_of(cluster, "a")
        (reported, unfinished), spared = sorted(killed.keys), set(tokens) - killed.keys
        await cluster.send(tokens[reported], "PUT /trial/report", {"status": "ok"})
        await killed.stop()
        await cluster.taking_sessions(1)
        with pytest.raises(Unavailable):  # Only the network may be at fault so far.
            await cluster.gateway.open(token_request(unfinished, "m"))
        killed.report(is_ready=False)
        await retry(lambda: cluster.gateway.wait(unfinished))
        assert (await cluster.gateway.close(unfinished, None)).fault.reason == "GatewayRestarted"
        assert (await cluster.gateway.close(reported, None)).execution
        assert gateway_host_of(await cluster.open(unfinished)) != killed.address
        assert all([(await cluster.finish(key, tokens[key])).execution for key in spared])


async def test_a_judging_that_a_kill_cut_off_is_not_recorded_as_the_agents(cluster, tmp_path):
    async with cluster.running(tmp_path, replicas=1):
        fault = (await cluster.gateway.close("trials/team/demo/digest/grades/trial.json#m", None)).fault
    assert (fault.phase, fault.reason) == ("judge", "GatewayRestarted")


async def test_a_replica_on_another_store_gets_no_work(cluster, tmp_path):
    async with cluster.running(tmp_path, replicas=0):
        await cluster.add_replica(store_url="s3://earlier")
        await until(lambda: "s3://earlier" in cluster.replicas.problem)
        with pytest.raises(Unavailable, match="it uses the store s3://earlier"):
            await cluster.gateway.open(token_request("trial", "m"))


async def test_a_lowered_cap_reaches_every_replica_even_one_that_missed_it(cluster, tmp_path):
    budget = Budget(account="spend/team", usd=5)
    async with cluster.running(tmp_path):
        tokens = [await cluster.open(key, budgets=[budget]) for key in "ab"]
        assert [await cluster.call(token) for token in tokens] == [200, 200]
        missing = cluster.replicas.listed[0]
        missing.problem = Unavailable("the network drops its packets")
        await cluster.gateway.set_budget(budget.with_changes(usd=0))
        await until(lambda: not missing.missed_budgets)
        assert [await cluster.call(token) for token in tokens] == [402, 402]


@pytest.mark.parametrize("limit", [1, 3])
async def test_calls_at_once_are_limited_across_replicas_and_every_replica_gets_its_turn(
    cluster, tmp_path, model, limit
):
    cluster.models["m"]["limits"] = {"concurrentCalls": limit}
    async with cluster.running(tmp_path):
        tokens, hold = [await cluster.open(str(number)) for number in range(6)], model.hold("all")
        calls = asyncio.gather(*(cluster.call(token, f"{hold.direction} [[sleep: 0.02]]") for token in tokens))
        await until(lambda: hold.waiting == limit)
        await cluster.restart_operator()
        await until(lambda: sum(replica.demands["m"].calls for replica in cluster.replicas.listed) == 6)
        assert hold.waiting == limit
        hold.release()
        assert await calls == [200] * 6
    assert max(sum(began <= moment < ended for began, ended in model.spans) for moment, _ in model.spans) <= limit


async def test_a_rate_that_is_set_while_trials_run_holds_for_all_replicas_together(cluster, tmp_path, model):
    async with cluster.running(tmp_path):
        tokens = [await cluster.open(str(number)) for number in range(4)]
        cluster.models["m"]["limits"] = {"requestsPerMinute": 60 * 20}
        await asyncio.gather(*(pod.replica.models.reload() for pod in cluster.pods))
        await until(lambda: all(replica.demands for replica in cluster.replicas.listed))
        began = time.monotonic()
        assert await asyncio.gather(*map(cluster.call, tokens * 6)) == [200] * 24
    assert model.spans[-1][0] - began >= (24 - len(cluster.pods)) / 20  # Each may be one call ahead of its share.


async def test_replicas_that_compete_for_a_cap_use_nearly_all_of_it_and_no_more(cluster, tmp_path, model):
    budget = Budget(account="spend/team", usd=0.02)

    async def call_until_refused(token):
        while (status := await cluster.call(token, "[[tokens: 100]]")) == 200:
            pass
        return status

    async with cluster.running(tmp_path):
        tokens = [await cluster.open(str(number), budgets=[budget]) for number in range(6)]
        assert await asyncio.gather(*map(call_until_refused, tokens)) == [402] * 6
    assert 0.8 * budget.usd < (3 * model.totals["input"] + 15 * model.totals["output"]) / 1e6 <= budget.usd


async def test_a_replica_that_starts_in_an_outage_knows_that_the_model_is_worth_waiting_for(cluster, tmp_path, model):
    async with cluster.running(tmp_path, replicas=1):
        assert await cluster.call(await cluster.open("before")) == 200
        await until(lambda: cluster.replicas.listed[0].state.answered)
        model.failing, new = "503", await cluster.add_replica()
        await cluster.taking_sessions(2)
        calling = asyncio.create_task(cluster.call(await cluster.open("during")))
        await until(lambda: any(breaker.open_since for breaker in new.replica.service.breakers.values()))
        model.failing = None
        assert await calling == 200


async def test_a_judge_that_asks_again_is_given_the_answer_that_was_paid_for(cluster, tmp_path, model):
    async with cluster.running(tmp_path, replicas=1):
        judge, agent = await cluster.open("judge", is_judge=True), await cluster.open("agent")
        same = {"Idempotency-Key": "1"}
        model.failing = "400"
        assert await cluster.call(judge, **same) == 400
        model.failing = None
        assert await asyncio.gather(cluster.call(judge, **same), cluster.call(judge, **same)) == [200, 200]
        assert (await cluster.call(judge, **same), model.totals["calls"]) == (200, 1)
        await asyncio.gather(cluster.call(agent, **same), cluster.call(agent, **same))
        assert model.totals["calls"] == 3


COUNTS = st.integers(0, 40)
NEEDS = st.fixed_dictionaries({"sessions": COUNTS, "calls": COUNTS, "waiting": COUNTS, "seconds_waited": COUNTS})


@given(st.integers(1, 50), st.lists(st.tuples(st.integers(0, 2), NEEDS), max_size=20))
def test_shares_never_exceed_a_limit_and_come_to_fill_it(limit, changes):
    demands = [Demand(concurrent_calls=limit)] * 3

    def sync(index):
        demands[index] = demands[index].with_changes(held=share_of(index, demands))
        total = Share(rate_parts=sum(d.held.rate_parts for d in demands), calls=sum(d.held.calls for d in demands))
        assert total.rate_parts <= RATE_PARTS
        assert total.calls <= limit
        return total

    for index, needs in changes:
        demands[index] = demands[index].with_changes(**needs)
        sync(index)
    assert [sync(index) for index in (0, 1, 2) * 2][-1] == Share(rate_parts=RATE_PARTS, calls=limit)
    if sum(demand.calls for demand in demands) <= limit:
        assert all(demand.held.calls >= demand.calls for demand in demands)
