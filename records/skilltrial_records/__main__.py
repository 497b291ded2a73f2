"""Runs the records service, which is an aggregated API."""

import asyncio
import contextlib
import os

import aiohttp

from skilltrial.cluster.installation import run_service
from skilltrial.store import open_store
from skilltrial_records.kube import Kube
from skilltrial_records.permitted import RecordsByRights
from skilltrial_records.rights import Authorizer
from skilltrial_records.service import AggregatedApi
from skilltrial_records.serving import HEALTH_PORT, UNLISTING_SECONDS, health, listening, stop_signal
from skilltrial_records.settings import Settings, load_settings

API_PORT = 10250  # Managed clusters let their API server reach this port of a pod, and few others.


async def serve() -> None:
    settings, stopped = load_settings(Settings), stop_signal()
    records = RecordsByRights(await open_store(settings.store, only_reads=True), settings.watch_namespaces)
    async with aiohttp.ClientSession() as session, contextlib.AsyncExitStack() as stack, asyncio.TaskGroup() as tasks:
        authorizer = Authorizer(kube := Kube(session))
        api = AggregatedApi(kube, settings, records, authorizer)
        stack.push_async_callback(api.close)
        await stack.enter_async_context(listening(health(api.has_started.is_set), HEALTH_PORT))
        running = tasks.create_task(api.run(None, API_PORT))
        await stopped.wait()
        running.cancel()
        await api.withdraw(os.environ["POD_NAME"])
        await asyncio.sleep(UNLISTING_SECONDS)


if __name__ == "__main__":
    run_service(serve())
