"""Runs a study in this process, under the command's cap."""

import asyncio
from collections.abc import Callable, Coroutine
from functools import partial
from typing import TypeVar

from skilltrial.engine.preflight import Preflight
from skilltrial.engine.run import Run
from skilltrial.engine.scopes import Group
from skilltrial.evaluation.loading import StoredRun
from skilltrial.model.phases import Reason
from skilltrial.ports import Budget
from skilltrial.store import layout
from skilltrial.store.leases import leased
from skilltrial.studies.measurer import Measurer, StudyStopped
from skilltrial_gateway.own_calls import call_model
from skilltrial_local.classifying import SETTLE_SECONDS, STORE_SECONDS
from skilltrial_local.events import Note
from skilltrial_local.measuring import WAITING
from skilltrial_local.options import EngineOptions
from skilltrial_local.services import Services

T = TypeVar("T")


class LocalHost:
    def __init__(self, services: Services, options: EngineOptions) -> None:
        self._services, self._options, self._observer = services, options, services.observer
        self._engine, self._gateway = services.engine, services.gateway
        self._group = Group(self._engine.cluster, preflight=Preflight(partial(call_model, self._gateway)))

    def start(self, stored: StoredRun, position: int) -> Run:
        sandbox, prices = self._services.sandbox, self._services.prices
        run = Run(stored.ref, stored.progress, stored.batches, sandbox, prices, self._group, self._observer, position)
        self._observer.add(run, stored)
        self._engine.add(run)
        return run

    async def await_rest(self, runs: list[Run]) -> None:
        await self._observer.await_rest(runs)

    async def study(
        self,
        name: str,
        subjects: set[str],
        work: Callable[[Measurer], Coroutine[None, None, T]],
        opening_usd: float = 0,
    ) -> T:
        """Studies of one name share a cap. Those that share one of the `subjects` take turns."""
        options, emit = self._options, self._observer.emit
        budget = Budget(account=layout.local_account(name), usd=options.max_cost, opening_usd=opening_usd)
        measurer = Measurer(self._engine, self._group, self, lambda message: emit(Note(message)), options.retry_lost)
        async with leased(self._engine.store, subjects, lambda: emit(WAITING)):
            await self._group.scope.set_budget(self._gateway, budget)
            self._engine.begin()
            try:
                return await self._settling(asyncio.create_task(work(measurer)))
            except StudyStopped as stop:
                advice = "; raise --max-cost and run again to go on" if stop.problem.reason is Reason.CAPPED else ""
                raise StudyStopped(stop.problem.with_changes(message=f"{stop}{advice}")) from stop
            finally:
                await self._gateway.release_budget(budget.account)

    async def _settling(self, task: asyncio.Task[T]) -> T:
        """After an interrupt, the calls in flight are paid for anyway, so their answers are worth keeping."""
        try:
            return await asyncio.shield(task)
        except asyncio.CancelledError:
            self._group.suspended = True
            await self._gateway.settle(SETTLE_SECONDS)
            await self._engine.await_trials(STORE_SECONDS)
            raise
        finally:
            task.cancel()
            await asyncio.gather(task, return_exceptions=True)
