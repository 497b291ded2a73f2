"""One bill: the command, Prometheus and the model agree."""

from datetime import datetime

import pytest

from harness.cluster import eventually
from harness.ledger import spend_on_cluster
from harness.skills import cases, skill_files


@pytest.mark.usefixtures("two_gpus")
def test_spend_equals_the_models_count_and_prometheus_and_outlives_the_resource(release, team, prometheus, history):
    before = release.model_totals()
    team.submit("demo", skill_files(cases(2, "[[sleep: 1]]", ["Gives '4711'"])), sandbox={"profile": "gpu"})
    cost = team.wait("demo")["costUsd"]
    ended = datetime.now().astimezone()
    team.kubectl("delete", "skillevaluation", "demo")
    billed = pytest.approx(release.billed_since(before))

    def scraped(metric):
        return prometheus(f'sum(skilltrial_{metric}{{namespace="{team.namespace}"}})')

    eventually(lambda: scraped("spend_usd") == [billed] and scraped("reserved_usd") == [0])
    assert scraped("namespace_spent_usd") == [billed]
    bill = spend_on_cluster(release, "--namespace", team.namespace)
    total = bill["total"]
    assert (total["spentUsd"], cost) == (billed, billed)
    assert (total["unknownUsd"], bill["reservedUsd"]) == (0, 0)
    assert {row["role"] for row in bill["rows"] if row["skill"] == "demo"} >= {"agent", "judge", "classing"}
    # Each of the four pods has one GPU, and waits a second for its model.
    made = [datetime.fromisoformat(pod["metadata"]["creationTimestamp"]) for pod in history.created]
    assert 4 <= 3600 * total["podHours"] <= sum((ended - moment).total_seconds() for moment in made)
    assert total["gpuHours"] == total["podHours"]
    assert scraped("pod_hours") == scraped("gpu_hours") == [pytest.approx(total["podHours"])]
    assert prometheus("skilltrial_store_capacity_bytes") == [20 * 2**30]
    assert prometheus("skilltrial_store_objects") != []
    payers = "out = [o['Key'] for o in s3.list_objects_v2(Bucket='skilltrial', Prefix=argument)['Contents']]"
    pages = release.with_s3(payers, f"results/ledger/{team.namespace}/")
    assert len({key.split("/")[4] for key in pages}) == 3, "both replicas and the operator have written"
