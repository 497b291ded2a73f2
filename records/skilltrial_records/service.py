"""Keeps the aggregated API listening and registered, whatever changes in the cluster."""

import asyncio
import contextlib
import logging

from aiohttp import web

from skilltrial.errors import Blocked, Unavailable
from skilltrial_records.api import RecordsApi
from skilltrial_records.certificate import Certificate, shared_certificate
from skilltrial_records.front_proxy import FrontProxy
from skilltrial_records.kube import Kube
from skilltrial_records.permitted import RecordsByRights
from skilltrial_records.registration import Registration
from skilltrial_records.rights import Authorizer, User
from skilltrial_records.serving import SHUTDOWN_SECONDS
from skilltrial_records.settings import Settings

CHECK_SECONDS, RETRY_SECONDS = 10, 1
log = logging.getLogger(__name__)


class AggregatedApi:
    def __init__(self, kube: Kube, settings: Settings, records: RecordsByRights, authorizer: Authorizer) -> None:
        self._kube, self._settings, self._registration = kube, settings, Registration(kube, settings)
        application = RecordsApi(settings.group, records, authorizer, self._user_of).application()
        self._runner = web.AppRunner(application, access_log=None, shutdown_timeout=SHUTDOWN_SECONDS)
        self._site: web.TCPSite | None = None
        self._front_proxy: FrontProxy | None = None
        self._certificate: Certificate | None = None
        # It is set even if the cluster withholds something, since that must not hold up the rest of the release.
        self.has_started = asyncio.Event()

    async def run(self, host: str | None, port: int) -> None:
        await self._runner.setup()
        last_cause = None
        while True:
            pause, cause = CHECK_SECONDS, None
            try:
                await self._registration.keep(await self._listen(host, port))
                self.has_started.set()
            except Blocked as error:
                cause = str(error)
                self.has_started.set()
            except Unavailable as error:
                pause, cause = RETRY_SECONDS, str(error)
            if cause and cause != last_cause:
                log.warning("teams may be unable to read their records (see docs/evidence.md): %s", cause)
            last_cause = cause
            await asyncio.sleep(pause)

    async def withdraw(self, own_pod: str) -> None:
        with contextlib.suppress(Blocked, Unavailable):
            await self._registration.withdraw_if_last(own_pod)

    async def close(self) -> None:
        await self._runner.cleanup()

    async def _listen(self, host: str | None, port: int) -> Certificate:
        """It listens anew when its certificate or the front proxy's authority has changed."""
        front_proxy = await FrontProxy.read(self._kube)
        certificate = await shared_certificate(self._kube, self._settings)
        if (front_proxy, certificate) != (self._front_proxy, self._certificate):
            front_proxy.require_its_certificate(tls := certificate.server_context())
            if self._site:
                await self._site.stop()
            self._front_proxy, self._certificate = front_proxy, certificate
            self._site = web.TCPSite(self._runner, host, port, ssl_context=tls)
            await self._site.start()
        return certificate

    def _user_of(self, request: web.Request) -> User | None:
        return self._front_proxy.user_of(request) if self._front_proxy else None
