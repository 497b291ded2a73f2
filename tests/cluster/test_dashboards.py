import json

import pytest

from harness.cluster import eventually
from harness.release import GIT_URL
from harness.skills import FACT, cases, catalog, skill_files
from harness.tools import REPOSITORY


def queries(namespace):
    for path in sorted((REPOSITORY / "dashboards").iterdir()):
        for panel in json.loads(path.read_bytes())["panels"]:
            for target in panel["targets"]:
                query = target["expr"].replace("$namespace", namespace).replace("$__rate_interval", "1m")
                yield panel["title"], query


def test_every_query_has_data_and_the_spend_is_the_stores_also_after_restarts(release, new_team, prometheus):
    team = new_team("metered")
    eventually(lambda: prometheus("skilltrial_slots"))
    release.commit("metered.git", catalog({"demo": (cases(2, assertions=["Gives '4711'"]), FACT)}))
    sweep = team.sweep("metered", {"git": {"url": f"{GIT_URL}/metered.git"}}, budget={"usd": 1})
    team.submit("broken", skill_files(cases(1)), sandbox={"profile": "missing-image"}, budget={"usd": 1})
    team.wait(sweep)
    team.wait("broken", "Failed")
    records = release.records(f"s3://skilltrial/results/trials/{team.namespace}")
    grades = [record for key, record in records.items() if "/grades/" in key]
    stored = sum(usage["costUsd"] for grade in grades for usage in (grade["agentUsage"], *grade["judgeUsage"].values()))
    (classification,) = release.records(f"s3://skilltrial/results/classes/{team.namespace}").values()
    stored += classification["cost"]["usage"]["costUsd"]
    titled = dict(queries(team.namespace))

    def spend_is_right():
        shown = ("Spent in this month", "Spent by namespace")
        return [prometheus(titled[title]) for title in shown] == [[pytest.approx(stored)]] * 2

    eventually(spend_is_right)
    eventually(lambda: not [query for _, query in queries(team.namespace) if not prometheus(query)], seconds=30)
    (started,) = prometheus("process_start_time_seconds")
    for part in ("gateway", "operator"):
        release.restart(part)
    eventually(lambda: prometheus(f"process_start_time_seconds > {started}"))
    eventually(spend_is_right)
    assert prometheus(titled["Failed tries, by cause"]) == [2]
