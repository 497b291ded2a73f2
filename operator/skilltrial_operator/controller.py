"""Keeps one reconciler for each resource, and leaves no pod without one."""

import asyncio
import contextlib
import functools
from collections import defaultdict

from skilltrial.cluster.kinds import KINDS, SWEEP, SWEEP_UID
from skilltrial.engine.trials import STOPPED
from skilltrial.errors import Blocked, Unavailable
from skilltrial.util.retry import retry
from skilltrial_operator.context import Context
from skilltrial_operator.evaluation.reconciler import EvaluationReconciler
from skilltrial_operator.kube.api import Json
from skilltrial_operator.pods.spec import EVALUATION_UID, KEY
from skilltrial_operator.sweep.reconciler import SweepReconciler

RESYNC_SECONDS = 60


class Controller:
    def __init__(self, context: Context) -> None:
        self._context, self._pods, self._kube = context, context.pods, context.kube
        self.evaluations: dict[str, EvaluationReconciler] = {}
        self.sweeps: dict[str, SweepReconciler] = {}
        self._survivors: dict[str, set[str]] = defaultdict(set)
        self._has_listed, self._resync_is_due = asyncio.Event(), asyncio.Event()

    async def handle(self, body: Json, is_deleted: bool) -> None:
        await self._has_listed.wait()
        if is_deleted or body["metadata"].get("deletionTimestamp"):
            await self._forget(body["metadata"]["uid"])
        else:
            self._observe(body)

    async def run(self) -> None:
        await self._recover()
        with contextlib.suppress(Blocked):
            await retry(self._context.namespaces.recall)
        while True:
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(self._resync_is_due.wait(), RESYNC_SECONDS)
            self._resync_is_due.clear()
            await self._resync()
            with contextlib.suppress(Unavailable, Blocked):
                await self._context.namespaces.begin_new_periods()

    def resync_soon(self) -> None:
        self._resync_is_due.set()

    def _observe(self, body: Json) -> None:
        metadata, uid = body["metadata"], body["metadata"]["uid"]
        if reconciler := self.evaluations.get(uid) or self.sweeps.get(uid):
            reconciler.update(body)
        elif body["kind"] == SWEEP.name:
            self.sweeps[uid] = SweepReconciler(self._context, body, self._observe, self._forget)
        else:
            parent = self.sweeps.get(metadata.get("labels", {}).get(SWEEP_UID))
            parent = parent if parent and parent.identity.namespace == metadata["namespace"] else None
            self.evaluations[uid] = EvaluationReconciler(self._context, body, parent, self._survivors.get(uid, ()))
            if parent:
                parent.children[uid] = self.evaluations[uid]

    async def _forget(self, uid: str) -> None:
        if reconciler := self.evaluations.pop(uid, None) or self.sweeps.pop(uid, None):
            await reconciler.stop()
            for sweep in self.sweeps.values():  # Only now may it make another with the same trials.
                if sweep.children.pop(uid, None):
                    sweep.woken.set()

    async def _recover(self) -> None:
        """Admits nothing until every pod of an earlier operator is counted against the budgets, or gone."""
        pods = (await self._pods.list())["items"]
        keys = {pod["metadata"]["name"]: pod["metadata"].get("annotations", {}).get(KEY, "") for pod in pods}
        for pod in pods:
            self._survivors[pod["metadata"]["labels"].get(EVALUATION_UID, "")].add(keys[pod["metadata"]["name"]])
        for body in await self._list():
            self._observe(body)
        self._has_listed.set()
        adopted = set()
        for uid in self._survivors:
            if evaluation := self.evaluations.get(uid):
                await evaluation.counted.wait()
                if run := evaluation.run:
                    adopted |= {run.ref.trials.execution(trial) for trial in self._context.engine.running(run)}
        await asyncio.gather(*(self._clear_away(name, key) for name, key in keys.items() if key not in adopted))
        self._survivors.clear()
        self._context.engine.begin()

    async def _resync(self) -> None:
        """kopf does not report what was deleted while its watch was down, and takes a minute to notice a silent one."""
        known = {*self.sweeps, *self.evaluations}
        listed = {body["metadata"]["uid"]: body for body in await self._list()}
        forgotten_meanwhile = known - {*self.sweeps, *self.evaluations}
        for uid, body in listed.items():
            if uid not in forgotten_meanwhile:
                self._observe(body)
        for uid in known - listed.keys():
            await self._forget(uid)

    async def _list(self) -> list[Json]:
        """Sweeps come before their evaluations."""
        listed = [body for kind in KINDS for body in await retry(functools.partial(self._kube.list_all, kind))]
        return [body for body in listed if not body["metadata"].get("deletionTimestamp")]

    async def _clear_away(self, name: str, key: str) -> None:
        await retry(lambda: self._kube.delete_pod(self._pods.namespace, name))
        with contextlib.suppress(Unavailable, Blocked):  # A gateway that is away has forgotten the token.
            await self._context.engine.gateway.close(key, STOPPED)
