"""The chart's viewer gives each user of the sign-in proxy what the cluster lets that user read."""

import asyncio
import base64
import json
import re

import aiohttp
import pytest
from aiohttp.test_utils import make_mocked_request

from harness.fake_cluster import FakeCluster
from harness.fakes import MemoryStore
from harness.gateway import until
from harness.local import serving
from harness.records import Cluster
from harness.skills import FACT, cases, catalog, skill_files
from harness.two_teams import PRIVATE_CHECK, two_teams
from skilltrial.errors import InputError
from skilltrial.store.cluster.client import RecordsClient
from skilltrial.store.cluster.protocol import API_GROUP
from skilltrial_records import rights
from skilltrial_records.settings import ViewerSettings
from skilltrial_records.viewer.sign_in import SignInProxy
from skilltrial_records.viewer.site import Site

KEY = "the key of the proxy"
ALICE = {"X-Proxy-Key": KEY, "X-User": "alice"}


@pytest.fixture
def settings(tmp_path):
    (key_file := tmp_path / "key").write_text(f"{KEY}\n")
    headers = {"user_header": "X-User", "groups_header": "X-Groups", "groups_prefix": "oidc:"}
    return ViewerSettings(group=API_GROUP, key_file=key_file, **headers)


@pytest.fixture
def cluster(monkeypatch):
    with Cluster(MemoryStore(two_teams()[0])).serving(monkeypatch) as cluster:
        cluster.user = "viewer"
        cluster.grant(None, verbs=("get",), to="viewer")
        yield cluster


@pytest.fixture
def get(cluster, settings):
    """It gives the status and the text."""
    site = Site(
        SignInProxy(settings),
        rights.Authorizer(cluster.api_server),
        lambda namespace: RecordsClient(cluster.get, API_GROUP, namespace).store(),
        [],
    )

    async def request(path, headers):
        async with aiohttp.request("GET", url + path, headers=headers) as response:
            return response.status, await response.text()

    with serving(site.application()) as url:
        yield lambda path, headers=ALICE: asyncio.run(request(path, headers))


def results(get, scope):
    while (catalog := json.loads(get(f"{scope}/data/catalog")[1]))["unreadSkills"]:
        pass
    return catalog["results"]


def test_each_address_shows_what_it_names_and_no_other_team(cluster, get):
    cluster.grant("team")
    assert re.findall('href="(.*?)"', get("/")[1]) == ["team/"]
    assert {row["skill"].partition("~")[0] for row in results(get, "/team")} == {"demo", "one", "two"}
    assert [row["skill"] for row in results(get, "/team/nightly")] == ["one", "two"]
    assert [[row["pairs"] for row in results(get, f"/team/{name}")] for name in ("demo", "wider")] == [[2], [3]]
    (row,) = results(get, "/team/again")
    assert json.loads(get(f"/team/again/data/trials/{row['id']}/0-1-with")[1])["score"] == 1
    assert results(get, "/team/data") == []
    assert get("/team/demo") == get("/team/demo/")
    for path in ("/rival/", "/rival/data/catalog", "/rival/merger/", "/rival/merger/data/catalog"):
        status, text = get(path)
        assert (status, text.partition(":")[0]) == (403, "alice may not read these records of the namespace rival")
    assert get("/*/data/catalog")[0] == 404


def test_what_another_user_has_opened_stays_closed(cluster, get):
    cluster.grant("team", names=("demo",))
    cluster.grant("team", to="bob")
    bob = ALICE | {"X-User": "bob"}
    (row,) = results(lambda path: get(path, bob), "/team/checked")
    trial = f"data/trials/{row['id']}/0-1-with"
    assert PRIVATE_CHECK in get(f"/team/checked/{trial}", bob)[1]
    assert [get(f"/team/{scope}{trial}")[0] for scope in ("", "checked/", "demo/")] == [403, 403, 404]
    assert len(results(get, "/team/demo")) == 1


def test_a_right_that_is_withdrawn_ends_and_no_answer_from_the_api_server_opens_nothing(cluster, get, monkeypatch):
    monkeypatch.setattr(rights, "DECISION_SECONDS", 0)
    cluster.grant("team")
    assert get("/team/data/catalog")[0] == 200
    cluster.api_server.is_down = True
    assert [get(path)[0] for path in ("/", "/team/", "/team/data/catalog")] == [503] * 3
    cluster.api_server.is_down = False
    cluster.api_server.rules["alice"].clear()
    assert get("/team/data/catalog")[0] == 403


def basic(text):
    return f"Basic {base64.b64encode(text.encode()).decode()}"


def test_only_the_proxys_key_vouches_for_a_user_and_never_for_one_of_the_system(cluster, get, settings):
    for subject in ("alice", "group:oidc:docs", "system:admin"):
        cluster.grant("team", to=subject)
    admitted = [
        {"Authorization": basic(f"alice:{KEY}"), "X-User": "alice"},
        {"Authorization": basic(f"acme:alice:{KEY}"), "X-User": "alice"},
        ALICE | {"X-User": "bob", "X-Groups": "sales, docs"},
    ]
    refused = [
        {"X-User": "alice"},
        {"Authorization": "Basic é", "X-User": "alice"},
        ALICE | {"X-Proxy-Key": KEY[:-1]},
        {"X-Proxy-Key": KEY},
        [*ALICE.items(), ("X-User", "bob")],
        ALICE | {"X-User": "system:admin"},
        ALICE | {"X-User": "bob", "X-Groups": "oidc:docs"},
    ]
    assert [get("/team/", headers)[0] for headers in admitted] == [200] * len(admitted)
    assert [get("/team/", headers)[0] for headers in refused] == [403] * len(refused)
    assert "&lt;b&gt;" in get("/", ALICE | {"X-User": "<b>"})[1]
    settings.key_file.write_text(KEY * 2)
    assert [get("/team/", ALICE | {"X-Proxy-Key": key})[0] for key in (KEY, KEY * 2)] == [403, 200]


def test_a_group_of_the_system_counts_for_nothing(settings):
    request = make_mocked_request("GET", "/", ALICE | {"X-Groups": "system:masters,docs"})
    assert SignInProxy(settings.with_changes(groups_prefix="")).user_of(request).groups == ("docs",)


def test_a_short_key_is_refused(settings):
    settings.key_file.write_text("\n")
    with pytest.raises(InputError, match=r"viewer\.proxySecret: its key must have at least 16"):
        SignInProxy(settings)


async def test_a_status_holds_the_viewers_address_also_after_it_has_come_to_rest():
    cluster = FakeCluster()
    cluster.add_files("skill", skill_files(cases(1)))
    cluster.add_files("catalog", catalog({"one": (cases(1), FACT)}))
    cluster.settings["viewerUrl"] = "https://old.test"
    async with cluster.operator():
        await cluster.evaluate("demo")
        await cluster.sweep("nightly")
        before = [await cluster.at_rest(name) for name in ("demo", "nightly")]
    assert [status.pop("viewer") for status in before] == [f"https://old.test/team/{n}/" for n in ("demo", "nightly")]
    cluster.settings["viewerUrl"] = "https://new.test/skills"
    async with cluster.operator():
        await until(lambda: all(cluster.status(name).get("viewer") for name in ("demo", "nightly")))
    assert cluster.status("demo") == before[0] | {"viewer": "https://new.test/skills/team/demo/"}
