"""`skilltrial spend` gives what the provider has billed."""

import asyncio
import csv
import io

import pytest

from harness.format_1 import EXPECTED, unpack
from harness.in_process import command
from harness.ledger import set_clock
from harness.scripted_model import KEY
from harness.skills import cases
from skilltrial.store.folder import FolderStore
from skilltrial.store.ledger import first_release
from skilltrial.store.ledger.pages import Purpose, purpose_of
from skilltrial.store.ledger.writing import Ledger


def spend(store, *arguments):
    done = command("spend", "--json", "--store", store, *arguments)
    assert done.returncode == 0
    return done.json


def by_label(bill, *labels):
    return {tuple(row[label] for label in labels): row["spentUsd"] for row in bill["rows"]}


@pytest.fixture
def store(tmp_path, monkeypatch):
    async def charge(namespace, skill, figures):
        ledger = Ledger(FolderStore(tmp_path), namespace)
        ledger.add(Purpose(skill, "m", "agent"), figures)
        await ledger.close()

    for day, namespace, skill, figures in [
        ("2029-12-31", "a", "pdf", {"spent_usd": 1}),
        ("2030-01-06", "a", "=cmd|\x1b[2J[bold]", {"spent_usd": 2, "pod_seconds": 5400, "gpu_seconds": 7200}),
        ("2030-01-31", "b", "pdf", {"spent_usd": 4, "unknown_usd": 0.5}),
    ]:
        set_clock(monkeypatch, f"{day}T23:59:59Z")
        asyncio.run(charge(namespace, skill, figures))
    return tmp_path


def test_on_a_laptop_it_equals_the_models_count_by_role_with_cut_tries_included(
    make_skill, model, tmp_path, monkeypatch
):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    skill = make_skill(cases(6, assertions=["Gives '4711'"]), "pdf")
    line = ["run", skill, "--agent", "chat", "--model", "m", "--base-url", f"{model.url}/v1", "--attempts", 1]
    line += ["--api-key-env", "OPENAI_API_KEY", "--price", "10,100", "--store", tmp_path / "store"]
    assert command(*line, "--max-cost", 0.05).returncode == 3
    assert command(*line).returncode == 0
    bill = spend(tmp_path / "store", "--period", "all")
    total, counted = bill["total"], model.totals
    assert total["spentUsd"] == pytest.approx((10 * counted["input"] + 100 * counted["output"]) / 1e6)
    assert (total["calls"], total["inputTokens"]) == (counted["calls"], counted["input"])
    assert (total["unknownUsd"], bill["reservedUsd"]) == (0, 0)
    assert set(by_label(bill, "skill", "model", "role")) >= {("pdf", "m", r) for r in ("agent", "judge", "classing")}


@pytest.mark.parametrize(
    ("key", "role"),
    [
        ("trials/team/my%20skill/d/executions/t.json", "agent"),
        ("trials/team/my%20skill/d/executions/t.json#user", "user"),
        ("trials/team/my%20skill/d/executions/t.json#probe-1f", "probe"),
        ("trials/team/my%20skill/d/grades/t.g.json#probe/user", "judge"),
        ("trials/team/my%20skill/d/rewards/t.g.json", "judge"),
        ("classes/team/my%20skill/classes-1f", "classing"),
        ("local/skills/my%20skill/d/executions/t.json", "agent"),
    ],
)
def test_each_kind_of_token_has_its_role(key, role):
    assert purpose_of(key, "m") == ("my skill", "m", role)


@pytest.mark.parametrize(
    ("arguments", "usd"),
    [
        ([], 6),
        (["--period", "all"], 7),
        (["--period", "2029"], 1),
        (["--period", "2030-W01"], 3),
        (["--period", "2030-01-31"], 4),
        (["--period", "2030-02"], 0),
        (["--since", "2030-01-06"], 6),
        (["--until", "2030-01-06"], 3),
        (["--period", "all", "--namespace", "a"], 3),
    ],
)
def test_any_period_and_namespace_can_be_asked_for(store, arguments, usd):
    assert spend(store, *arguments)["total"]["spentUsd"] == usd


def test_the_table_and_the_csv_have_the_hours_and_keep_a_name_as_text(store):
    assert by_label(spend(store, "--period", "all", "--by", "month"), "month") == {("2029-12",): 1, ("2030-01",): 6}
    table = command("spend", "--store", store).stdout
    assert "=cmd| [2J[bold]" in table
    (total,) = (line.split() for line in table.splitlines() if line.startswith("Total"))
    assert total[-4:] == ["$6.0000", "$0.5000", "1.50", "2.00"]
    first, _ = csv.DictReader(io.StringIO(command("spend", "--store", store, "--csv").stdout))
    assert (first["since"], first["namespace"], first["skill"][:5]) == ("2030-01-01", "a", "'=cmd")
    assert (first["spent_usd"], first["gpu_hours"]) == ("2.0", "2.0")


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--period", "2030-13"], "--period: 2030-13: month must be"),
        (["--period", "january"], "such as 2027"),
        (["--period", "2030", "--since", "2030-01-01"], "not both"),
        (["--since", "2030-01-02", "--until", "2030-01-01"], "is before"),
        (["--by", "team"], "'team' is none of"),
        (["--store", "absent"], "there is no store at absent"),
    ],
)
def test_bad_input_is_named(store, arguments, cause):
    done = command("spend", "--store", store, *arguments)
    assert done.returncode == 2
    assert cause in done.stderr


def test_a_damaged_page_is_named_and_a_stray_file_is_ignored(store):
    (page,) = store.glob("ledger/b/*/*/*.json")
    page.with_name("desktop.ini").touch()
    page.write_text("{")
    done = command("spend", "--store", store, "--json")
    assert (done.returncode, done.json["total"]["spentUsd"]) == (3, 2)
    assert done.json["damaged"] == [str(page.relative_to(store))]


def test_what_the_first_release_spent_counts_once_before_and_after_it_is_copied(tmp_path):
    store = unpack("cluster", tmp_path) / "results"
    bill = spend(store, "--period", "all")
    evaluations = [each for each in EXPECTED["cluster"]["resources"] if each["kind"] == "SkillEvaluation"]
    assert bill["total"]["spentUsd"] == pytest.approx(sum(each["status"].get("costUsd", 0) for each in evaluations))
    assert {role for (role,) in by_label(bill, "role")} >= {"agent", "judge"}
    asyncio.run(first_release.copy_into_ledger(FolderStore(store), "team"))
    (store / "evaluations").rename(tmp_path / "gone")
    assert spend(store, "--period", "all") == bill
