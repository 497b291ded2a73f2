"""The result of a trigger set: cases that only say whether the skill should be loaded."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence

from skilltrial.scoring.case_figures import Share, Triggers
from skilltrial.scoring.scored import DIGITS, Pair
from skilltrial.scoring.statistics import Z_95


def triggers_of(pairs: Iterable[Pair]) -> Triggers | None:
    """None if no trial shows whether the skill was loaded."""
    wanted: dict[str, list[bool]] = defaultdict(list)
    unwanted: dict[str, list[bool]] = defaultdict(list)
    for pair in pairs:
        case, trial = pair.cell.case, pair.arms.get("with")
        if trial and trial.loaded is not None and case.should_load is not None:
            (wanted if case.should_load else unwanted)[case.id].append(trial.loaded)
    if not (wanted or unwanted):
        return None
    right_loads = [(sum(loads), sum(loads)) for loads in wanted.values()]
    wrong_loads = [(0, sum(loads)) for loads in unwanted.values()]
    return Triggers(
        recall=share_of([(sum(loads), len(loads)) for loads in wanted.values()]),
        precision=share_of([*right_loads, *wrong_loads]) if unwanted else None,
        prompts=len(wanted) + len(unwanted),
        missed_prompts=sum(not all(loads) for loads in wanted.values()) + sum(map(any, unwanted.values())),
    )


def share_of(prompts: Sequence[tuple[int, int]]) -> Share | None:
    """Each prompt comes with its good trials and all its trials.

    Attempts at one prompt mostly go the same way. So Wilson's interval takes Kish's effective number of prompts as its
    size, and not the number of trials.
    """
    count, trials = sum(good for good, _ in prompts), sum(total for _, total in prompts)
    if not trials:
        return None
    share, size = count / trials, trials**2 / sum(total**2 for _, total in prompts)
    correction = 0.5 / size  # Without this correction for continuity, it covers as little as 90% with a dozen prompts.
    low, high = _wilson(max(share - correction, 0), size)[0], _wilson(min(share + correction, 1), size)[1]
    return Share(value=round(share, DIGITS), low=low, high=high, count=count, trials=trials)


def _wilson(share: float, size: float) -> tuple[float, float]:
    padding = Z_95**2 / size
    centre, margin = share + padding / 2, math.sqrt(padding * share * (1 - share) + padding**2 / 4)
    return round(max(centre - margin, 0) / (1 + padding), DIGITS), round((centre + margin) / (1 + padding), DIGITS)
