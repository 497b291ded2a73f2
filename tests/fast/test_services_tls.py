"""TLS between the operator, the judge and the gateway's replicas."""

import asyncio

import pytest
import trustme

from harness.gateway import ASK, until
from harness.replicas import ReplicaCluster
from skilltrial.cluster import tls
from skilltrial.cluster.tokens import gateway_host_of
from skilltrial.errors import InputError
from skilltrial_operator.clients.completions import call_model

AUTHORITY = trustme.CA()


@pytest.fixture
def cluster(model, monkeypatch):
    return ReplicaCluster(model.url, monkeypatch)


@pytest.fixture
def switch_on(tmp_path, monkeypatch):
    def write(authority=AUTHORITY, name="skilltrial", trusted=AUTHORITY):
        issued = authority.issue_cert(name)
        for file, pem in {"tls.crt": issued.cert_chain_pems[0], "tls.key": issued.private_key_pem}.items():
            pem.write_to_path(tmp_path / file)
        trusted.cert_pem.write_to_path(tmp_path / "ca.crt")
        monkeypatch.setenv("SKILLTRIAL_TLS", str(tmp_path))

    return write


async def call_as_a_service(token):
    status, _ = await call_model("chat", token, ASK)
    return status


async def test_it_can_be_switched_on_and_off_while_sessions_are_open(cluster, tmp_path, switch_on, monkeypatch):
    async with cluster.running(tmp_path, replicas=1):
        tokens = {"plain": await cluster.open("plain", is_judge=True)}
        switch_on()
        secured = await cluster.add_replica()
        await cluster.taking_sessions(2)
        tokens["secured"] = await cluster.open("secured", is_judge=True)
        assert gateway_host_of(tokens["secured"]) == secured.address
        assert [await call_as_a_service(token) for token in tokens.values()] == [200, 200]
        assert await cluster.call(tokens["secured"]) == 200  # as a trial does
        monkeypatch.delenv("SKILLTRIAL_TLS")
        await cluster.restart_operator()
        assert [await call_as_a_service(token) for token in tokens.values()] == [200, 200]
        assert [(await cluster.gateway.close(key, None)).usage.calls for key in tokens] == [2, 3]


@pytest.mark.parametrize("wrong", [{"authority": trustme.CA()}, {"name": "other"}], ids=["authority", "name"])
async def test_nothing_is_sent_under_a_wrong_certificate_and_a_renewed_one_needs_no_restart(
    cluster, tmp_path, model, switch_on, wrong
):
    switch_on()
    async with cluster.running(tmp_path, replicas=1):
        token = await cluster.open("judge", is_judge=True)
        switch_on(**wrong)
        await cluster.restart_operator()
        assert "certificate verify failed" in cluster.replicas.problem
        assert (await call_as_a_service(token), model.requests) == (503, [])
        switch_on(authority=(later := trustme.CA()), trusted=later)
        await until(lambda: cluster.replicas.listed[0].takes_sessions)
        assert await call_as_a_service(token) == 200


async def test_the_control_port_speaks_nothing_else(cluster, tmp_path, switch_on):
    switch_on()
    async with cluster.running(tmp_path, replicas=1):
        reader, writer = await asyncio.open_connection(cluster.pods[0].address, 8082)
        writer.write(b"POST /price HTTP/1.0\r\n\r\n")
        assert not (await reader.read()).startswith(b"HTTP")
        writer.close()


@pytest.mark.parametrize(
    ("file", "use"), [("tls.key", tls.server_context), ("tls.crt", tls.server_context), ("ca.crt", tls.client_options)]
)
def test_a_bad_secret_is_named(tmp_path, switch_on, file, use):
    switch_on()
    (tmp_path / file).write_text("")
    with pytest.raises(InputError, match=f"tls.secretName: .*{file}"):
        use()
    (tmp_path / file).unlink()
    with pytest.raises(InputError, match=f"tls.secretName: cannot read .*{file}"):
        use()
