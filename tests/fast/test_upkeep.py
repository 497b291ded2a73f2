"""`prune` breaks nothing that stays, and a backup brings a store back whole."""

import asyncio
import errno
import json
import os
import shutil
import time

import pytest

from harness.format_1 import figures_of_report, unpack
from harness.in_process import command
from harness.scripted_model import KEY
from harness.skills import cases
from skilltrial.errors import Blocked
from skilltrial.store import grade_batches
from skilltrial.store.copying import copy_store
from skilltrial.store.errors import StoreFull
from skilltrial.store.folder import FolderStore


@pytest.fixture
def run(model, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    server = ["--model", "m", "--base-url", f"{model.url}/v1", "--api-key-env", "OPENAI_API_KEY", "--price", "1,1"]

    def run(skill, *arguments, note=None):
        if note:
            (skill / "notes.md").write_text(note)
        assert command("run", skill, "--agent", "chat", "--attempts", 1, *server, *arguments).returncode == 0

    return run


def said(*arguments):
    done = command(*arguments, "--json")
    assert done.returncode == 0
    return done.json


def age(store):
    long_ago = time.time() - 91 * 24 * 3600
    for path in store.rglob("*"):
        os.utime(path, (long_ago, long_ago))


def contents(store):
    files = (path for path in store.rglob("*") if path.is_file() and path.parent.name != "leases")
    return {str(path.relative_to(store)): path.read_bytes() for path in files}


def everything_said(*store):
    runs = [run["run"] for run in said("report", "--list", *store)["runs"]]
    reports = {run: figures_of_report(said("report", run, *store)) for run in runs}
    return reports, said("spend", "--period", "all", *store)


def test_old_revisions_go_only_when_asked_and_the_newest_the_blessed_and_the_bill_stay(
    run, make_skill, model, tmp_path
):
    skill, store = make_skill(cases(2)), tmp_path / ".skilltrial"
    run(skill, note="blessed")
    said("bless", skill, "--reviewer", "someone")
    for note in ("superseded", "previous", "newest"):
        run(skill, note=note)
    (store / "archives/mine.txt").write_text("mine")
    assert said("prune")["objects"] == 0
    age(store)
    (reports, bill), files = everything_said(), contents(store)

    planned = said("prune")
    assert "Add --apply" in command("prune").stdout
    assert contents(store) == files
    assert said("prune", "--apply")["runs"] == planned["runs"]

    kept_reports, kept_bill = everything_said()
    assert len(kept_reports) == 3
    assert (kept_reports, kept_bill) == ({run: reports[run] for run in kept_reports}, bill)
    archives = b"".join(path.read_bytes() for path in store.glob("archives/*"))
    assert [word in archives for word in (b"blessed", b"superseded", b"previous", b"mine")] == [True, False, True, True]
    assert len(list(store.glob("trials/_local/*/*"))) == 3
    calls = model.totals["calls"]
    run(skill, note="previous")
    assert model.totals["calls"] == calls


def test_trials_that_fresh_ones_have_replaced_go_and_a_prune_that_was_cut_off_can_be_repeated(
    run, make_skill, model, tmp_path, monkeypatch
):
    skill, store = make_skill(cases(2)), tmp_path / ".skilltrial"
    for arguments in ([], ["--fresh"], ["--fresh"]):
        run(skill, *arguments)
    age(store)
    newest, delete = said("report"), FolderStore.delete

    async def fail_on_executions(self, key):
        if "/executions/" in key:
            raise Blocked("cut off")
        await delete(self, key)

    with monkeypatch.context() as patch:
        patch.setattr(FolderStore, "delete", fail_on_executions)
        assert command("prune", "--keep", 1, "--apply").returncode == 3
    assert len(said("prune", "--keep", 1, "--apply")["runs"]) == 2
    assert [len(list(store.glob(f"trials/*/*/*/{kind}/*"))) for kind in ("executions", "grades", "plans")] == [4, 4, 1]
    assert figures_of_report(said("report")) == figures_of_report(newest)
    calls = model.totals["calls"]
    run(skill)
    assert model.totals["calls"] == calls


def batched_grades(store):
    return [grade for path in store.glob("trials/*/*/*/packs/*") for grade in json.loads(path.read_bytes())["grades"]]


def test_no_copy_of_a_pruned_grade_stays_to_be_taken_for_a_later_trials(run, make_skill, tmp_path, monkeypatch):
    monkeypatch.setattr(grade_batches, "GRADES_IN_A_BATCH", 2)
    skill, store = make_skill(cases(1)), tmp_path / ".skilltrial"
    for arguments in ([], ["--fresh"]):
        run(skill, *arguments)
    age(store)
    said("prune", "--keep", 1, "--apply")
    assert sorted(batched_grades(store)) == sorted(path.name for path in store.glob("trials/*/*/*/grades/*"))


def test_a_late_restore_gives_no_old_grade_to_a_trial_that_has_run_again(run, make_skill, tmp_path, monkeypatch):
    skill, store = make_skill(cases(1)), tmp_path / ".skilltrial"
    with monkeypatch.context() as patch:
        patch.setattr(grade_batches, "GRADES_IN_A_BATCH", 2)
        run(skill)
    said("backup", "copy")
    shutil.rmtree(store)
    run(skill)
    ungraded, _ = store.glob("trials/*/*/*/grades/*")
    ungraded.unlink()
    said("restore", "copy")
    assert (len(batched_grades(tmp_path / "copy")), batched_grades(store), ungraded.exists()) == (2, [], False)
    assert said("spend")["total"]["calls"] == 2 * said("spend", "--store", "copy")["total"]["calls"]


def test_an_old_revision_that_is_under_way_again_stays_and_a_damaged_plan_stops_the_prune(run, make_skill, tmp_path):
    skill, store = make_skill(cases(1)), tmp_path / ".skilltrial"
    run(skill, note="old")
    (execution, _), (plan,) = store.glob("trials/*/*/*/executions/*"), store.glob("trials/*/*/*/plans/*")
    run(skill, note="new")
    age(store)
    assert len(said("prune", "--keep", 1)["runs"]) == 1
    execution.touch()
    assert said("prune", "--keep", 1)["runs"] == []
    plan.write_text("{")
    done = command("prune", "--keep", 1, "--apply")
    assert (done.returncode, f"{plan.name} is damaged" in done.stderr) == (3, True)


@pytest.mark.parametrize(("name", "top"), [("local", ".skilltrial"), ("cluster", "results")])
def test_in_the_first_releases_stores_what_stays_is_unchanged_and_so_is_the_bill(tmp_path, name, top):
    store = unpack(name, tmp_path) / top
    age(store)
    (store / "operators").mkdir()
    (store / "operators/1.json").write_text('{"takenAt": "2999-01-01T00:00:00Z", "sweeps": ["team/second"]}')
    named = [] if name == "local" else ["team/second"]
    before = figures_of_report(said("report", *named, "--store", store))
    bill = said("spend", "--period", "all", "--store", store)
    assert said("prune", "--keep", 1, "--apply", "--store", store)["runs"]
    assert figures_of_report(said("report", *named, "--store", store)) == before
    assert said("spend", "--period", "all", "--store", store) == bill


def test_a_restore_brings_back_what_is_gone_or_damaged_and_keeps_what_is_newer(run, make_skill, tmp_path):
    skill, store = make_skill(cases(1)), tmp_path / ".skilltrial"
    run(skill)
    assert said("backup", "copy")["objects"] > 5
    assert said("backup", "copy")["objects"] == 0
    run(skill, note="after the backup")
    whole = contents(store)
    (page,), (archive, *_) = (tmp_path / "copy").glob("ledger/*/*/*/*"), (tmp_path / "copy").glob("archives/*")
    page.write_text(page.read_text().replace('"renewedAt":"2', '"renewedAt":"1'))
    for grade in (tmp_path / "copy").glob("trials/*/*/*/grades/*"):
        (store / grade.relative_to(tmp_path / "copy")).write_text("{")
    (store / "archives" / archive.name).unlink()
    said("restore", "copy")
    assert contents(store) == whole
    said("backup", "copy")
    shutil.rmtree(store)
    said("restore", "copy")
    assert contents(store) == whole


async def test_a_backup_beside_a_run_has_the_execution_and_the_archive_of_each_grade(tmp_path):
    class BusyStore(FolderStore):
        """A trial ends while its trials are first listed, after its execution's turn and before its grade's."""

        async def objects(self, folder):
            if folder == "trials" and not await self.keys(folder):
                for key in keys:
                    await self.create(key, b"{}")
                return await super().objects("trials/grades")
            return await super().objects(folder)

    keys = ["archives/1.tar", "trials/executions/1.json", "trials/grades/1.json"]
    await copy_store(BusyStore(tmp_path / "store"), FolderStore(tmp_path / "copy"))
    assert sorted(contents(tmp_path / "copy")) == keys


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["prune", "--store", "absent"], "absent: holds no records"),
        (["restore", "absent"], "absent: holds no records"),
        (["backup", "./same", "--store", "same/"], "cannot be copied into itself"),
    ],
)
def test_a_wrong_place_is_named_and_nothing_is_made(tmp_path, monkeypatch, arguments, cause):
    monkeypatch.chdir(tmp_path)
    done = command(*arguments)
    assert (done.returncode, cause in done.stderr, list(tmp_path.iterdir())) == (2, True, [])


def test_a_full_disk_is_named_with_its_remedy(tmp_path, monkeypatch):
    def flush(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr("skilltrial.store.folder._flush", flush)
    with pytest.raises(StoreFull, match=r"is full: .* `skilltrial prune`"):
        asyncio.run(FolderStore(tmp_path).create("a/b.json", b"{}"))
