"""Tells a skill that takes prompts from one that was chosen by chance, on fresh trials with it and without."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from skilltrial.scoring import statistics
from skilltrial.scoring.statistics import Observation
from skilltrial.studies.routing.catalog import ListedSkill, Prompt
from skilltrial.studies.routing.trials import Router, Setting
from skilltrial.suite.contents import some_of

MAX_SUSPECTS = 12
MIN_ATTEMPTS, MIN_PAIRS = 6, 24


class Harm(NamedTuple):
    prompts: list[Prompt]  # These went the wrong way more often than before.
    right_before: int
    right_now: int
    pairs: int

    def __str__(self) -> str:
        return (
            f"{some_of([prompt.case.id for prompt in self.prompts])} went the right way in {self.right_now} of"
            f" {self.pairs} fresh trials, and without the change in {self.right_before}"
        )


async def confirmed_harm(
    router: Router, before: Sequence[ListedSkill], now: Sequence[ListedSkill], suspects: Sequence[Prompt]
) -> Harm | None:
    """The suspects were picked because a trial went wrong, so those trials do not count."""
    if not (suspects := suspects[:MAX_SUSPECTS]):
        return None
    attempts = max(MIN_ATTEMPTS, math.ceil(MIN_PAIRS / len(suspects)))
    routed = await router.send([Setting(skills, suspects, attempts, "confirmation") for skills in (before, now)])
    old, new = ({(t.prompt.case.id, t.attempt): t.prompt.is_routed_well(t.chosen) for t in own} for own in routed)
    pairs = [key for key in old if key in new]
    differences = [Observation(key[0], new[key] - old[key]) for key in pairs]
    if statistics.verdict(differences) != "harms":
        return None
    worse = {case.case for case in statistics.case_means(differences) if case.value < 0}
    harmed = [prompt for prompt in suspects if prompt.case.id in worse]
    return Harm(harmed, sum(old[key] for key in pairs), sum(new[key] for key in pairs), len(pairs))
