"""The budgets that an administrator gives each namespace, and the operator's own lines in their ledgers."""

import sys

from skilltrial.engine.preflight import Preflight
from skilltrial.engine.scheduler import Engine
from skilltrial.engine.scopes import Group, Scope
from skilltrial.ports import Budget, ModelCall, Period
from skilltrial.store import layout
from skilltrial.store.ledger.bills import tenants_of
from skilltrial.store.ledger.pages import purpose_of, tenant_of_account
from skilltrial.store.ledger.writing import Ledgers
from skilltrial_operator.settings import Settings


class Namespaces:
    def __init__(self, engine: Engine, settings: Settings, call: ModelCall) -> None:
        self._engine, self._settings, self._call = engine, settings, call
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
        return self._settings.current.budget_of(namespace).period

    def charge_pod(self, key: str, model: str | None, seconds: float, gpus: int) -> None:
        """`key` is that of the record which the pod ran for."""
        figures = {"pod_seconds": seconds, "gpu_seconds": seconds * gpus}
        self.ledgers.of(tenant_of_account(key)).add(purpose_of(key, model), figures)

    async def apply_budgets(self) -> None:
        """Those of the newest settings hold at once, for the work under way too."""
        self._engine.cluster.slots = self._settings.current.concurrency
        scopes = list(self.scopes.items())
        try:
            for namespace, scope in scopes:
                self._set_limits(namespace, scope)
            for namespace, scope in scopes:
                await self._set_cap(namespace, scope)
        finally:
            self._engine.reconsider(self._engine.cluster)

    def scope_of(self, namespace: str) -> Scope:
        if namespace not in self.scopes:
            self._set_limits(namespace, self.scopes.setdefault(namespace, Scope("namespace")))
        return self.scopes[namespace]

    async def _scope(self, namespace: str) -> Scope:
        scope = self.scope_of(namespace)
        await self._set_cap(namespace, scope)
        return scope

    def _set_limits(self, namespace: str, scope: Scope) -> None:
        given = self._settings.current.budget_of(namespace)
        scope.slots, scope.gpus = given.concurrency or sys.maxsize, sys.maxsize if given.gpus is None else given.gpus

    async def _set_cap(self, namespace: str, scope: Scope) -> None:
        """Spend is recorded without a cap too, so that one set later counts the whole period."""
        while scope.budget != (budget := self._budget_of(namespace)):
            await scope.set_budget(self._engine.gateway, budget)

    def _budget_of(self, namespace: str) -> Budget:
        given = self._settings.current.budget_of(namespace)
        return Budget(account=layout.namespace_account(namespace), usd=given.usd, period=given.period)

    async def begin_new_periods(self) -> None:
        for scope in list(self.scopes.values()):
            if scope.budget and scope.account != scope.budget.current_account:
                await scope.release(self._engine.gateway)
                await scope.set_budget(self._engine.gateway, scope.budget)
                self._engine.reconsider(scope)
