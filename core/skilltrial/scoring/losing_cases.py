"""Which cases the skill lost, and why. The terminal, the viewer and statuses all take it from here."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from skilltrial.model.cases import Case
from skilltrial.scoring.case_figures import CAUSE_WORDS, Cause, LosingCase
from skilltrial.scoring.scored import ROUNDING_ERROR, Pair, Scored
from skilltrial.scoring.statistics import mean
from skilltrial.util.wording import shortened

MAX_DETAIL_CHARACTERS = 300


class Shortfall(NamedTuple):
    cause: Cause
    detail: str


def losing_cases(pairs: Iterable[Pair], pass_threshold: float) -> list[LosingCase]:
    """Of one agent's pairs, each case in which a trial with the skill fell short.

    Those in which the skill did most harm come first, and then those that fell short most often.
    """
    by_case: dict[str, list[Pair]] = defaultdict(list)
    for pair in pairs:
        if "with" in pair.arms:
            by_case[pair.cell.case.id].append(pair)
    losing = [found for own in by_case.values() if (found := _losing_case(own, pass_threshold))]

    def severity(case: LosingCase) -> tuple[float, float, str]:
        lift = mean([pair.difference or 0 for pair in by_case[case.case]])
        return min(lift, 0), -case.failed / case.trials, case.case

    return sorted(losing, key=severity)


def shortfall_of(pair: Pair, pass_threshold: float) -> Shortfall | None:
    """Why the pair's trial with the skill fell short, if it did. Of several causes, it is the one that came first."""
    case, trial = pair.cell.case, pair.arms.get("with")
    if trial is None:
        return None
    if case.negative and trial.loaded:
        return Shortfall("wrongly-loaded", case.prompt)
    if trial.score is None:  # Only the loading can be wrong, and only in a case that says what it should be.
        return Shortfall("not-loaded", case.prompt) if case.should_load and trial.loaded is False else None
    is_below_baseline = trial.score < 1 and (pair.difference or 0) < -ROUNDING_ERROR
    if trial.score >= pass_threshold - ROUNDING_ERROR and not is_below_baseline:
        return None
    if trial.agent_failure:
        return Shortfall("agent-failed", trial.agent_failure)
    if trial.loaded is False and not case.negative:
        return Shortfall("not-loaded", case.prompt)
    if trial.missing_dependency:
        return Shortfall("package-missing", trial.missing_dependency)
    if trial.failed_script:
        return Shortfall("script-failed", trial.failed_script)
    return Shortfall("check-failed", _failed_checks(case, trial))


def _losing_case(pairs: Sequence[Pair], pass_threshold: float) -> LosingCase | None:
    shortfalls = [(pair, found) for pair in pairs if (found := shortfall_of(pair, pass_threshold))]
    if not shortfalls:
        return None
    counts = Counter(shortfall.cause for _, shortfall in shortfalls)
    cause = max(CAUSE_WORDS, key=counts.__getitem__)
    worst, shortfall = min(
        (each for each in shortfalls if each[1].cause == cause),
        key=lambda each: (each[0].arms["with"].score or 0, each[0].attempt),
    )
    return LosingCase(
        case=worst.cell.case.id,
        cause=cause,
        failed=len(shortfalls),
        trials=len(pairs),
        attempt=worst.attempt,
        detail=shortened(" ".join(shortfall.detail.split()), MAX_DETAIL_CHARACTERS),
    )


def _failed_checks(case: Case, trial: Scored) -> str:
    scores = zip(case.checks, trial.check_scores, strict=False)
    failed = [check.text for check, score in scores if not check.usage and score is not None and score < 1]
    if len(failed) > 1:
        return f"{failed[0]} (and {len(failed) - 1} more)"
    return failed[0] if failed else ""
