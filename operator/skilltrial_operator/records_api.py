"""While an APIService is unavailable, no namespace of the cluster can be deleted.

The records service removes its own when it stops. This removes it after the service has died without warning.
"""

import asyncio
import contextlib
import logging

from skilltrial.cluster.kubernetes_api import condition_of
from skilltrial.errors import Blocked, Unavailable
from skilltrial_operator.kube.api import Kube

LOOK_SECONDS, LOOKS = 15, 4
log = logging.getLogger(__name__)


async def remove_while_unavailable(kube: Kube, name: str | None) -> None:
    """The service registers again as soon as it is back."""
    if not name:
        return
    failed_looks = 0
    while True:
        await asyncio.sleep(LOOK_SECONDS)
        with contextlib.suppress(Blocked, Unavailable):
            cause = condition_of(await kube.read_api_service(name) or {}, "Available", "False")
            failed_looks = failed_looks + 1 if cause else 0
            if cause and failed_looks >= LOOKS:
                await kube.delete_api_service(name)
                failed_looks = 0
                log.warning("removed the APIService %s, which was unavailable: %s", name, cause.get("message"))
