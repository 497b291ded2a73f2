"""Named hosts from real sandboxes. Every server is the test's own, on loopback, and the resolver is replaced."""

import ipaddress
import shutil
import socket
import ssl
from collections import Counter
from pathlib import Path

import pytest
import trustme
from aiohttp import web

import skilltrial
from harness import podman
from harness.clis import EACH_CLI
from harness.in_process import command
from harness.local import serving
from harness.skills import KNOWS_FACT, cases, harbor_task, manifest, write_files
from harness.tools import environment
from harness.viewing import StaticReport, only_result
from skilltrial_gateway import destinations

pytestmark = pytest.mark.usefixtures("resolver")


@pytest.fixture
def resolver(monkeypatch):
    async def resolve(name):
        if name not in ("localhost", "api.test"):
            raise socket.gaierror(socket.EAI_NONAME, "Name or service not known")
        return [ipaddress.ip_address("127.0.0.1")]

    monkeypatch.setattr(destinations, "resolve", resolve)


def mock_api(paths):
    async def answer(request):
        paths.append(request.path)
        return web.Response(text="4711", content_type="text/html")

    application = web.Application()
    application.router.add_get("/{path:.*}", answer)
    return application


@pytest.fixture
def port():
    with serving(mock_api([])) as url:
        yield url.rpartition(":")[2]


def fetch(url):
    return f"""python3 -c 'import urllib.request as r; print(r.urlopen("{url}").read().decode())'"""


def uses(result):
    return [(use.by, use.host, use.outcome, use.with_, use.without) for use in result.details.hosts]


def test_a_skill_calls_a_mock_on_this_machine_only_once_the_user_allows_it(options, make_skill, port):
    host = f"localhost:{port}"
    files = {"scripts/code.sh": fetch(f"http://{host}/"), "evals/config.yml": f"hosts: ['{host}']"}
    skill = make_skill(cases(1), files=files)
    options["agent"] = "command:sh $SKILLTRIAL_SKILLS/*/scripts/code.sh; true"

    (asked,) = skilltrial.evaluate(skill, **options).results
    assert (asked.score.with_, uses(asked)) == (0, [])
    assert f"--allow-host {host}" in asked.problems[0]

    granted = skilltrial.evaluate(skill, **options, allow_host=host)
    assert (granted.results[0].score.with_, granted.results[0].score.without) == (1, 0)
    assert uses(granted.results[0]) == [("agent", host, "connected", 1, 0)]
    assert granted.changes == {"demo": ["the allowed hosts"]}
    assert skilltrial.evaluate(skill, **options, allow_host=[host.upper(), host]).trials.ran == 0
    assert f"The agent's connections to {host}: 0 -> 1 connected" in only_result(StaticReport())["remarks"]


def test_the_usual_clients_reach_a_host_from_both_arms_and_no_other(options, make_skill):
    authority, tls, paths = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH), []
    authority.issue_cert("api.test").configure_cert(tls)
    node = Path(shutil.which("node", path=environment()["PATH"])).resolve().parent
    with serving(mock_api(paths), tls=tls) as secure, serving(mock_api(paths)) as plain:
        hosts = [f"api.test:{url.rpartition(':')[2]}" for url in (secure, plain)]
        script = f"""
            export PATH=$PATH:{node} CA=$PWD/ca.pem
            export SSL_CERT_FILE=$CA CURL_CA_BUNDLE=$CA NODE_EXTRA_CA_CERTS=$CA GIT_SSL_CAINFO=$CA
            for url in https://{hosts[0]} http://{hosts[1]}; do
                curl -s $url/curl
                git ls-remote $url/git
                python3 -c 'import sys, urllib.request as r; r.urlopen(sys.argv[1])' $url/urllib
                node -e 'fetch(process.argv[1]).then(reply => reply.text())' $url/fetch
            done
            npm view --no-update-notifier --fetch-retries=0 --cafile $CA --registry https://{hosts[0]} npm
            python3 -m pip --isolated --disable-pip-version-check index versions --cert $CA -i https://{hosts[0]} pip
            curl -s https://other.test/"""
        skill = make_skill(cases(1, files=[{"path": "ca.pem", "content": authority.cert_pem.bytes().decode()}]))
        mounts = [] if node.is_relative_to("/usr") else [node.parent]
        options |= {"agent": f"command:{script}\ntrue", "allow_host": hosts, "mount": mounts}
        (result,) = skilltrial.evaluate(skill, **options).results
    clients = [path.split("/")[1] for path in paths if not path.endswith("HEAD")]
    assert Counter(clients) == {"curl": 4, "git": 4, "urllib": 4, "fetch": 4, "npm": 2, "pip": 2}
    assert uses(result)[2:] == [("agent", "other.test:443", "refused", 1, 1)]


def test_graders_alone_can_be_given_a_host_and_that_runs_no_agent_again(options, tmp_path, port):
    host = f"api.test:{port}"
    test = f"{fetch(f'http://{host}/')} && reward=1; echo ${{reward:-0}} > /logs/verifier/reward.txt"
    skill = write_files(
        tmp_path / "demo", harbor_task() | {"SKILL.md": manifest(), "evals/harbor/write/tests/test.sh": test}
    )
    options |= {"agent": f"command:{fetch(f'http://{host}/')}; true", "image": "default", "allow_host": "other.test"}
    (refused,) = skilltrial.evaluate(skill, **options).results
    assert (refused.score.with_, uses(refused)) == (0, [(by, host, "refused", 1, 1) for by in ("agent", "grader")])
    executions = sorted(tmp_path.glob("**/executions/*.json"))

    (granted,) = skilltrial.evaluate(skill, **options, allow_grader_host=host).results
    assert granted.score.with_ == 1
    assert uses(granted) == [("grader", host, "connected", 1, 1), ("agent", host, "refused", 1, 1)]
    assert sorted(tmp_path.glob("**/executions/*.json")) == executions

    regraded = command("regrade", "--json", skill).result  # A stored plan grants nothing.
    assert regraded["score"]["with"] == 0


@pytest.mark.parametrize("agent", EACH_CLI)
def test_only_a_clis_tools_use_the_proxy(options, make_skill, port, agent):
    host = f"api.test:{port}"
    prompt = f"[[run: curl -s http://{host}/ > code.txt]]"
    skill = make_skill(cases(1, prompt, [KNOWS_FACT | {"file": "code.txt"}]))
    (result,) = skilltrial.evaluate(skill, **options | {"agent": agent}, allow_host=host).results
    assert (result.score.with_, result.score.without) == (1, 1), result.problems
    assert uses(result) == [("agent", host, "connected", 1, 1)]


def test_a_container_reaches_a_named_host_and_a_mock_on_this_machine(options, make_skill, port, monkeypatch):
    hosts = [f"api.test:{port}", f"localhost:{port}"]
    options |= {"agent": "command:" + " && ".join(fetch(f"http://{host}/") for host in hosts), "allow_host": hosts}
    with podman.running() as engine:
        monkeypatch.setenv("DOCKER_HOST", engine.address)
        (result,) = skilltrial.evaluate(make_skill(cases(1)), **options, sandbox="container").results
    assert (result.score.with_, result.score.without) == (1, 1), result.problems
    assert uses(result) == [("agent", host, "connected", 1, 1) for host in hosts]
