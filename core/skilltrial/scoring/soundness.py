"""What the oracle's trials say of a task: its tests must pass its solution, and must not pass doing nothing."""

from collections.abc import Iterable, Sequence

from skilltrial.model.cells import ARMS, Arm, Trial
from skilltrial.model.records import Fault
from skilltrial.scoring.results import Result, Scores, Soundness
from skilltrial.scoring.scored import ROUNDING_ERROR, Pair, average

MAX_LOSS_CHARACTERS = 1000  # The cause of a loss may end with what the tests printed.
FLAWS: dict[Arm, str] = {"with": "its solution does not pass its tests", "without": "doing nothing passes its tests"}


def flawed_trials(pairs: Iterable[Pair], pass_threshold: float) -> list[Trial]:
    """The solution's come first. One such trial is enough, since tests that pass only now and then are unsound too."""
    ordered = sorted(pairs, key=lambda pair: (pair.cell.case.id, pair.attempt))
    return [
        Trial(pair.cell, pair.attempt, arm)
        for arm in ARMS
        for pair in ordered
        if arm in pair.arms and (score := pair.arms[arm].score) is not None
        if (score >= pass_threshold - ROUNDING_ERROR) != (arm == "with")
    ]


def with_soundness(result: Result, pairs: Sequence[Pair], pass_threshold: float, losses: Iterable[Fault]) -> Result:
    """The oracle's result. Each arm's score stands even if the other arm's trial was lost."""
    scores = {arm: [s for p in pairs if arm in p.arms and (s := p.arms[arm].score) is not None] for arm in ARMS}
    return result.with_changes(
        score=Scores(with_=average(scores["with"]), without=average(scores["without"])),
        lift={},
        soundness=_soundness(result, pairs, pass_threshold, sorted(map(str, losses))),
    )


def _soundness(result: Result, pairs: Sequence[Pair], pass_threshold: float, losses: list[str]) -> Soundness:
    if flawed := flawed_trials(pairs, pass_threshold):
        reason = ", and ".join(dict.fromkeys(FLAWS[trial.arm] for trial in flawed))
        has_several_cases = len({pair.cell for pair in pairs}) > 1
        where = f", first in case {flawed[0].cell.case.id[:100]!r}" if has_several_cases else ""
        return Soundness(finding="unsound", reason=reason + where)
    if not result.planned_pairs:
        return Soundness(finding="not-run", reason="it has no solution/solve.sh")
    if losses:
        reason = f"{len(losses)} of its trials could not be scored: {losses[0][:MAX_LOSS_CHARACTERS]}"
        return Soundness(finding="undecided", reason=reason)
    if result.pairs < result.planned_pairs:
        return Soundness(finding="undecided", reason="it has not finished")
    return Soundness(finding="sound")
