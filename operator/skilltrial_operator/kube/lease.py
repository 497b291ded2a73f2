"""Lets one operator act on a trial namespace. Two would each fill the slots."""

import asyncio
import contextlib
import socket
import time
from datetime import UTC, datetime

from skilltrial.cluster.kubernetes_api import Json
from skilltrial.errors import Blocked, Unavailable
from skilltrial_operator.kube.api import Kube
from skilltrial_operator.kube.fence import Fence

NAME = "skilltrial-operator"
RENEW_SECONDS, CALL_SECONDS, VALID_SECONDS, TAKEOVER_SECONDS = 2, 4, 10, 15
WAITING_SECONDS = 0.5  # No trial starts while nobody holds it, so one that lacks it asks this often.


class Lease:
    """Unlike the client's election, it sits out an absence of the API server, with the fence closed."""

    def __init__(self, kube: Kube, namespace: str, fence: Fence) -> None:
        """`kube` has a client of its own, so that no renewal queues behind other calls."""
        self._kube, self._namespace, self._fence = kube, namespace, fence
        self._holder = socket.gethostname()  # It is the pod's name, so a restarted container need not wait for itself.
        self._version: str | None = None
        self._changed_at = 0.0
        self._written: Json | None = None
        self.is_ours = asyncio.Event()
        self.regained = asyncio.Event()  # It is set whenever the API server is back after an absence.
        self.as_owner: Json | None = None

    async def keep(self) -> None:
        """Raises Blocked once another has taken over: all that this process knows is then out of date."""
        while True:
            is_renewed = False
            with contextlib.suppress(Unavailable):
                is_renewed = await self._renew()
            await asyncio.sleep(RENEW_SECONDS if is_renewed else WAITING_SECONDS)

    async def hand_over(self) -> None:
        """`keep` must have ended, or it would take the Lease back."""
        self._fence.open_until(0)
        with contextlib.suppress(Unavailable, Blocked):  # It then runs out.
            lease = await self._kube.read_lease(self._namespace, NAME)
            if lease and lease["spec"].get("holderIdentity") == self._holder:
                await self._kube.write_lease(self._namespace, lease | {"spec": {}})

    async def _renew(self) -> bool:
        asked_at = time.monotonic()
        # As in client-go, the holder writes without reading. That fails if anyone else has written, and it reads next.
        lease, self._written = self._written or await self._read_if_free(), None
        if lease is None:
            return False
        now = f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%S.%f}Z"
        spec = {"holderIdentity": self._holder, "leaseDurationSeconds": TAKEOVER_SECONDS, "renewTime": now}
        self._written = await self._kube.write_lease(self._namespace, lease | {"spec": spec})
        assert self._written
        owner = {"apiVersion": "coordination.k8s.io/v1", "kind": "Lease", "name": NAME, "controller": True}
        self.as_owner = owner | {"uid": self._written["metadata"]["uid"]}
        if self.is_ours.is_set() and not self._fence.is_open:
            self.regained.set()
        self._fence.open_until(asked_at + VALID_SECONDS)
        self.is_ours.set()
        return True

    async def _read_if_free(self) -> Json | None:
        """None while another holds it."""
        try:
            lease: Json = await self._kube.read_lease(self._namespace, NAME) or {"metadata": {"name": NAME}}
        except Unavailable:
            self._version = None  # The holder cannot renew either, so this time does not count against it.
            raise
        holder = lease.get("spec", {}).get("holderIdentity")
        if self.is_ours.is_set() and holder != self._holder:
            raise Blocked(f"another operator has taken over: {holder}")
        if (version := lease["metadata"].get("resourceVersion")) != self._version:
            self._version, self._changed_at = version, time.monotonic()  # The clocks of nodes differ, so ours counts.
        is_free = holder in (None, self._holder) or time.monotonic() > self._changed_at + TAKEOVER_SECONDS
        return lease if is_free else None
