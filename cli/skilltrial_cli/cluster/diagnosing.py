"""What `doctor` finds out about a cluster. It only reads, and needs no more than the rights of a namespace's editor."""

import asyncio

from skilltrial.cluster.kinds import EVALUATION, GROUP
from skilltrial.errors import Blocked
from skilltrial.store import layout, open_store
from skilltrial.store.cluster.address import ClusterAddress
from skilltrial.util.kubectl import Kubectl

INSTALL = "helm install skilltrial helm/skilltrial"


def examine_release(context: str | None, namespace: str | None) -> str:
    kubectl = Kubectl(context, namespace)
    # `kubectl api-resources` would fail whenever any aggregated API of the cluster is down.
    if f'"{GROUP}"' not in kubectl.run("get", "--raw=/apis"):
        raise Blocked(f"this cluster has no SkillEvaluation resource: {INSTALL}")
    for resource in (f"{EVALUATION.plural}.{GROUP}", "configmaps"):
        if not kubectl.may("create", resource):
            raise Blocked(
                f"you may not create {resource} in the namespace {kubectl.namespace}:"
                " name another --namespace, or ask for the role edit there"
            )
    allowed = f"you may submit to the namespace {kubectl.namespace}"
    if not all(kubectl.may("list", f"{kind}.apps", "--all-namespaces") for kind in ("deployments", "statefulsets")):
        return f"{allowed}; only an administrator can see whether the services are ready"
    selector = "--selector=app.kubernetes.io/name=skilltrial"
    parts = kubectl.get("deployments,statefulsets", "--all-namespaces", selector).get("items")
    if not parts:
        raise Blocked(f"the operator is not installed: {INSTALL}")
    for part in parts:
        if not part["status"].get("readyReplicas"):
            name, its_namespace = part["metadata"]["name"], part["metadata"]["namespace"]
            raise Blocked(f"{name} is not ready: kubectl -n {its_namespace} logs {part['kind'].lower()}/{name}")
    return f"{', '.join(part['metadata']['name'] for part in parts)} are ready, and {allowed}"


def examine_records(context: str | None, namespace: str | None) -> str:
    address = ClusterAddress(namespace or Kubectl(context).namespace, context)

    async def read() -> None:
        store = await open_store(str(address), only_reads=True)
        await store.folders(layout.RESOURCES)  # Its answer shows that the service reaches the store.

    asyncio.run(read())
    return f"you may read the records of the namespace {address.namespace}"
