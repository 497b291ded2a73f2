"""Sandboxes on a cluster: one pod for each trial, followed by one watch."""

import asyncio
import contextlib
import logging
import re
import time
from collections.abc import Callable, Iterator

from skilltrial.cluster.installation import Installation, Profile
from skilltrial.cluster.kubernetes_api import Json
from skilltrial.cluster.tokens import gateway_host_of
from skilltrial.errors import Blocked, Unavailable
from skilltrial.model.design import Design
from skilltrial.ports import Launch, SandboxExit
from skilltrial.util.retry import retry
from skilltrial_operator.kube.api import Identity, Kube
from skilltrial_operator.pods.gpus import gpus_of
from skilltrial_operator.pods.image_volumes import NOT_MOUNTED, ImageVolumes, is_named_in
from skilltrial_operator.pods.spec import KEY, NO_USER_NAMESPACE, SELECTOR, owner_labels, pod_name, token_of, trial_pod
from skilltrial_operator.pods.state import (
    NOT_MAPPED,
    ending_of,
    infrastructure_fault,
    is_placed,
    seconds_on_node,
    why_waiting,
)

Updates = asyncio.Queue[Json | None]  # None says that the pod may be gone.
SLOW_START_SECONDS = 10
# A pod carries these annotations, so that whichever operator sees it go can charge for it.
MODEL, GPUS = "skilltrial.dev/model", "skilltrial.dev/gpus"
# The kubelet or the runtime says this of a pod with `hostUsers: false`, before any of its containers exists.
CANNOT_MAP_USERS = re.compile(r"FailedCreatePodSandBox: .*(hostUsers|user ?n(ame)?s|id-?map)", re.IGNORECASE)
USER_NAMESPACE_RETRY_SECONDS = 3600
log = logging.getLogger(__name__)


class Pods:
    """The trial namespace. kopf is not used here: it would need the right to watch pods in every namespace."""

    def __init__(self, kube: Kube, installation: Installation) -> None:
        self.kube, self.namespace = kube, installation.trial_namespace
        self._gateway_host = installation.gateway_host
        self._followers: dict[str, Updates] = {}
        self._warnings: dict[str, str] = {}  # These are filed by their pods' uids.
        self._warnings_due = 0.0
        self.without_user_namespaces_until: dict[str, float] = {}  # Each profile has its own time.
        self.owner: Json | None = None  # `kubectl drain` refuses to evict a pod that has no controller.
        # It is told of each trial's pod that is gone: its key, its model, its seconds on a node, and its GPUs.
        self.on_ended: Callable[[str, str | None, float, int], None] | None = None
        self._existing: dict[str, Json] = {}  # These are filed by uid.
        self.image_volumes = ImageVolumes()

    async def list(self) -> Json:
        return await retry(lambda: self.kube.list_pods(self.namespace, SELECTOR))

    async def watch(self) -> None:
        while True:
            listing = await self.list()
            listed = {pod["metadata"]["name"]: pod for pod in listing["items"]}
            for name, updates in self._followers.items():
                updates.put_nowait(listed.get(name))
            before, self._existing = self._existing, {pod["metadata"]["uid"]: pod for pod in listed.values()}
            for uid in before.keys() - self._existing.keys():
                self._note_end(before[uid])
            async for event in self.kube.watch_pods(self.namespace, SELECTOR, listing["metadata"]["resourceVersion"]):
                self._observe(event["object"], is_deleted=event["type"] == "DELETED")
            await asyncio.sleep(1)

    def _observe(self, pod: Json, is_deleted: bool) -> None:
        self._existing[pod["metadata"]["uid"]] = pod
        if is_deleted:
            self._note_end(self._existing.pop(pod["metadata"]["uid"]))
        if follower := self._followers.get(pod["metadata"]["name"]):
            follower.put_nowait(None if is_deleted else pod)

    def _note_end(self, pod: Json) -> None:
        notes = pod["metadata"].get("annotations", {})
        if self.on_ended and KEY in notes:
            self.on_ended(notes[KEY], notes.get(MODEL), seconds_on_node(pod), int(notes.get(GPUS, 0)))

    @contextlib.contextmanager
    def following(self, name: str) -> Iterator[Updates]:
        updates = self._followers[name] = Updates()
        try:
            yield updates
        finally:
            if self._followers.get(name) is updates:
                del self._followers[name]

    async def warning_about(self, uid: str) -> str | None:
        """Why a node cannot start a pod is in its Events alone. Listing them is dear, so all pods share one list."""
        if time.monotonic() > self._warnings_due:
            self._warnings_due = time.monotonic() + SLOW_START_SECONDS / 2
            with contextlib.suppress(Unavailable, Blocked):
                events = await self.kube.list_warnings(self.namespace)
                self._warnings = {
                    e["involvedObject"].get("uid"): f"{e['reason']}: {e['message'][:500]}" for e in events
                }
        return self._warnings.get(uid)

    def gateway_address(self, token: str) -> str:
        """Pods are given an address, so that they need no DNS. A token that has none belongs to a pod that exists."""
        return gateway_host_of(token) or self._gateway_host


