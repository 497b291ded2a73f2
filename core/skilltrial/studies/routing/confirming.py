"""Tells a skill that takes prompts from one that was chosen by chance, on fresh trials."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from skilltrial.scoring import statistics
from skilltrial.scoring.statistics import Observation
from skilltrial.studies.routing.catalog import ListedSkill, Prompt
from skilltrial.studies.routing.trials import Routed, Router, Setting
from skilltrial.suite.contents import some_of

MAX_SUSPECTS = 12
MIN_ATTEMPTS, MIN_TRIALS = 6, 24


class Taking(NamedTuple):
    cases: list[str]
    taken: int
    trials: int

    def __str__(self) -> str:
        return f"{some_of(self.cases)}, in {self.taken} of {self.trials} fresh trials"


async def confirmed_taking(
    router: Router,
    skill: str,
    suspects: Sequence[Prompt],
    now: Sequence[ListedSkill],
    before: Sequence[ListedSkill] | None = None,
) -> Taking | None:
    """The suspects were picked because a trial went wrong, so those trials do not count.

    With `before`, only what the skill takes beyond its version in that catalog is held against it.
    """
    if not (suspects := suspects[:MAX_SUSPECTS]):
        return None
    attempts = max(MIN_ATTEMPTS, math.ceil(MIN_TRIALS / len(suspects)))

    def takings(trials: list[Routed]) -> dict[tuple[str, int], bool]:
        return {(t.prompt.case.id, t.attempt): t.prompt.is_misdirected_to(skill, t.chosen) for t in trials}

    settings = [Setting(skills, suspects, attempts, "confirmation") for skills in (now, before) if skills]
    new, *earlier = map(takings, await router.send(settings))
    old = earlier[0] if earlier else dict.fromkeys(new, False)
    pairs = [key for key in new if key in old]
    differences = [Observation(key[0], old[key] - new[key]) for key in pairs]
    if statistics.verdict(differences) != "harms":
        return None
    cases = [case.case for case in statistics.case_means(differences) if case.value < 0]
    return Taking(cases, sum(new[key] for key in pairs), len(pairs))
