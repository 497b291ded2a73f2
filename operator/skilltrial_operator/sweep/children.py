"""The evaluations that a sweep owns: makes, edits and deletes them."""

from collections.abc import Awaitable, Callable, Iterator

from skilltrial.cluster.kinds import EVALUATION
from skilltrial.cluster.kubernetes_api import Json
from skilltrial.evaluation.summary import Summary
from skilltrial.model.specs import BudgetSpec
from skilltrial.model.sweep_plan import SweepPlan
from skilltrial_operator.evaluation.reconciler import EvaluationReconciler
from skilltrial_operator.kube.api import Kube
from skilltrial_operator.sweep.status import is_lost


class Children:
    def __init__(
        self, kube: Kube, namespace: str, observe: Callable[[Json], None], forget: Callable[[str], Awaitable[None]]
    ) -> None:
        """It tells the controller of the evaluations that it makes and deletes, ahead of the watch."""
        self._kube, self._namespace, self._observe, self._forget = kube, namespace, observe, forget
        self.by_uid: dict[str, EvaluationReconciler] = {}

    def __iter__(self) -> Iterator[EvaluationReconciler]:
        return iter(self.by_uid.values())

    def of_members(self, plan: SweepPlan) -> dict[str, EvaluationReconciler]:
        """By name, in the order of the plan."""
        by_name = {child.identity.name: child for child in self}
        return {name: by_name[name] for name in plan.members if name in by_name}

    def lost(self, plan: SweepPlan) -> list[EvaluationReconciler]:
        return [child for name, child in self.of_members(plan).items() if is_lost(plan.members[name], child.status)]

    async def create(self, manifest: Json) -> bool:
        """False if its namesake is being deleted, or the watch has yet to bring it."""
        if created := await self._kube.create(EVALUATION, self._namespace, manifest):
            self._observe(created)
        return bool(created)

    async def delete(self, is_unwanted: Callable[[EvaluationReconciler], bool]) -> None:
        for child in list(filter(is_unwanted, self)):
            await self._kube.delete(child.identity)
            await self._forget(child.identity.uid)

    async def set_budget(self, budget: BudgetSpec) -> None:
        document = budget.model_dump(exclude_none=True)
        for child in list(self):
            if child.body["spec"]["budget"] != document:
                await self._edit(child, "budget", document)

    async def ask_for_evidence(self, plan: SweepPlan, shard_count: int) -> bool:
        """Has the skills that help go on until they stand with false discoveries controlled. False if none must."""
        outcomes = {child: child.status.outcome(name) for name, child in self.of_members(plan).items()}
        needed = Summary(list(outcomes.values())).evidence_to_confirm(shard_count)
        short = [
            child for child, outcome in outcomes.items() if child.evidence < needed and outcome.falls_short(needed)
        ]
        for child in short:
            await self._edit(child, "evidence", needed)
        return bool(short)

    async def _edit(self, child: EvaluationReconciler, field: str, value: object) -> None:
        if edited := await self._kube.set_in_spec(child.identity, field, value):
            child.update(edited)
