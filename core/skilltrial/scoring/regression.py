"""Finds the cases that may have broken since a blessing, and weighs the evidence that they have.

One broken case hardly moves a skill's mean, and three attempts cannot tell it from noise. So a suspect case gets
retests: further trials with the skill, which count towards nothing else.

The evidence is a mixture likelihood ratio over the best single pass rate. That is an e-process, so it stays valid
however many retests are made.
"""

import math
from collections.abc import Iterator, Mapping, Sequence

from skilltrial.scoring.results import SuspectCase
from skilltrial.scoring.statistics import MAX_EVIDENCE, PRACTICAL_MARGIN

MIN_FALL = 0.5  # A case is suspect if its share of good trials has fallen by this much.
MAX_RETESTS = 100
FIRST_RETESTS = 2
# The mixture is Beta(1, this) over the blessed rate and Beta(this, 1) over today's: it expects a clean break.
PRIOR_SHAPE = 0.2


def suspect_case(case: str, blessed: Sequence[float], today: Sequence[float], retests: int) -> SuspectCase | None:
    """A trial is good if it lies in the upper half of the range of all these scores. `retests` counts lost ones too."""
    lowest, highest = min(*blessed, *today), max(*blessed, *today)
    middle = (lowest + highest) / 2
    blessed_good, good = (sum(score > middle for score in scores) for scores in (blessed, today))
    if highest - lowest < PRACTICAL_MARGIN or blessed_good / len(blessed) - good / len(today) < MIN_FALL:
        return None
    return SuspectCase(
        case=case, blessed_good=blessed_good, blessed_trials=len(blessed), good=good, trials=len(today), retests=retests
    )


def evidence_of_break(case: SuspectCase, more_bad_trials: int = 0) -> float:
    blessed_bad, bad = case.blessed_trials - case.blessed_good, case.trials - case.good + more_bad_trials
    blessed_rate = _log_beta(1 + case.blessed_good, PRIOR_SHAPE + blessed_bad)
    todays_rate = _log_beta(PRIOR_SHAPE + case.good, 1 + bad)
    two_rates = blessed_rate + todays_rate - 2 * _log_beta(1, PRIOR_SHAPE)
    counts = case.blessed_good + case.good, blessed_bad + bad
    one_rate = sum(count * math.log(count / sum(counts)) for count in counts)
    return math.exp(min(two_rates - one_rate, math.log(MAX_EVIDENCE)))


def is_open(case: SuspectCase, needed: float) -> bool:
    """Whether it has been neither shown to be broken nor cleared. One without a good trial is never cleared."""
    return evidence_of_break(case) < needed and (case.good == 0 or _retests_to_show(case, needed) is not None)


def retests_wanted(case: SuspectCase, needed: float) -> int:
    """The batches double, so that noise is cleared cheaply and a break takes few rounds."""
    if not is_open(case, needed):
        return 0
    enough = _retests_to_show(case, needed) or MAX_RETESTS - case.retests
    return min(max(case.retests, FIRST_RETESTS), enough)


def suspect_cases(
    blessed: Mapping[str, Sequence[float]], today: Mapping[str, Sequence[float]], retests: Mapping[str, int]
) -> Iterator[SuspectCase]:
    """All three are by the case's id."""
    for case in sorted(blessed.keys() & today.keys()):
        if suspect := suspect_case(case, blessed[case], today[case], retests.get(case, 0)):
            yield suspect


def _retests_to_show(case: SuspectCase, needed: float) -> int | None:
    """The fewest that would show the break if all were bad; None if too few are left."""
    left = range(1, MAX_RETESTS - case.retests + 1)
    return next((count for count in left if evidence_of_break(case, count) >= needed), None)


def _log_beta(a: float, b: float) -> float:
    return math.lgamma(a) + math.lgamma(b) - math.lgamma(a + b)
