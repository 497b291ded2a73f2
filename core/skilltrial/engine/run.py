"""A run while the engine has it: its progress, its budgets, and its trials under way."""

from collections.abc import Awaitable, Callable, Hashable

from skilltrial.engine.breakers import RunBreaker
from skilltrial.engine.progress import Progress
from skilltrial.engine.scopes import Group, Scope, Scopes
from skilltrial.model.cells import Trial
from skilltrial.model.limits import dearest_trial
from skilltrial.model.models import Price
from skilltrial.model.phases import AT_REST, CapReached, Phase
from skilltrial.model.records import Fault, Grade
from skilltrial.ports import Sandbox
from skilltrial.store.grade_batches import GradeBatches
from skilltrial.store.index import RunRef

Priority = tuple[bool, int, float, int]  # The least goes first.


class RunObserver:
    """Is told what happens to a run. Its methods must return at once."""

    def changed(self, run: "Run") -> None:
        """The run's phase, its counts, or the reasons why its trials wait may have changed."""

    def finished(self, run: "Run", trial: Trial, outcome: Grade | Fault) -> None:
        """A trial has been graded, or given up."""


class Run:
    def __init__(
        self,
        ref: RunRef,
        progress: Progress,
        batches: GradeBatches,
        sandbox: Sandbox,
        prices: dict[str, Price | None],
        group: Group,
        observer: RunObserver,
        position: int = 0,
        gpus: int = 0,
    ) -> None:
        """`position` is its turn among the runs of the group. Each of its sandboxes holds so many `gpus`."""
        self.ref, self.plan, self.progress, self.batches = ref, ref.plan, progress, batches
        self.sandbox, self.prices, self.group, self.observer = sandbox, prices, group, observer
        self.gpus = gpus
        self.scope = Scope("evaluation")
        self.scopes = Scopes(self.scope, group.scope, group.namespace, group.cluster)
        # Trials with the same needs wait for the same nodes and models.
        self.needs: Hashable = sandbox.placement and (sandbox.placement, *self.plan.models_in_use)
        self.suspended = False
        # Where settings change under a run, this is awaited before each of its sessions, and may raise Blocked.
        self.require_allowed: Callable[[], Awaitable[None]] | None = None
        self.capped_by: Scope | None = None
        self.breaker = RunBreaker(len({cell.case.id for cell in self.plan.cells}), has_graded=progress.graded > 0)
        self.waiting: dict[Trial, str] = {}  # These trials wait for something, for the reason given.
        self.lost_in_grading: set[Trial] = set()
        self._position = position
        tokens = self.plan.design.limits.tokens
        self._worst_trial_cost = max((dearest_trial(price, tokens) for price in prices.values() if price), default=0.0)
        if user_price := prices.get(self.plan.user_model or ""):  # The agent's limit does not cover the user's tokens.
            self._worst_trial_cost += dearest_trial(user_price, tokens)
        group.trial_cost.add(progress.trial_cost.dollars, progress.trial_cost.trials)

    def set_waiting(self, trial: Trial, reason: str | None) -> None:
        before = self.waiting.pop(trial, None)
        if reason:
            self.waiting[trial] = reason
        if before != reason:
            self.observer.changed(self)

    def finish(self, trial: Trial, outcome: Grade | Fault) -> None:
        """A fault that a retry could mend has had its retries, and loses the trial. Any other puts it back."""
        if isinstance(outcome, Grade):
            if (dollars := self.progress.add_grade(trial, outcome)) is not None:
                self.group.trial_cost.add(dollars)
            self.breaker.note_grade()
            self.group.breaker.note_grade()
            self.observer.finished(self, trial, outcome)
            return
        if outcome.remedy == "retry":
            self.progress.add_loss(trial, outcome)
            self.observer.finished(self, trial, outcome)
        else:
            self.progress.put_back(trial)
        self.breaker.note_fault(trial, outcome, self.progress.planned)
        if self.breaker.counts(outcome):
            self.group.breaker.note_fault(self, outcome)

    @property
    def trials_ready(self) -> int:
        """How many trials its next pair still needs; 0 if it wants to start none now."""
        pair = self.progress.next_pair
        if not pair or self.suspended or self.group.suspended or self.failure:
            return 0
        may_launch = (
            self.scope.is_idle or self.plan.is_regrade or self.progress.tallies[pair[0].agent].may_launch(pair[0])
        )
        return len(pair) if may_launch else 0

    @property
    def trial_cost(self) -> tuple[float, bool]:
        """Expected dollars for one trial, and whether that is measured rather than the worst case."""
        cost = self.progress.trial_cost.value or self.group.trial_cost.value
        return (self._worst_trial_cost, False) if cost is None else (cost, True)

    @property
    def priority(self) -> Priority:
        """Half-done pairs go first. Fixed grids then take turns.

        With early stopping, every skill gets one pair at a time, and those nearest a verdict go first.
        """
        pair = self.progress.next_pair
        is_whole, tally = len(pair) == len(pair[0].cell.arms), self.progress.tallies[pair[0].agent]
        if not tally.stops_early:
            return is_whole, 0, 0, self._position
        pairs_under_way = (self.scope.running + self.scope.judging + 1) // 2
        return is_whole, pairs_under_way, -tally.promise, self._position

    @property
    def failure(self) -> Fault | None:
        """A failure matters only while there is a trial that mending it would let run."""
        if self.progress.queued:
            return self.breaker.failure or self._lack_of_gpus or self.group.breaker.failure
        return self.breaker.failure if self.breaker.lost_in_a_row else None

    @property
    def is_stopped_by_others(self) -> bool:
        failure = self.failure
        return failure is not None and failure is self.group.breaker.failure and failure is not self.breaker.failure

    @property
    def _lack_of_gpus(self) -> Fault | None:
        if self.gpus <= (allowed := self.group.namespace.gpus):
            return None
        message = (
            f"GPUs: each of its trials needs {self.gpus}, and the namespace may hold {allowed};"
            " choose another profile, or have an administrator raise `gpus` in `namespaceBudgets`"
        )
        return Fault(phase="setup", reason="NoGpuBudget", message=message, remedy="fix")

    @property
    def cap_reached(self) -> CapReached | None:
        scope = self.capped_by
        if scope is None or scope.budget is None or scope.budget.usd is None:
            return None
        return CapReached(level=scope.level, usd=scope.budget.usd, charged_usd=scope.spent, period=scope.budget.period)

    @property
    def phase(self) -> Phase:
        if not self.scope.is_idle:
            return "Running"
        if self.failure:
            return "Failed"
        if not self.progress.queued:
            return "Complete"
        if self.suspended:
            return "Suspended"
        return "Capped" if self.capped_by else "Pending"

    @property
    def is_working(self) -> bool:
        """Whether stopping it now could waste paid work. Trials that wait for a node or a service have none."""
        return self.scope.running + self.scope.judging > max(len(self.waiting), self.scope.unplaced)

    @property
    def at_rest(self) -> bool:
        return self.phase in AT_REST
