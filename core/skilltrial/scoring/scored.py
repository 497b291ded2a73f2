"""The figures of one graded trial, and of one pair, kept small enough for 50,000 of them."""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from skilltrial.model.cells import ARMS, Arm, Cell
from skilltrial.model.records import Choice, Grade
from skilltrial.scoring import statistics
from skilltrial.scoring.results import Comparison, Lift
from skilltrial.scoring.statistics import Observation

DIGITS = 9
ROUNDING_ERROR = 1e-9


class Scored(NamedTuple):
    score: float | None
    correctness: float | None = None
    effectiveness: float | None = None
    security: float | None = None
    loaded: bool | None = None
    usage_checks: tuple[float, ...] = ()
    metrics: dict[str, float] | None = None
    tokens: float | None = None
    calls: float | None = None
    seconds: float | None = None
    cost_usd: float | None = None
    check_scores: tuple[float | None, ...] = ()  # They are in the order of the case's checks.
    agent_failure: str | None = None
    missing_dependency: str | None = None
    failed_script: str | None = None
    choice: Choice | None = None

    @classmethod
    def of(cls, grade: Grade) -> "Scored":
        found, usage = grade.assessment, grade.agent_usage
        fully_metered = not usage.unmetered_calls
        return cls(
            found.score,
            found.correctness,
            found.effectiveness,
            float(not found.unsafe),
            found.skill_loaded,
            tuple(check.score for check in found.checks if check.usage and check.score is not None),
            found.metrics or None,
            usage.tokens if fully_metered else None,
            usage.calls,
            grade.seconds,
            usage.dollars if fully_metered else None,
            tuple(check.score for check in found.checks),
            found.agent_failure,
            found.missing_dependency,
            found.failed_script,
            grade.choice,
        )


class Pair(NamedTuple):
    cell: Cell
    attempt: int
    arms: dict[Arm, Scored]
    weight: int = 1  # It stands for so many attempts: its own, and any that early stopping skipped before it.

    @property
    def difference(self) -> float | None:
        if len(self.arms) < len(ARMS):
            return None
        with_skill, without = self.arms["with"].score, self.arms["without"].score
        return None if with_skill is None or without is None else with_skill - without


class Paired(NamedTuple):
    """One figure in both arms of a pair."""

    case: str
    with_skill: float
    without: float
    weight: int = 1


def paired(pairs: Iterable[Pair], figure: Callable[[Scored], float | None]) -> list[Paired]:
    """The figure with and without the skill, from each pair that has both."""
    values = ((pair, figure(pair.arms["with"]), figure(pair.arms["without"])) for pair in pairs if len(pair.arms) == 2)
    return [
        Paired(pair.cell.case.id, with_skill, without, pair.weight)
        for pair, with_skill, without in values
        if with_skill is not None and without is not None
    ]


def in_whole_rounds(pairs: Sequence[Pair]) -> list[Pair]:
    """All but the rounds in which some cases rested. Counts of trials would otherwise favour the other cases."""
    partial = {pair.attempt - 1 for pair in pairs if pair.weight > 1}
    return [pair for pair in pairs if pair.attempt not in partial]


def differences_of(values: Iterable[Paired]) -> list[Observation]:
    return [Observation(case, with_skill - without, weight) for case, with_skill, without, weight in values]


def average(values: Sequence[float]) -> float | None:
    return round(statistics.mean(values), DIGITS) if values else None


def lift_of(differences: Sequence[Observation], z: float) -> Lift:
    if not differences:
        return Lift()
    sample = statistics.Sample.of(differences)
    value, low, high = (round(figure, DIGITS) for figure in (sample.total / sample.size, *sample.interval(z)))
    return Lift(value=value, low=low, high=high)


def compare(values: Sequence[Paired], z: float) -> Comparison:
    if not values:
        return Comparison()
    with_skill = statistics.mean_over_cases([(case, value, weight) for case, value, _, weight in values])
    without = statistics.mean_over_cases([(case, value, weight) for case, _, value, weight in values])
    return Comparison(
        with_=round(with_skill, DIGITS), without=round(without, DIGITS), lift=lift_of(differences_of(values), z)
    )
