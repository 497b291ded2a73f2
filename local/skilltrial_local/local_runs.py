"""The runs of one command, which share its engine and its budget."""

from collections.abc import Mapping
from functools import partial

from skilltrial.engine.preflight import Preflight
from skilltrial.engine.run import Run
from skilltrial.engine.scopes import Group
from skilltrial.evaluation.loading import StoredRun
from skilltrial_gateway.own_calls import call_model
from skilltrial_local.classifying import SETTLE_SECONDS, STORE_SECONDS
from skilltrial_local.services import Services


class LocalRuns:
    def __init__(self, services: Services) -> None:
        self._services = services
        self.group = Group(services.engine.cluster, preflight=Preflight(partial(call_model, services.gateway)))

    def start(self, stored: StoredRun, position: int) -> Run:
        """Makes the run, and hands it to the engine."""
        return self.start_all({position: stored})[0]

    def start_all(self, by_position: Mapping[int, StoredRun]) -> list[Run]:
        """All are counted before the engine gets the first, so that the first report of progress is whole."""
        runs = [self._counted_run(stored, position) for position, stored in by_position.items()]
        for run in runs:
            self._services.engine.add(run)
        return runs

    def _counted_run(self, stored: StoredRun, position: int) -> Run:
        sandbox, prices, observer = self._services.sandbox, self._services.prices, self._services.observer
        run = Run(stored.ref, stored.progress, stored.batches, sandbox, prices, self.group, observer, position)
        observer.add(run, stored)
        return run

    async def await_rest(self, runs: list[Run]) -> None:
        await self._services.observer.await_rest(runs)

    async def settle(self) -> None:
        """After an interrupt, calls in flight are paid for anyway. Left unsettled, each would hold its worst case."""
        self.group.suspended = True
        await self._services.gateway.settle(SETTLE_SECONDS)
        await self._services.engine.await_trials(STORE_SECONDS)
