"""What a run's records add up to, and which of its trials are left.

The loader feeds it the stored records and the engine feeds it new ones, so a run under way and a stored one give the
same results.
"""

from collections import deque
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from skilltrial.model.cells import Trial
from skilltrial.model.plan import Plan
from skilltrial.model.records import Execution, FailedTry, Fault, Grade, ProbeCost, Rating
from skilltrial.model.specs import Agent
from skilltrial.scoring.results import Result
from skilltrial.scoring.tally import Tally


@dataclass
class MeanCost:
    dollars: float = 0.0
    trials: int = 0

    def add(self, dollars: float, trials: int = 1) -> None:
        self.dollars += dollars
        self.trials += trials

    @property
    def value(self) -> float | None:
        """None until a whole pair has been measured."""
        return self.dollars / self.trials if self.trials >= 2 else None


class Progress:
    def __init__(self, plan: Plan, pairs: list[list[Trial]], evidence: float, payer: str | None) -> None:
        """With early stopping, a skill that helps goes on until it has this much `evidence`."""
        self.plan, self.evidence = plan, evidence
        first_trials: dict[Agent, list[Trial]] = {agent: [] for agent in plan.design.agents}
        for pair in pairs:
            first_trials[pair[0].agent].append(pair[0])
        self.tallies = {agent: Tally(plan, agent, own, evidence, payer) for agent, own in first_trials.items()}
        self.graded = self.lost = self.queued = 0
        self.trial_cost = MeanCost()
        self._backlog: deque[list[Trial]] = deque()  # Each entry holds what one pair still needs.
        self._taken: set[Trial] = set()
        # For each agent, this holds whether it had settled and how many pairs it skipped when the backlog was pruned.
        self._pruned_for = dict.fromkeys(self.tallies, (False, 0))

    @property
    def planned(self) -> int:
        return self.graded + self.lost + self.queued + len(self._taken)

    @property
    def spent_against_cap_usd(self) -> float:
        """A regrade's cap covers only its judging."""
        spendings = (tally.spending for tally in self.tallies.values())
        return sum(spending.judging_usd if self.plan.is_regrade else spending.known_usd for spending in spendings)

    @property
    def next_pair(self) -> list[Trial]:
        """What the next pair still needs; empty if nothing is queued."""
        return self._backlog[0] if self._backlog else []

    def queued_trials(self) -> Iterable[Trial]:
        return (trial for pair in self._backlog for trial in pair)

    def enqueue(self, pairs: Iterable[list[Trial]]) -> None:
        """Call it once, after all the stored records have been added."""
        for tally in self.tallies.values():
            tally.begin_reading()
        for pair in filter(None, pairs):
            self._backlog.append(pair)
            self.queued += len(pair)
        self._drop_unwanted()

    def take(self, count: int) -> list[Trial]:
        pair = self._backlog.popleft()
        if len(pair) > count:
            self._backlog.appendleft(pair[count:])
        return self._take(pair[:count])

    def take_out_of_turn(self, is_chosen: Callable[[Trial], bool]) -> list[Trial]:
        """The partners of the chosen trials go to the front."""
        chosen: list[Trial] = []
        backlog: deque[list[Trial]] = deque()
        for pair in self._backlog:
            found = list(filter(is_chosen, pair))
            chosen += found
            if not found:
                backlog.append(pair)
            elif rest := [trial for trial in pair if trial not in found]:
                backlog.appendleft(rest)
        self._backlog = backlog
        return self._take(chosen)

    def put_back(self, trial: Trial) -> None:
        self._taken.remove(trial)
        self._backlog.appendleft([trial])
        self.queued += 1
        self._drop_unwanted()

    def add_execution(self, trial: Trial, execution: Execution | None) -> None:
        self.tallies[trial.agent].add_execution(trial, execution)

    def add_failed_try(self, trial: Trial, failed: FailedTry) -> None:
        self.tallies[trial.agent].add_failed_try(failed)

    def add_probes(self, trial: Trial, cost: ProbeCost) -> None:
        self.tallies[trial.agent].spending.add_probes(cost)

    def add_grade(self, trial: Trial, grade: Grade, ratings: Iterable[Rating] = ()) -> float | None:
        """Returns what the trial says of the next one's cost, if it says anything."""
        self.graded += 1
        self.tallies[trial.agent].add_grade(trial, grade, ratings)
        self._finish(trial)
        usages = list(grade.judge_usage.values())
        if not (grade.reused or self.plan.is_regrade):
            usages += [grade.agent_usage, *grade.user_usage.values()]
        if not (usages or self.plan.is_regrade):
            return None
        self.trial_cost.add(dollars := sum(usage.cost_usd or 0 for usage in usages))
        return dollars

    def add_loss(self, trial: Trial, fault: Fault) -> None:
        self.lost += 1
        self.tallies[trial.agent].add_loss(trial, fault)
        self._finish(trial)

    def results(self, at_rest: bool) -> list[Result]:
        return [tally.result(at_rest) for tally in self.tallies.values()]

    def _take(self, trials: list[Trial]) -> list[Trial]:
        self._taken.update(trials)
        self.queued -= len(trials)
        return trials

    def _finish(self, trial: Trial) -> None:
        self._taken.discard(trial)
        tally = self.tallies[trial.agent]
        if tally.stops_early and self._pruned_for[trial.agent] != (tally.is_settled, tally.skipped_pairs):
            self._drop_unwanted()

    def _drop_unwanted(self) -> None:
        """A settled agent finishes the pairs that it has begun, its retests, and the cases that only test loading."""
        self._pruned_for = {agent: (tally.is_settled, tally.skipped_pairs) for agent, tally in self.tallies.items()}
        if not any(map(any, self._pruned_for.values())):
            return
        under_way = {trial.pair for trial in self._taken}

        def is_wanted(trial: Trial) -> bool:
            tally = self.tallies[trial.agent]
            # A study's comparisons share one arm, so a stored trial does not mean that this one has begun its pair.
            has_begun = tally.has_begun(trial.pair) and not (self.plan.step and tally.is_settled)
            if not trial.cell.is_paired or trial.is_retest or trial.pair in under_way or has_begun:
                return True
            return not (tally.is_settled or tally.skips(trial.pair))

        self._backlog = deque(pair for pair in self._backlog if is_wanted(pair[0]))
        self.queued = sum(map(len, self._backlog))
