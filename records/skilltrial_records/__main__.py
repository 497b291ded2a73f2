"""Runs the records service: the aggregated API, and the viewer if the chart asks for it."""

import asyncio
import contextlib
import os
import signal

import aiohttp
from aiohttp import web

from skilltrial.cluster.installation import run_service
from skilltrial.store import open_store
from skilltrial_records.kube import Kube
from skilltrial_records.permitted import RecordsByRights
from skilltrial_records.rights import Authorizer
from skilltrial_records.service import SHUTDOWN_SECONDS, AggregatedApi
from skilltrial_records.settings import load_settings

API_PORT = 10250  # Managed clusters let their API server reach this port of a pod, and few others.
VIEWER_PORT, HEALTH_PORT = 8080, 8081
UNLISTING_SECONDS = 3  # Requests still come for a moment after the pod is told to stop.


def health(has_started: asyncio.Event) -> web.Application:
    async def answer(_: web.Request) -> web.Response:
        return web.Response(status=200 if has_started.is_set() else 503)

    application = web.Application()
    application.router.add_get("/healthz", answer)
    return application


async def serve() -> None:
    settings, stopped = load_settings(), asyncio.Event()
    asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, stopped.set)
    records = RecordsByRights(await open_store(settings.store, only_reads=True), settings.watch_namespaces)
    async with aiohttp.ClientSession() as session, contextlib.AsyncExitStack() as stack, asyncio.TaskGroup() as tasks:
        authorizer = Authorizer(kube := Kube(session))
        api = AggregatedApi(kube, settings, records, authorizer)
        stack.push_async_callback(api.close)
        applications = {HEALTH_PORT: health(api.has_started)}
        for port, application in applications.items():
            runner = web.AppRunner(application, access_log=None, shutdown_timeout=SHUTDOWN_SECONDS)
            await runner.setup()
            stack.push_async_callback(runner.cleanup)
            await web.TCPSite(runner, None, port).start()
        running = tasks.create_task(api.run(None, API_PORT))
        await stopped.wait()
        running.cancel()
        await api.withdraw(os.environ["POD_NAME"])
        await asyncio.sleep(UNLISTING_SECONDS)


if __name__ == "__main__":
    run_service(serve())