class PodSandbox:
    def __init__(self, pods: Pods, name: str, profile: Profile, design: Design, owner: Identity) -> None:
        """`name` is the profile's. The images are those of the design, so that no upgrade comes between two arms."""
        self.placement: str | None = name
        self.profile = profile.with_changes(image=design.sandbox)
        self._image = None if design.image == "default" else design.image
        self._pods, self._name, self._owner = pods, name, owner_labels(owner)
        self._kube, self._namespace = pods.kube, pods.namespace
        self.gpus = gpus_of(profile)
        self._creating: dict[str, asyncio.Future[Json | None]] = {}

    async def run(self, launch: Launch) -> SandboxExit:
        """Only a node can tell whether it has user namespaces, so root's pods ask for one until a node refuses."""
        while isinstance(ending := await self._run_pod(launch), str):
            if self.profile.user_namespace == "required":
                return infrastructure_fault(NOT_MAPPED, f"{NO_USER_NAMESPACE}: {ending}", "fix")
            log.warning("root runs without a user namespace in the profile %s: %s", self._name, ending)
            self._pods.without_user_namespaces_until[self._name] = time.monotonic() + USER_NAMESPACE_RETRY_SECONDS
            await self.remove(launch.key)
        if ending.fault and ending.fault.reason == NOT_MOUNTED:
            self._pods.image_volumes.turn_off(self._name, ending.fault.message)
            await self.remove(launch.key)
            return await self.run(launch)
        return ending

    async def _run_pod(self, launch: Launch) -> SandboxExit | str:
        """How it ended, or why its node cannot give it a user namespace."""
        name = pod_name(launch.key)
        with self._pods.following(name) as updates:
            pod: Json | None = await self._create_or_adopt(name, launch)
            warning = None
            while (ending := ending_of(pod)) is None:
                assert pod
                uid, is_starting = pod["metadata"]["uid"], is_placed(pod) and pod["status"]["phase"] == "Pending"
                if is_placed(pod):
                    launch.placed()
                if is_starting and warning:
                    launch.waiting(f"a trial's pod does not start: {warning}")
                elif not is_starting and (reason := why_waiting(pod)):
                    launch.waiting(reason)
                try:
                    async with asyncio.timeout(SLOW_START_SECONDS if is_starting else None):
                        update = await updates.get()
                except TimeoutError:
                    warning = await self._pods.warning_about(uid)
                    if warning and pod["spec"].get("hostUsers") is False and CANNOT_MAP_USERS.match(warning):
                        return warning
                    if warning and is_named_in(warning):
                        return infrastructure_fault(NOT_MOUNTED, warning)
                    continue
                if update is None:  # The news may be of an earlier pod of this name.
                    update = await self._kube.read_pod(self._namespace, name)
                    pod = update if update and update["metadata"]["uid"] == uid else None
                elif update["metadata"]["uid"] == uid:
                    pod = update
            if warning and ending.fault:
                return infrastructure_fault(
                    ending.fault.reason, f"{ending.message}. Before: {warning}", ending.fault.remedy
                )
            return ending

    async def remove(self, key: str) -> None:
        if creating := self._creating.pop(key, None):
            await asyncio.gather(creating, return_exceptions=True)  # Else the pod could appear after its deletion.
        await self._kube.delete_pod(self._namespace, pod_name(key))

    async def _create_or_adopt(self, name: str, launch: Launch) -> Json:
        wanted = trial_pod(launch, self.profile, self._image, self._owner, self._pods.gateway_address(launch.token))
        if time.monotonic() < self._pods.without_user_namespaces_until.get(self._name, 0):
            wanted["spec"].pop("hostUsers", None)
        notes = {MODEL: launch.job.model, GPUS: self.gpus}
        wanted["metadata"]["annotations"] |= {name: str(value) for name, value in notes.items() if value}
        if self._pods.owner:
            wanted["metadata"]["ownerReferences"] = [self._pods.owner]
        self._pods.image_volumes.remove_if_off(self._name, wanted)
        while True:
            creating = self._creating[launch.key] = asyncio.ensure_future(
                self._kube.create_pod(self._namespace, wanted)
            )
            try:
                pod = await asyncio.shield(creating) or await self._kube.read_pod(self._namespace, name)
            except Unavailable:  # A full quota refuses even a pod that exists.
                if (pod := await self._kube.read_pod(self._namespace, name)) is None:
                    raise
            except Blocked as refusal:
                if self._pods.image_volumes.explains(refusal, self._name, wanted):
                    continue
                raise
            if pod and token_of(pod) == launch.token:
                return pod
            await self.remove(launch.key)
            await asyncio.sleep(0.25)
