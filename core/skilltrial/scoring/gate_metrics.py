"""The figures that gates hold a result to, beside its lift."""

import math
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from operator import attrgetter
from statistics import fmean, stdev

from skilltrial.model.blessing import Blessing
from skilltrial.model.cells import Trial
from skilltrial.scoring.regression import suspect_cases
from skilltrial.scoring.results import Lift, Recall
from skilltrial.scoring.scored import DIGITS, Pair, Scored, in_whole_rounds, lift_of, paired
from skilltrial.scoring.statistics import Z_95, Observation

MIN_PAIRS_FOR_INTERVAL = 3
# The 97.5th percentile of Student's t distribution, by degrees of freedom. A test derives each from the density.
T_95 = {2: 4.30, 3: 3.18, 4: 2.78, 5: 2.57, 6: 2.45, 7: 2.36, 8: 2.31, 9: 2.26}
# Beyond the table, the percentile is within 0.01 of Z_95 + T_95_EXCESS / degrees of freedom.
T_95_EXCESS = 2.7


def t_95(degrees_of_freedom: int) -> float:
    return T_95.get(degrees_of_freedom, Z_95 + T_95_EXCESS / degrees_of_freedom)


def cost_increase(pairs: Sequence[Pair]) -> Lift:
    """The agent's mean cost with the skill over that without, less 1. Tokens stand in if the model has no price."""
    for measure in ("cost_usd", "tokens"):
        costs = [(c.weight * c.with_skill, c.weight * c.without) for c in paired(pairs, attrgetter(measure))]
        if any(without for _, without in costs):
            return increase_of(costs)
    return Lift()


def increase_of(costs: Sequence[tuple[float, float]]) -> Lift:
    """Each cost comes with the skill and without. The interval is the delta method's for a ratio, with Student's t."""
    mean_without = fmean(without for _, without in costs)
    ratio = fmean(with_skill for with_skill, _ in costs) / mean_without
    if len(costs) < MIN_PAIRS_FOR_INTERVAL:
        return Lift(value=round(ratio - 1, DIGITS))
    residuals = [with_skill - ratio * without for with_skill, without in costs]
    margin = t_95(len(costs) - 1) * stdev(residuals) / (mean_without * math.sqrt(len(costs)))
    value, low, high = (round(max(bound, 0) - 1, DIGITS) for bound in (ratio, ratio - margin, ratio + margin))
    return Lift(value=value, low=low, high=high)


def false_activations(pairs: Sequence[Pair]) -> int | None:
    """The number of negative cases that loaded the skill in most attempts, or None if no trial can show that."""
    loads = defaultdict(list)
    for pair in pairs:
        if pair.cell.case.negative and (trial := pair.arms.get("with")) and trial.loaded is not None:
            loads[pair.cell].append(trial.loaded)
    return sum(fmean(own) > 0.5 for own in loads.values()) if loads else None


def scores_by_question(pairs: Sequence[Pair]) -> dict[str, list[float]]:
    scores = defaultdict(list)
    for pair in sorted(pairs, key=lambda pair: (pair.cell.case.id, pair.attempt)):
        if (trial := pair.arms.get("with")) and trial.score is not None:
            scores[pair.cell.question].append(trial.score)
    return dict(scores)


def recall(pairs: Sequence[Pair]) -> Recall | None:
    trials = (pair.arms.get("with") for pair in in_whole_rounds(pairs) if pair.cell.case.should_load)
    loads = [trial.loaded for trial in trials if trial and trial.loaded is not None]
    return Recall(loaded=sum(loads), trials=len(loads)) if loads else None


def against_blessing(
    blessing: Blessing, judges: list[str], pairs: Sequence[Pair], retests: Mapping[Trial, Scored | None], z: float
) -> dict[str, object]:
    """The fields of a Result that compare it with its blessing. A retest that was lost has no figures.

    The change is matched by case and attempt. Cases that have changed since, or whose judge has, are left out.
    """
    comparable = [pair for pair in pairs if not pair.cell.needs_judge or judges == blessing.judges]
    ids = {cell.question: cell.case.id for cell in {pair.cell for pair in comparable}}
    today = {ids[question]: scores for question, scores in scores_by_question(comparable).items()}
    blessed = {
        case: scores for question, case in ids.items() if case in today and (scores := blessing.scores.get(question))
    }
    changes = [
        Observation(case, now - then) for case in blessed for now, then in zip(today[case], blessed[case], strict=False)
    ]
    for trial, scored in retests.items():
        if scored and scored.score is not None and trial.cell.case.id in today:
            today[trial.cell.case.id].append(scored.score)
    return {
        "is_blessed": True,
        "change_from_blessed": lift_of(changes, z),
        "blessed_judge_version": blessing.judge_version,
        "blessed_cases": len(blessed),
        "suspect_cases": list(suspect_cases(blessed, today, Counter(trial.cell.case.id for trial in retests))),
    }
