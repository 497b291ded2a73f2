"""A store on a real S3 server is backed up, pruned, restored and filled, and the bundled one can grow."""

import asyncio
import contextlib
import subprocess
import uuid
from datetime import UTC, datetime, timedelta

import pytest
import yaml

from harness import fake_cluster
from harness.format_1 import figures_of_report, unpack
from harness.gateway import CALL_USD, until
from harness.in_process import command
from harness.minio import Minio
from harness.release import CHART
from harness.skills import cases, skill_files
from harness.tools import environment
from skilltrial.errors import Blocked
from skilltrial.evaluation.pruning.keeping import Retention
from skilltrial.evaluation.pruning.removal import prune
from skilltrial.store import open_store
from skilltrial.store.errors import StoreFull
from skilltrial.store.folder import FolderStore
from skilltrial.store.ledger.bills import read_bill, sum_of
from skilltrial.store.ledger.periods import Days
from skilltrial.store.s3 import S3Store

URL = "s3://bucket/results"


def test_a_bucket_gives_the_same_reports_and_bill_after_a_restore_a_prune_and_a_backup(minio, tmp_path, monkeypatch):
    for name, value in minio.client.items():
        monkeypatch.setenv(name, value)

    def said(store):
        bill = command("spend", "--period", "all", "--json", "--store", store).json
        return figures_of_report(command("report", "--json", "--store", store).json), bill

    original = unpack("local", tmp_path) / ".skilltrial"
    assert command("restore", original, "--store", URL).returncode == 0
    retention = Retention(since=datetime.now(UTC) + timedelta(days=1), revisions=1)
    pruned = asyncio.run(prune(S3Store(URL), retention, lambda: None))
    assert command("backup", tmp_path / "copy", "--store", URL).returncode == 0
    assert pruned.runs
    assert [found.key for found in pruned.objects if (tmp_path / "copy" / found.key).exists()] == []
    assert said(tmp_path / "copy") == said(original)


@pytest.fixture
def small_bucket(tmp_path, monkeypatch):
    server = Minio(tmp_path, megabytes=16)
    server.start()
    for name, value in server.client.items():
        monkeypatch.setenv(name, value)
    yield S3Store(URL)
    server.kill()


async def fill(store):
    for size in (2**21, 2**17, 1):
        with pytest.raises(Blocked, match="full"):
            while True:
                await store.create(f"filling/{uuid.uuid4().hex}", bytes(size))
    # MinIO looks at its disk once a second. Until it has seen that it is full, it keeps what is deleted for minutes.
    await asyncio.sleep(2)


async def await_room(store):
    """MinIO looks at its disk once a second."""
    async with asyncio.timeout(30):
        while True:
            with contextlib.suppress(StoreFull):
                return await store.replace("filling/room", b"1")
            await asyncio.sleep(0.1)


async def test_a_full_bucket_fails_the_work_with_its_cause_frees_the_slots_and_can_be_pruned(small_bucket, monkeypatch):
    monkeypatch.setattr(fake_cluster, "MemoryStore", lambda: small_bucket)
    cluster = fake_cluster.FakeCluster()
    cluster.add_files("large", skill_files(cases(1)) | {"notes.md": "words " * 150_000})
    cluster.add_files("small", skill_files(cases(2)))
    async with cluster.operator():
        await cluster.evaluate("demo", "large")
        await cluster.at_rest("demo")
        await cluster.delete("demo")
        cluster.agents.may_finish.clear()
        await cluster.evaluate("demo", "small")
        await until(lambda: cluster.agents.working)
        await fill(small_bucket)
        cluster.agents.may_finish.set()
        status = await cluster.at_rest("demo")
        assert f"the store {URL} is full" in fake_cluster.condition(status, "Failed")["message"]
        assert (cluster.kube.pods, cluster.controller._context.engine.cluster.running) == ({}, 0)

        await open_store(URL)  # A service can still start, and so say what is wrong.
        pruned = await prune(small_bucket, Retention(since=datetime.now(UTC), revisions=0), lambda: None)
        assert len(pruned.runs) == 1
        await await_room(small_bucket)
        await cluster.edit("demo", suspend=False)
        status = await cluster.at_rest("demo")
    assert (status["phase"], status["trials"]["graded"]) == ("Complete", 4)
    await cluster.gateway.shut_down()
    bill = await read_bill(small_bucket, ["team"], Days())
    assert sum_of(bill.lines).spent_usd == pytest.approx(cluster.model.calls * CALL_USD)


@pytest.mark.parametrize("kind", ["folder", "bucket"])
async def test_of_rival_writers_exactly_one_wins_and_its_record_stands(request, tmp_path, kind):
    store = request.getfixturevalue("small_bucket") if kind == "bucket" else FolderStore(tmp_path)
    for key in (f"races/{number}" for number in range(10)):
        won = await asyncio.gather(*(store.create(key, b"%d" % rival) for rival in range(8)))
        assert won.count(True) == 1
        assert await store.read(key) == b"%d" % won.index(True)


def test_a_larger_size_changes_only_the_claim_since_the_api_server_refuses_a_changed_template():
    def rendered(size):
        line = ["helm", "template", "st", CHART, "--show-only=templates/s3.yaml", "--set=models.m.model=m"]
        text = subprocess.check_output([*line, f"--set=store.bundled.size={size}"], env=environment())
        return {document["kind"]: document for document in yaml.safe_load_all(text) if document}

    small, large = rendered("20Gi"), rendered("50Gi")
    claim = large.pop("PersistentVolumeClaim")
    assert (claim["metadata"]["name"], claim["spec"]["resources"]["requests"]) == ("data-st-s3-0", {"storage": "50Gi"})
    assert claim["metadata"]["annotations"]["helm.sh/resource-policy"] == "keep"
    assert large == {kind: small[kind] for kind in large}
