"""Tries one change after another, and keeps those that the sequential test bears out."""

from collections.abc import Callable, Sequence

from skilltrial.evaluation.results import RunResults
from skilltrial.scoring.scored import Pair
from skilltrial.studies.improving.comparisons import Comparisons
from skilltrial.studies.improving.guards import Guard
from skilltrial.studies.improving.proposer import Proposer, failed_trials
from skilltrial.studies.improving.removals import removals_of
from skilltrial.studies.improving.results import Round, Splits
from skilltrial.studies.improving.versions import Version

CHANGE_CHARACTERS = 300
BROKEN = -0.5  # A case that loses this much in every attempt needs what was removed.


class Search:
    def __init__(
        self,
        original: Version,
        splits: Splits,
        comparisons: Comparisons,
        guards: Sequence[Guard],
        note: Callable[[str], None],
    ) -> None:
        self._original, self._splits, self._comparisons, self._guards = original, splits, comparisons, guards
        self._note = note
        self.best = original
        self.rounds: list[Round] = []

    async def try_edits(self, proposer: Proposer, most: int) -> None:
        tried = {self._original.pinned.digest}
        while len(self.rounds) < most:
            training = await self._comparisons.alone(self.best, self._splits.training)
            if not failed_trials(training):
                return
            proposal = await proposer.propose(self.best, training, self.rounds)
            change = " ".join(proposal.edit.reason.split()) if proposal.edit else "No edit"
            try:
                if proposal.edit is None:
                    raise ValueError(f"the proposer's reply is unusable: {proposal.fault}")
                candidate = self.best.edited(proposal.edit)
                if candidate.pinned.digest in tried:
                    raise ValueError("it has been tried before")
            except ValueError as error:
                self._add(Round(change=change, outcome="refused", cause=str(error)))
                continue
            tried.add(candidate.pinned.digest)
            if not await self._is_refused(change, candidate):
                run = await self._comparisons.until_settled(candidate, self.best, self._splits.validation)
                self._decide(change, candidate, run, _why_not_better(run), "it beat the current version")

    async def try_removals(self, margin: float, most: int) -> None:
        """Each is set against the original, so that small losses cannot add up beyond the margin."""
        for removal in removals_of(self._original, most):
            candidate = removal.applied_to(self.best)
            if not await self._is_refused(removal.name, candidate):
                run = await self._comparisons.until_settled(candidate, self._original, self._splits.validation, margin)
                self._decide(removal.name, candidate, run, _why_needed(run), "the score held")

    async def _is_refused(self, change: str, candidate: Version) -> bool:
        for guard in self._guards:
            if objection := await guard.objection(candidate):
                self._add(Round(change=change, outcome="refused", cause=objection))
                return True
        return False

    def _decide(self, change: str, candidate: Version, run: RunResults, against: str | None, otherwise: str) -> None:
        if not against:
            self.best = candidate
        outcome = "not-kept" if against else "kept"
        self._add(Round(change=change, outcome=outcome, cause=against or otherwise, pairs=run.results[0].pairs))

    def _add(self, new: Round) -> None:
        new = new.with_changes(change=new.change[:CHANGE_CHARACTERS])
        self.rounds.append(new)
        self._note(f"{len(self.rounds)}. {new.change}: {new.outcome.replace('-', ' ')}, as {new.cause}.")


def _why_not_better(run: RunResults) -> str | None:
    (result,) = run.results
    if result.verdict == "helps":
        return None
    return "it scored lower" if result.verdict == "harms" else result.caveat or "it was not shown to be better"


def _why_needed(run: RunResults) -> str | None:
    (result,) = run.results
    if broken := _broken_case(run.pairs[0]):
        return f"the case {broken!r} needs it"
    if result.verdict in ("no-effect", "helps"):
        return None
    return "the score fell" if result.verdict == "harms" else result.caveat or "the score was not shown to hold"


def _broken_case(pairs: Sequence[Pair]) -> str | None:
    """Among many cases, the loss of a whole one lies within the margin."""
    differences: dict[str, list[float]] = {}
    for pair in pairs:
        if (difference := pair.difference) is not None:
            differences.setdefault(pair.cell.case.id, []).append(difference)
    return min((case for case, own in differences.items() if len(own) > 1 and max(own) <= BROKEN), default=None)
