"""Learns which content an image's name stands for. A tag can move, and one image can have many tags."""

import asyncio
import logging
import time
from typing import NamedTuple

from skilltrial.cluster.installation import Profile
from skilltrial.cluster.kubernetes_api import Json
from skilltrial.errors import Unavailable
from skilltrial.util.retry import retry
from skilltrial.util.schema import fingerprint
from skilltrial_operator.pods.sandbox import SLOW_START_SECONDS, Pods
from skilltrial_operator.pods.spec import START_UP_SECONDS, probe_pod
from skilltrial_operator.pods.state import ending_of, why_waiting

REMEMBER_SECONDS = 30
POLL_SECONDS = 0.5
log = logging.getLogger(__name__)


class Probed(NamedTuple):
    image_id: str | None  # It is None if no node could start the image.
    is_missing: bool
    at: float


class Images:
    def __init__(self, pods: Pods, own_pod: str) -> None:
        """`own_pod` is the operator's, as NAMESPACE/NAME."""
        self._kube, self._namespace, self._own_pod = pods.kube, pods.namespace, own_pod
        self._own: tuple[str, str] | None = None
        self._probed: dict[str, Probed] = {}
        self._probes: dict[tuple[str, str], asyncio.Task[None]] = {}
        self._waiting: dict[str, str | None] = {}

    async def own_id(self) -> str:
        return (await self._own_image())[1]

    async def image_of(self, profile: Profile) -> str:
        """Whoever has built only the services' image gets trials in that one."""
        if not profile.fallback_image:
            return profile.image
        probed = self._probed.get(profile.image)
        if not (probed and (probed.image_id or (probed.is_missing and _is_recent(probed)))):
            probed = await self._probe_once(profile.image, profile)
            if probed.is_missing:
                log.warning("%s cannot be pulled, so trials run in %s", profile.image, profile.fallback_image)
        return profile.fallback_image if probed.is_missing else profile.image

    async def id_of(self, image: str, profile: Profile) -> str:
        """Raises Unavailable while it is being pulled. One that cannot start keeps its name, and its trials say why."""
        own_name, own_id = await self._own_image()
        if image == own_name:
            return own_id
        if "@" in image:
            return _digest_in(image)
        # Like the operator's own image, the release's trial image is taken to stay as it is until a restart.
        is_fixed = profile.has_release_image and image == profile.image
        probed = self._probed.get(image)
        if not (probed and probed.image_id and (is_fixed or _is_recent(probed))):
            probed = await self._probe_once(image, profile)
        return probed.image_id or image

    async def _own_image(self) -> tuple[str, str]:
        if self._own is None:
            namespace, _, name = self._own_pod.partition("/")
            pod = await self._kube.read_pod(namespace, name)
            if pod is None or (image_id := _image_id(pod)) is None:
                raise Unavailable("the kubelet has yet to report the operator's image")
            self._own = pod["spec"]["containers"][0]["image"], image_id
        return self._own

    async def _probe_once(self, image: str, profile: Profile) -> Probed:
        """Callers share a probe only if they share its placement: one profile's full nodes must not hold up another."""
        key = image, fingerprint(profile.pod)
        if (probe := self._probes.get(key)) is None or probe.done():
            probe = self._probes[key] = asyncio.create_task(self._probe(image, profile))
        await asyncio.wait([probe], timeout=SLOW_START_SECONDS)
        if not probe.done():
            raise Unavailable(self._waiting.get(image) or f"waiting for a node to pull the image {image}")
        probe.result()
        return self._probed[image]

    async def _probe(self, image: str, profile: Profile) -> None:
        wanted = probe_pod(image, profile)
        name, give_up_at = wanted["metadata"]["name"], time.monotonic() + START_UP_SECONDS

        def note(reason: str | None) -> None:
            self._waiting[image] = reason

        pod = await retry(lambda: self._kube.create_pod(self._namespace, wanted), note)
        try:
            while pod and not (_image_id(pod) or ending_of(pod)) and time.monotonic() < give_up_at:
                note(why_waiting(pod))
                await asyncio.sleep(POLL_SECONDS)
                pod = await retry(lambda: self._kube.read_pod(self._namespace, name), note)
        finally:
            await retry(lambda: self._kube.delete_pod(self._namespace, name))
        self._probed[image] = Probed(_image_id(pod) if pod else None, _cannot_pull(pod), time.monotonic())


def _is_recent(probed: Probed) -> bool:
    return time.monotonic() < probed.at + REMEMBER_SECONDS


def _cannot_pull(pod: Json | None) -> bool:
    fault = (ending := ending_of(pod)) and ending.fault
    return bool(fault and "Image" in fault.reason)


def _image_id(pod: Json) -> str | None:
    statuses = pod.get("status", {}).get("containerStatuses", [])
    return next((_digest_in(status["imageID"]) for status in statuses if status.get("imageID")), None)


def _digest_in(reference: str) -> str:
    return reference.rpartition("@")[2]
