"""The plans that set one version of a skill against another."""

import math
from collections.abc import Collection

from skilltrial.evaluation.results import RunResults
from skilltrial.model.design import Sampling
from skilltrial.model.partial import Partial
from skilltrial.model.plan import Plan
from skilltrial.model.studies import StudyStep
from skilltrial.scoring.stopping import MAX_PAIRS
from skilltrial.studies.improving.versions import Version
from skilltrial.studies.measurer import Measurer

TRAINING_ATTEMPTS = 2
MIN_ROUNDS_FOR_A_REMOVAL = 2  # Every case gets its say, however early the others have settled the test.


class Comparisons:
    """All their trials lie in the original's folder. So candidates share the trials of the version that they face."""

    def __init__(self, base: Plan, measurer: Measurer) -> None:
        self._base, self._measurer, self._agent = base, measurer, base.design.agents[0]

    async def alone(self, version: Version, cases: Collection[str]) -> RunResults:
        plan = self._plan("training", version, None, cases, Sampling(agent=self._agent, attempts=TRAINING_ATTEMPTS))
        return await self._measure(plan.with_changes(partial=Partial(arm="with")), version)

    async def until_settled(
        self, new: Version, old: Version, cases: Collection[str], margin: float | None = None
    ) -> RunResults:
        """With a `margin`, it only asks whether the new version scores less than so much below the old."""
        least = MIN_ROUNDS_FOR_A_REMOVAL * len(cases) if margin else 0
        # A run of ties settles the test after about 4.3 / margin pairs. The rest is room for noise.
        most = max(MAX_PAIRS, 2 * least, math.ceil(10 / margin) if margin else 0)
        attempts = math.ceil(most / len(cases))
        sampling = Sampling(agent=self._agent, attempts=attempts, max_pairs=most, min_pairs=least, margin=margin)
        return await self._measure(self._plan("validation", new, old, cases, sampling), new)

    async def sealed(self, new: Version, old: Version, cases: Collection[str], pairs: int, look: int) -> RunResults:
        """A fixed number of pairs, because a run that stops on luck overstates its lift."""
        sampling = Sampling(agent=self._agent, attempts=math.ceil(pairs / len(cases)), look=look)
        return await self._measure(self._plan("sealed", new, old, cases, sampling), new)

    def _plan(self, step: str, new: Version, old: Version | None, cases: Collection[str], sampling: Sampling) -> Plan:
        # Each arm has its own version's pages, in its skill alone.
        chosen = [c.with_changes(skill_inputs=[], skill_inputs_digest=None) for c in self._base.cases if c.id in cases]
        return self._base.with_changes(
            skill=new.pinned,
            baseline=old and old.pinned,
            cases=chosen,
            attempts=sampling.attempts,
            most_pairs=None,
            samplings=[sampling],
            blessed=None,
            classification_costs=[],
            step=StudyStep(name=step),
        )

    async def _measure(self, plan: Plan, version: Version) -> RunResults:
        (run,) = await self._measurer.measure([plan], [version.tree])
        return run
