"""The gateway's replicas and the operator's client of them, over HTTP in the test's own event loop."""

import asyncio
import base64
import contextlib
import json
import math
import random

import aiohttp
from aiohttp import web
from aiohttp.test_utils import TestServer

from harness.fakes import MemoryStore
from harness.gateway import ASK, token_request, until
from harness.scripted_model import KEY
from skilltrial.cluster.replicas import Sync
from skilltrial.cluster.tokens import gateway_host_of
from skilltrial.model.models import Model
from skilltrial.util.retry import retry
from skilltrial_gateway import draining, live_models
from skilltrial_gateway.kube_settings import KubeSettings
from skilltrial_gateway.replica import Replica
from skilltrial_gateway.service import GatewayService
from skilltrial_gateway.serving import serving
from skilltrial_operator.clients import replicas
from skilltrial_operator.clients.gateway import RemoteGateway
from skilltrial_operator.clients.replicas import Replicas
from skilltrial_operator.clients.services import Service
from skilltrial_operator.kube.fence import Fence
from skilltrial_operator.pods import spec

STORE_URL = "s3://skilltrial/results"


class ReplicaPod:
    def __init__(self, cluster, store_url=STORE_URL):
        # Replicas have fixed ports, so each needs an address that no other test uses.
        self.address = ".".join(map(str, [127, *random.SystemRandom().choices(range(2, 255), k=3)]))
        self._cluster = cluster
        self.replica = Replica(cluster.store, store_url, cluster.settings, self.address)
        spec = {"containers": [{"ports": [{"name": replicas.TLS_PORT_NAME if self.replica.tls else "trials"}]}]}
        status = {"phase": "Running", "podIP": self.address}
        self.pod = {"metadata": {"uid": self.address}, "spec": spec, "status": status}
        self._serving = contextlib.AsyncExitStack()

    async def start(self):
        await self._serving.enter_async_context(serving(self.replica, self.address, "secret"))
        self._cluster.pods.append(self)
        self.report(is_ready=True)
        return self

    async def stop(self):
        await self._serving.aclose()

    async def evict(self, seconds=3600):
        """Returns when its process has ended."""
        self.pod["metadata"]["deletionTimestamp"] = "2027-01-01T00:00:00Z"
        self.report(is_ready=True)
        await self.replica.drain(seconds)
        await self.stop()
        self._cluster.pods.remove(self)
        self._cluster.events.put_nowait({"type": "DELETED", "object": self.pod})

    def report(self, is_ready):
        self.pod["status"]["conditions"] = [{"type": "Ready", "status": str(is_ready)}]
        self._cluster.events.put_nowait({"type": "MODIFIED", "object": self.pod})

    @property
    def keys(self):
        return {session.key for session in self.replica.service.sessions}


