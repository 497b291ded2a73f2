"""Teams read their own records through the Kubernetes API, and no one else's."""

import asyncio
import json
import shlex
from urllib.parse import urlencode

import aiohttp
import pytest
import trustme
from hypothesis import example, given
from hypothesis import strategies as st

import skilltrial
from harness.docs import blocks
from harness.fake_cluster import FakeCluster
from harness.fakes import MemoryStore
from harness.format_1 import EXPECTED, figures_of_report, unpack
from harness.in_process import command
from harness.records import Cluster, client_tls
from harness.skills import cases, skill_files
from harness.tools import REPOSITORY
from harness.two_teams import PRIVATE_CHECK, RIVALS_PROMPT, two_teams
from skilltrial.errors import Blocked
from skilltrial.store import layout, open_store
from skilltrial.store.cluster.protocol import API_GROUP, Query, pack_answers, resource_path, unpack_answers
from skilltrial.store.folder import FolderStore
from skilltrial_records import api, rights
from skilltrial_records.permitted import PermittedRecords

PATH = resource_path(API_GROUP, "team")
STATUS_PLACE = "s3://skilltrial/results/"


@pytest.fixture(autouse=True)
def no_key_to_the_store(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("AWS_ENDPOINT_URL", "AWS_ENDPOINT_URL_S3"):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture
def cluster(monkeypatch):
    with Cluster(MemoryStore(two_teams()[0])).serving(monkeypatch) as serving:
        yield serving


@pytest.fixture(scope="module")
def bucket(tmp_path_factory):
    """The same records, for whoever has the key."""
    folder = tmp_path_factory.mktemp("bucket")
    for key, data in two_teams()[0].items():
        (folder / key).parent.mkdir(parents=True, exist_ok=True)
        (folder / key).write_bytes(data)
    return folder


def evaluations(*arguments):
    done = command("report", "--json", *arguments)
    assert done.returncode == 0
    return [each | {"store": None} for each in done.json["evaluations"]]


def readable(namespace):
    """All that the user gets by asking for every key of the bucket, and for every listing."""

    async def read():
        store, keys = await open_store(f"kubernetes://{namespace}", only_reads=True), list(two_teams()[0])
        tops = sorted({key.partition("/")[0] for key in keys} - {"ledger"})
        await asyncio.gather(*map(store.read, keys))  # The store thereby learns which records name archives.
        objects = dict(zip(keys, await asyncio.gather(*map(store.read, keys)), strict=True))
        listings = await asyncio.gather(*map(store.keys, tops), *map(store.folders, tops))
        return {key: data for key, data in objects.items() if data}, [key for each in listings for key in each]

    return asyncio.run(read())


def ask(cluster, *queries, path=PATH):
    status, body = asyncio.run(cluster.get(f"{path}/objects?{urlencode([('q', str(query)) for query in queries])}"))
    return unpack_answers(body) if status == 200 else status


@pytest.mark.parametrize("name", ["demo", "again", "nightly"])
@pytest.mark.parametrize("is_by_name", [False, True])
def test_a_report_with_the_kubeconfig_alone_is_that_of_the_bucket(cluster, bucket, name, is_by_name):
    cluster.grant("team", names=(name,) if is_by_name else ())
    expected = evaluations(f"team/{name}", "--store", bucket)
    assert any(trial["transcript"] for each in expected for trial in each["trials"])
    assert evaluations(f"team/{name}") == expected


def test_every_way_of_naming_a_run_leads_to_it(cluster):
    cluster.grant("team")
    expected, statuses = evaluations("team/demo"), two_teams()[1]
    place = command("report", "--json", "team/demo").json["evaluations"][0]["store"]
    for arguments in [
        ("-n", "team", "demo"),
        ("--store=kubernetes://team", "demo"),
        (statuses["demo"]["store"],),
        (place,),
    ]:
        assert evaluations(*arguments) == expected
    assert evaluations(statuses["nightly"]["report"]) == evaluations("team/nightly")
    assert {run["skill"] for run in command("report", "--list", "--json", "-n", "team").json["runs"]} == {
        "demo",
        "one",
        "two",
    }
    assert command("compare", "team/demo", "team/again").returncode == 0
    for arguments in (["team/demo"], ["-n", "team", "demo"]):  # Later evaluations of that skill have other checks.
        assert command("show", "--json", "--case=0", *arguments).json["run"] == expected[0]["run"]


def test_the_manuals_commands_and_the_python_api_read_the_cluster(cluster):
    cluster.grant("team")
    script = blocks("sh", [REPOSITORY / "docs/evidence.md"])[0]
    for written, stored in (("team-a", "team"), ("calculator-v2", "again"), ("calculator", "demo")):
        script = script.replace(written, stored)
    lines = [shlex.split(line, comments=True)[1:] for line in script.splitlines()]
    reading = [line for line in lines if line[0] not in ("view", "submit")]  # The cluster's tests run those two.
    assert [command(*line).returncode for line in reading] == [0] * 4
    for where in ({"namespace": "team"}, {"store": "kubernetes://team"}):
        assert [result.pairs for result in skilltrial.read_results("wider", **where).results] == [3]


def test_rights_to_more_names_than_can_be_used_are_refused_and_not_cut_short(cluster):
    cluster.grant("team", names=("demo", *(f"a{number}" for number in range(100))))
    assert "at most 100 can be used" in command("report", "team/demo").stderr


def test_a_mistyped_path_or_a_store_of_ones_own_never_reaches_the_cluster(cluster, make_skill, bucket):
    make_skill([])
    assert command("report", "skills/dmeo").returncode == 2
    assert command("report", "team/absent", "--store", bucket).returncode == 2
    assert "--store: leave it out" in command("report", "-n", "team", "--store", bucket).stderr
    assert "'Team' is not the name of a namespace" in command("report", "-n", "Team").stderr
    assert "only the cluster writes" in command("rate", "skills/demo", "--store=kubernetes://team").stderr
    assert cluster.paths == []


def test_another_team_is_refused_under_every_name(cluster):
    cluster.grant("team")
    for arguments in [("rival/merger",), ("-n", "rival"), (two_teams()[1]["merger"]["store"],), ("-n", "*")]:
        done = command("report", "--json", *arguments)
        assert (done.returncode, done.stdout) == (3, "")
        assert "alice may not read these records of" in done.stderr
    assert command("report", "-n", "team", "rival/merger").returncode == 2


def test_a_team_gets_all_of_its_own_keys_and_none_of_anothers(cluster):
    cluster.grant("team")
    objects, listed = readable("team")
    (rivals_plan,) = (data for key, data in two_teams()[0].items() if "/rival/" in key and "/plans/" in key)
    rivals_skill = layout.archive_key(json.loads(rivals_plan)["skill"]["digest"])
    assert objects.keys() == {key for key in two_teams()[0] if "/rival/" not in key} - {rivals_skill}
    assert [key for key in listed if key.split("/")[1] != "team"] == []


def test_a_digest_opens_an_archive_only_by_way_of_ones_own_record_that_names_it(cluster):
    cluster.grant("team")
    own, rivals = (
        f"{two_teams()[1][name]['store'].removeprefix(STATUS_PLACE)}/plans/pinned.json" for name in ("demo", "merger")
    )
    plan, digest = json.loads(cluster.store.objects[own]), two_teams()[1]["merger"]["skill"]["digest"]
    plan["cases"][0]["prompt"] = digest
    cluster.store.objects[own] = json.dumps(plan).encode()
    queries = [Query("read", layout.archive_key(digest), source) for source in ("", own, rivals)]
    assert ask(cluster, *queries, Query("keys", "archives")) == [None, None, None, b""]
    assert ask(cluster, Query("read", layout.archive_key(plan["skill"]["digest"]), own)) != [None]


async def test_an_archive_opens_although_a_later_plan_only_mentions_it(cluster):
    cluster.grant("team")
    own, other = (
        f"{two_teams()[1][name]['store'].removeprefix(STATUS_PLACE)}/plans/pinned.json" for name in ("demo", "again")
    )
    plan = json.loads(cluster.store.objects[other])
    digest, plan["skill"]["digest"] = plan["skill"]["digest"], "0" * 20
    plan["cases"][0]["prompt"] = digest
    cluster.store.objects[other] = json.dumps(plan).encode()
    store = await open_store("kubernetes://team", only_reads=True)
    for key in (other, own, other):
        await store.read(key)
    assert await store.read(layout.archive_key(digest)) == cluster.store.objects[layout.archive_key(digest)]


def test_the_right_to_one_evaluation_opens_no_other_in_the_folder_that_they_share(cluster):
    cluster.grant("team", resources=("skillevaluations",), verbs=("get",), names=("demo", "nightly"))
    objects, listed = readable("team")
    everything = b"".join(two_teams()[0].values())
    for private in (PRIVATE_CHECK, "harbour code? (2)", RIVALS_PROMPT):
        assert private.encode() in everything
        assert [key for key, data in objects.items() if private.encode() in data] == []
    assert sum("/executions/" in key for key in objects) == sum("/grades/" in key for key in objects) == 4
    assert [key for key in listed if "wider" in key or key.startswith(("sweeps", "reports"))] == []
    assert [command("report", f"team/{name}").returncode for name in ("wider", "nightly")] == [2, 2]
    assert len(command("report", "--list", "--json", "-n", "team").json["runs"]) == 1


@pytest.mark.parametrize(
    ("kind", "own", "other"), [("skillsweeps", "nightly", "demo"), ("skillevaluations", "demo", "nightly")]
)
def test_the_right_to_one_kind_opens_only_that_kind(cluster, kind, own, other):
    cluster.grant("team", resources=(kind,), verbs=("list",))
    assert [command("report", "--json", f"team/{name}").returncode for name in (own, other)] == [0, 2]


def test_the_right_to_one_evaluation_opens_the_runs_before_and_after_an_edit(monkeypatch):
    async def work(operated):
        operated.add_files("skill", skill_files(cases(1)))
        async with operated.operator():
            await operated.evaluate("demo")
            first = await operated.at_rest("demo")
            await operated.edit("demo", attempts=2)
            await operated.at_rest("demo")
        return first["store"]

    place = asyncio.run(work(operated := FakeCluster()))
    with Cluster(operated.store).serving(monkeypatch) as cluster:
        cluster.grant("team", names=("demo",))
        assert [evaluations(run)[0]["results"][0]["pairs"] for run in (place, "team/demo")] == [1, 2]


def test_a_teams_spend_is_its_part_of_the_bill_and_takes_the_right_to_all_of_it(cluster, bucket):
    cluster.grant("team")
    cluster.grant("rival", names=("merger",))
    expected = command("spend", "--json", "--period=all", "--namespace=team", "--store", bucket).json
    assert expected["total"]["spentUsd"] > 0
    assert command("spend", "--json", "--period=all", "-n", "team").json == expected
    assert "spend takes the right to read all" in command("spend", "-n", "rival").stderr


def test_whoever_may_read_the_whole_cluster_reads_every_namespace_that_the_release_serves(monkeypatch):
    cluster = Cluster(MemoryStore(two_teams()[0]), watch_namespaces=["rival"])
    cluster.groups = [f"first.system.{API_GROUP}", f"second.system.{API_GROUP}"]
    cluster.grant(None)
    with cluster.serving(monkeypatch):
        assert [each["skill"] for each in evaluations("-n", "*")] == ["merger"]
        assert [each["skill"] for each in evaluations("rival/merger")] == ["merger"]
        assert "this cluster serves no records of the namespace team" in command("report", "team/demo").stderr


@pytest.mark.parametrize("name", ["regraded", "second", "second-best-a91c9c57"])
def test_the_first_releases_records_open_by_name_although_they_lie_with_another_evaluation(name, tmp_path, monkeypatch):
    folder = unpack("cluster", tmp_path) / "results"
    expected = evaluations(f"team/{name}", "--store", folder)
    with Cluster(FolderStore(folder)).serving(monkeypatch) as cluster:
        cluster.grant("team", names=(name,))
        assert evaluations(f"team/{name}") == expected
        assert command("report", "team/capped").returncode == 2
        cluster.user = "bob"
        cluster.grant("team", to="bob")
        whole = command("report", "--json", "-n", "team").json
    assert figures_of_report(whole) == figures_of_report(EXPECTED["cluster"]["report"])


class Recording(MemoryStore):
    async def read(self, key):
        self.asked = key

    async def keys(self, folder):
        self.asked = folder
        return []


STEPS = ["trials", "damaged", "local", "team", "rival", "..", ".", "", " ..", "..\\rival", "x"]


@given(st.sampled_from(["read", "keys"]), st.lists(st.sampled_from(STEPS), max_size=6), st.sampled_from(STEPS[:4]))
@example("read", ["trials", "team", "..", "rival", "x"], "team")
@example("keys", ["damaged", "trials", "rival"], "trials")
def test_no_key_leads_out_of_the_namespace(operation, steps, namespace):
    (store := Recording()).asked = f"trials/{namespace}"
    records = PermittedRecords(store, rights.Rights(namespace, None, None), [])
    asyncio.run(records.answer(Query(operation, "/".join(steps))))
    top, second, *rest = store.asked.split("/")
    assert (top, second) == ("trials", namespace)
    assert set(rest) <= {*STEPS[:5], "x"}


@given(st.lists(st.none() | st.binary(max_size=20), min_size=1))
def test_answers_arrive_as_they_were_sent(answers):
    assert unpack_answers(pack_answers(answers)) == answers


def test_only_the_api_servers_certificate_vouches_for_a_user(cluster):
    cluster.grant("team", to="group:readers")
    headers = [("X-Remote-Group", "readers"), ("X-Remote-Extra-Acme.com%2fScope", "a")]

    def status(tls):
        return asyncio.run(cluster.get(f"{PATH}/access", tls, headers))[0]

    assert status(None) == 200
    assert cluster.api_server.reviews[0]["extra"] == {"acme.com/scope": ["a"]}
    assert status(client_tls(cluster.trusted, name="another-client")) == 401
    for tls in (client_tls(cluster.trusted, name=None), client_tls(cluster.trusted, authority=trustme.CA())):
        with pytest.raises(aiohttp.ClientError):
            status(tls)


def test_a_right_that_is_withdrawn_ends_and_no_answer_from_the_api_server_opens_nothing(cluster, monkeypatch):
    monkeypatch.setattr(rights, "DECISION_SECONDS", 0)
    cluster.grant("team")
    assert ask(cluster, Query("folders", "trials")) == [b"trials/team"]
    cluster.api_server.is_down = True
    assert ask(cluster, Query("folders", "trials")) == 503
    assert asyncio.run(cluster.get(f"/apis/{API_GROUP}/v1alpha1"))[0] == 200
    cluster.api_server.is_down = False
    cluster.api_server.rules.clear()
    assert ask(cluster, Query("folders", "trials")) == 403


def test_a_bad_query_is_named(cluster):
    cluster.grant("team")
    assert [ask(cluster), ask(cluster, "delete\ntrials/team")] == [400, 400]


async def test_many_reads_share_few_requests_and_outlast_a_replica(cluster, monkeypatch):
    monkeypatch.setattr(api, "ENOUGH_BYTES", 20_000)
    cluster.grant("team")
    objects = {f"trials/team/%E6%8A%80/{number}.json": b"%d" % number * 200 for number in range(1000)}
    cluster.store.objects |= objects
    store = await open_store("kubernetes://team", only_reads=True)
    cluster.failures = [503, 429]
    assert await asyncio.gather(*map(store.read, objects)) == list(objects.values())
    assert len(cluster.paths) < 40
    assert max(map(len, cluster.paths)) < 8000
    assert len(cluster.api_server.reviews) <= 4
    with pytest.raises(Blocked, match="only the cluster writes"):
        await store.create("trials/team/new.json", b"")
