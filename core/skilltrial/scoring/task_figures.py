"""What one task gives to the lift of its suite. A result carries it, so a suite's lift needs no trial to be read."""

from collections import Counter
from collections.abc import Sequence
from operator import attrgetter

from skilltrial.model.plan import Plan
from skilltrial.scoring.details import means_of
from skilltrial.scoring.results import Difference, Scores, TaskFigures
from skilltrial.scoring.scored import DIGITS, Pair, compare, paired
from skilltrial.scoring.statistics import Z_95
from skilltrial.util.schema import fingerprint

MAX_DIFFERENCES = 100  # More are rounded to whole points, because a resource's status has little room.


def task_figures(plan: Plan, pairs: Sequence[Pair], ranges: Sequence[tuple[float, float]]) -> TaskFigures:
    """`ranges` holds the least and the greatest difference of each finished pair, which differ if it was lost."""
    digits = DIGITS if len(set(ranges)) <= MAX_DIFFERENCES else 2
    counts = Counter((round(low, digits), round(high, digits)) for low, high in ranges)
    scores = compare(paired(pairs, attrgetter("score")), Z_95)
    return TaskFigures(
        id=fingerprint(plan.skill.name, plan.place or plan.origin),
        score=Scores(with_=scores.with_, without=scores.without),
        differences=[Difference(low=low, high=high, pairs=count) for (low, high), count in sorted(counts.items())],
        tokens=means_of(paired(pairs, attrgetter("tokens"))),
        cost_usd=means_of(paired(pairs, attrgetter("cost_usd"))),
    )
