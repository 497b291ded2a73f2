"""The stores of the first release open whole, with the figures that it gave."""

import pytest

from harness.format_1 import EXPECTED, figures_of_report, unpack
from harness.in_process import command

LOCAL, CLUSTER = EXPECTED["local"], EXPECTED["cluster"]


@pytest.fixture(scope="module")
def stores(tmp_path_factory):
    folder = tmp_path_factory.mktemp("format-1")
    return unpack("cluster", unpack("local", folder))


@pytest.fixture(autouse=True)
def unchanged_by_reading(stores, monkeypatch):
    monkeypatch.chdir(stores)
    before = sorted(stores.rglob("*"))
    yield
    assert sorted(stores.rglob("*")) == before


def report(*arguments):
    done = command("report", "--json", *arguments)
    assert done.returncode == 0
    return figures_of_report(done.json)


@pytest.mark.parametrize(
    ("expected", "store"), [(LOCAL, ".skilltrial"), (CLUSTER, "results")], ids=["local", "cluster"]
)
def test_every_run_is_listed_under_its_id(expected, store):
    runs = command("report", "--list", "--json", "--store", store).json["runs"]
    assert [{name: run[name] for name in expected["list"][0]} for run in runs] == expected["list"]


@pytest.mark.parametrize("run", LOCAL["reports"])
def test_a_local_run_has_the_same_scores_pairs_and_costs(run):
    assert report(run) == figures_of_report(LOCAL["reports"][run])


@pytest.mark.parametrize("name", [name for name, said in CLUSTER["reports"].items() if "error" not in said])
def test_a_resource_has_the_same_scores_pairs_and_costs(name):
    assert report(name, "--store", "results") == figures_of_report(CLUSTER["reports"][name])


def test_a_skill_that_a_sweep_skipped_has_the_result_of_its_earlier_run():
    assert report("team/second-best-a91c9c57", "--store", "results") == report(
        "team/first-best-ffd92965", "--store", "results"
    )


@pytest.mark.parametrize(
    ("expected", "store"), [(LOCAL, ".skilltrial"), (CLUSTER, "results")], ids=["local", "cluster"]
)
def test_the_report_on_a_whole_store_is_the_same(expected, store):
    assert report("--store", store) == figures_of_report(expected["report"])
