"""A report in the formats of other tools: the agentskills.io workspace, and NVIDIA's benchmarks.json."""

import json
import re
import statistics
from collections.abc import AsyncIterator, Iterator
from typing import Any, NamedTuple

from skilltrial.evaluation.results import RunResults
from skilltrial.model.records import OutputFile
from skilltrial.ports import Store
from skilltrial.reports.model import SPEAKERS, Evaluated, Report, TrialEntry
from skilltrial.reports.trial_detail import read_files
from skilltrial.scoring.results import Result
from skilltrial.scoring.statistics import Observation, mean_over_cases, weighted_mean
from skilltrial.util.schema import fingerprint

Json = dict[str, Any]
ARMS = {"with": "with_skill", "without": "without_skill"}
NVIDIA_VERDICTS = {"helps": "PASS", "harms": "FAIL", "no-effect": "NEUTRAL", "inconclusive": "NEUTRAL"}


class _Exported(NamedTuple):
    evaluation: int
    result: Result
    folder: str
    trials: dict[str, TrialEntry]  # These are filed by their folders.


def workspace_files(report: Report) -> Iterator[tuple[str, str]]:
    """The files of one iteration, by path, except those that the agents made."""
    for _, result, folder, trials in _exported(report):
        about = {"skill": result.skill, "agent": result.agent, "model": result.model, "synthetic": result.synthetic}
        yield f"{folder}benchmark.json", _json({"metadata": about, "run_summary": _run_summary([*trials.values()])})
        for place, trial in trials.items():
            yield from ((f"{place}/{name}", text) for name, text in _trial_files(trial).items())


async def produced_files(
    store: Store, runs: list[RunResults], report: Report
) -> AsyncIterator[tuple[str, list[OutputFile]]]:
    """Each trial's folder of outputs, with what its agent made. The report's evaluations begin with the runs'."""
    for exported in (each for each in _exported(report) if each.trials):
        run = runs[exported.evaluation]
        graded = {(index, trial.cell.case.id, trial.attempt, trial.arm): trial for index, trial, _ in run.trials()}
        for place, entry in exported.trials.items():
            if trial := graded.get((entry.result, entry.case, entry.attempt, entry.arm)):
                yield f"{place}/outputs", await read_files(store, run.ref, trial)


def _exported(report: Report) -> Iterator[_Exported]:
    """Several results each get a folder, and several attempts each a number."""
    several = len(report.results) > 1
    for number, evaluation in enumerate(report.evaluations):
        for index, result in enumerate(evaluation.results):
            if result.soundness:  # The format has only a lift to show.
                continue
            folder = f"{_slug(result.skill)}-{fingerprint(number, index)[:6]}/" if several else ""
            trials = [trial for trial in evaluation.trials if trial.result == index and trial.score is not None]
            repeats = any(trial.attempt > 1 for trial in trials)
            places = {
                f"{folder}eval-{_slug(t.case)}{f'-{t.attempt}' if repeats else ''}/{ARMS[t.arm]}": t for t in trials
            }
            yield _Exported(number, result, folder, places)


def _trial_files(trial: TrialEntry) -> dict[str, str]:
    results = trial.transcript.checks if trial.transcript else []
    outcomes = [check for check in results if not check.usage and check.score is not None]
    checks = [{"text": c.text, "passed": c.score == 1, "evidence": c.evidence or c.reason or ""} for c in outcomes]
    passed = sum(check.score == 1 for check in outcomes)
    summary = {"passed": passed, "failed": len(checks) - passed, "total": len(checks), "pass_rate": trial.score}
    milliseconds = None if trial.seconds is None else round(1000 * trial.seconds)
    files = {
        "grading.json": _json({"assertion_results": checks, "summary": summary}),
        "timing.json": _json({"total_tokens": trial.tokens and int(trial.tokens), "duration_ms": milliseconds}),
    }
    if trial.transcript:
        files["outputs/response.txt"] = trial.transcript.answer
        if said := [{"role": who.lower(), "content": text} for who, text in trial.transcript.steps if who in SPEAKERS]:
            files["outputs/conversation.json"] = _json(said)
    return files


