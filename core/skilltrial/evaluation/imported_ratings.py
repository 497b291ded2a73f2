"""People's ratings of a pair of runs against a weighted rubric, one file for each arm."""

import hashlib
from collections.abc import Mapping
from pathlib import Path

from skilltrial.errors import InputError
from skilltrial.model.cases import Case
from skilltrial.model.records import CheckResult
from skilltrial.scoring import statistics
from skilltrial.scoring.outcomes import outcome_scores
from skilltrial.scoring.results import Result, Scores
from skilltrial.scoring.scored import Paired, compare, differences_of
from skilltrial.suite.documents import errors_prefixed_with, read_document
from skilltrial.suite.fields import Fields
from skilltrial.suite.files import MAX_BYTES, confine, read_file
from skilltrial.util.schema import Record, Schema
from skilltrial.util.wording import counted


class RatedRun(Schema):
    synthetic: bool
    model: str | None
    session_id: str | None
    artifact_is_intact: bool
    decisions: dict[str, dict[str, CheckResult]]  # by case, then by criterion


class ImportedRatings(Record):
    skill: str
    with_skill: RatedRun
    without: RatedRun


def read_ratings(path: Path, cases: list[Case], repository: Path) -> RatedRun:
    document = read_document(path)
    with errors_prefixed_with(path):
        top = Fields(document)
        metadata, results = top.child("metadata"), top.child("results").written
        if (synthetic := metadata.flag("synthetic")) is None:
            raise InputError("metadata.synthetic: is required, and must be true or false")
        _require_same_ids(results, {case.id: case for case in cases}, "results")
        return RatedRun(
            synthetic=synthetic,
            model=metadata.text("model"),
            session_id=metadata.text("session_id"),
            artifact_is_intact=_is_intact(metadata.child("artifact"), repository),
            decisions={case.id: _decisions(results[case.id], case) for case in cases},
        )


def _decisions(written: object, case: Case) -> dict[str, CheckResult]:
    where, criteria = f"results.{case.id}", {check.id: check for check in case.checks if check.id}
    rated = Fields(written, where).written
    _require_same_ids(rated, criteria, where)
    decisions = {}
    for name, check in criteria.items():
        fields = Fields(rated[name], f"{where}.{name}")
        if (passed := fields.flag("passed")) is None:
            raise InputError(f"{fields.place('passed')}: is required")
        decisions[name] = CheckResult(text=check.text, score=passed, evidence=fields.required_text("evidence"))
    return decisions


def _require_same_ids(given: Mapping[str, object], wanted: Mapping[str, object], where: str) -> None:
    if missing := [name for name in wanted if name not in given]:
        raise InputError(f"{where}: has no rating for {missing[0]!r}")
    if unknown := [name for name in given if name not in wanted]:
        raise InputError(f"{where}: {unknown[0]!r} is not in the rubric")


def _is_intact(artifact: Fields, repository: Path) -> bool:
    if (name := artifact.text("path")) is None:
        return False
    data = read_file(confine(repository / name, repository.resolve()), MAX_BYTES).data
    if hashlib.sha256(data).hexdigest() != artifact.required_text("sha256").lower():
        raise InputError(f"{artifact.place('sha256')}: is not that of {name}")
    return True


def result_of(ratings: ImportedRatings, cases: list[Case]) -> Result:
    """Scored like any other trials: each case is a pair, and usage criteria stay out of the lift."""
    runs = ratings.with_skill, ratings.without

    def score(run: RatedRun, case: Case) -> float | None:
        return outcome_scores((check, run.decisions[case.id][check.id].score) for check in case.checks if check.id)[0]

    both = [(case.id, score(runs[0], case), score(runs[1], case)) for case in cases]
    scores = [Paired(case, first, second) for case, first, second in both if first is not None and second is not None]
    headline = compare(scores, statistics.Z_95)
    doubts = {
        "the two runs do not name one model": not runs[0].model or runs[0].model != runs[1].model,
        "they do not name two different sessions": len({run.session_id for run in runs} - {None}) < 2,
        "a run names no artifact": not all(run.artifact_is_intact for run in runs),
    }
    problems = [f"these ratings are not verified: {doubt}" for doubt, holds in doubts.items() if holds]
    if usage := sum(bool(check.id and check.usage) for case in cases for check in case.checks):
        criteria, stay = counted(usage, "criterion", "is"), "stays" if usage == 1 else "stay"
        problems.append(f"{criteria} about using the skill, and {stay} out of the lift: see `plan --checks`")
    verdict = statistics.verdict(differences_of(scores))
    waiting = sum(bool(check.id and check.awaits_class) for case in cases for check in case.checks)
    if waiting and verdict != "inconclusive":
        verdict = "inconclusive"
        problems.append(
            f"there is no verdict while {counted(waiting, 'criterion')} may be about using the skill: give each"
            " `usage: false` or `true`, or have `skilltrial run` class them"
        )
    return Result(
        skill=ratings.skill,
        agent="imported",
        model=runs[0].model,
        verdict=verdict,
        pairs=len(scores),
        planned_pairs=len(cases),
        score=Scores(with_=headline.with_, without=headline.without),
        lift=headline.lift,
        synthetic=any(run.synthetic for run in runs),
        problems=problems,
    )
