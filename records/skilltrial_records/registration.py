"""The APIService. While one is unavailable, no namespace of the cluster can be deleted, and discovery is partial.

So the chart does not hold it. It is made by a replica that serves, and removed by the last one that stops.
"""

import base64
import logging
import time
from urllib.parse import urlencode

from skilltrial.cluster.kubernetes_api import Json, condition_of
from skilltrial.errors import Blocked
from skilltrial.store.cluster.protocol import API_VERSION
from skilltrial_records.certificate import Certificate
from skilltrial_records.kube import Kube
from skilltrial_records.settings import Settings

RBAC = "rbac.authorization.k8s.io/v1"
# An API server that has not reached the service for so long is taken to be cut off from it, as by a firewall.
UNREACHED_SECONDS = 45
# It stays away twice as long each time, until it has been reached.
WITHDRAWN_SECONDS, MAX_WITHDRAWN_SECONDS = 60, 1800
log = logging.getLogger(__name__)


class Registration:
    def __init__(self, kube: Kube, settings: Settings) -> None:
        self._kube, self._settings = kube, settings
        self._name = f"{API_VERSION}.{settings.group}"
        self._path = f"/apis/apiregistration.k8s.io/v1/apiservices/{self._name}"
        self._unreached_since: float | None = None
        self._withdrawn_until, self._pause = 0.0, WITHDRAWN_SECONDS

    async def keep(self, certificate: Certificate) -> None:
        """Call it again and again. It writes only if something differs."""
        if time.monotonic() < self._withdrawn_until:
            return
        standing = await self._kube.call("GET", self._path)
        if cause := self._long_unreached(standing):
            await self._kube.call("DELETE", self._path)
            self._unreached_since, self._withdrawn_until = None, time.monotonic() + self._pause
            self._pause = min(2 * self._pause, MAX_WITHDRAWN_SECONDS)
            raise Blocked(f"the API server cannot reach this service, so {self._name} is withdrawn for now: {cause}")
        spec = self._spec(certificate)
        if any(standing.get("spec", {}).get(field) != value for field, value in spec.items()):
            await self._apply(spec)

    async def withdraw_if_last(self, own_pod: str) -> None:
        """A replica that is still serving would make it again, so any doubt removes it."""
        query = urlencode({"labelSelector": self._settings.selector})
        try:
            pods = await self._kube.call("GET", f"/api/v1/namespaces/{self._settings.namespace}/pods?{query}")
        except Blocked:
            pods = {}
        if not any(_is_serving(pod) for pod in pods.get("items", ()) if pod["metadata"]["name"] != own_pod):
            await self._kube.call("DELETE", self._path)

    def _long_unreached(self, standing: Json) -> str | None:
        """The API server's reason. The clock goes on while another replica has removed the APIService."""
        for condition in standing.get("status", {}).get("conditions", ()):
            if condition["type"] == "Available" and condition["status"] == "True":
                self._unreached_since, self._pause = None, WITHDRAWN_SECONDS
            elif condition["type"] == "Available":
                self._unreached_since = self._unreached_since or time.monotonic()
                if time.monotonic() >= self._unreached_since + UNREACHED_SECONDS:
                    return str(condition.get("message") or condition.get("reason"))
        return None

    def _spec(self, certificate: Certificate) -> Json:
        return {
            "group": self._settings.group,
            "version": API_VERSION,
            "groupPriorityMinimum": 100,
            "versionPriority": 100,
            "service": {"namespace": self._settings.namespace, "name": self._settings.name, "port": 443},
            "caBundle": base64.b64encode(certificate.public).decode(),
        }

    async def _apply(self, spec: Json) -> None:
        name = self._settings.cluster_role
        if not (role := await self._kube.call("GET", f"/apis/{RBAC}/clusterroles/{name}")):
            raise Blocked(f"the ClusterRole {name} is gone")
        owner = {"apiVersion": RBAC, "kind": "ClusterRole", "name": name, "uid": role["metadata"]["uid"]}
        metadata = {"name": self._name, "ownerReferences": [owner]}
        manifest = {"apiVersion": "apiregistration.k8s.io/v1", "kind": "APIService", "metadata": metadata, "spec": spec}
        await self._kube.call("PATCH", f"{self._path}?fieldManager=skilltrial-records&force=true", manifest)
        log.info("registered %s", self._name)


def _is_serving(pod: Json) -> bool:
    return condition_of(pod, "Ready") is not None and "deletionTimestamp" not in pod["metadata"]
