"""The gateway's replicas, as the operator knows them: from their pods, and from asking each about once a second."""

import asyncio
import contextlib
import logging
from collections.abc import Iterable

from pydantic import ValidationError

from skilltrial.cluster.installation import CONTROL_PORT
from skilltrial.cluster.kubernetes_api import Json, condition_of
from skilltrial.cluster.replicas import Demand, ReplicaState, Share, Sync
from skilltrial.cluster.tokens import url_host
from skilltrial.errors import Blocked, InputError, Unavailable
from skilltrial.ports import Budget
from skilltrial.util.retry import retry
from skilltrial_operator.clients.services import Declined, Service
from skilltrial_operator.clients.shares import share_of
from skilltrial_operator.kube.api import Kube
from skilltrial_operator.kube.fence import FenceClosed

log = logging.getLogger(__name__)
INSTANCE = "app.kubernetes.io/instance"
TLS_PORT_NAME = "services-tls"
SYNC_SECONDS = 1
BUSY_SYNC_SECONDS = 0.2  # This applies while calls wait for their share.
SYNC_TIMEOUT_SECONDS = 10


class Replica:
    def __init__(self, service: Service, host: str, has_tls: bool) -> None:
        self._service, self.host = service, host
        self._url = f"{'https' if has_tls else 'http'}://{host}:{CONTROL_PORT}"
        self.is_ready = self.was_ready = self.is_terminating = False  # Its pod's status gives these.
        self.state: ReplicaState | None = None
        self.problem: Exception | None = None  # This is why its last sync failed.
        self.demands: dict[str, Demand] = {}  # Their `held` includes a share that it has yet to confirm.
        self.keys: set[str] = set()  # These name its sessions.
        self.missed_budgets: dict[str, Budget | None] = {}  # None stands for an account's release.
        self.was_asked = asyncio.Event()

    @property
    def is_answering(self) -> bool:
        return self.state is not None and self.problem is None

    @property
    def is_first_release(self) -> bool:
        return isinstance(self.problem, Declined) and self.problem.status == 404

    @property
    def takes_sessions(self) -> bool:
        """After an outage of the API server, Kubernetes may call a working pod not ready for a minute."""
        is_draining = self.is_terminating or self.state is None or self.state.is_draining
        return self.is_answering and self.was_ready and not is_draining

    @property
    def is_lost(self) -> bool:
        """Silence alone may be the network's fault, so Kubernetes must agree before paid work is given up."""
        is_silent = self.problem is not None and not isinstance(self.problem, Declined)
        return isinstance(self.problem, Blocked) or (is_silent and not self.is_ready)

    async def call(self, method: str, **arguments: object) -> bytes:
        return await self._service.post(f"{self._url}/{method}", arguments)

    async def send_budget(self, account: str, budget: Budget | None) -> bytes:
        return await (
            self.call("set_budget", budget=budget) if budget else self.call("release_budget", account=account)
        )


