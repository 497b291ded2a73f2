"""The dimensions and further figures of a result. docs/scoring.md gives each formula."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from operator import attrgetter

from skilltrial.model.agents import descriptor_of
from skilltrial.scoring.losing_cases import losing_cases
from skilltrial.scoring.results import Details, Dimensions, Discoverability, Efficiency, Means, Metric, Scores
from skilltrial.scoring.scored import (
    ROUNDING_ERROR,
    Pair,
    Paired,
    Scored,
    average,
    compare,
    differences_of,
    in_whole_rounds,
    lift_of,
    paired,
)
from skilltrial.scoring.statistics import Z_95, case_means

MAX_METRICS = 16  # A grader may report any number, and a resource's status has little room.
MAX_LOSING_CASES = 5  # For the same reason, a result names only the worst.
ByCase = dict[str, list[tuple[float, float]]]


def details_of(pairs: Sequence[Pair], pass_threshold: float, z: float) -> Details:
    """The pairs are all of one agent."""
    scores = paired(pairs, attrgetter("score"))
    cases: ByCase = defaultdict(list)
    for each in scores:
        cases[each.case].append((each.with_skill, each.without))
    k = min(map(len, cases.values()), default=0)
    acting = pairs if pairs and descriptor_of(pairs[0].cell.agent.name).runs_code else []
    dimensions = Dimensions(
        correctness=compare(paired(pairs, attrgetter("correctness")), z),
        effectiveness=compare(paired(pairs, attrgetter("effectiveness")), z),
        discoverability=_discoverability(in_whole_rounds(pairs)),
        efficiency=Efficiency(**{name: means_of(paired(pairs, attrgetter(name))) for name in Efficiency.model_fields}),
        security=compare(paired(acting, attrgetter("security")), z),
    )
    losing = losing_cases(pairs, pass_threshold)
    return Details(
        # Attempts at one case are not independent, so this interval takes each case as one observation.
        lift_on_similar_tasks=lift_of(case_means(differences_of(scores)), Z_95),
        dimensions=dimensions,
        k=k,
        pass_at_k=_pass_rate(_pass_at_k, cases, pass_threshold, k),
        pass_all_k=_pass_rate(_pass_all_k, cases, pass_threshold, k),
        custom_metrics=_custom_metrics(pairs, z),
        always_pass=sorted(case for case, own in cases.items() if set(own) == {(1, 1)}),
        always_fail=sorted(case for case, own in cases.items() if set(own) == {(0, 0)}),
        losing_cases=[case.with_changes(detail=None) for case in losing[:MAX_LOSING_CASES]],
        losing_case_count=len(losing),
    )


def means_of(values: list[Paired]) -> Means:
    attempts = [each for each in values for _ in range(each.weight)]
    return Means(with_=average([a.with_skill for a in attempts]), without=average([a.without for a in attempts]))


def _discoverability(pairs: Sequence[Pair]) -> Discoverability:
    trials = [(pair.cell.case.should_load, pair.arms["with"]) for pair in pairs if "with" in pair.arms]
    counts = Counter((wanted, trial.loaded) for wanted, trial in trials)
    loaded, missed = counts[True, True], counts[True, False]
    wrongly_loaded, left_alone = counts[False, True], counts[False, False]
    has_negatives = wrongly_loaded + left_alone > 0  # Without any, precision would always be 1.
    return Discoverability(
        precision=average([1] * loaded + [0] * wrongly_loaded) if has_negatives else None,
        recall=average([1] * loaded + [0] * missed),
        loaded=loaded,
        missed=missed,
        wrongly_loaded=wrongly_loaded,
        left_alone=left_alone,
        unknown=counts[True, None] + counts[False, None],
        usage_checks=average([score for _, trial in trials for score in trial.usage_checks]),
    )


def _pass_at_k(attempts: int, passes: int, k: int) -> float:
    """HumanEval's unbiased estimator of pass@k: the chance that any of k attempts, drawn from these, passes."""
    return 1 - math.comb(attempts - passes, k) / math.comb(attempts, k)


def _pass_all_k(attempts: int, passes: int, k: int) -> float:
    """The estimator of tau-bench's pass^k: the chance that all of k attempts, drawn from these, pass."""
    return math.comb(passes, k) / math.comb(attempts, k)


def _pass_rate(estimator: Callable[[int, int, int], float], cases: ByCase, threshold: float, k: int) -> Scores:
    """The estimator's mean over the cases, in each arm."""

    def chance(scores: list[float]) -> float:
        passes = sum(score >= threshold - ROUNDING_ERROR for score in scores)
        return estimator(len(scores), passes, k)

    return Scores(
        with_=average([chance([with_skill for with_skill, _ in pairs]) for pairs in cases.values()]),
        without=average([chance([without for _, without in pairs]) for pairs in cases.values()]),
    )


def _custom_metrics(pairs: Sequence[Pair], z: float) -> list[Metric]:
    def metric(name: str) -> Metric:
        def figure(trial: Scored) -> float | None:
            return (trial.metrics or {}).get(name)

        return Metric(name=name[:100], **dict(compare(paired(pairs, figure), z)))

    names = {name for pair in pairs for trial in pair.arms.values() for name in trial.metrics or ()}
    return [metric(name) for name in sorted(names)[:MAX_METRICS]]
