"""Writes the Grafana dashboards: dashboards.py FOLDER..."""

import json
import sys
from pathlib import Path

SOURCE = {"type": "prometheus", "uid": "${source}"}
CHOSEN = '{namespace=~"$namespace"}'
COST, SPENT = f"skilltrial_cost_usd{CHOSEN}", f"skilltrial_namespace_spent_usd{CHOSEN}"
DOLLARS, SHARE = "currencyUSD", "percentunit"
RESULT = "{{skill}}, {{agent}} on {{model}}"


def panel(kind, title, width, queries, unit="short"):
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
        "datasource": SOURCE,
        "gridPos": {"w": width, "h": 4 if kind == "stat" else 9},
        "targets": targets,
        "options": options | ({"reduceOptions": {"calcs": ["lastNotNull"]}} if kind in ("stat", "bargauge") else {}),
        "fieldConfig": {"defaults": {"unit": unit, "color": {"mode": "palette-classic"}}, "overrides": []},
    }


def spend_by(label):
    query = f"sort_desc(topk(15, sum by ({label}) ({COST})))"
    return panel(
        "bargauge",
        f"Spend by {'agent or judge' if label == 'role' else label}",
        8,
        {f"{{{{{label}}}}}": query},
        DOLLARS,
    )


def interval_table():
    figures = {"Lift": "lift", "Low": "lift_low", "High": "lift_high"}
    by = "max by (namespace, evaluation, skill, agent, model)"
    table = panel(
        "table",
        "Lift and its 95% interval",
        24,
        {n: f"{by} (skilltrial_{m}{CHOSEN})" for n, m in figures.items()},
        SHARE,
    )
    names = {f"Value #{target['refId']}": target["legendFormat"] for target in table["targets"]}
    organize = {"id": "organize", "options": {"excludeByName": {"Time": True}, "renameByName": names}}
    return table | {"transformations": [{"id": "merge", "options": {}}, organize]}


def start_up(quantile):
    return f"histogram_quantile({quantile}, sum by (le) (rate(skilltrial_start_up_seconds_bucket[$__rate_interval])))"


DASHBOARDS = {
    "spend": [
        panel("stat", "Spend of the evaluations that exist", 8, {"spend": f"sum({COST})"}, DOLLARS),
        panel("stat", "Charged in this period", 8, {"charged": f"sum({SPENT})"}, DOLLARS),
        panel("stat", "Tokens", 8, {"tokens": f"sum(skilltrial_tokens{CHOSEN})"}),
        *map(spend_by, ("namespace", "model", "skill", "agent", "role")),
        panel(
            "bargauge",
            "Share of each cap that is used",
            8,
            {
                "namespace {{namespace}}": f"{SPENT} / (skilltrial_namespace_budget_usd > 0)",
                "sweep {{sweep}}": f"skilltrial_sweep_cost_usd{CHOSEN} / (skilltrial_sweep_budget_usd > 0)",
                "{{evaluation}}": f"topk(15, sum by (namespace, evaluation) ({COST})"
                " / on (namespace, evaluation) (skilltrial_budget_usd > 0))",
            },
            SHARE,
        ),
        panel(
            "timeseries",
            "Charged, against the namespace's cap",
            12,
            {"{{namespace}}": SPENT, "{{namespace}} cap": f"skilltrial_namespace_budget_usd{CHOSEN}"},
            DOLLARS,
        ),
        panel(
            "timeseries",
            "Burn, in dollars an hour",
            12,
            {"{{namespace}}": f"clamp_min(3600 * deriv({SPENT}[$__rate_interval]), 0)"},
            DOLLARS,
        ),
    ],
    "lift": [
        panel("stat", "Verdicts", 16, {"{{verdict}}": f"count by (verdict) (skilltrial_verdict{CHOSEN})"}),
        panel("stat", "Pairs scored", 8, {"pairs": f"sum(skilltrial_pairs{CHOSEN})"}),
        panel("bargauge", "Highest lift", 12, {RESULT: f"sort_desc(topk(15, skilltrial_lift{CHOSEN}))"}, SHARE),
        panel("bargauge", "Lowest lift", 12, {RESULT: f"sort(bottomk(15, skilltrial_lift{CHOSEN}))"}, SHARE),
        interval_table(),
        panel(
            "timeseries", "Mean score in each arm", 24, {"{{arm}}": f"avg by (arm) (skilltrial_score{CHOSEN})"}, SHARE
        ),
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
        panel("stat", "Evaluations", 24, {"{{phase}}": f"count by (phase) (skilltrial_evaluation_phase{CHOSEN})"}),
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
