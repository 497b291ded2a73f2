"""Classes an evaluation's checks under its budgets, before its plan is pinned."""

import contextlib

from skilltrial.engine.scopes import Group
from skilltrial.errors import Blocked, Unavailable
from skilltrial.model.models import require_prices
from skilltrial.model.phases import Phase, Reason, Refusal
from skilltrial.model.plan import Plan
from skilltrial.model.specs import EvaluationSpec
from skilltrial.ports import Budget
from skilltrial.store import layout
from skilltrial_operator.context import Context
from skilltrial_operator.reconciling.conditions import SUSPENDED

CAP_REMEDY = "raise spec.budget.usd of the evaluation or its sweep, or wait for the namespace's next period"


class Paused(Exception):
    """An evaluation that has no plan yet may not spend what classing its checks would cost."""

    def __init__(self, phase: Phase, reason: str, message: str) -> None:
        super().__init__(message)
        self.phase, self.reason = phase, reason


async def classified(context: Context, spec: EvaluationSpec, home: str, group: Group, plan: Plan) -> Plan:
    gateway, own = context.engine.gateway, Budget(account=layout.account_of(home), usd=spec.budget.usd)

    async def budgets() -> list[Budget]:
        if spec.suspend or group.suspended:
            raise Paused("Suspended", "Suspended", SUSPENDED)
        prices = await context.prices(plan.models_in_use)
        require_prices(group.namespace.cap, prices, "the namespace's cap")
        require_prices(own.usd, prices)
        await gateway.set_budget(own)
        return [own, *(scope.budget for scope in (group.scope, group.namespace, group.cluster) if scope.budget)]

    try:
        return await context.classifier.classified(plan, budgets)
    except Refusal as refusal:
        with contextlib.suppress(Unavailable, Blocked):  # What is not given back only leaves the cap tighter.
            await gateway.release_budget(own.account)
        if refusal.reason is Reason.CAPPED:
            raise Paused("Capped", Reason.CAPPED, f"{refusal}; {CAP_REMEDY}") from refusal
        raise
