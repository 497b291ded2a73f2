"""A user's image gets the runner and the agent from the profile's. Where a node can mount that one, nothing is copied.

Nothing tells beforehand whether it can: that depends on the API server, its admission rules and the node's runtime.
"""

import logging
import re
import time

from skilltrial.cluster.kubernetes_api import Json

VOLUME = "profile-image"
NOT_MOUNTED = "ImageNotMounted"
RETRY_SECONDS = 3600
CANNOT_START = frozenset({"CreateContainerError", "CreateContainerConfigError", "RunContainerError", "StartError"})
log = logging.getLogger(__name__)


class ImageVolumes:
    def __init__(self) -> None:
        self._off_until: dict[str, float] = {}  # Each profile has its own time.

    def turn_off(self, profile: str, why: str) -> None:
        if not self._is_off(profile):
            log.info("the profile %s copies the runner and the agent into pods, instead of mounting: %s", profile, why)
        self._off_until[profile] = time.monotonic() + RETRY_SECONDS

    def remove_if_off(self, profile: str, pod: Json) -> None:
        """Its first container then finds no mount, and copies."""
        if self._is_off(profile):
            spec = pod["spec"]
            spec["volumes"] = _others(spec["volumes"])
            for container in (*spec["initContainers"], *spec["containers"]):
                container["volumeMounts"] = _others(container["volumeMounts"])

    def explains(self, refusal: Exception, profile: str, pod: Json) -> bool:
        """Whether the API server may have refused the pod for its image volume, which it then loses."""
        if not (_has_volume(pod) and "volume" in str(refusal).lower()):
            return False
        self.turn_off(profile, str(refusal))
        self.remove_if_off(profile, pod)
        return True

    def _is_off(self, profile: str) -> bool:
        return time.monotonic() < self._off_until.get(profile, 0)


def why_not_mounted(pod: Json) -> str | None:
    """The first container runs the profile's own image, so little but the volume can keep it from starting."""
    statuses = pod.get("status", {}).get("initContainerStatuses")
    if not (statuses and _has_volume(pod)):
        return None
    for state in statuses[0]["state"].values():
        if (reason := state.get("reason", "")) in CANNOT_START or "ImageVolume" in reason:
            return str(state.get("message") or reason)
    return None


def is_named_in(warning: str) -> bool:
    """A kubelet that is older than its API server may know no such volume, and says so only in an Event."""
    return bool(re.match(rf"FailedMount: .*failed to process volumes=\[[^\]]*{VOLUME}", warning))


def _has_volume(pod: Json) -> bool:
    return any(volume["name"] == VOLUME for volume in pod["spec"].get("volumes", []))


def _others(items: list[Json]) -> list[Json]:
    return [item for item in items if item["name"] != VOLUME]
