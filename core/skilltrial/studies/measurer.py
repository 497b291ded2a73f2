"""Runs a study's plans on the engine, under the study's one budget."""

import asyncio
from collections.abc import Callable, Iterable, Sequence
from typing import Protocol

from skilltrial.engine.run import Run
from skilltrial.engine.scheduler import Engine
from skilltrial.engine.scopes import Group
from skilltrial.errors import Blocked
from skilltrial.evaluation.loading import Purpose, StoredRun, load_run
from skilltrial.evaluation.results import RunResults, results_of_run
from skilltrial.evaluation.states import save_state
from skilltrial.model.phases import Problem, Reason
from skilltrial.model.plan import Plan
from skilltrial.model.records import Fault
from skilltrial.ports import Budget
from skilltrial.store import layout
from skilltrial.store.index import RunRef
from skilltrial.store.records import write_archives, write_record
from skilltrial.studies.costs import StudyCosts
from skilltrial.suite.files import Tree
from skilltrial.util.batches import in_batches
from skilltrial.util.retry import retry


class StudyStopped(Blocked):
    """A cap or a failure has stopped it. Everything that it has paid for is stored, and it resumes from there."""

    def __init__(self, problem: Problem, fault: Fault | None = None) -> None:
        super().__init__(problem.message)
        self.problem, self.fault = problem, fault


class RunHost(Protocol):
    """What a laptop and a cluster do differently."""

    def start(self, stored: StoredRun, position: int) -> Run:
        """Makes the run, and hands it to the engine."""

    async def await_rest(self, runs: list[Run]) -> None: ...


class Measurer:
    def __init__(
        self, engine: Engine, group: Group, host: RunHost, note: Callable[[str], None], retry_lost: bool = False
    ) -> None:
        """The group's scope has the study's budget. `note` is told of each step."""
        self.store, self.gateway, self.note = engine.store, engine.gateway, note
        self._engine, self._group, self._host = engine, group, host
        self.costs = StudyCosts(engine.store)
        self._purpose: Purpose = "retry-lost" if retry_lost else "resume"

    @property
    def budgets(self) -> list[Budget]:
        group = self._group
        return [scope.budget for scope in (group.scope, group.namespace, group.cluster) if scope.budget]

    async def measure(self, plans: Sequence[Plan], trees: Iterable[Tree] = ()) -> list[RunResults]:
        """Raises StudyStopped unless all of them are complete. The plans are in no index, so no ranking sees them."""
        stored = await in_batches(lambda plan: retry(lambda: self._load(plan)), plans)
        if any(run.progress.queued for run in stored):
            trees = list(trees)
            await retry(lambda: write_archives(self.store, trees))
        runs: list[Run] = []
        try:
            runs.extend(self._host.start(run, position) for position, run in enumerate(stored))
            await self._host.await_rest(runs)
            results = [results_of_run(run) for run in runs]
            faults = [run.failure for run in runs if run.phase == "Failed" and not run.is_stopped_by_others]
            for run, own in zip(runs, results, strict=True):
                if own.phase == "Failed":
                    await save_state(self.store, run, own.results)
        finally:
            await asyncio.gather(*map(self._engine.remove, runs))
        if problems := [own.problem for own in results if own.problem]:
            gravest = min(problems, key=lambda problem: problem.reason is not Reason.STOPPED)
            raise StudyStopped(gravest, next(iter(faults), None))
        for own in results:
            self.costs.add_run(own)
        return results

    async def _load(self, plan: Plan) -> StoredRun:
        assert plan.folder and plan.step
        await write_record(self.store, key := layout.plan_key(plan.folder, plan.digest), plan)
        return await load_run(self.store, RunRef(key, plan), self._purpose)
