"""Feeds one agent's pairs to its stopping rule, and says which of them may be launched."""

from collections.abc import Callable, Mapping

from skilltrial.model.design import Sampling
from skilltrial.scoring.schedule import MAX_UNREAD_PAIRS
from skilltrial.scoring.stopping import StoppingRule


class PairSequence:
    def __init__(self, planned: Mapping[str, str], sampling: Sampling, evidence: float) -> None:
        """`planned` gives the case of each pair, in the order of launch. Extra attempts come last, and are not read."""
        extra_pairs = sum(len(sampling.extra_attempts.get(case, ())) for case in set(planned.values()))
        self._pairs = list(planned)[: len(planned) - extra_pairs]
        self._position = {pair: index for index, pair in enumerate(self._pairs)}
        cases = [planned[pair] for pair in self._pairs]
        self.rule = StoppingRule(
            cases, evidence, sampling.min_pairs, sampling.look, sampling.pools_cases, sampling.margin
        )
        self._schedule = self.rule.schedule
        self._stored_up_to: int | None = None  # The store held trials up to this position when the run began.

    def begin(self, is_stored: Callable[[str], bool], is_regrade: bool) -> None:
        """No pair is read before this, because the store shows which pairs a regrade has to do without."""
        stored = [position for position, pair in enumerate(self._pairs) if is_stored(pair)]
        self._stored_up_to = max(stored, default=-1) + 1
        if is_regrade and len(stored) >= MAX_UNREAD_PAIRS:
            # The run cannot have waited for a pair that so many later ones followed, so it skipped that pair.
            self._schedule.never_run = set(range(stored[-MAX_UNREAD_PAIRS])).difference(stored)

    @property
    def next_pair(self) -> str | None:
        """The pair that the rule waits for, if there is one."""
        if self._stored_up_to is None or self.rule.is_done or self._schedule.is_exhausted:
            return None
        return self._pairs[self._schedule.position]

    def read(self, bounds: tuple[float, float] | None) -> None:
        """Takes the range of the next pair's difference, or None if that pair says nothing."""
        if bounds:
            self.rule.add(*bounds)
        else:
            self._schedule.advance()

    def may_launch(self, pair: str) -> bool:
        """Stored trials that only await their grades go first. They may settle the verdict without a new pair."""
        position = self._position.get(pair, 0)
        awaits_stored = self._schedule.position < (self._stored_up_to or 0) <= position
        return self.rule.is_done or (position < self._schedule.launch_limit and not awaits_stored)

    def skips(self, pair: str) -> bool:
        position, weights = self._position.get(pair), self._schedule.weights
        return position is not None and position < len(weights) and not weights[position]

    def weights(self, has_begun: Callable[[str], bool]) -> dict[str, int]:
        """The weights other than 1. A skipped pair that another command has run stands for itself."""
        weights: dict[str, int] = {}
        previous: dict[str, str] = {}
        for pair, case, weight in zip(self._pairs, self._schedule.cases, self._schedule.weights, strict=False):
            if weight > 1 and not has_begun(previous[case]):
                weights[pair] = weight
            previous[case] = pair
        return weights
