"""Writes the Grafana dashboards: dashboards.py FOLDER..."""

import json
import sys
from pathlib import Path

SOURCE = {"type": "prometheus", "uid": "${source}"}
CHOSEN = '{namespace=~"$namespace"}'
BILL, CHARGED = f"skilltrial_spend_usd{CHOSEN}", f"skilltrial_namespace_charged_usd{CHOSEN}"
COST = f"skilltrial_cost_usd{CHOSEN}"
DOLLARS, SHARE = "currencyUSD", "percentunit"
RESULT = "{{skill}}, {{agent}} on {{model}}"


def panel(kind, title, width, queries, unit="short", description=None):
    """`queries` maps each legend to its expression."""
    is_instant = kind != "timeseries"
    targets = [
        {"refId": chr(ord("A") + index), "expr": expression, "legendFormat": legend, "instant": is_instant}
        | {"range": not is_instant, "format": "table" if kind == "table" else "time_series"}
        for index, (legend, expression) in enumerate(queries.items())
    ]
    options = {"orientation": "horizontal"} if kind == "bargauge" else {}
    return {
        "type": kind,
        "title": title,
        **({"description": description} if description else {}),
        "datasource": SOURCE,
        "gridPos": {"w": width, "h": 4 if kind == "stat" else 9},
        "targets": targets,
        "options": options | ({"reduceOptions": {"calcs": ["lastNotNull"]}} if kind in ("stat", "bargauge") else {}),
        "fieldConfig": {"defaults": {"unit": unit, "color": {"mode": "palette-classic"}}, "overrides": []},
    }


def total(title, metric, unit, description):
    return panel("stat", title, 4, {title: f"sum(skilltrial_{metric}{CHOSEN})"}, unit, description)


def bars(title, label, series, unit, description=None):
    query = f"sort_desc(topk(15, sum by ({label}) ({series})))"
    return panel("bargauge", title, 8, {f"{{{{{label}}}}}": query}, unit, description)


def with_viewer(series):
    """Each series gets its evaluation's address as a label. Without a viewer it gets none."""
    return f"{series} * on (namespace, evaluation) group_left (viewer) skilltrial_evaluation_info"


def linked(panel, matcher, chosen, address="${__field.labels.viewer:raw}"):
    """The fields that the matcher chooses lead to the viewer."""
    link = {"title": "Open in the viewer", "url": address, "targetBlank": True}
    override = {"matcher": {"id": matcher, "options": chosen}, "properties": [{"id": "links", "value": [link]}]}
    return panel | {"fieldConfig": panel["fieldConfig"] | {"overrides": [override]}}


def table(title, labels, columns, unit="short", hidden=()):
    """One row for each evaluation and these labels. `columns` maps each heading to its series."""
    by = ", ".join(("namespace", "evaluation", *labels, "viewer"))
    plain = panel("table", title, 24, {n: f"max by ({by}) ({with_viewer(s)})" for n, s in columns.items()}, unit)
    names = {f"Value #{target['refId']}": target["legendFormat"] for target in plain["targets"]}
    options = {"excludeByName": dict.fromkeys(("Time", *hidden), True), "renameByName": names}
    transformations = [{"id": "merge", "options": {}}, {"id": "organize", "options": options}]
    return linked(plain, "byName", "viewer", "${__value.raw}") | {"transformations": transformations}


def lift_bars(title, order, choice):
    query = f"{order}({choice}(15, {with_viewer(f'skilltrial_lift{CHOSEN}')}))"
    return linked(panel("bargauge", title, 12, {RESULT: query}, SHARE), "byFrameRefID", "A")


def cap_shares():
    of_evaluations = f"sum by (namespace, evaluation) ({COST}) / on (namespace, evaluation) (skilltrial_budget_usd > 0)"
    queries = {
        "namespace {{namespace}}": f"{CHARGED} / (skilltrial_namespace_budget_usd > 0)",
        "sweep {{sweep}}": f"skilltrial_sweep_cost_usd{CHOSEN} / (skilltrial_sweep_budget_usd > 0)",
        "{{evaluation}}": with_viewer(f"topk(15, {of_evaluations})"),
    }
    return linked(panel("bargauge", "Share of each cap that is used", 8, queries, SHARE), "byFrameRefID", "C")


def start_up(quantile):
    return f"histogram_quantile({quantile}, sum by (le) (rate(skilltrial_start_up_seconds_bucket[$__rate_interval])))"


