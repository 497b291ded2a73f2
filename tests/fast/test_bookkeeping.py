"""On a cluster, the command, the metrics and the caps agree, whatever happens to resources or to the store."""

import asyncio
import copy
import os
import shutil
import time

import pytest

from harness import fake_cluster
from harness.gateway import CALL_USD, token_request
from harness.in_process import command
from harness.skills import cases, skill_files
from skilltrial.model.records import Usage
from skilltrial.ports import Budget
from skilltrial.store.folder import FolderStore
from skilltrial_gateway.service import GatewayService
from skilltrial_gateway.wallets import Hold, Wallets
from skilltrial_operator.bookkeeping.bookkeeper import Bookkeeper


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "store"


@pytest.fixture
def cluster(folder, monkeypatch):
    monkeypatch.setattr(fake_cluster, "MemoryStore", lambda: FolderStore(folder))
    cluster, leases = fake_cluster.FakeCluster(), {}

    async def read_lease(_, name):
        return copy.deepcopy(leases.get(name))

    async def write_lease(_, lease):
        leases[lease["metadata"]["name"]] = lease

    cluster.kube.read_lease, cluster.kube.write_lease = read_lease, write_lease
    cluster.add_files("skill", skill_files(cases(2)))
    return cluster


async def started_bookkeeper(cluster):
    bookkeeper = Bookkeeper(cluster.controller._context, "1Ki")
    await bookkeeper.start()
    return bookkeeper


async def gauges(bookkeeper):
    await bookkeeper.survey_store()
    await bookkeeper.update_bills()
    return {
        family.name.removeprefix("skilltrial_"): sum(s.value for s in family.samples) for family in bookkeeper.collect()
    }


async def said(*arguments):
    done = await asyncio.to_thread(command, *arguments, "--json")
    assert done.returncode == 0
    return done.json


def restart_gateway(cluster):
    cluster.gateway = GatewayService(cluster.store, {"scripted": cluster.model})
    cluster.agents = cluster.kube.agents = fake_cluster.FakeAgents(cluster.gateway)


async def test_the_command_and_the_metrics_equal_the_models_count_after_the_resource_is_deleted(cluster, folder):
    async with cluster.operator():
        bookkeeper = await started_bookkeeper(cluster)
        await cluster.evaluate("gone")
        await cluster.at_rest("gone")
        await cluster.delete("gone")
        namespaces = cluster.controller._context.namespaces
        namespaces.charge_pod("trials/team/demo/d/executions/t.json", "scripted", 1800, 4)
        await namespaces.ledgers.close()
        await cluster.gateway.shut_down()
        metrics, bill = await gauges(bookkeeper), await said("spend", "--store", folder)
    billed = pytest.approx(cluster.model.calls * CALL_USD)
    assert cluster.model.calls >= 4
    assert (metrics["spend_usd"], metrics["namespace_spent_usd"], bill["total"]["spentUsd"]) == (billed,) * 3
    assert (metrics["reserved_usd"], metrics["spend_unknown_usd"], bill["reservedUsd"]) == (0, 0, 0)
    assert (metrics["gpu_hours"], bill["total"]["gpuHours"]) == (2, 2)
    assert metrics["pod_hours"] == pytest.approx(bill["total"]["podHours"]) == pytest.approx(0.5, abs=0.1)
    files = [path for path in folder.rglob("*.*") if path.is_file() and path.parent.name != "operators"]
    assert (metrics["store_objects"], metrics["store_bytes"]) == (len(files), sum(f.stat().st_size for f in files))
    assert metrics["store_capacity_bytes"] == 1024


