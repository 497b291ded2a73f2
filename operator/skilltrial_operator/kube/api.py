"""The operator's calls to the Kubernetes API, as plain JSON, with one rule for what deserves a retry."""

import re
from collections.abc import AsyncIterator
from typing import Any, NamedTuple
from urllib.parse import quote, urlencode

import aiohttp
from kubernetes.aio import client, config
from pydantic_core import from_json

from skilltrial.cluster.kinds import API_VERSION, ResourceKind
from skilltrial.cluster.kubernetes_api import Json, expecting_answer, is_transient
from skilltrial.errors import Blocked, Unavailable
from skilltrial_operator.kube.fence import Fence

# A server that went away without closing its connections holds a call so long, even after its return.
SECONDS, LIST_SECONDS = 8, 60
WATCH_SECONDS = 300
# A full or new quota, a namespace that has yet to get its service account, and a server that has yet to read its roles.
PASSING_REFUSAL = re.compile(r"exceeded quota|unknown for quota|looking up service account|cannot \w+ resource")
BATCH = "/apis/batch/v1/namespaces"
API_SERVICES = "/apis/apiregistration.k8s.io/v1/apiservices"
LEASES = "/apis/coordination.k8s.io/v1/namespaces"


class Identity(NamedTuple):
    kind: ResourceKind
    namespace: str
    name: str
    uid: str

    @property
    def path(self) -> str:
        return f"/apis/{API_VERSION}/namespaces/{self.namespace}/{self.kind.plural}/{self.name}"


def in_cluster_client() -> Any:
    """Like kopf's, it uses no proxy. aiohttp would look for one, and for ~/.netrc, in two threads for each request."""
    configuration = client.Configuration(client_session_kwargs={"trust_env": False})
    config.load_incluster_config(configuration)
    return client.ApiClient(configuration)


