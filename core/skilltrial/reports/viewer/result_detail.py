"""The document of one result: its notices, its figures, and its cases with the losers first."""

from collections import defaultdict
from collections.abc import Callable, Iterator

from skilltrial.model.cells import ARMS, Arm
from skilltrial.reports import figures, task_wording
from skilltrial.reports.arms import names_of_arms
from skilltrial.reports.model import CaseEntry, Evaluated, TrialEntry
from skilltrial.reports.notices import Notice
from skilltrial.reports.viewer import names
from skilltrial.reports.viewer.model import AttemptRow, CaseRow, FigureRow, ResultDetail, ResultRow, TrialRow
from skilltrial.scoring.case_figures import LosingCase
from skilltrial.scoring.results import Result, Scores
from skilltrial.scoring.scored import Paired, average, compare
from skilltrial.scoring.statistics import Z_95
from skilltrial.util.program_output import lines_of

HasDocument = Callable[[str], bool]
Attempts = dict[int, dict[Arm, TrialRow]]


def result_detail(evaluated: Evaluated, index: int, row: ResultRow, has_document: HasDocument) -> ResultDetail:
    """Of the result with this index. `has_document` tells which of its trials the page can ask for."""
    result = evaluated.results[index] if evaluated.results else None
    detail = ResultDetail(
        row=row,
        result=result,
        arm_names=names_of_arms(row.kind == "oracle", bool(result and result.baseline)),
        notices=[*evaluated.notices_on(index), *(_findings(result, evaluated.message) if result else ())],
        cases=_cases(evaluated, index, row.id, has_document),
        facts=figures.facts(evaluated.frozen) if evaluated.frozen else {},
        not_tested=evaluated.not_tested,
    )
    if result is None or result.soundness or result.is_unrun_task:
        return detail
    changes = {
        "scores": [
            *(_figure(each) for each in figures.scores(result)),
            *(_figure(each, f"{meaning.capitalize()}.") for each, meaning in figures.pass_rates(result)),
        ],
        "effort": [_figure(each) for each in figures.effort(result)],
        "spend": figures.spend(result),
        "remarks": [*figures.remarks(result, with_pass_rates=False), *figures.other_problems(result, detail.notices)],
    }
    return detail.model_copy(update=changes)


def _figure(row: figures.Row, explanation: str | None = None) -> FigureRow:
    return FigureRow(
        name=row.name,
        without=row.without,
        with_skill=row.with_,
        change=row.change,
        lift=row.lift,
        explanation=explanation or figures.EXPLANATIONS.get(row.name),
    )


def _findings(result: Result, message: str | None) -> Iterator[Notice]:
    if result.caveat:
        yield Notice(kind="caveat", title=f"{result.caveat[0].upper()}{result.caveat[1:]}.")
    if result.soundness:
        notes = [note for note in task_wording.oracle_notes(result) if note != message]
        for first, *output in map(lines_of, (*notes, *task_wording.oracle_outputs(result))):
            yield Notice(kind="caveat", title=first, output="\n".join(output) or None)


def _cases(evaluated: Evaluated, index: int, result_id: str, has_document: HasDocument) -> list[CaseRow]:
    positions = {case.id: position for position, case in enumerate(evaluated.cases)}

    def document(case: str, attempt: int, arm: Arm) -> str | None:
        name = names.trial_document(result_id, positions[case], attempt, arm)
        return name if has_document(name) else None

    attempts: dict[str, Attempts] = defaultdict(lambda: defaultdict(dict))
    graded: dict[str, list[TrialEntry]] = defaultdict(list)
    for trial in (trial for trial in evaluated.trials if trial.result == index):
        graded[trial.case].append(trial)
        shared = {name: getattr(trial, name) for name in ("score", "skill_loaded", "tokens", "seconds", "cost_usd")}
        attempts[trial.case][trial.attempt][trial.arm] = TrialRow(
            status="graded", document=document(trial.case, trial.attempt, trial.arm), **shared
        )
    for lost in (trial for trial in evaluated.unscored_trials if trial.result == index):
        attempts[lost.case][lost.attempt][lost.arm] = TrialRow(
            status=lost.status, cause=lost.message or lost.reason, document=document(lost.case, lost.attempt, lost.arm)
        )
    losing = {each.case: each for each in evaluated.losing_cases_of(index)}
    rows = [_case(case, attempts[case.id], graded[case.id], losing.get(case.id)) for case in evaluated.cases]
    if evaluated.results and evaluated.results[index].verdict == "partial":
        rows = [row.model_copy(update={"score": _mean_scores(graded[row.id])}) for row in rows]
    places = {case: place for place, case in enumerate(losing)}
    return sorted(rows, key=lambda row: (places.get(row.id, len(places)), not _has_lost_trials(row)))


def _mean_scores(trials: list[TrialEntry]) -> Scores:
    """A partial run may have only one arm, and so no pairs."""
    means = {arm: average([t.score for t in trials if t.arm == arm and t.score is not None]) for arm in ARMS}
    return Scores.model_validate(means)


def _has_lost_trials(case: CaseRow) -> bool:
    return any(trial.status == "lost" for attempt in case.attempts for trial in attempt.trials.values())


def _case(case: CaseEntry, attempts: Attempts, graded: list[TrialEntry], losing: LosingCase | None) -> CaseRow:
    weights = {trial.attempt: trial.weight for trial in graded}
    scores = {(trial.attempt, trial.arm): trial.score for trial in graded if trial.score is not None}
    pairs = {
        attempt: Paired(case.id, scores[attempt, "with"], scores[attempt, "without"], weight)
        for attempt, weight in weights.items()
        if (attempt, "with") in scores and (attempt, "without") in scores
    }
    compared = compare(list(pairs.values()), Z_95)
    return CaseRow(
        id=case.id,
        negative=case.negative,
        prompt=case.prompt,
        reference=case.reference,
        score=Scores(with_=compared.with_, without=compared.without),
        lift=compared.lift.value,
        is_loser=losing is not None,
        why=[losing.why] if losing else [],
        worst_attempt=losing and losing.attempt,
        wrongly_loaded=case.negative and any(trial.skill_loaded for trial in graded if trial.arm == "with"),
        attempts=[
            AttemptRow(
                attempt=attempt,
                difference=pair.with_skill - pair.without if (pair := pairs.get(attempt)) else None,
                trials=trials,
            )
            for attempt, trials in sorted(attempts.items())
        ],
    )
