"""The nested budgets that a trial draws on. They guide admission; the gateway enforces the caps."""

import contextlib
import math
import sys
from collections import Counter
from dataclasses import dataclass, field
from typing import NamedTuple

from skilltrial.engine.breakers import SweepBreaker
from skilltrial.engine.preflight import Preflight
from skilltrial.engine.progress import MeanCost
from skilltrial.errors import Blocked, Unavailable
from skilltrial.model.phases import BudgetLevel
from skilltrial.ports import Budget, Gateway, SessionResult

MAX_SKILLS_REFUSED = 3


@dataclass(eq=False)
class Scope:
    """One budget of slots, GPUs and money, and how much of it is in use."""

    level: BudgetLevel
    slots: int = sys.maxsize
    running: int = 0  # These trials hold a slot.
    unplaced: int = 0  # These running trials have a sandbox with no node yet.
    judging: int = 0
    gpus: int = sys.maxsize
    gpus_held: int = 0  # A trial holds its GPUs for as long as its slot.
    uncounted: int = 0  # So many of its runs have sandboxes that are not counted yet. Nothing starts meanwhile.
    budget: Budget | None = None
    account: str | None = None  # This is the budget's account for the period in which it was set.
    spent: float = 0.0
    reserved_usd: float = 0.0  # The trials under way are expected to cost this much.
    # An evaluation is counted here once this cap has refused it a call. A sweep is counted for each such evaluation.
    refusals: "Counter[Scope]" = field(default_factory=Counter)

    async def set_budget(self, gateway: Gateway, budget: Budget) -> None:
        account = budget.current_account
        self.spent = await gateway.set_budget(budget)
        self.budget, self.account, self.refusals = budget, account, Counter()

    async def release(self, gateway: Gateway) -> None:
        if self.account:
            with contextlib.suppress(Unavailable, Blocked):  # What is not given back only leaves the cap tighter.
                await gateway.release_budget(self.account)

    def update(self, result: SessionResult, scopes: "Scopes") -> None:
        """Takes in what the gateway has said of this budget at the end of a session."""
        if self.account:
            self.spent = max(self.spent, result.spent.get(self.account, 0))
            if result.refused_under == (self.account, self.cap) and not self.refuses(scopes):
                self.refusals.update([scopes.evaluation, scopes.sweep])

    def refuses(self, scopes: "Scopes") -> bool:
        """One skill's call may be too large for what is left, while the calls of other skills still fit."""
        return scopes.evaluation in self.refusals or self.refusals[scopes.sweep] >= MAX_SKILLS_REFUSED

    @property
    def cap(self) -> float | None:
        return self.budget.usd if self.budget else None

    @property
    def unspent(self) -> float:
        return math.inf if self.cap is None else max(self.cap - self.spent, 0.0)

    @property
    def is_idle(self) -> bool:
        return not (self.running or self.judging)


class Scopes(NamedTuple):
    evaluation: Scope
    sweep: Scope
    namespace: Scope
    cluster: Scope


@dataclass(eq=False)
class Group:
    """Runs that share one fair share, and their agents and models: a sweep, a command, or one evaluation alone."""

    cluster: Scope
    namespace: Scope = field(default_factory=lambda: Scope("namespace"))
    scope: Scope = field(default_factory=lambda: Scope("sweep"))
    trial_cost: MeanCost = field(default_factory=MeanCost)
    breaker: SweepBreaker = field(default_factory=SweepBreaker)
    suspended: bool = False
    preflight: Preflight | None = None

    def forget_failures(self) -> None:
        self.breaker.reset()
        if self.preflight:
            self.preflight.forget_failures()
