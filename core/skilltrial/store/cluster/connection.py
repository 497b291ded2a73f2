"""Finds the records service that serves a namespace, with the user's kubeconfig."""

import asyncio
import contextlib
import json

from skilltrial.errors import Blocked, Unavailable
from skilltrial.store.cluster import protocol
from skilltrial.store.cluster.address import ALL_NAMESPACES, ClusterAddress
from skilltrial.store.cluster.client import NotServed, RecordsClient, body_of, with_retries
from skilltrial.store.cluster.proxy import KubectlProxy
from skilltrial.store.cluster.read_only import ReadOnlyStore
from skilltrial.util.kubectl import Kubectl

RESOURCE_GROUP = "skilltrial.dev"


async def connect(address: ClusterAddress) -> ReadOnlyStore:
    """Raises Blocked if the user may read nothing there."""
    kubectl = await asyncio.to_thread(Kubectl, address.context)
    proxy = await asyncio.to_thread(KubectlProxy, kubectl)
    groups = [group["name"] for group in json.loads(body_of(*await proxy.get("/apis")))["groups"]]
    ours = [group for group in groups if f".{group}".endswith(f".{protocol.API_GROUP}")]
    clients = [RecordsClient(proxy.get, group, address.namespace) for group in ours]
    if client := await with_retries(lambda: _first_that_serves(clients, kubectl)):
        return client.store()
    raise NotServed(
        f"this cluster serves no records of the namespace {address.namespace}: choose another --context, or ask its"
        " administrator to read the log of the Deployment RELEASE-records"
    )


async def _first_that_serves(clients: list[RecordsClient], kubectl: Kubectl) -> RecordsClient | None:
    """Each release has an API group of its own. One that is down must not hide another."""
    errors: list[Exception] = []
    for client in clients:
        try:
            return await _with_access(client, kubectl)
        except NotServed:
            continue
        except (Blocked, Unavailable) as error:
            errors.append(error)
    if errors:
        raise errors[0]
    return None


async def _with_access(client: RecordsClient, kubectl: Kubectl) -> RecordsClient:
    """Rights to single resources can be checked only by name, so their names are looked up if they are needed."""
    if client.namespace != ALL_NAMESPACES:
        with contextlib.suppress(Blocked):
            if await client.has_whole_namespace():
                return client
        names = await asyncio.to_thread(_granted_names, kubectl, client.namespace)
        if len(names) > protocol.MAX_NAMES:
            raise Blocked(
                f"you have rights to {len(names)} single evaluations and sweeps of {client.namespace}, and at most"
                f" {protocol.MAX_NAMES} can be used: ask for the role view there"
            )
        client = client._replace(names=names)
    await client.has_whole_namespace()
    return client


def _granted_names(kubectl: Kubectl, namespace: str) -> list[str]:
    review = {"apiVersion": "authorization.k8s.io/v1", "kind": "SelfSubjectRulesReview"}
    path = f"/apis/{review['apiVersion']}/selfsubjectrulesreviews"
    body = json.dumps(review | {"spec": {"namespace": namespace}})
    rules = json.loads(kubectl.run("create", f"--raw={path}", "--filename=-", stdin=body))["status"]
    ours = (rule for rule in rules["resourceRules"] or () if {RESOURCE_GROUP, "*"} & set(rule.get("apiGroups", ())))
    return sorted({name for rule in ours for name in rule.get("resourceNames", ())})
