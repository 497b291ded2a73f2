"""Each case's own figures."""

from collections import defaultdict
from collections.abc import Iterable

from skilltrial.model.cells import Arm
from skilltrial.scoring.case_figures import CaseScores
from skilltrial.scoring.scored import Pair, Scored, average


def case_scores(pairs: Iterable[Pair]) -> list[CaseScores]:
    """Of one agent's pairs, by the ids of their cases. Unlike a lift, it counts a trial that has no partner."""
    by_case: dict[str, dict[Arm, list[Scored]]] = defaultdict(lambda: {"with": [], "without": []})
    for pair in pairs:
        for arm, trial in pair.arms.items():
            by_case[pair.cell.case.id][arm] += [trial] * pair.weight
    return [
        CaseScores(
            case=case,
            with_=_mean_score(arms["with"]),
            without=_mean_score(arms["without"]),
            loaded=average([trial.loaded for trial in arms["with"] if trial.loaded is not None]),
        )
        for case, arms in sorted(by_case.items())
    ]


def _mean_score(trials: list[Scored]) -> float | None:
    return average([trial.score for trial in trials if trial.score is not None])
