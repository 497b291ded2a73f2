"""The budgets that an administrator gives each namespace, and the operator's own lines in their ledgers."""

from datetime import date

from skilltrial.cluster.installation import NamespaceBudget
from skilltrial.engine.preflight import Preflight
from skilltrial.engine.scheduler import Engine
from skilltrial.engine.scopes import Group, Scope
from skilltrial.ports import Budget, ModelCall, Period
from skilltrial.store import layout
from skilltrial.store.ledger.bills import tenants_of
from skilltrial.store.ledger.pages import purpose_of, tenant_of_account
from skilltrial.store.ledger.writing import Ledgers


class Namespaces:
    def __init__(self, engine: Engine, budgets: list[NamespaceBudget], call: ModelCall) -> None:
        self._engine, self._budgets, self._call = engine, budgets, call
        self.scopes: dict[str, Scope] = {}
        self.ledgers = Ledgers(engine.store)

    async def new_group(self, namespace: str) -> Group:
        return Group(self._engine.cluster, await self._scope(namespace), preflight=Preflight(self._call))

    async def recall(self) -> None:
        """Every namespace that has spent money, so that its total is shown even while it has no work."""
        for tenant in await tenants_of(self._engine.store):
            if tenant != layout.LOCAL_TENANT:
                await self._scope(tenant)

    def period_of(self, namespace: str) -> Period:
        return self._given(namespace).period

    def charge_pod(self, key: str, model: str | None, seconds: float, gpus: int) -> None:
        """`key` is that of the record which the pod ran for."""
        figures = {"pod_seconds": seconds, "gpu_seconds": seconds * gpus}
        self.ledgers.of(tenant_of_account(key)).add(purpose_of(key, model), figures)

    async def spent_on(self, account: str, since: date) -> float:
        """What the account is known to have spent, even on tries that left no record."""
        ledger = self.ledgers.of(tenant_of_account(account))
        await ledger.read(since)
        return ledger.reader.totals.charged(account, since).spent_usd

    def _given(self, namespace: str) -> NamespaceBudget:
        return next((budget for budget in self._budgets if budget.allows(namespace)), NamespaceBudget())

    async def _scope(self, namespace: str) -> Scope:
        scope = self.scopes.setdefault(namespace, Scope("namespace"))
        if scope.budget is None:
            # Spend is recorded without a cap too, so that one set later counts the whole period.
            given = self._given(namespace)
            scope.slots = given.concurrency or scope.slots
            budget = Budget(account=layout.namespace_account(namespace), usd=given.usd, period=given.period)
            await scope.set_budget(self._engine.gateway, budget)
        return scope

    async def begin_new_periods(self) -> None:
        for scope in list(self.scopes.values()):
            if scope.budget and scope.account != scope.budget.current_account:
                await scope.release(self._engine.gateway)
                await scope.set_budget(self._engine.gateway, scope.budget)
                self._engine.reconsider(scope)