class Replicas:
    def __init__(self, service: Service, kube: Kube, own_pod: str, store_url: str) -> None:
        self._service, self._kube, self._store_url = service, kube, store_url
        self._namespace, _, self._own_name = own_pod.partition("/")
        self._by_uid: dict[str, tuple[Replica, asyncio.Task[None]]] = {}
        self._is_listed, self._are_all_asked = asyncio.Event(), asyncio.Event()

    @property
    def listed(self) -> list[Replica]:
        return [replica for replica, _ in self._by_uid.values()]

    @property
    def live(self) -> list[Replica]:
        return [replica for replica in self.listed if not replica.is_lost]

    @property
    def problem(self) -> str:
        problems = (f": {replica.problem}" for replica in self.listed if replica.problem)
        return f"no replica of the gateway is ready{next(problems, '')}"

    async def all_asked(self) -> None:
        """Returns when each replica has told its sessions and its shares, or has failed to."""
        await self._is_listed.wait()
        for replica in self.listed:
            await replica.was_asked.wait()
        self._are_all_asked.set()

    def forget_session(self, key: str) -> None:
        for replica in self.listed:
            replica.keys.discard(key)

    async def follow(self) -> None:
        own = await retry(lambda: self._kube.read_pod(self._namespace, self._own_name))
        assert own, "the operator runs in this pod"
        selector = f"app.kubernetes.io/component=gateway,{INSTANCE}={own['metadata']['labels'][INSTANCE]}"
        try:
            while True:
                listing = await retry(lambda: self._kube.list_pods(self._namespace, selector))
                self._forget(self._by_uid.keys() - {pod["metadata"]["uid"] for pod in listing["items"]})
                for pod in listing["items"]:
                    self._observe(pod)
                self._is_listed.set()
                version = listing["metadata"]["resourceVersion"]
                async for event in self._kube.watch_pods(self._namespace, selector, version):
                    self._observe(event["object"], is_deleted=event["type"] == "DELETED")
                await asyncio.sleep(1)
        finally:
            self._forget(list(self._by_uid))

    def _observe(self, pod: Json, is_deleted: bool = False) -> None:
        uid, status = pod["metadata"]["uid"], pod["status"]
        host = url_host(status["podIP"]) if status.get("podIP") and status["phase"] == "Running" else None
        if uid in self._by_uid and (is_deleted or host != self._by_uid[uid][0].host):
            self._forget([uid])
        if is_deleted or host is None:
            return
        if uid not in self._by_uid:
            ports = (port for container in pod["spec"]["containers"] for port in container.get("ports", ()))
            new = Replica(self._service, host, has_tls=any(port.get("name") == TLS_PORT_NAME for port in ports))
            self._by_uid[uid] = new, asyncio.create_task(self._keep_in_sync(new))
        replica, _ = self._by_uid[uid]
        replica.is_ready = condition_of(pod, "Ready") is not None
        replica.was_ready |= replica.is_ready
        replica.is_terminating = "deletionTimestamp" in pod["metadata"]

    def _forget(self, uids: Iterable[str]) -> None:
        for uid in uids:
            replica, syncing = self._by_uid.pop(uid)
            replica.was_asked.set()
            syncing.cancel()

    async def _keep_in_sync(self, replica: Replica) -> None:
        while True:
            was_answering, replica.problem = replica.is_answering, await self._try_sync(replica)
            if was_answering and replica.problem and not replica.is_terminating:
                log.warning("the gateway's replica at %s gets no new work: %s", replica.host, replica.problem)
            replica.was_asked.set()
            await self._are_all_asked.wait()  # No share is granted before all that are held are known.
            is_busy = any(demand.waiting for each in self.live for demand in each.demands.values())
            await asyncio.sleep(BUSY_SYNC_SECONDS if is_busy else SYNC_SECONDS)

    async def _try_sync(self, replica: Replica) -> Exception | None:
        try:
            async with asyncio.timeout(SYNC_TIMEOUT_SECONDS):
                await self._sync(replica)
        except FenceClosed:  # The replica was not asked, so it must not count as silent.
            return replica.problem
        except (Unavailable, Blocked, InputError, ValidationError) as error:
            return error
        except TimeoutError:
            return Unavailable("the gateway does not answer")
        return None

    async def _sync(self, replica: Replica) -> None:
        answered = {identity for each in self.live if each.state for identity in each.state.answered}
        shares = {model: self._grant_share(replica, model) for model in replica.demands}
        sync = Sync(store=self._store_url, is_first=replica.state is None, shares=shares, answered=list(answered))
        replica.state = ReplicaState.model_validate_json(await replica.call("sync", sync=sync))
        replica.demands = dict(replica.state.demands)
        replica.keys.update(key for key in replica.state.keys if not any(key in each.keys for each in self.live))
        for account, budget in list(replica.missed_budgets.items()):
            with contextlib.suppress(Blocked):  # Its calls on that account will be refused for the same cause.
                await replica.send_budget(account, budget)
            if replica.missed_budgets.get(account) is budget:
                del replica.missed_budgets[account]

    def _grant_share(self, replica: Replica, model: str) -> Share:
        users = [each for each in self.listed if model in each.demands and (each is replica or not each.is_lost)]
        share, own = share_of(users.index(replica), [each.demands[model] for each in users]), replica.demands[model]
        held = Share(rate_parts=max(share.rate_parts, own.held.rate_parts), calls=max(share.calls, own.held.calls))
        replica.demands[model] = own.with_changes(held=held)
        return share
