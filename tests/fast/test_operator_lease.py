"""The Lease that lets one operator act, against a fake Kubernetes API."""

import asyncio

import pytest

from harness.gateway import until
from skilltrial.errors import Blocked, Unavailable
from skilltrial_operator.kube import lease
from skilltrial_operator.kube.fence import Fence


class FakeLeases:
    def __init__(self):
        self.stored, self.reads, self.writes = None, 0, 0

    async def read_lease(self, namespace, name):
        self.reads += 1
        return self.stored

    async def write_lease(self, namespace, written):
        if written["metadata"].get("resourceVersion") != (self.stored and self.stored["metadata"]["resourceVersion"]):
            raise Unavailable("the object has been modified")
        self.writes += 1
        self.stored = written | {"metadata": {"uid": "1", "resourceVersion": str(self.writes)}}
        return self.stored

    async def give_to(self, holder):
        await self.write_lease("trials", self.stored | {"spec": {"holderIdentity": holder}})


@pytest.fixture
def api(monkeypatch):
    monkeypatch.setattr(lease, "RENEW_SECONDS", 0.001)
    monkeypatch.setattr(lease, "WAITING_SECONDS", 0.001)
    return FakeLeases()


async def test_the_holder_renews_without_reading_and_stops_once_another_has_taken_over(api):
    keeping = asyncio.create_task(lease.Lease(api, "trials", Fence()).keep())
    await until(lambda: api.writes >= 3)
    assert api.reads == 1
    await api.give_to("successor")
    with pytest.raises(Blocked, match="another operator has taken over: successor"):
        await keeping
    assert api.stored["spec"] == {"holderIdentity": "successor"}


async def test_a_standby_acts_only_once_the_holder_has_been_silent_for_long(api, monkeypatch):
    await api.write_lease("trials", {"metadata": {}, "spec": {"holderIdentity": "another"}})
    keeping = asyncio.create_task(lease.Lease(api, "trials", fence := Fence()).keep())
    await until(lambda: api.reads >= 3)
    assert not fence.is_open
    monkeypatch.setattr(lease, "TAKEOVER_SECONDS", 0)
    await until(lambda: fence.is_open)
    keeping.cancel()
    assert api.stored["spec"]["holderIdentity"] != "another"