async def test_an_emptied_store_renews_no_cap_says_so_and_is_mended_by_a_restore(cluster, folder, tmp_path, caplog):
    async with cluster.operator():
        bookkeeper = await started_bookkeeper(cluster)
        await cluster.evaluate("first")
        await cluster.at_rest("first")
        await cluster.delete("first")
        spent = (await gauges(bookkeeper))["spend_usd"]
    await cluster.gateway.shut_down()
    await said("backup", tmp_path / "backup", "--store", folder)
    before, calls = await said("spend", "--store", folder), cluster.model.calls
    shutil.rmtree(folder)
    restart_gateway(cluster)
    cluster.settings["namespaceBudgets"] = [{"usd": spent}]
    async with cluster.operator():
        bookkeeper = await started_bookkeeper(cluster)
        await cluster.evaluate("second")
        assert (await cluster.at_rest("second"))["phase"] == "Capped"
        assert cluster.model.calls == calls
        assert "the store has lost $" in caplog.text
        metrics = await gauges(bookkeeper)
        assert metrics["ledger_lost_usd"] == metrics["namespace_spent_usd"] == pytest.approx(spent)
        assert (await said("spend", "--store", folder))["total"]["spentUsd"] == pytest.approx(spent)
        await said("restore", tmp_path / "backup", "--store", folder)
        metrics = await gauges(bookkeeper)
    assert (metrics["ledger_lost_usd"], metrics["namespace_spent_usd"]) == (0, pytest.approx(spent))
    assert (await said("spend", "--store", folder))["total"]["spentUsd"] == before["total"]["spentUsd"]


async def test_a_store_that_is_emptied_under_a_living_gateway_counts_its_later_charges_too(cluster, folder, tmp_path):
    async def spend(wallets, usd):
        hold = Hold(usd)
        assert await hold.take([await wallets.of(budget)], usd)
        wallets.charge(token_request("k", "m", [budget]), hold, Usage(calls=1, cost_usd=usd))
        await wallets.release(budget.account)

    budget, earlier, living = Budget(account="spend/team", usd=9), Wallets(cluster.store), Wallets(cluster.store)
    async with cluster.operator():
        bookkeeper = await started_bookkeeper(cluster)
        await spend(earlier, 4.0000007)
        await earlier.close()
        await spend(living, 1)
        await gauges(bookkeeper)
        await said("backup", tmp_path / "backup", "--store", folder)
        shutil.rmtree(folder)
        assert (await gauges(bookkeeper))["ledger_lost_usd"] == pytest.approx(5)
        await spend(living, 2)
        metrics = await gauges(bookkeeper)
        assert (metrics["spend_usd"], metrics["ledger_lost_usd"]) == pytest.approx((7, 4))
        for wallets in (living, Wallets(cluster.store)):
            assert await wallets.set_budget(budget.with_changes(period="month")) == pytest.approx(7)
        await said("restore", tmp_path / "backup", "--store", folder)
        metrics = await gauges(bookkeeper)
    assert (metrics["spend_usd"], metrics["ledger_lost_usd"]) == (pytest.approx(7), 0)


async def test_prune_spares_the_resources_that_exist_so_that_a_restart_runs_nothing_again(cluster, folder):
    async with cluster.operator():
        for number, name in enumerate(["deleted", "existing", "swept", "newest"]):
            files = skill_files(cases(1)) | {"notes.md": str(number)}
            cluster.add_files(name, {f"demo/{path}": text for path, text in files.items()} if number == 2 else files)
            await (cluster.sweep if number == 2 else cluster.evaluate)(name, name)
            await cluster.at_rest(name)
        await cluster.delete("deleted")
        long_ago = time.time() - 100 * 24 * 3600
        for path in folder.rglob("*"):
            os.utime(path, (long_ago, long_ago))
        assert (await said("prune", "--store", folder, "--keep", 1))["runs"] == []
        await gauges(await started_bookkeeper(cluster))
    await cluster.gateway.shut_down()
    bill, calls = await said("spend", "--store", folder), cluster.model.calls
    pruned = await said("prune", "--store", folder, "--keep", 1, "--apply")
    assert [run["plan"].split("/")[2] for run in pruned["runs"]] == ["deleted"]
    assert len(list(folder.glob("trials/team/*/*"))) == 3
    assert await said("spend", "--store", folder) == bill
    restart_gateway(cluster)
    async with cluster.operator():
        for name in ("existing", "swept"):
            await cluster.edit(name, suspend=False)
            assert (await cluster.at_rest(name))["phase"] == "Complete"
    assert cluster.model.calls == calls
