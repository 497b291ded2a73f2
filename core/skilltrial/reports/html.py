"""A report as one HTML file that loads nothing. Trials are packed, and unpacked only for the skill on view."""

import base64
import gzip
import hashlib
import math
from collections import Counter
from importlib import resources
from typing import NamedTuple

import jinja2
from pydantic_core import to_json

from skilltrial.evaluation.labels import agent_label
from skilltrial.evaluation.oracle import oracle_results
from skilltrial.reports import figures, task_wording
from skilltrial.reports.model import Evaluated, Report, why_unearned
from skilltrial.scoring.ranking import Ranked, ranking_key
from skilltrial.scoring.results import Result
from skilltrial.util.program_output import lines_of

WIDTH, HEIGHT, LEFT, BOTTOM, PADDING = 1000, 320, 56, 40, 14


class RankingRow(NamedTuple):
    entry: Ranked
    result: Result
    section: int


class Chart(NamedTuple):
    dots: list[tuple[float, float, RankingRow]]
    x_ticks: list[tuple[float, str]]
    y_ticks: list[tuple[float, str]]


def html(report: Report) -> str:
    folder = resources.files("skilltrial.reports") / "page"
    style, script = ((folder / name).read_text(encoding="utf-8") for name in ("style.css", "script.js"))
    loader = jinja2.PackageLoader("skilltrial.reports", "page")
    environment = jinja2.Environment(
        loader=loader, autoescape=True, trim_blocks=True, lstrip_blocks=True, undefined=jinja2.StrictUndefined
    )
    places = {
        ranking_key(result): (result, section)
        for section, evaluation in enumerate(report.evaluations)
        for result in evaluation.results
    }
    rankings: dict[str, list[RankingRow]] = {}
    for entry in report.ranking:
        line = RankingRow(entry, *places[ranking_key(entry)])
        rankings.setdefault(agent_label(entry), []).append(line)
    return environment.get_template("page.html").render(
        report=report,
        tasks=_tasks_by_agent(report),
        findings=_findings(report),
        rankings=rankings,
        verdicts=Counter(entry.verdict for entry in report.ranking),
        style=style,
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        **{helper.__name__.lstrip("_"): helper for helper in (agent_label, lines_of, why_unearned, _packed, _chart)},
        figures=figures,
        wording=task_wording,
    )


def _tasks_by_agent(report: Report) -> dict[str, list[tuple[Result, int]]]:
    """Each task's result, with its section of the page."""
    tasks: dict[str, list[tuple[Result, int]]] = {}
    for section, evaluation in enumerate(report.evaluations):
        for result in (result for result in evaluation.results if result.task):
            tasks.setdefault(agent_label(result), []).append((result, section))
    return tasks


def _findings(report: Report) -> list[tuple[Result, int]]:
    """Each of the oracle's results, with its section of the page. A task that has no result is found by its name."""
    sections = {id(result): section for section, each in enumerate(report.evaluations) for result in each.results}
    by_name = {evaluation.skill: section for section, evaluation in enumerate(report.evaluations)}
    results = oracle_results(report.summary.outcomes)
    return [(result, sections.get(id(result), by_name[result.skill])) for result in results]


def _packed(evaluation: Evaluated) -> str:
    document = to_json({"cases": evaluation.cases, "trials": evaluation.trials}, exclude_none=True)
    return base64.b64encode(gzip.compress(document, compresslevel=6, mtime=0)).decode()


def _chart(lines: list[RankingRow]) -> Chart | None:
    """Lift against the factor by which the skill multiplies the agent's cost, on a logarithmic axis."""
    doublings = {
        index: math.log2(max(1 + increase, 1 / 16))
        for index, line in enumerate(lines)
        if (increase := line.result.cost_increase.value) is not None
    }
    if not doublings:
        return None
    first, last = math.floor(min(0, *doublings.values())), math.ceil(max(1, *doublings.values()))
    lowest = math.floor(2 * min(-0.01, *(line.entry.lift.value or 0 for line in lines))) / 2

    def x(doubling: float) -> float:
        return round(LEFT + (WIDTH - LEFT - 2 * PADDING) * (doubling - first) / (last - first), 1)

    def y(lift: float) -> float:
        return round(PADDING + (HEIGHT - BOTTOM - PADDING) * (1 - lift) / (1 - lowest), 1)

    return Chart(
        [(x(doubling), y(lines[index].entry.lift.value or 0), lines[index]) for index, doubling in doublings.items()],
        [(x(step), f"{2.0**step:g}x") for step in range(first, last + 1)],
        [(y(half / 2), f"{50 * half:+d}" if half else "0") for half in range(int(2 * lowest), 3)],
    )
