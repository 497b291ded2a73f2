"""When a command that only reads turns to a cluster, with the user's kubeconfig instead of a store's key."""

import contextlib
import os
import re
from pathlib import Path

from skilltrial.errors import Blocked, InputError
from skilltrial.reports.lookup import RunFinder, Selection
from skilltrial.store import layout
from skilltrial.store.cluster.address import ALL_NAMESPACES, NAMESPACE_NAME, RESOURCE_NAME, SCHEME, ClusterAddress
from skilltrial.util.kubectl import Kubectl
from skilltrial_local.defaults import DEFAULT_STORE
from skilltrial_local.options import ClusterOptions

BUNDLED_STORE = "s3://skilltrial/results"  # No one's AWS account has this bucket.
ENDPOINT_VARIABLES = ("AWS_ENDPOINT_URL", "AWS_ENDPOINT_URL_S3")
CLUSTER_PLACE = re.compile(rf"({SCHEME}[^/]+)(?:/.*)?")
RESOURCE = re.compile(rf"({NAMESPACE_NAME})/{RESOURCE_NAME}")


def store_location(options: ClusterOptions, url: str, named_namespace: str | None) -> str:
    """The store to read: `url`, or a cluster's if the options ask for that or only a cluster can have the namespace."""
    is_given = options.store != DEFAULT_STORE and not options.is_from_project("store")
    if address := ClusterAddress.parse(url) or ClusterAddress.parse(options.store):
        return str(ClusterAddress(options.namespace or address.namespace, address.context or options.context))
    if options.namespace or options.context:
        if is_given:
            raise InputError("--store: leave it out with --namespace or --context, which read a cluster's own store")
        namespace = options.namespace or named_namespace or Kubectl(options.context).namespace
        return str(ClusterAddress(namespace, options.context))
    if named_namespace and not is_given and _is_only_on_cluster(url, named_namespace):
        with contextlib.suppress(Blocked):  # Without kubectl or a context, there is no cluster to turn to.
            Kubectl(None)
            return str(ClusterAddress(named_namespace))
    return url


async def named_runs(finder: RunFinder, name: str) -> Selection:
    """On a cluster, a name alone is first taken for that of an evaluation or a sweep, as kubectl would take it."""
    if (address := ClusterAddress.parse(finder.url)) is None:
        return await finder.named(name)
    key = name.removeprefix(store_in(name) or "").strip("/")
    if not key:
        return await finder.everything()
    if "/" not in key and address.namespace != ALL_NAMESPACES:
        with contextlib.suppress(InputError):
            return await finder.named(f"{address.namespace}/{key}")
    return await finder.named(key)


def store_in(place: str) -> str | None:
    return match[1] if (match := CLUSTER_PLACE.fullmatch(place)) else layout.store_url_in(place)


def namespace_in(name: str) -> str | None:
    """That of NAMESPACE/NAME, unless it could be a path, or that of a status's place."""
    if url := layout.store_url_in(name):
        namespace = name.removeprefix(f"{url}/").split("/")[1]
        is_local = name.startswith(f"{url}/{layout.LOCAL}/")
        return namespace if re.fullmatch(NAMESPACE_NAME, namespace) and not is_local else None
    match = RESOURCE.fullmatch(name)
    is_resource = match and match[1] not in layout.TOP_FOLDERS and not Path(name).exists()
    # A mistyped path to a skill must not be sent to a cluster.
    return match[1] if match and is_resource and not any(Path(match[1]).glob("*/SKILL.md")) else None


def _is_only_on_cluster(url: str, namespace: str) -> bool:
    """Whoever has a way to the store itself goes on using that."""
    if namespace == layout.LOCAL_TENANT:
        return False
    if "://" not in url:
        tops = (layout.RESOURCES, layout.SWEEPS, layout.EVALUATIONS_V1, layout.LEDGER)
        return not any(Path(url, top, namespace).expanduser().is_dir() for top in tops)
    if any(map(os.environ.get, ENDPOINT_VARIABLES)):
        return False
    has_login = Path("~/.aws").expanduser().exists() or any(name.startswith("AWS_") for name in os.environ)
    return url == BUNDLED_STORE or not has_login
