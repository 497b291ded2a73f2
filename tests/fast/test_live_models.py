"""Models, prices and keys that change while the gateway's replicas run."""

import asyncio
import json

import pytest

from harness.gateway import token_request, until
from harness.replicas import ReplicaCluster
from harness.scripted_model import KEY
from skilltrial.errors import Unavailable

NEW_KEY = "rotated-provider-key-7f3a"


@pytest.fixture
def cluster(model, monkeypatch):
    return ReplicaCluster(model.url, monkeypatch)


async def reload(cluster):
    await asyncio.gather(*(pod.replica.models.reload() for pod in cluster.pods))


@pytest.mark.parametrize("speaks", ["chat", "messages"])
async def test_a_key_can_be_revoked_as_soon_as_its_secret_is_updated_even_under_a_draining_replica(
    cluster, tmp_path, model, speaks
):
    cluster.models["m"]["protocols"] = [speaks]
    async with cluster.running(tmp_path, replicas=1):
        token, before = await cluster.open("trial"), cluster.gateway.revision
        assert await cluster.call(token) == 200
        evicted = asyncio.create_task(cluster.pods[0].evict())
        cluster.secrets["provider"]["key"], model.keys = f"{NEW_KEY}\n", {NEW_KEY}
        assert await cluster.call(token) == 200
        await cluster.add_replica()
        await until(lambda: cluster.gateway.revision != before)
        await cluster.send(token, "PUT /trial/report", {"status": "ok", "answer": f"{KEY} or {NEW_KEY}"})
        result = await cluster.gateway.close("trial", None)
        await evicted
    assert (result.fault, result.usage.calls) == (None, 2)
    assert "provider-key" not in result.execution.report.answer


async def test_a_wrong_key_is_still_reported_and_not_quoted(cluster, tmp_path, model):
    model.keys = {NEW_KEY}
    async with cluster.running(tmp_path, replicas=1):
        assert await cluster.call(await cluster.open("trial")) == 403
        fault = (await cluster.gateway.close("trial", None)).fault
    assert (fault.reason, len(model.requests)) == ("ModelRefused", 1)
    assert KEY not in fault.message


async def test_a_trial_keeps_the_price_and_the_model_that_it_began_with(cluster, tmp_path, model):
    async with cluster.running(tmp_path, replicas=1):
        first = await cluster.open("first")
        cluster.models["m"]["price"] = {"input": 0, "output": 1000}
        await reload(cluster)
        second = await cluster.open("second")
        cluster.models["m"]["temperature"] = 0.5
        tokens = {"first": first, "second": second, "third": await cluster.open("third")}
        cluster.secrets["provider"]["key"], model.keys = NEW_KEY, {NEW_KEY}
        await reload(cluster)
        assert [await cluster.call(token) for token in tokens.values()] == [200] * 3
        executions = [(await cluster.finish(key, token)).execution for key, token in tokens.items()]
    assert [request.get("temperature") for request in model.requests] == [None, None, 0.5]
    assert [execution.price.output for execution in executions] == [15, 1000, 1000]
    assert executions[1].usage.cost_usd == pytest.approx(20 * 1000 / 1e6)


async def test_a_running_trial_follows_its_model_to_a_new_address_and_outlives_its_removal(cluster, tmp_path, model):
    async with cluster.running(tmp_path, replicas=1):
        address, cluster.models["m"]["baseUrl"] = cluster.models["m"]["baseUrl"], f"{model.url}/nowhere/v1"
        await reload(cluster)
        token = await cluster.open("trial")
        cluster.models["m"]["baseUrl"] = address
        await reload(cluster)
        assert await cluster.call(token) == 200
        cluster.models.clear()
        await reload(cluster)
        assert await cluster.call(token) == 200
        assert (await cluster.finish("trial", token)).execution.usage.calls == 2


async def test_another_providers_key_is_never_sent_to_the_earlier_one(cluster, tmp_path, model):
    async with cluster.running(tmp_path, replicas=1):
        token = await cluster.open("trial")
        cluster.models["m"] |= {"model": "other", "baseUrl": f"{model.url}/other/v1"}
        cluster.secrets["provider"]["key"] = NEW_KEY
        await reload(cluster)
        assert await cluster.call(token) == 200


async def test_a_model_is_waited_for_until_it_exists_and_has_its_key(cluster, tmp_path):
    async with cluster.running(tmp_path):
        with pytest.raises(Unavailable, match="the gateway has no model named 'added'"):
            await cluster.gateway.price("added")
        cluster.models["added"] = cluster.models["m"] | {"apiKeyEnv": "ADDED"}
        cluster.keys["ADDED"] = {"name": "second", "key": "key"}
        with pytest.raises(Unavailable, match="has no Secret named 'second'"):
            await cluster.gateway.open(token_request("trial", "added"))
        cluster.secrets["second"] = {"api-key": KEY}
        with pytest.raises(Unavailable, match="the Secret 'second' has no value under 'key'"):
            await cluster.gateway.open(token_request("trial", "added"))
        assert await cluster.call(await cluster.open("other")) == 200
        cluster.secrets["second"] = {"key": KEY}
        assert await cluster.call(await cluster.open("trial", "added")) == 200


async def test_no_trial_starts_under_a_definition_that_the_operator_has_not_planned_with(cluster, tmp_path):
    async with cluster.running(tmp_path, replicas=1):
        cluster.operators_models = json.loads(json.dumps(cluster.models))
        cluster.models["m"]["model"] = "larger"
        await reload(cluster)
        with pytest.raises(Unavailable, match="'m' is being redefined"):
            await cluster.gateway.open(token_request("trial", "m"))


async def test_a_mistake_in_one_model_or_an_absent_api_server_stops_no_other_work(cluster, tmp_path):
    async with cluster.running(tmp_path, replicas=1):
        cluster.operators_models = dict(cluster.models)
        cluster.models["wrong"] = {"model": "x", "baseUrl": "ftp://host"}
        with pytest.raises(Unavailable, match="cannot use the model 'wrong': baseUrl"):
            await cluster.gateway.price("wrong")
        cluster.is_api_away = True
        await cluster.pods[0].replica.models.try_reload()
        assert await cluster.call(await cluster.open("trial")) == 200
