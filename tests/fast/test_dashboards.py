"""The dashboards fit the types that Grafana generates from its schema, and name only metrics that the operator has."""

import enum
import json
import re
import typing

import pytest
from grafana_foundation_sdk.cog.encoder import JSONEncoder
from grafana_foundation_sdk.cog.plugins import register_default_plugins
from grafana_foundation_sdk.cog.runtime import UnknownDataquery
from grafana_foundation_sdk.models import units
from grafana_foundation_sdk.models.dashboard import Dashboard, DataTransformerConfig

from harness.fake_cluster import FakeCluster
from harness.skills import cases, skill_files
from harness.tools import REPOSITORY
from skilltrial.engine.scopes import Scope
from skilltrial_operator import metrics
from skilltrial_operator.bookkeeping import bookkeeper

FILES = sorted((REPOSITORY / "dashboards").iterdir())
UNITS = {getattr(units, name) for name in units.__annotations__}


def fits(value, kind):
    origin, parts = typing.get_origin(kind), typing.get_args(kind)
    if origin is typing.Union:
        return any(fits(value, part) for part in parts)
    if origin is typing.Literal:
        return value in parts
    if origin is list:
        return isinstance(value, list) and all(fits(item, parts[0]) for item in value)
    if isinstance(kind, enum.EnumType):
        return value in [member.value for member in kind]
    return isinstance(value, int | float if kind is float else origin or kind)


def wrong_types(value, place):
    """Grafana's reader checks no type itself."""
    if isinstance(value, UnknownDataquery):
        yield place
    elif isinstance(value, list):
        for index, item in enumerate(value):
            yield from wrong_types(item, f"{place}[{index}]")
    elif hasattr(value, "to_json"):
        for name, kind in typing.get_type_hints(type(value)).items():
            if not fits(field := getattr(value, name), kind):
                yield f"{place}.{name}"
            yield from wrong_types(field, f"{place}.{name}")


def dropped_fields(written, read, place):
    if isinstance(written, dict):
        for name, value in written.items():
            yield from dropped_fields(value, read[name], f"{place}.{name}") if name in read else [f"{place}.{name}"]
    elif isinstance(written, list):
        for index, pair in enumerate(zip(written, read, strict=True)):
            yield from dropped_fields(*pair, f"{place}[{index}]")


def faults_of(document):
    register_default_plugins()
    dashboard = Dashboard.from_json(document)
    for panel in dashboard.panels:  # The reader leaves these as they are.
        panel.transformations = [DataTransformerConfig.from_json(each) for each in panel.transformations or ()]
    faults = [*wrong_types(dashboard, ""), *dropped_fields(document, json.loads(JSONEncoder().encode(dashboard)), "")]
    faults += (
        panel.type_val for panel in dashboard.panels if isinstance(panel.options, dict)
    )  # It knows no such panel.
    return faults + [unit for panel in dashboard.panels if (unit := panel.field_config.defaults.unit) not in UNITS]


@pytest.mark.parametrize("path", FILES, ids=lambda path: path.name)
def test_a_dashboard_fits_grafanas_schema_and_its_grid(path):
    document = json.loads(path.read_bytes())
    assert faults_of(document) == []
    places = [panel["gridPos"] for panel in document["panels"]]
    cells = [(p["x"] + x, p["y"] + y) for p in places for x in range(p["w"]) for y in range(p["h"])]
    assert len(cells) == len(set(cells)) == 24 * (1 + max(y for _, y in cells))


@pytest.mark.parametrize(
    ("right", "wrong"),
    [
        ('"legendFormat"', '"legend"'),
        ('"reduceOptions"', '"reduce"'),
        ('"horizontal"', '"sideways"'),
        ('"bargauge"', '"bars"'),
        ('"instant": true', '"instant": "yes"'),
        ('"currencyUSD"', '"dollars"'),
        ('"refresh": 2', '"refresh": 7'),
    ],
)
def test_the_check_notices_a_mistake(right, wrong):
    assert faults_of(json.loads((REPOSITORY / "dashboards/spend.json").read_text().replace(right, wrong)))


async def test_each_dashboard_links_to_the_address_that_an_evaluations_status_holds():
    cluster = FakeCluster()
    cluster.settings["viewerUrl"] = "https://skills.test"
    cluster.add_files("skill", skill_files(cases(1)))
    async with cluster.operator():
        await cluster.evaluate("demo")
        address = (await cluster.at_rest("demo"))["viewer"]
        families = metrics.Metrics(cluster.controller, Scope("cluster"), {}).collect()
        ((sample,),) = (family.samples for family in families if family.name == "skilltrial_evaluation_info")
    assert sample.labels["viewer"] == address == "https://skills.test/team/demo/"
    for path in FILES:
        linked = [panel for panel in json.loads(path.read_bytes())["panels"] if panel["fieldConfig"]["overrides"]]
        assert linked
        assert all(f"group_left (viewer) {sample.name}" in panel["targets"][-1]["expr"] for panel in linked)


def test_the_dashboards_and_the_alerts_name_only_metrics_that_exist():
    text = "".join(path.read_text() for path in (*FILES, REPOSITORY / "helm/skilltrial/files/alerts.yaml"))
    named = set(re.findall(r"skilltrial_(\w+)", text))
    assert named - {*metrics.GAUGES, *bookkeeper.GAUGES} == {"start_up_seconds_bucket"}
