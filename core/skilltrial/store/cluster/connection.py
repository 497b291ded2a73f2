"""Finds the records service that serves a namespace, and reads through it."""

import asyncio
import contextlib
import json
from collections.abc import Awaitable, Callable
from typing import TypeVar
from urllib.parse import urlencode

from skilltrial.errors import Blocked, Unavailable
from skilltrial.store.cluster import protocol
from skilltrial.store.cluster.address import ALL_NAMESPACES, ClusterAddress
from skilltrial.store.cluster.batching import Batcher
from skilltrial.store.cluster.protocol import Answer
from skilltrial.store.cluster.proxy import KubectlProxy
from skilltrial.store.cluster.read_only import ReadOnlyStore
from skilltrial.util.kubectl import Kubectl

T = TypeVar("T")
PAUSES = (0.25, 0.5, 1, 2, 4, 4)  # These are the seconds between tries. They outlast the loss of a replica.
PASSING_STATUSES = (429, 502, 503, 504)
RESOURCE_GROUP = "skilltrial.dev"


class NotServed(Blocked):
    """No release serves the namespace's records."""


async def connect(address: ClusterAddress) -> ReadOnlyStore:
    """Raises Blocked if the user may read nothing there."""
    kubectl = await asyncio.to_thread(Kubectl, address.context)
    connection = _Connection(kubectl, await asyncio.to_thread(KubectlProxy, kubectl), address.namespace)
    await _with_retries(connection.find_service)
    return ReadOnlyStore(Batcher(lambda queries: _with_retries(lambda: connection.send(queries))).ask)


class _Connection:
    def __init__(self, kubectl: Kubectl, proxy: KubectlProxy, namespace: str) -> None:
        self._kubectl, self._proxy, self._namespace = kubectl, proxy, namespace
        self._path = ""
        self._names: list[str] = []  # These are parameters of a URL, for the resources that are granted by name.

    async def find_service(self) -> None:
        """Each release has an API group of its own. One that is down must not hide another."""
        groups = [group["name"] for group in json.loads(await self._get("/apis"))["groups"]]
        errors: list[Exception] = []
        for group in (group for group in groups if f".{group}".endswith(f".{protocol.API_GROUP}")):
            self._path = protocol.resource_path(group, self._namespace)
            try:
                return await self._check_access()
            except NotServed:
                continue
            except (Blocked, Unavailable) as error:
                errors.append(error)
        raise next(iter(errors), None) or NotServed(
            f"this cluster serves no records of the namespace {self._namespace}: choose another --context, or ask its"
            " administrator to check the Deployment RELEASE-records (docs/evidence.md)"
        )

    async def send(self, queries: list[str]) -> list[Answer]:
        try:
            return protocol.unpack_answers(await self._get(self._url(protocol.OBJECTS, queries)))
        except (NotServed, ValueError) as error:
            raise Unavailable(f"the records service has stopped answering: {error}") from error

    async def _check_access(self) -> None:
        """Rights to single resources can be checked only by name, so their names are looked up if they are needed."""
        if self._namespace != ALL_NAMESPACES:
            with contextlib.suppress(Blocked):
                if json.loads(await self._get(self._url(protocol.ACCESS, [])))["isWholeNamespace"]:
                    return
            names = await asyncio.to_thread(self._granted_names)
            self._names = [urlencode({protocol.NAME_PARAMETER: name}) for name in names[: protocol.MAX_NAMES]]
        await self._get(self._url(protocol.ACCESS, []))

    def _granted_names(self) -> list[str]:
        review = {"apiVersion": "authorization.k8s.io/v1", "kind": "SelfSubjectRulesReview"}
        path = f"/apis/{review['apiVersion']}/selfsubjectrulesreviews"
        body = json.dumps(review | {"spec": {"namespace": self._namespace}})
        rules = json.loads(self._kubectl.run("create", f"--raw={path}", "--filename=-", stdin=body))["status"]
        ours = (rule for rule in rules["resourceRules"] or () if {RESOURCE_GROUP, "*"} & set(rule.get("apiGroups", ())))
        return sorted({name for rule in ours for name in rule.get("resourceNames", ())})

    def _url(self, name: str, queries: list[str]) -> str:
        return f"{self._path}/{name}?{'&'.join([*self._names, *queries])}"

    async def _get(self, path: str) -> bytes:
        status, body = await self._proxy.get(path)
        if status == 200:
            return body
        message = body.decode(errors="replace")
        with contextlib.suppress(ValueError, KeyError, TypeError):
            message = str(json.loads(body)["message"])
        message = " ".join(message.split())[:400]
        if status in PASSING_STATUSES:
            raise Unavailable(f"the cluster's records service is unavailable: {message}")
        if status == 401:
            raise Blocked(f"the cluster does not accept your login ({message}); check that kubectl works")
        raise (NotServed if status == 404 else Blocked)(message if status == 403 else f"the cluster says: {message}")


async def _with_retries(call: Callable[[], Awaitable[T]]) -> T:
    for pause in PAUSES:
        try:
            return await call()
        except Unavailable:
            await asyncio.sleep(pause)
    return await call()
