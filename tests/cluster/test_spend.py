"""One bill: the command, Prometheus and the model agree."""

import pytest

from harness.cluster import eventually
from harness.ledger import spend_on_cluster
from harness.skills import cases, skill_files


def test_spend_equals_the_models_count_and_prometheus_and_outlives_the_resource(release, team, prometheus):
    before = release.model_totals()
    team.submit("demo", skill_files(cases(1, assertions=["Gives '4711'"])), attempts=1)
    cost = team.wait("demo")["costUsd"]
    team.kubectl("delete", "skillevaluation", "demo")
    billed = pytest.approx(release.billed_since(before))

    def scraped(metric):
        return prometheus(f'sum(skilltrial_{metric}{{namespace="{team.namespace}"}})')

    eventually(lambda: scraped("spend_usd") == [billed] and scraped("reserved_usd") == [0])
    assert scraped("namespace_spent_usd") == [billed]
    bill = spend_on_cluster(release, "--namespace", team.namespace)
    assert (bill["total"]["spentUsd"], cost) == (billed, billed)
    assert (bill["total"]["unknownUsd"], bill["reservedUsd"]) == (0, 0)
    assert {row["role"] for row in bill["rows"] if row["skill"] == "demo"} >= {"agent", "judge", "classing"}
    assert prometheus("skilltrial_store_capacity_bytes") == [20 * 2**30]
    assert prometheus("skilltrial_store_objects") != []
