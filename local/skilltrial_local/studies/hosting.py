"""Runs a study in this process, under the command's cap."""

import asyncio
from collections.abc import Callable, Coroutine
from typing import TypeVar

from skilltrial.model.phases import Reason
from skilltrial.ports import Budget
from skilltrial.store import layout
from skilltrial.store.leases import leased
from skilltrial.studies.measurer import Measurer, StudyStopped
from skilltrial_local.events import Note
from skilltrial_local.local_runs import LocalRuns
from skilltrial_local.measuring import WAITING
from skilltrial_local.options import EngineOptions
from skilltrial_local.services import Services

T = TypeVar("T")


async def run_study(
    services: Services,
    options: EngineOptions,
    name: str,
    subjects: set[str],
    work: Callable[[Measurer], Coroutine[None, None, T]],
    opening_usd: float = 0,
) -> T:
    """Studies of one name share a cap. Those that share one of the `subjects` take turns."""
    engine, gateway, emit, host = services.engine, services.gateway, services.observer.emit, LocalRuns(services)
    budget = Budget(account=layout.local_account(name), usd=options.max_cost, opening_usd=opening_usd)
    measurer = Measurer(engine, host.group, host, lambda message: emit(Note(message)), options.retry_lost)
    async with leased(engine.store, subjects, lambda: emit(WAITING)):
        await host.group.scope.set_budget(gateway, budget)
        engine.begin()
        try:
            return await _settling_if_cancelled(asyncio.create_task(work(measurer)), host)
        except StudyStopped as stop:
            advice = "; raise --max-cost and run again to go on" if stop.problem.reason is Reason.CAPPED else ""
            raise StudyStopped(stop.problem.with_changes(message=f"{stop}{advice}")) from stop
        finally:
            await gateway.release_budget(budget.account)


async def _settling_if_cancelled(task: asyncio.Task[T], host: LocalRuns) -> T:
    try:
        return await asyncio.shield(task)
    except asyncio.CancelledError:
        await host.settle()
        raise
    finally:
        task.cancel()
        await asyncio.gather(task, return_exceptions=True)