class ReplicaCluster:
    """It is also the Kubernetes API: for the operator as `Kube` and `Pods`, and for the replicas over HTTP."""

    def __init__(self, model_url, monkeypatch):
        monkeypatch.setattr(replicas, "SYNC_SECONDS", 0.02)
        monkeypatch.setattr(replicas, "BUSY_SYNC_SECONDS", 0.02)
        monkeypatch.setattr(draining, "POLL_SECONDS", 0.01)
        monkeypatch.setattr(live_models, "MIN_RELOAD_SECONDS", 0)
        self.store, self.pods, self.trial_pods, self.events = MemoryStore(), [], [], asyncio.Queue()
        price = {"input": 3, "output": 15}
        self.models = {"m": {"model": "m", "baseUrl": f"{model_url}/v1", "apiKeyEnv": "KEY", "price": price}}
        self.keys = {"KEY": {"name": "provider", "key": "key"}}
        self.secrets = {"provider": {"key": KEY}}
        self.operators_models = None  # By default they are the gateway's.
        self.is_api_away = False
        self._operator = contextlib.AsyncExitStack()

    @contextlib.asynccontextmanager
    async def running(self, folder, replicas=2):
        api = web.Application()
        api.router.add_get("/{kind}/{name}", self._get)
        (folder / "token").write_text("token\n")
        async with TestServer(api) as server, aiohttp.ClientSession(server.make_url("/")) as self.http:
            self.settings = KubeSettings(self.http, folder / "token", "gateway")
            try:
                for _ in range(replicas):
                    await self.add_replica()
                await self.restart_operator()
                yield self
            finally:
                await self._operator.aclose()
                await asyncio.gather(*(pod.stop() for pod in self.pods))

    async def add_replica(self, **options):
        return await ReplicaPod(self, **options).start()

    async def add_first_release(self):
        """Its tokens name no address, and it knows no sync."""

        async def not_found(sync: Sync):
            raise web.HTTPNotFound

        pod = ReplicaPod(self)
        pod.replica.sync, pod.replica.service = not_found, GatewayService(self.store, pod.replica.models.routes)
        return await pod.start()

    def add_trial_pod(self, key, token):
        containers = [{"env": [{"name": "SKILLTRIAL_TOKEN", "value": token}]}]
        self.trial_pods.append({"metadata": {"annotations": {spec.KEY: key}}, "spec": {"containers": containers}})

    async def restart_operator(self):
        await self._operator.aclose()
        self.fence = Fence()
        self.fence.open_until(math.inf)
        service = Service("gateway", None, "secret", 90, self.fence)
        self._operator.push_async_callback(service.close)
        self.replicas, self.events = Replicas(service, self, "release/operator", STORE_URL), asyncio.Queue()
        self.gateway = RemoteGateway(self.replicas, self._models_of_operator)
        self._operator.callback(asyncio.create_task(self.gateway.run(self)).cancel)
        await self.gateway.wait("any")

    async def open(self, key, model="m", **terms):
        """A trial whose pod exists and whose agent has started, or a judge."""
        token = await retry(lambda: self.gateway.open(token_request(key, model, **terms)))
        if not terms.get("is_judge"):
            self.add_trial_pod(key, token)
            assert await self.send(token, "POST /trial/start") == 204
        return token

    async def send(self, token, request, document=None, **headers):
        method, path = request.split()
        url, headers = f"http://{gateway_host_of(token)}:8080{path}", headers | {"x-api-key": token}
        async with self.http.request(method, url, json=document, headers=headers) as response:
            await response.read()
            return response.status

    async def call(self, token, text="hi", **headers):
        body = ASK | {"messages": [{"role": "user", "content": text}], "max_tokens": 100}
        return await self.send(token, "POST /v1/chat/completions", body, **headers)

    async def finish(self, key, token):
        assert await self.send(token, "PUT /trial/report", {"status": "ok"}) == 204
        return await self.gateway.close(key, None)

    async def taking_sessions(self, count):
        await until(lambda: sum(replica.takes_sessions for replica in self.replicas.listed) == count)

    def _models_of_operator(self):
        return {name: Model.model_validate(model) for name, model in (self.operators_models or self.models).items()}

    async def _get(self, request):
        assert request.headers["Authorization"] == "Bearer token"
        if self.is_api_away:
            return web.Response(status=503, text="no upstream")
        if request.path == "/configmaps/gateway":
            return web.json_response(
                {"data": {"settings.json": json.dumps({"models": self.models, "keys": self.keys})}}
            )
        if (data := self.secrets.get(request.match_info["name"])) is None:
            return web.json_response({"kind": "Status", "reason": "NotFound"}, status=404)
        return web.json_response(
            {"data": {key: base64.b64encode(text.encode()).decode() for key, text in data.items()}}
        )

    async def read_pod(self, namespace, name):
        return {"metadata": {"labels": {"app.kubernetes.io/instance": "release"}}}

    async def list_pods(self, namespace, selector):
        return {"metadata": {"resourceVersion": "1"}, "items": [each.pod for each in self.pods]}

    async def watch_pods(self, namespace, selector, version):
        events = self.events
        while True:
            yield await events.get()

    async def list(self):
        return {"items": self.trial_pods}