class Kube:
    """The client's typed calls are not used: they refuse `cpu: 1`, which the server takes, and cost more CPU."""

    def __init__(self, api: Any, namespaces: list[str], fence: Fence | None, seconds: float = SECONDS) -> None:
        """With no `namespaces`, resources are listed in all. Every write must pass the `fence`."""
        self._api, self._places = api, [f"/namespaces/{namespace}" for namespace in namespaces] or [""]
        self._fence, self._seconds = fence, seconds

    async def create_pod(self, namespace: str, pod: Json) -> Json | None:
        """None if a pod of that name exists."""
        return await self._call("POST", f"{_core(namespace, 'pods')}?fieldValidation=Strict", pod, "AlreadyExists")

    async def read_pod(self, namespace: str, name: str) -> Json | None:
        return await self._call("GET", _core(namespace, "pods", name), None, "NotFound")

    async def delete_pod(self, namespace: str, name: str) -> None:
        await self._call("DELETE", _core(namespace, "pods", name), {"gracePeriodSeconds": 0}, "NotFound")

    async def list_pods(self, namespace: str, selector: str) -> Json:
        return await self._list(f"{_core(namespace, 'pods')}?{urlencode({'labelSelector': selector})}")

    async def watch_pods(self, namespace: str, selector: str, version: str) -> AsyncIterator[Json]:
        """Events since `version`, until the watch ends for any reason."""
        query = {"labelSelector": selector, "resourceVersion": version, "watch": 1, "timeoutSeconds": WATCH_SECONDS}
        path = f"{_core(namespace, 'pods')}?{urlencode(query)}"
        try:
            async with await self._send("GET", path, None, WATCH_SECONDS + SECONDS) as response:
                while line := await response.content.readline():
                    event = from_json(line)
                    if event.get("type") not in ("ADDED", "MODIFIED", "DELETED"):
                        return
                    yield event
        except (aiohttp.ClientError, TimeoutError, ValueError):
            return

    async def list_warnings(self, namespace: str) -> list[Json]:
        """The oldest come first."""
        listing = await self._list(f"{_core(namespace, 'events')}?fieldSelector=type%3DWarning")
        return sorted(listing["items"], key=lambda event: event["lastTimestamp"] or "")

    async def create_job(self, namespace: str, job: Json) -> None:
        await self._call("POST", f"{BATCH}/{namespace}/jobs?fieldValidation=Strict", job, "AlreadyExists")

    async def list_jobs(self, namespace: str, selector: str) -> list[Json]:
        listing = await self._list(f"{BATCH}/{namespace}/jobs?{urlencode({'labelSelector': selector})}")
        return list(listing["items"])

    async def delete_job(self, namespace: str, name: str) -> None:
        await self._call("DELETE", f"{BATCH}/{namespace}/jobs/{name}", {"propagationPolicy": "Background"}, "NotFound")

    async def read_lease(self, namespace: str, name: str) -> Json | None:
        return await self._call("GET", f"{LEASES}/{namespace}/leases/{name}", None, "NotFound")

    async def write_lease(self, namespace: str, lease: Json) -> Json | None:
        """Raises Unavailable if another has written it since it was read."""
        path, metadata = f"{LEASES}/{namespace}/leases", lease["metadata"]
        method, path = ("PUT", f"{path}/{metadata['name']}") if "uid" in metadata else ("POST", path)
        return await self._call(method, path, lease)

    async def read_config_map(self, namespace: str, name: str) -> Json | None:
        return await self._call("GET", _core(namespace, "configmaps", name), None, "NotFound")

    async def read_api_service(self, name: str) -> Json | None:
        return await self._call("GET", f"{API_SERVICES}/{name}", None, "NotFound")

    async def delete_api_service(self, name: str) -> None:
        await self._call("DELETE", f"{API_SERVICES}/{name}", None, "NotFound")

    async def create_event(self, namespace: str, event: Json) -> None:
        await self._call("POST", _core(namespace, "events"), event)

    async def list_all(self, kind: ResourceKind) -> list[Json]:
        listings = [await self._list(f"/apis/{API_VERSION}{place}/{kind.plural}") for place in self._places]
        return [item for listing in listings for item in listing["items"]]

    async def create(self, kind: ResourceKind, namespace: str, manifest: Json) -> Json | None:
        """None if one of that name exists."""
        return await self._call(
            "POST", f"/apis/{API_VERSION}/namespaces/{namespace}/{kind.plural}", manifest, "AlreadyExists"
        )

    async def delete(self, resource: Identity) -> None:
        await self._call("DELETE", resource.path, {"preconditions": {"uid": resource.uid}}, "NotFound", "Conflict")

    async def set_in_spec(self, resource: Identity, field: str, value: object) -> Json | None:
        return await self._patch(resource, "", f"/spec/{field}", value)

    async def set_in_status(self, resource: Identity, field: str, value: object) -> None:
        await self._patch(resource, "/status", f"/status/{field}", value)

    async def replace_status(self, resource: Identity, status: Json) -> None:
        await self._patch(resource, "/status", "/status", status)

    async def _patch(self, resource: Identity, subresource: str, pointer: str, value: object) -> Json | None:
        # The test makes the patch fail on a newer resource of the same name.
        patch = [
            {"op": "test", "path": "/metadata/uid", "value": resource.uid},
            {"op": "add", "path": pointer, "value": value},
        ]
        return await self._call("PATCH", resource.path + subresource, patch, "NotFound")

    async def _list(self, path: str) -> Json:
        return await self._call("GET", path, seconds=LIST_SECONDS) or {"items": []}

    async def _send(self, method: str, path: str, body: object, seconds: float) -> aiohttp.ClientResponse:
        headers = {"Content-Type": "application/json-patch+json" if method == "PATCH" else "application/json"}
        _, url, headers, *_ = await self._api.param_serialize(
            method, path, header_params=headers, auth_settings=["BearerToken"]
        )
        response: aiohttp.ClientResponse = (
            await self._api.call_api(method, url, headers, body, _request_timeout=seconds)
        ).response
        return response

    async def _call(
        self, method: str, path: str, body: object = None, *expected: str, seconds: float = 0
    ) -> Json | None:
        """The response's document, or None if it failed for an expected reason."""
        if method != "GET" and self._fence:
            self._fence.require_open()
        with expecting_answer():
            async with await self._send(method, path, body, seconds or self._seconds) as response:
                document: Json = from_json(await response.read())
        if response.status < 300:
            return document
        if document.get("reason") in expected:
            return None
        message = str(document.get("message", response.reason))
        raise (Unavailable if PASSING_REFUSAL.search(message) or is_transient(response.status) else Blocked)(message)


def _core(namespace: str, *steps: str) -> str:
    return "/".join(["/api/v1/namespaces", namespace, *(quote(step, safe="") for step in steps)])
