"""The calls that the gateway and the records service make to the Kubernetes API from their pods."""

import contextlib
import ssl

import aiohttp
import pytest
import trustme
from aiohttp import web
from aiohttp.test_utils import TestServer

from skilltrial.cluster import kubernetes_api
from skilltrial.errors import Unavailable
from skilltrial_gateway import kube_settings
from skilltrial_records import kube

PATH = "/api/v1/namespaces/release/configmaps/gateway"


@contextlib.asynccontextmanager
async def as_gateway():
    async with contextlib.aclosing(kube_settings.KubeSettings.in_cluster("gateway")) as settings:
        yield settings.document


@contextlib.asynccontextmanager
async def as_records_service():
    async with aiohttp.ClientSession() as session:
        client = kube.Kube(session)

        async def document():
            return (await client.call("GET", PATH))["data"]["settings.json"]

        yield document


@pytest.fixture(params=[as_gateway, as_records_service])
def client(request):
    return request.param


@pytest.fixture
def account(tmp_path, monkeypatch):
    (tmp_path / "namespace").write_text("release")
    (tmp_path / "token").write_text("first")
    for module in (kubernetes_api, kube_settings):
        monkeypatch.setattr(module, "SERVICE_ACCOUNT", tmp_path)
    for module in (kube, kube_settings):
        monkeypatch.setattr(module, "TOKEN_FILE", tmp_path / "token")
    return tmp_path


@contextlib.asynccontextmanager
async def echoing_api(account, monkeypatch):
    """Its one ConfigMap holds the Authorization header of the request."""

    async def echo(request):
        return web.json_response({"data": {"settings.json": request.headers["Authorization"]}})

    authority, tls = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(tls)
    authority.cert_pem.write_to_path(account / "ca.crt")
    application = web.Application()
    application.router.add_get(PATH, echo)
    server = TestServer(application)
    await server.start_server(ssl=tls)
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", server.host)
    monkeypatch.setenv("KUBERNETES_SERVICE_PORT", str(server.port))
    try:
        yield
    finally:
        await server.close()


async def test_a_renewed_token_is_sent_with_the_next_request(client, account, monkeypatch):
    async with echoing_api(account, monkeypatch), client() as document:
        assert await document() == "Bearer first"
        (account / "token").write_text("renewed\n")
        assert await document() == "Bearer renewed"


async def test_a_server_of_another_authority_is_not_trusted(client, account, monkeypatch):
    async with echoing_api(account, monkeypatch):
        trustme.CA().cert_pem.write_to_path(account / "ca.crt")
        async with client() as document:
            with pytest.raises(Unavailable, match="CERTIFICATE_VERIFY_FAILED"):
                await document()
