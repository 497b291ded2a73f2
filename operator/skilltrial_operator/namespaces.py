"""The budgets that an administrator gives each namespace."""

from skilltrial.cluster.installation import NamespaceBudget
from skilltrial.engine import Engine
from skilltrial.engine.scopes import Group, Scope
from skilltrial.interfaces import Budget


class Namespaces:
    def __init__(self, engine: Engine, budgets: list[NamespaceBudget]) -> None:
        self._engine, self._budgets = engine, budgets
        self.scopes: dict[str, Scope] = {}

    async def new_group(self, namespace: str) -> Group:
        scope = self.scopes.setdefault(namespace, Scope("namespace"))
        if scope.budget is None:
            # Spend is recorded without a cap too, so that one set later counts the whole period.
            given = next((budget for budget in self._budgets if budget.allows(namespace)), NamespaceBudget())
            scope.slots = given.concurrency or scope.slots
            budget = Budget(account=f"spend/{namespace}", usd=given.usd, period=given.period)
            await scope.set_budget(self._engine.gateway, budget)
        return Group(self._engine.cluster, scope)

    async def begin_new_periods(self) -> None:
        for scope in list(self.scopes.values()):
            if scope.budget and scope.account != scope.budget.current_account:
                await scope.release(self._engine.gateway)
                await scope.set_budget(self._engine.gateway, scope.budget)
                self._engine.reconsider(scope)
