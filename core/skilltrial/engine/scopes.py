"""The nested budgets that a trial draws on. They guide admission; the gateway enforces the caps."""

import contextlib
import math
import sys
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from skilltrial.errors import Blocked, Unavailable
from skilltrial.interfaces import Budget, Gateway, Outcome
from skilltrial.records import Fault

Level = Literal["evaluation", "sweep", "namespace", "cluster"]
MOST_LOST_IN_A_ROW = 24
SKILLS_OWN_FAULTS = frozenset({"SetupFailed", "GraderFailed", "AdapterBlocked"})


@dataclass(eq=False)
class Scope:
    level: Level
    slots: int = sys.maxsize
    running: int = 0  # trials that hold a slot
    unplaced: int = 0  # of those, the ones whose sandbox has no node yet
    judging: int = 0
    budget: Budget | None = None
    account: str | None = None  # the budget's, for the period in which it was set
    spent: float = 0.0
    promised: float = 0.0  # expected for the trials under way
    exhausted: bool = False  # the gateway refused a call under this cap

    async def set_budget(self, gateway: Gateway, budget: Budget) -> None:
        account = budget.current_account
        self.spent = await gateway.set_budget(budget)
        self.budget, self.account, self.exhausted = budget, account, False

    async def release(self, gateway: Gateway) -> None:
        if self.account:
            with contextlib.suppress(Unavailable, Blocked):  # what is not given back only leaves the cap tighter
                await gateway.release_budget(self.account)

    def learn(self, outcome: Outcome) -> None:
        if self.account:
            self.spent = max(self.spent, outcome.spent.get(self.account, 0))
            self.exhausted |= outcome.refused_under == (self.account, self.cap)

    @property
    def cap(self) -> float | None:
        return self.budget.usd if self.budget else None

    @property
    def unspent(self) -> float:
        if self.exhausted:
            return -math.inf
        return math.inf if self.cap is None else max(self.cap - self.spent, 0.0)

    @property
    def is_idle(self) -> bool:
        return not (self.running or self.judging)


class Scopes(NamedTuple):
    evaluation: Scope
    sweep: Scope
    namespace: Scope
    cluster: Scope


@dataclass
class MeanCost:
    dollars: float = 0.0
    trials: int = 0

    def add(self, dollars: float) -> None:
        self.dollars += dollars
        self.trials += 1

    @property
    def value(self) -> float | None:
        return self.dollars / self.trials if self.trials >= 2 else None


@dataclass(eq=False)
class Group:
    """Runs that share one fair share, and their agents and models: a sweep, or one evaluation alone."""

    cluster: Scope
    namespace: Scope = field(default_factory=lambda: Scope("namespace"))
    scope: Scope = field(default_factory=lambda: Scope("sweep"))
    trial_cost: MeanCost = field(default_factory=MeanCost)
    suspended: bool = False
    failure: Fault | None = None
    lost_in_a_row: int = 0

    def note_fault(self, fault: Fault) -> None:
        """What is broken for one skill's model or image is broken for all: stop before it burns through them."""
        self.lost_in_a_row += fault.remedy == "retry" and fault.reason not in SKILLS_OWN_FAULTS
        if fault.remedy == "fix" or self.lost_in_a_row >= MOST_LOST_IN_A_ROW:
            self.failure = self.failure or fault