def _run_summary(trials: list[TrialEntry]) -> Json:
    """Over whole pairs and with the result's weights, so that the delta of the pass rate is the lift."""
    arms = {arm: {(t.case, t.attempt): t for t in trials if t.arm == arm} for arm in ARMS}
    pairs = [(trial, arms["without"][key]) for key, trial in arms["with"].items() if key in arms["without"]]
    summary: Json = {"with_skill": {}, "without_skill": {}, "delta": {}}
    for name, field in (("pass_rate", "score"), ("time_seconds", "seconds"), ("tokens", "tokens")):
        measured = [pair for pair in pairs if all(getattr(trial, field) is not None for trial in pair)]
        means = []
        for column, arm in enumerate(ARMS.values()):
            own = [Observation(pair[0].case, getattr(pair[column], field), pair[0].weight) for pair in measured]
            if own:
                means.append(mean_over_cases(own) if field == "score" else weighted_mean(own))
            summary[arm][name] = {"mean": means[-1], "stddev": statistics.pstdev(o.value for o in own)} if own else None
        summary["delta"][name] = means[0] - means[1] if means else None
    return summary


def nvidia_benchmarks(report: Report) -> str:
    """Efficiency is left out, since it has no score here. Discoverability has no baseline, and so no lift."""
    skills = _by_revision(report.evaluations)
    rows = [[row for result in evaluation.results for row in _rows(result)] for evaluation in skills]
    return _json(
        {
            "schema_version": 2,
            "source": "skilltrial (synthetic)" if any(result.synthetic for result in report.results) else "skilltrial",
            "skill_count": len(skills),
            "result_row_count": sum(map(len, rows)),
            "skills_without_results": [e.skill for e, own in zip(skills, rows, strict=True) if not own],
            "skills": [_skill(evaluation, own) for evaluation, own in zip(skills, rows, strict=True)],
            "results": [row for own in rows for row in own],
        }
    )


def _by_revision(evaluations: list[Evaluated]) -> list[Evaluated]:
    """A skill that several commands ran, each with its own agents, is one skill."""
    merged: dict[tuple[str, str | None], Evaluated] = {}
    for each in evaluations:
        if first := merged.get(key := (each.skill, each.frozen.skill_digest if each.frozen else None)):
            merged[key] = first.with_changes(
                results=[*first.results, *each.results], trials=[*first.trials, *each.trials]
            )
        else:
            merged[key] = each
    return list(merged.values())


def _rows(result: Result) -> Iterator[Json]:
    if result.details is None:
        return
    dimensions = result.details.dimensions
    compared = {name: getattr(dimensions, name.lower()) for name in ("Security", "Correctness", "Effectiveness")}
    values = {name: (figures.with_, figures.lift.value) for name, figures in compared.items()}
    for name, (score, lift) in (values | {"Discoverability": (dimensions.discoverability.recall, None)}).items():
        if score is not None:
            place = {"catalog_dir": result.skill, "component": None, "dimension": name, "num": result.pairs}
            uplift = None if lift is None else round(100 * lift, 1)
            yield place | {"agent": result.agent, "score_pct": round(100 * score, 1), "uplift_pct": uplift}


def _skill(evaluation: Evaluated, rows: list[Json]) -> Json:
    frozen, uplifts = evaluation.frozen, [row["uplift_pct"] for row in rows if row["uplift_pct"] is not None]
    verdicts = {NVIDIA_VERDICTS.get(str(result.verdict)) for result in evaluation.results}
    unknown = ("component", "profile", "evaluator_version", "dataset_digest", "validation_status", "pass_threshold_pct")
    return dict.fromkeys(unknown) | {
        "skill": evaluation.skill,
        "catalog_dir": evaluation.skill,
        "evaluation_date": frozen and frozen.planned_at and f"{frozen.planned_at:%Y-%m-%d}",
        "environment": frozen and frozen.design and frozen.design.sandbox,
        "tasks": len(evaluation.cases),
        "attempts_per_task": max((trial.attempt for trial in evaluation.trials), default=None),
        "verdict": next((verdict for verdict in ("FAIL", "PASS", "NEUTRAL") if verdict in verdicts), None),
        "agents": list(dict.fromkeys(result.agent for result in evaluation.results if not result.soundness)),
        "has_results": bool(rows),
        "average_uplift_pct": round(statistics.fmean(uplifts), 1) if uplifts else None,
    }


def _slug(name: str) -> str:
    """The name itself if it is safe on every file system, and otherwise one that no other name has."""
    safe = re.sub(r"[^a-z0-9]+", "-", name.lower()).strip("-")[:60]
    return name if safe == name else f"{safe}-{fingerprint(name)[:6]}"


def _json(document: object) -> str:
    return json.dumps(document, indent=2, ensure_ascii=False) + "\n"
