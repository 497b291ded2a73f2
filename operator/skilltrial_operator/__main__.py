"""Wires the operator together and runs it under kopf."""

import asyncio
import contextlib
import os

import prometheus_client

from skilltrial.cluster.installation import CONTEXT_PORT, load_installation, run_service
from skilltrial.engine.scheduler import Engine
from skilltrial.store import open_store
from skilltrial.util.retry import retry
from skilltrial_operator.bookkeeping.bookkeeper import Bookkeeper
from skilltrial_operator.builds.contexts import ContextServer
from skilltrial_operator.builds.jobs import BuildJobs
from skilltrial_operator.clients.completions import call_model
from skilltrial_operator.clients.gateway import RemoteGateway
from skilltrial_operator.clients.ray_judge import RayJudge
from skilltrial_operator.clients.replicas import Replicas
from skilltrial_operator.clients.services import Service
from skilltrial_operator.context import Context
from skilltrial_operator.controller import Controller
from skilltrial_operator.kube.api import Kube, in_cluster_client
from skilltrial_operator.kube.fence import Fence
from skilltrial_operator.kube.lease import CALL_SECONDS, Lease
from skilltrial_operator.metrics import Metrics
from skilltrial_operator.pods.sandbox import Pods
from skilltrial_operator.records_api import remove_while_unavailable
from skilltrial_operator.watching import after_each_outage, watching_resources

METRICS_PORT = 9090
JUDGING_SECONDS = 15  # An operator that is told to stop waits so long for the judge, and admits trials meanwhile.


async def operate() -> None:
    installation = load_installation()
    store = await retry(lambda: open_store(installation.store))
    fence = Fence()
    control = Service("gateway", None, os.environ["SKILLTRIAL_SECRET"], 90, fence)
    judge = Service("judge", installation.judge_url, os.environ["SKILLTRIAL_JUDGE_SECRET"], 3600, fence)
    async with in_cluster_client() as api, contextlib.AsyncExitStack() as stack, asyncio.TaskGroup() as tasks:
        stack.push_async_callback(control.close)
        stack.push_async_callback(judge.close)
        pods = Pods(Kube(api, installation.watch_namespaces, fence), installation)
        lease_api = await stack.enter_async_context(in_cluster_client())
        lease = Lease(Kube(lease_api, [], None, CALL_SECONDS), pods.namespace, fence)
        stack.push_async_callback(lease.hand_over)
        replicas = Replicas(control, pods.kube, os.environ["SKILLTRIAL_POD"], installation.store)
        gateway, ray_judge = RemoteGateway(replicas, lambda: context.settings.current.models), RayJudge(judge)
        engine = Engine(store, gateway, ray_judge, installation.concurrency)
        jobs = None
        if builds := installation.builds:
            contexts = ContextServer(store, builds.context_url, os.environ["SKILLTRIAL_SECRET"])
            await stack.enter_async_context(contexts.serving(None, CONTEXT_PORT))
            jobs = BuildJobs(pods.kube, builds, contexts)
        own_pod, config_map = os.environ["SKILLTRIAL_POD"], os.environ["SKILLTRIAL_SETTINGS"]
        context: Context = Context.of(installation, engine, pods, judge, call_model, own_pod, jobs, config_map)
        stack.push_async_callback(context.namespaces.ledgers.close)
        controller, bookkeeper = Controller(context), Bookkeeper(context, os.environ.get("SKILLTRIAL_STORE_CAPACITY"))

        async def lead() -> None:
            await lease.is_ours.wait()
            prometheus_client.REGISTRY.register(Metrics(controller, engine.cluster, context.namespaces.scopes))
            prometheus_client.REGISTRY.register(bookkeeper)
            pods.owner = lease.as_owner
            await context.settings.reload()
            await bookkeeper.start()
            following = context.settings.follow(lambda: gateway.revision, controller.apply_settings)
            watching = after_each_outage(lease, pods, controller)
            await asyncio.gather(following, watching, gateway.run(pods), controller.run(), bookkeeper.run())

        prometheus_client.start_http_server(METRICS_PORT)
        background = [tasks.create_task(lease.keep()), tasks.create_task(lead())]
        background.append(tasks.create_task(remove_while_unavailable(pods.kube, installation.records_api)))
        async with watching_resources(controller, lease, installation.watch_namespaces) as stopping:
            await stopping.wait()
            controller.takes_new_resources = False
            await ray_judge.drain(JUDGING_SECONDS if lease.is_ours.is_set() else 0)
            for task in background:
                task.cancel()
            await lease.hand_over()  # Trials are left running: the next operator adopts their pods.


if __name__ == "__main__":
    run_service(operate())
