"""Runs the viewer. It reads through the aggregated API, as any other client does."""

import asyncio
import contextlib
import threading

import aiohttp

from skilltrial.checks.secret_rules import scanner
from skilltrial.cluster.installation import run_service
from skilltrial.cluster.tls import server_context
from skilltrial.store.cluster.client import RecordsClient
from skilltrial_records.kube import Kube
from skilltrial_records.rights import Authorizer
from skilltrial_records.serving import HEALTH_PORT, UNLISTING_SECONDS, health, listening, stop_signal
from skilltrial_records.settings import ViewerSettings, load_settings
from skilltrial_records.viewer.sign_in import SignInProxy
from skilltrial_records.viewer.site import Site

PORT = 8080


async def serve() -> None:
    settings, stopped = load_settings(ViewerSettings), stop_signal()
    threading.Thread(target=scanner, daemon=True).start()  # The first transcript would otherwise wait for its rules.
    async with aiohttp.ClientSession() as session, contextlib.AsyncExitStack() as stack:
        kube = Kube(session)
        site = Site(
            SignInProxy(settings),
            Authorizer(kube),
            lambda namespace: RecordsClient(kube.get, settings.group, namespace).store(),
            settings.watch_namespaces,
        )
        await stack.enter_async_context(listening(site.application(), PORT, server_context()))
        await stack.enter_async_context(listening(health(lambda: True), HEALTH_PORT))
        await stopped.wait()
        await asyncio.sleep(UNLISTING_SECONDS)


if __name__ == "__main__":
    run_service(serve())
