"""What the results of several skills or tasks come to: a ranking or a suite's lift, and a gate's decision."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from skilltrial.evaluation.gate import GateDecision, GateTests, Retest
from skilltrial.evaluation.labels import agent_label
from skilltrial.evaluation.oracle import SoundnessCounts, oracle_results
from skilltrial.evaluation.outcomes import RESUMABLE, SkillOutcome
from skilltrial.evaluation.suites import as_gated, suite_lifts
from skilltrial.model.phases import Reason
from skilltrial.model.specs import Gate
from skilltrial.scoring.ranking import Ranked, evidence_needed, rank
from skilltrial.scoring.results import Result
from skilltrial.scoring.suite_lift import SuiteLift

__all__ = ["SkillOutcome", "Summary"]

SHARD_MARGIN = 2  # The bar over all shards may turn out higher than one shard's own.
GAP_WORDS = {
    Reason.UNFINISHED: "unfinished",
    Reason.CAPPED: "capped",
    Reason.STOPPED: "failed",
    Reason.SWEEP_STOPPED: "failed",
}


@dataclass(frozen=True)
class Summary:
    outcomes: Sequence[SkillOutcome]
    missing: Sequence[str] = ()  # These are gaps that belong to no one skill, such as a shard that has not reported.

    @property
    def results(self) -> list[Result]:
        return [result for outcome in self.outcomes for result in outcome.results]

    @property
    def skill_results(self) -> list[Result]:
        return [result for outcome in self.outcomes for result in outcome.skill_results]

    @property
    def is_catalog(self) -> bool:
        return len({outcome.digest or outcome.skill for outcome in self.outcomes if outcome.skill_results}) > 1

    @cached_property
    def ranking(self) -> list[Ranked]:
        return rank(self.skill_results) if self.is_catalog else []

    @cached_property
    def suites(self) -> list[SuiteLift]:
        return suite_lifts(self.outcomes, is_whole=not self.missing)

    @property
    def soundness(self) -> SoundnessCounts | None:
        return SoundnessCounts.of(oracle_results(self.outcomes))

    @property
    def gaps(self) -> list[str]:
        """All that should have a complete result, and has none. A skill with nothing to grade is no gap."""
        gaps = list(self.missing)
        for outcome in self.outcomes:
            if outcome.reason not in (None, Reason.NOTHING_TO_GRADE):
                assert outcome.reason
                subject = ", ".join([outcome.skill, *map(agent_label, outcome.results)])
                gaps.append(f"{subject}: {GAP_WORDS.get(outcome.reason, 'it was not measured')}")
        return gaps

    def decide(self, gate: Gate) -> GateDecision:
        gaps = Summary([outcome for outcome in self.outcomes if not outcome.is_of_oracle_alone], self.missing).gaps
        return GateDecision(gaps=gaps) if gaps else GateTests(gate, self._gated).decision()

    @property
    def _gated(self) -> list[Result]:
        """A suite stands for its scored tasks, whose few pairs decide nothing alone. The oracle is no agent."""
        # As for a skill, a narrower run of a task must not hide a wider one.
        widest_first = sorted(self.outcomes, key=lambda o: -max((result.pairs for result in o.results), default=0))
        suites = [*self.suites, *(suite for suite in suite_lifts(widest_first) if suite not in self.suites)]
        agents = {(suite.agent, suite.model) for suite in suites}
        tasks = [r for r in self.results if r.task and not (r.pairs and (r.agent, r.model) in agents)]
        return [*self.skill_results, *tasks, *map(as_gated, suites)]

    def retests(self, gate: Gate | None) -> list[list[Retest]]:
        """For each outcome, the trials that its suspect cases need. There are none once the gate has failed."""
        if gate is None or not gate.no_regression or self.gaps or self.decide(gate).failures:
            return [[] for _ in self.outcomes]
        tests = GateTests(gate, self._gated)
        return [[retest for result in outcome.results for retest in tests.retests(result)] for outcome in self.outcomes]

    def evidence_to_confirm(self, shards: int = 1) -> float:
        """What a skill that helps must reach to stand with false discoveries controlled.

        It is 0 where nothing is to be confirmed: for one skill, and while the catalog is unfinished.
        """
        is_unfinished = any(outcome.reason in RESUMABLE for outcome in self.outcomes)
        if is_unfinished or not (self.is_catalog or shards > 1):
            return 0
        return evidence_needed(self.skill_results) * (SHARD_MARGIN if shards > 1 else 1)
