"""An evaluation's whole results, of which its status holds only a part."""

from skilltrial.engine.run import Run
from skilltrial.evaluation.members import resource_run
from skilltrial.evaluation.results import RunResults, read_results, results_of_run
from skilltrial.evaluation.states import save_state
from skilltrial.ports import Store
from skilltrial.reports.sweep import Measured, measured_of
from skilltrial.util.retry import retry
from skilltrial_operator.evaluation.planning import Address


class StoredResults:
    """It remembers them, so that gates and a sweep's report need not load the run again."""

    def __init__(self, store: Store, store_url: str) -> None:
        self._store, self._store_url = store, store_url
        self._measured: Measured | None = None

    async def save(self, run: Run) -> RunResults:
        results = results_of_run(run)
        await save_state(self._store, run, results.results)
        self._measured = await retry(lambda: measured_of(self._store, self._store_url, results))
        return results

    async def read(self, address: Address, is_planned: bool) -> Measured | None:
        if self._measured is None and is_planned and (ref := await resource_run(self._store, *address)):
            self._measured = await measured_of(self._store, self._store_url, await read_results(self._store, ref))
        return self._measured

    def forget(self) -> None:
        self._measured = None
