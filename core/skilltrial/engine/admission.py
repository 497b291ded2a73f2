"""Which demand starts its next pair: pure functions of the budgets as they stand."""

from collections.abc import Sequence
from typing import NamedTuple

from skilltrial.engine.scopes import Scope, Scopes
from skilltrial.model.phases import BudgetLevel

MAX_UNJUDGED: dict[BudgetLevel, int] = {"evaluation": 256, "sweep": 256, "namespace": 1024, "cluster": 4096}
UNPLACED_SHARE = 0.25
# Trials that run side by side are all cut short when the money ends. They may cost more than the mean so far, and
# each of their calls needs room for its worst case. So together they are promised only this share of what is left.
COMMITTED_SHARE = 0.5


class Demand(NamedTuple):
    """What one run wants to start next."""

    scopes: Scopes
    trials: int  # Its next pair still needs so many.
    trial_cost: float  # One trial is expected to cost so many dollars, judging included.
    cost_is_measured: bool
    peers_are_unplaced: bool = False  # Other trials that need the same nodes and models have yet to be placed.
    gpus: int = 0  # Each trial holds so many.

    @property
    def width(self) -> int:
        """Both arms start together, unless a budget holds only one of them. It is 0 if a budget holds none."""
        width = min(self.trials, *(scope.slots for scope in self.scopes))
        return min(width, self.scopes.namespace.gpus // self.gpus) if self.gpus else width


def admit(demands: Sequence[Demand]) -> int | None:
    """The index of the demand to serve: of the namespace, then the sweep, with the fewest slots; then the first."""
    full_scopes: set[Scope] = set()
    out_of_gpus: set[Scope] = set()
    for index in sorted(range(len(demands)), key=lambda index: _slots_held(demands[index].scopes)):
        demand = demands[index]
        if full_scopes.intersection(demand.scopes) or short_of_money(demand) or _must_yield(demand) or not demand.width:
            continue
        if demand.gpus and (demand.scopes.namespace in out_of_gpus or _lacks_gpus(demand)):
            out_of_gpus.add(demand.scopes.namespace)  # Only trials that need no GPU overtake it.
            continue
        full = next((scope for scope in demand.scopes if not has_room(demand, scope)), None)
        if full is None:
            return index
        full_scopes.add(full)  # Nobody overtakes a more deserving pair that waits for the same slots.
    return None


def has_room(demand: Demand, scope: Scope) -> bool:
    if scope.uncounted:
        return False
    return scope.running + demand.width <= scope.slots and scope.judging < MAX_UNJUDGED[scope.level]


def short_of_money(demand: Demand) -> Scope | None:
    """The first budget in which the pair is not expected to fit beside the trials under way."""
    for scope in demand.scopes:
        # Until a pair has been measured the cost is a worst case, so one pair at a time may try regardless.
        probes = not demand.cost_is_measured and (scope.is_idle or demand.scopes.sweep.is_idle)
        share = COMMITTED_SHARE if demand.cost_is_measured and not scope.is_idle else 1
        left = share * scope.unspent - scope.reserved_usd
        if scope.refuses(demand.scopes) or not (demand.trials * demand.trial_cost <= left or (probes and left > 0)):
            return scope
    return None


def _lacks_gpus(demand: Demand) -> bool:
    namespace = demand.scopes.namespace
    return namespace.gpus_held + demand.width * demand.gpus > namespace.gpus


def _slots_held(scopes: Scopes) -> tuple[int, int]:
    return scopes.namespace.running, scopes.sweep.running


def _must_yield(demand: Demand) -> bool:
    """Trials that wait for a GPU, a quota or a model hold slots, so few may wait where others share the slots."""
    shared = demand.scopes.namespace, demand.scopes.cluster
    return demand.peers_are_unplaced and any(s.unplaced + demand.width > UNPLACED_SHARE * s.slots for s in shared)
