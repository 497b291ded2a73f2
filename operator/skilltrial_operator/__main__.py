"""Wires the operator together and runs it under kopf."""

import asyncio
import contextlib
import itertools
import os
from typing import Any

import kopf
import prometheus_client
from kubernetes.aio import client, config

from skilltrial.cluster.installation import CONTEXT_PORT, load_installation, run_service
from skilltrial.cluster.kinds import EVALUATION, GROUP, SWEEP, VERSION
from skilltrial.engine.scheduler import Engine
from skilltrial.store import open_store
from skilltrial.util.retry import retry
from skilltrial_operator.bookkeeping.bookkeeper import Bookkeeper
from skilltrial_operator.builds.contexts import ContextServer
from skilltrial_operator.builds.jobs import BuildJobs
from skilltrial_operator.clients.completions import RemoteCompletions
from skilltrial_operator.clients.gateway import RemoteGateway
from skilltrial_operator.clients.ray_judge import RayJudge
from skilltrial_operator.clients.replicas import Replicas
from skilltrial_operator.clients.services import Service
from skilltrial_operator.context import Context
from skilltrial_operator.controller import Controller
from skilltrial_operator.kube.api import Kube
from skilltrial_operator.kube.fence import Fence
from skilltrial_operator.kube.lease import Lease
from skilltrial_operator.metrics import Metrics
from skilltrial_operator.pods.sandbox import Pods

METRICS_PORT = 9090
LIVENESS = "http://0.0.0.0:8081/healthz"


def handlers(controller: Controller, lease: Lease) -> kopf.OperatorRegistry:
    """Event handlers only: kopf's other kinds write annotations and finalizers, and the store is the only state."""
    registry = kopf.OperatorRegistry()
    kopf.on.login(registry=registry)(kopf.login_with_service_account)

    @kopf.on.startup(registry=registry)
    async def configure(settings: kopf.OperatorSettings, **_: Any) -> None:
        settings.posting.enabled = False
        settings.scanning.disabled = True  # It would need the right to watch every CRD.
        settings.networking.error_backoffs = itertools.repeat(3)  # By default it gives up within a minute.
        settings.watching.server_timeout = 300
        settings.watching.client_timeout = 330

    @kopf.on.event(GROUP, VERSION, SWEEP.plural, registry=registry)
    @kopf.on.event(GROUP, VERSION, EVALUATION.plural, registry=registry)
    async def on_event(event: kopf.RawEvent, **_: Any) -> None:
        if lease.is_ours.is_set():  # On taking over, it lists everything.
            await controller.handle(dict(event["object"]), is_deleted=event["type"] == "DELETED")

    return registry


async def operate() -> None:
    installation = load_installation()
    config.load_incluster_config()
    store = await retry(lambda: open_store(installation.store))
    fence = Fence()
    control = Service("gateway", None, os.environ["SKILLTRIAL_SECRET"], 90, fence)
    judge = Service("judge", installation.judge_url, os.environ["SKILLTRIAL_JUDGE_SECRET"], 3600, fence)
    async with client.ApiClient() as api, contextlib.AsyncExitStack() as stack, asyncio.TaskGroup() as tasks:
        stack.push_async_callback(control.close)
        stack.push_async_callback(judge.close)
        pods = Pods(Kube(api, installation.watch_namespaces, fence), installation)
        lease = Lease(await stack.enter_async_context(client.ApiClient()), pods.namespace, fence)
        stack.push_async_callback(lease.hand_over)
        replicas = Replicas(control, pods.kube, os.environ["SKILLTRIAL_POD"], installation.store)
        gateway = RemoteGateway(replicas, lambda: installation.models)
        engine = Engine(store, gateway, RayJudge(judge), installation.concurrency)
        completions = RemoteCompletions()
        jobs = None
        if builds := installation.builds:
            contexts = ContextServer(store, builds.context_url, os.environ["SKILLTRIAL_SECRET"])
            await stack.enter_async_context(contexts.serving(None, CONTEXT_PORT))
            jobs = BuildJobs(pods.kube, builds, contexts)
        context = Context.of(installation, engine, pods, judge, completions.call, os.environ["SKILLTRIAL_POD"], jobs)
        stack.push_async_callback(context.namespaces.ledgers.close)
        controller, bookkeeper = Controller(context), Bookkeeper(context, os.environ.get("SKILLTRIAL_STORE_CAPACITY"))

        async def lead() -> None:
            await lease.is_ours.wait()
            prometheus_client.REGISTRY.register(Metrics(controller, engine.cluster, context.namespaces.scopes))
            prometheus_client.REGISTRY.register(bookkeeper)
            await bookkeeper.start()
            await asyncio.gather(pods.watch(), gateway.run(pods), controller.run(), bookkeeper.run())

        prometheus_client.start_http_server(METRICS_PORT)
        background = [tasks.create_task(lease.keep()), tasks.create_task(lead())]
        # Trials are left running on exit: the next operator adopts their pods.
        await kopf.operator(
            registry=handlers(controller, lease),
            standalone=True,
            clusterwide=not installation.watch_namespaces,
            namespaces=installation.watch_namespaces,
            liveness_endpoint=LIVENESS,
        )
        for task in background:
            task.cancel()


if __name__ == "__main__":
    run_service(operate())
