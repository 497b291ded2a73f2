"""The records service keeps its own certificate and registration, and never leaves the cluster with a dead API."""

import asyncio
import base64
import contextlib
import json

import aiohttp
import pytest
import trustme

from harness.fakes import MemoryStore
from harness.gateway import until
from harness.local import free_port
from harness.records import FakeApiServer, client_tls
from skilltrial_operator import records_api
from skilltrial_records import front_proxy, registration, service
from skilltrial_records.permitted import RecordsByRights
from skilltrial_records.rights import Authorizer
from skilltrial_records.settings import Settings

SETTINGS = Settings(
    store="s3://b",
    group="records.skilltrial.dev",
    namespace="system",
    name="st-records",
    cluster_role="role",
    selector="",
)
API_SERVICE = "/apis/apiregistration.k8s.io/v1/apiservices/v1alpha1.records.skilltrial.dev"
SECRET, PODS = "/api/v1/namespaces/system/secrets/st-records", "/api/v1/namespaces/system/pods"


@pytest.fixture
def kube(monkeypatch):
    monkeypatch.setattr(service, "CHECK_SECONDS", 0.01)
    kube = FakeApiServer()
    kube.objects[SECRET] = {"metadata": {"name": "st-records"}}
    kube.objects["/apis/rbac.authorization.k8s.io/v1/clusterroles/role"] = {"metadata": {"uid": "1"}}
    return kube


@contextlib.asynccontextmanager
async def replica(kube):
    api = service.AggregatedApi(kube, SETTINGS, RecordsByRights(MemoryStore(), []), Authorizer(kube))
    api.port = free_port()
    running = asyncio.create_task(api.run("127.0.0.1", api.port))
    try:
        await api.has_started.wait()
        yield api
    finally:
        running.cancel()
        await api.close()


async def discover(kube, api, **certificate):
    """As the API server does it, with the registered authority and under the Service's name."""
    tls = client_tls(base64.b64decode(kube.objects[API_SERVICE]["spec"]["caBundle"]).decode(), **certificate)
    url = f"https://127.0.0.1:{api.port}/apis/records.skilltrial.dev/v1alpha1"
    options = {"ssl": tls, "server_hostname": "st-records.system.svc", "headers": {"X-Remote-User": "aggregator"}}
    async with aiohttp.ClientSession() as session, session.get(url, **options) as response:
        return [resource["verbs"] for resource in (await response.json())["resources"]]


def pod(name, **metadata):
    return {"metadata": {"name": name, **metadata}, "status": {"conditions": [{"type": "Ready", "status": "True"}]}}


async def test_replicas_share_one_certificate_and_only_the_last_to_stop_withdraws_the_api(kube):
    async with replica(kube) as first, replica(kube) as second:
        assert [await discover(kube, each) for each in (first, second)] == [[["get"]]] * 2
    assert kube.writes == [("PUT", SECRET), ("PATCH", API_SERVICE)]
    assert kube.objects[API_SERVICE]["metadata"]["ownerReferences"][0]["uid"] == "1"
    kube.objects[PODS] = {"items": [pod("first", deletionTimestamp="now"), pod("second")]}
    await first.withdraw("first")
    assert API_SERVICE in kube.objects
    await second.withdraw("second")
    assert API_SERVICE not in kube.objects


async def test_it_follows_a_new_authority_of_the_front_proxy_and_an_emptied_secret(kube):
    authority = trustme.CA()
    async with replica(kube) as api:
        kube.objects[front_proxy.CONFIG_MAP]["data"] |= {
            "requestheader-client-ca-file": authority.cert_pem.bytes().decode(),
            "requestheader-allowed-names": json.dumps([]),
        }
        del kube.objects[SECRET]["data"]
        await until(lambda: kube.writes.count(("PATCH", API_SERVICE)) == 2)
        assert await discover(kube, api, name="any", authority=authority) == [["get"]]
        with pytest.raises(aiohttp.ClientError):
            await discover(kube, api)


async def test_without_an_aggregation_layer_it_registers_nothing_and_says_why(kube, caplog):
    kube.objects[front_proxy.CONFIG_MAP]["data"].clear()
    async with replica(kube):
        assert kube.writes == []
    assert "aggregation layer is off" in caplog.text


async def test_an_api_that_the_api_server_cannot_reach_is_withdrawn(kube, caplog, monkeypatch):
    monkeypatch.setattr(registration, "UNREACHED_SECONDS", 0)
    async with replica(kube):
        unavailable = {"type": "Available", "status": "False", "message": "i/o timeout"}
        kube.objects[API_SERVICE]["status"] = {"conditions": [unavailable]}
        await until(lambda: "i/o timeout" in caplog.text)
    assert kube.writes[-1] == ("DELETE", API_SERVICE)


async def test_the_operator_removes_only_an_api_that_has_stayed_unavailable(monkeypatch):
    monkeypatch.setattr(records_api, "LOOK_SECONDS", 0)
    states, removed_at = ["False"] * 3 + ["True"] + ["False"] * 3 + [None] + ["False"] * 4 + ["True"], []

    class Kube:
        async def read_api_service(self, name):
            if not states:
                await asyncio.Event().wait()
            return (state := states.pop(0)) and {"status": {"conditions": [{"type": "Available", "status": state}]}}

        async def delete_api_service(self, name):
            removed_at.append(len(states))

    removing = asyncio.create_task(records_api.remove_while_unavailable(Kube(), "name"))
    await until(lambda: not states)
    removing.cancel()
    assert removed_at == [1]
