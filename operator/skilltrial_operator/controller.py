"""Keeps one reconciler for each resource, and leaves no pod without one."""

import asyncio
import contextlib
import functools
from collections import defaultdict

from skilltrial.cluster.kinds import KINDS, SWEEP, SWEEP_UID
from skilltrial.cluster.kubernetes_api import Json
from skilltrial.engine.trials import STOPPED
from skilltrial.errors import Blocked, Unavailable
from skilltrial.util.retry import retry
from skilltrial_operator.context import Context
from skilltrial_operator.evaluation.reconciler import EvaluationReconciler
from skilltrial_operator.pods.spec import EVALUATION_UID, KEY
from skilltrial_operator.studies.reconciler import StudyReconciler, asks_for_study
from skilltrial_operator.sweep.reconciler import SweepReconciler

RESYNC_SECONDS = 60
COUNTING_SECONDS = 3
PodOwner = EvaluationReconciler | StudyReconciler


class Controller:
    def __init__(self, context: Context) -> None:
        self._context, self._pods, self._kube = context, context.pods, context.kube
        self.evaluations: dict[str, EvaluationReconciler] = {}
        self.sweeps: dict[str, SweepReconciler] = {}
        self.studies: dict[str, StudyReconciler] = {}
        self._survivors: dict[str, dict[str, str]] = defaultdict(dict)  # By evaluation, the key of each pod.
        self.takes_new_resources = True  # An operator that is being replaced may lack what a new resource names.
        self._has_listed, self._resync_is_due = asyncio.Event(), asyncio.Event()

    async def handle(self, body: Json, is_deleted: bool) -> None:
        await self._has_listed.wait()
        if is_deleted or body["metadata"].get("deletionTimestamp"):
            await self._forget(body["metadata"]["uid"])
        else:
            self._observe(body)

    async def run(self) -> None:
        """Admits nothing until every pod of an earlier operator is counted against the budgets, or gone."""
        survivors = await self._recover()
        async with asyncio.TaskGroup() as tasks:
            settling = {tasks.create_task(self._settle(uid, pods)): uid for uid, pods in survivors.items()}
            late = (await asyncio.wait(settling, timeout=COUNTING_SECONDS))[1] if settling else ()
            for task in late:
                self._hold_room(task, self._owner_of_pods(settling[task]), len(survivors[settling[task]]))
            self._context.engine.begin()
            await self._resync_forever()

    async def apply_settings(self) -> None:
        """Call it after the settings or the gateway's keys have changed. Work that has failed may be mended now."""
        await self._context.namespaces.apply_budgets()
        for sweep in self.sweeps.values():
            sweep.note_new_settings()
        for evaluation in self.evaluations.values():
            evaluation.note_new_settings()
        for study in self.studies.values():
            study.note_new_settings()

    async def _resync_forever(self) -> None:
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
        if reconciler := self._owner_of_pods(uid) or self.sweeps.get(uid):
            reconciler.update(body)
        elif not self.takes_new_resources and SWEEP_UID not in metadata.get("labels", {}):
            return
        elif asks_for_study(body):
            self.studies[uid] = StudyReconciler(self._context, body, set(self._survivors.get(uid, {}).values()))
        elif body["kind"] == SWEEP.name:
            self.sweeps[uid] = SweepReconciler(self._context, body, self._observe, self._forget)
        else:
            parent = self.sweeps.get(metadata.get("labels", {}).get(SWEEP_UID))
            parent = parent if parent and parent.identity.namespace == metadata["namespace"] else None
            survivors = set(self._survivors.get(uid, {}).values())
            self.evaluations[uid] = EvaluationReconciler(self._context, body, parent, survivors)
            if parent:
                parent.children.by_uid[uid] = self.evaluations[uid]

    async def _forget(self, uid: str) -> None:
        if reconciler := self.evaluations.pop(uid, None) or self.sweeps.pop(uid, None) or self.studies.pop(uid, None):
            await reconciler.stop()
            for sweep in self.sweeps.values():  # Only now may it make another with the same trials.
                if sweep.children.by_uid.pop(uid, None):
                    sweep.woken.set()

    async def _recover(self) -> dict[str, dict[str, str]]:
        """Starts the reconcilers, and returns the pods that an earlier operator has left."""
        for pod in (await self._pods.list())["items"]:
            metadata = pod["metadata"]
            key = metadata.get("annotations", {}).get(KEY, "")
            self._survivors[metadata["labels"].get(EVALUATION_UID, "")][metadata["name"]] = key
        for body in await self._list():
            self._observe(body)
        self._has_listed.set()
        survivors, self._survivors = self._survivors, defaultdict(dict)
        return survivors

    async def _settle(self, uid: str, pods: dict[str, str]) -> None:
        """Returns when each of these pods is adopted or gone."""
        adopted = set()
        if owner := self._owner_of_pods(uid):
            await owner.counted.wait()
            adopted = owner.running_keys
        await asyncio.gather(*(self._clear_away(name, key) for name, key in pods.items() if key not in adopted))

    def _owner_of_pods(self, uid: str) -> PodOwner | None:
        return self.evaluations.get(uid) or self.studies.get(uid)

    def _hold_room(self, settling: asyncio.Task[None], evaluation: PodOwner | None, pods: int) -> None:
        """An evaluation that cannot be loaded, as when its model lacks a key, holds up only its own namespace."""
        engine = self._context.engine
        namespace = self._context.namespaces.scope_of(evaluation.identity.namespace) if evaluation else None

        def hold(sign: int) -> None:
            engine.cluster.running += sign * pods
            if namespace:
                namespace.uncounted += sign
            engine.reconsider(engine.cluster)

        hold(1)
        settling.add_done_callback(lambda task: None if task.cancelled() else hold(-1))

    async def _resync(self) -> None:
        """kopf does not report what was deleted while its watch was down, and takes a minute to notice a silent one."""
        known = {*self.sweeps, *self.evaluations, *self.studies}
        listed = {body["metadata"]["uid"]: body for body in await self._list()}
        forgotten_meanwhile = known - {*self.sweeps, *self.evaluations, *self.studies}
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
