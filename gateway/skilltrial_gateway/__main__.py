"""Serves one replica of the gateway on a cluster."""

import asyncio
import contextlib
import os
import signal

from skilltrial.cluster.installation import run_service
from skilltrial.store import open_store
from skilltrial.util.retry import retry
from skilltrial_gateway.kube_settings import KubeSettings
from skilltrial_gateway.replica import Replica
from skilltrial_gateway.serving import serving


async def serve() -> None:
    """It reads none of the operator's settings, so that no mistake in those can keep a replica from starting."""
    store_url, address = os.environ["SKILLTRIAL_STORE_URL"], os.environ["SKILLTRIAL_ADDRESS"]
    drain_seconds = float(os.environ["SKILLTRIAL_DRAIN_SECONDS"])
    store = await retry(lambda: open_store(store_url))
    async with contextlib.aclosing(KubeSettings.in_cluster(os.environ["SKILLTRIAL_MODELS"])) as settings:
        replica = Replica(store, store_url, settings, address)
        async with serving(replica, address, os.environ["SKILLTRIAL_SECRET"]):
            stopping = asyncio.Event()
            asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, stopping.set)
            await stopping.wait()
            await replica.drain(drain_seconds)


if __name__ == "__main__":
    run_service(serve())
