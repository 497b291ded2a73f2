"""Fills the Secret by which the services know each other: internal_secret.py NAMESPACE NAME KEY...

A chart that is only rendered, as by Argo CD, cannot read the Secret. It leaves it empty so as not to replace it.
"""

import base64
import secrets
import sys

from skilltrial.cluster.installation import run_service
from skilltrial.util.retry import retry
from skilltrial_operator.kube.api import Kube, in_cluster_client

RANDOM_BYTES = 20  # S3 servers take keys of up to 40 characters.


class Secrets(Kube):
    async def fill(self, namespace: str, name: str, keys: list[str]) -> None:
        """Raises Unavailable if another has written it meanwhile."""
        path = f"/api/v1/namespaces/{namespace}/secrets/{name}"
        secret = await self._call("GET", path) or {}
        present = secret.get("data", {})
        if new := {key: _random_value() for key in keys if key not in present}:
            await self._call("PUT", path, secret | {"data": present | new})


def _random_value() -> str:
    return base64.b64encode(secrets.token_hex(RANDOM_BYTES).encode()).decode()


async def main(namespace: str, name: str, *keys: str) -> None:
    async with in_cluster_client() as api:
        await retry(lambda: Secrets(api, [], None).fill(namespace, name, list(keys)))


if __name__ == "__main__":
    run_service(main(*sys.argv[1:]))