DASHBOARDS = {
    "spend": [
        panel(
            "stat",
            "Spent in this month",
            8,
            {"spent": f"sum({BILL}) or vector(0)"},
            DOLLARS,
            "What `skilltrial spend` gives, with failed tries and deleted resources. Months are UTC's.",
        ),
        total("Unknown", "spend_unknown_usd", DOLLARS, "The most that may also have been billed in this month."),
        total("Reserved", "reserved_usd", DOLLARS, "The worst case of the calls under way. It is in no sum."),
        total("Pod hours", "pod_hours", "short", "Of the trials' pods that have ended in this month."),
        total("GPU hours", "gpu_hours", "short", "Of the trials' pods that have ended in this month."),
        *(bars(f"Spent by {label}", label, BILL, DOLLARS) for label in ("namespace", "model", "skill", "role")),
        bars("Pod hours by namespace", "namespace", f"skilltrial_pod_hours{CHOSEN}", "short"),
        bars("GPU hours by namespace", "namespace", f"skilltrial_gpu_hours{CHOSEN}", "short"),
        cap_shares(),
        panel(
            "timeseries",
            "Spent and unknown, against the namespace's cap",
            8,
            {"{{namespace}}": CHARGED, "{{namespace}} cap": f"skilltrial_namespace_budget_usd{CHOSEN}"},
            DOLLARS,
        ),
        panel(
            "timeseries",
            "Burn, in dollars an hour",
            8,
            {"{{namespace}}": f"clamp_min(3600 * deriv(skilltrial_namespace_spent_usd{CHOSEN}[$__rate_interval]), 0)"},
            DOLLARS,
        ),
    ],
    "lift": [
        panel("stat", "Verdicts", 16, {"{{verdict}}": f"count by (verdict) (skilltrial_verdict{CHOSEN})"}),
        panel("stat", "Pairs scored", 8, {"pairs": f"sum(skilltrial_pairs{CHOSEN})"}),
        lift_bars("Highest lift", "sort_desc", "topk"),
        lift_bars("Lowest lift", "sort", "bottomk"),
        table(
            "Lift and its 95% interval",
            ("skill", "agent", "model"),
            {name: f"skilltrial_lift{end}{CHOSEN}" for name, end in (("Lift", ""), ("Low", "_low"), ("High", "_high"))},
            SHARE,
        ),
        panel(
            "timeseries", "Mean score in each arm", 16, {"{{arm}}": f"avg by (arm) (skilltrial_score{CHOSEN})"}, SHARE
        ),
        bars("Cost of these results, by agent", "agent", COST, DOLLARS, "Whoever paid, and whenever. It is no bill."),
    ],
    "operations": [
        panel("timeseries", "Slots", 12, {"used": "skilltrial_slots_used", "budget": "skilltrial_slots"}),
        panel(
            "timeseries",
            "Queued trials",
            12,
            {"{{namespace}}": 'sum by (namespace) (skilltrial_trials{namespace=~"$namespace",state="queued"})'},
        ),
        panel(
            "timeseries",
            "From admission to the agent's start",
            12,
            {"median": start_up(0.5), "95%": start_up(0.95)},
            "s",
        ),
        panel(
            "timeseries",
            "Waiting for a node, a quota, a queue or a service",
            12,
            {"{{namespace}}": f"sum by (namespace) (skilltrial_waiting_trials{CHOSEN})"},
        ),
        panel(
            "timeseries",
            "Failed tries, by cause",
            12,
            {"{{phase}}: {{reason}}": f"sum by (phase, reason) (skilltrial_failed_tries{CHOSEN})"},
        ),
        panel("timeseries", "Judge backlog", 12, {"unjudged trials": "skilltrial_unjudged_trials"}),
        panel(
            "timeseries",
            "The store's size",
            16,
            {"objects": "skilltrial_store_bytes", "capacity": "skilltrial_store_capacity_bytes"},
            "bytes",
        ),
        panel("timeseries", "The store's objects", 8, {"objects": "skilltrial_store_objects"}),
        panel("stat", "Evaluations", 24, {"{{phase}}": f"count by (phase) (skilltrial_evaluation_phase{CHOSEN})"}),
        table(
            "Evaluations that have stopped",
            ("phase",),
            {"stopped": 'skilltrial_evaluation_phase{namespace=~"$namespace",phase=~"Failed|Capped"}'},
            hidden=["Value"],
        ),
    ],
}
VARIABLES = [
    {"name": "source", "label": "Data source", "type": "datasource", "query": "prometheus"},
    {
        "name": "namespace",
        "type": "query",
        "datasource": SOURCE,
        "query": "label_values(skilltrial_namespace_spent_usd, namespace)",
        "refresh": 2,
        "multi": True,
        "includeAll": True,
        "allValue": ".+",
        "current": {"text": "All", "value": "$__all"},
    },
]


def dashboard(name):
    placed, x, y = [], 0, 0
    for number, each in enumerate(DASHBOARDS[name], 1):
        placed.append(each | {"id": number, "gridPos": each["gridPos"] | {"x": x, "y": y}})
        x = (x + each["gridPos"]["w"]) % 24
        y += 0 if x else each["gridPos"]["h"]
    about = {"uid": f"skilltrial-{name}", "title": f"skilltrial: {name}", "tags": ["skilltrial"], "schemaVersion": 39}
    view = {"time": {"from": "now-24h", "to": "now"}, "refresh": "1m", "templating": {"list": VARIABLES}}
    return json.dumps(about | view | {"panels": placed}, indent=1) + "\n"


if __name__ == "__main__":
    for folder in sys.argv[1:]:
        for name in DASHBOARDS:
            Path(folder, f"{name}.json").write_text(dashboard(name), encoding="utf-8")
