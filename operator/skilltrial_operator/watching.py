"""Keeps the watches on resources and pods going, whatever the API server does."""

import asyncio
import contextlib
import itertools
import logging
import signal
from collections.abc import AsyncIterator
from typing import Any

import kopf

from skilltrial.cluster.kinds import EVALUATION, GROUP, SWEEP, VERSION
from skilltrial_operator.controller import Controller
from skilltrial_operator.kube.lease import Lease
from skilltrial_operator.pods.sandbox import Pods

LIVENESS = "http://0.0.0.0:8081/healthz"
RETRY_SECONDS = 2
log = logging.getLogger(__name__)


@contextlib.asynccontextmanager
async def watching_resources(
    controller: Controller, lease: Lease, namespaces: list[str]
) -> AsyncIterator[asyncio.Event]:
    """Gives an event that is set when the process is told to stop."""
    stopping = asyncio.Event()
    watching = asyncio.create_task(_run_kopf(_handlers(controller, lease), namespaces, stopping))
    watching.add_done_callback(lambda _: stopping.set())
    try:
        yield stopping
    finally:
        watching.cancel()
        with contextlib.suppress(asyncio.CancelledError):
            await watching


async def after_each_outage(lease: Lease, pods: Pods, controller: Controller) -> None:
    """Watches the pods, and lists everything again once the API server is back. An old watch may only be silent."""
    while True:
        async with asyncio.TaskGroup() as tasks:
            watching = tasks.create_task(pods.watch())
            await lease.regained.wait()
            lease.regained.clear()
            watching.cancel()
        controller.resync_soon()


async def _run_kopf(registry: kopf.OperatorRegistry, namespaces: list[str], stopping: asyncio.Event) -> None:
    """`kopf.operator` is not used. It ends at a watch's error, and at a signal it cancels every task of the process."""
    while True:
        tasks = await kopf.spawn_tasks(
            registry=registry,
            standalone=True,
            clusterwide=not namespaces,
            namespaces=namespaces,
            liveness_endpoint=LIVENESS,
        )
        for number in (signal.SIGINT, signal.SIGTERM):  # These replace kopf's handlers.
            asyncio.get_running_loop().add_signal_handler(number, stopping.set)
        try:
            await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)
        log.warning("the watch on resources has ended, and starts again")
        await asyncio.sleep(RETRY_SECONDS)


def _handlers(controller: Controller, lease: Lease) -> kopf.OperatorRegistry:
    """Event handlers only: kopf's other kinds write annotations and finalizers, and the store is the only state."""
    registry = kopf.OperatorRegistry()
    kopf.on.login(registry=registry)(kopf.login_with_service_account)

    @kopf.on.startup(registry=registry)
    async def configure(settings: kopf.OperatorSettings, **_: Any) -> None:
        settings.posting.enabled = False
        settings.scanning.disabled = True  # It would need the right to watch every CRD.
        settings.process.ultimate_exiting_timeout = None  # It would kill the process some minutes after a restart.
        settings.networking.error_backoffs = itertools.repeat(RETRY_SECONDS)  # By default it gives up within a minute.
        settings.networking.connect_timeout = 5
        settings.watching.server_timeout = 300
        settings.watching.client_timeout = 330

    @kopf.on.event(GROUP, VERSION, SWEEP.plural, registry=registry)
    @kopf.on.event(GROUP, VERSION, EVALUATION.plural, registry=registry)
    async def on_event(event: kopf.RawEvent, **_: Any) -> None:
        if lease.is_ours.is_set():  # On taking over, it lists everything.
            await controller.handle(dict(event["object"]), is_deleted=event["type"] == "DELETED")

    return registry
