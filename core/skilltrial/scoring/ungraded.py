"""Keeps checks that could not be graded from tilting a pair."""

from collections import Counter
from collections.abc import Mapping
from operator import attrgetter

from skilltrial.model.cells import ARMS, Arm
from skilltrial.model.records import Assessment
from skilltrial.scoring.outcomes import outcome_scores
from skilltrial.scoring.scored import Pair, differences_of, paired
from skilltrial.scoring.statistics import Observation
from skilltrial.util.wording import counted

MAX_EXAMPLE_CHARACTERS = 300


class UngradedChecks:
    """A check that is ungraded in either arm is left out of both.

    If the other arm was graded, leaving it out may hide a difference. A verdict must then hold whatever it would
    have scored, as with a lost trial.
    """

    def __init__(self) -> None:
        self.bounds: dict[str, tuple[float, float]] = {}  # These are the extreme differences of such pairs.
        self._counts: Counter[Arm] = Counter()
        self._example: str | None = None

    def add(self, name: str, pair: Pair, arm: Arm, assessment: Assessment) -> None:
        """Call it when the pair has been given the arm's figures. It changes them once both are there."""
        for check in assessment.checks:
            if check.score is None and not check.usage:
                self._counts[arm] += 1
                example = f"{check.text!r}: {check.reason or check.evidence}"[:MAX_EXAMPLE_CHARACTERS]
                self._example = min(self._example or example, example)
        if self._counts and len(pair.arms) == len(ARMS):
            self._align(name, pair)

    def extremes(self, pairs: Mapping[str, Pair]) -> list[list[Observation]]:
        """All the differences at their lowest and at their highest; nothing if every one is certain."""
        if not self.bounds:
            return []
        certain = [pair for name, pair in pairs.items() if name not in self.bounds]
        known = differences_of(paired(certain, attrgetter("score")))
        cases = [pairs[name].cell.case.id for name in self.bounds]
        return [[*known, *map(Observation, cases, filled)] for filled in zip(*self.bounds.values(), strict=True)]

    @property
    def problem(self) -> str | None:
        if not self._counts:
            return None
        return (
            f"{counted(self._counts.total(), 'check', 'is')} ungraded ({self._counts['with']} with the skill), and left"
            f" out of both arms, such as {self._example}"
        )

    def _align(self, name: str, pair: Pair) -> None:
        scores = (pair.arms[arm].check_scores for arm in ARMS)
        rows = [row for row in zip(pair.cell.case.checks, *scores, strict=False) if not row[0].usage]
        one_sided = [row for row in rows if (row[1] is None) != (row[2] is None)]
        if not one_sided:
            return
        shared = [row for row in rows if row[1] is not None and row[2] is not None]

        def difference(with_unknown: float, without_unknown: float) -> float:
            known = [*shared, *one_sided]
            with_skill = outcome_scores((check, with_unknown if a is None else a) for check, a, _ in known)[0]
            without = outcome_scores((check, without_unknown if b is None else b) for check, _, b in known)[0]
            return (with_skill or 0) - (without or 0)

        self.bounds[name] = difference(0, 1), difference(1, 0)
        for arm in ARMS:
            score, correctness, effectiveness = outcome_scores((c, a if arm == "with" else b) for c, a, b in shared)
            pair.arms[arm] = pair.arms[arm]._replace(score=score, correctness=correctness, effectiveness=effectiveness)
