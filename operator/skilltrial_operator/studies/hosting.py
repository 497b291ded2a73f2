"""Runs a study's plans in pods."""

import asyncio
from collections.abc import Collection

from skilltrial.cluster.status import TrialCounts
from skilltrial.engine.run import Run, RunObserver
from skilltrial.engine.scopes import Group
from skilltrial.evaluation.loading import StoredRun
from skilltrial.model.models import Price
from skilltrial_operator.context import Context
from skilltrial_operator.evaluation.permit import Permit
from skilltrial_operator.evaluation.status import counts_of
from skilltrial_operator.pods.sandbox import PodSandbox


class ClusterHost(RunObserver):
    def __init__(
        self,
        context: Context,
        group: Group,
        sandbox: PodSandbox,
        permit: Permit,
        prices: dict[str, Price | None],
        survivors: Collection[str],
    ) -> None:
        """`survivors` are the keys of the study's pods that an earlier operator started."""
        self._engine, self.group, self._sandbox, self._permit = context.engine, group, sandbox, permit
        self.prices, self._survivors = prices, survivors
        self.has_adopted = asyncio.Event()
        self._runs: list[Run] = []
        self._finished = TrialCounts()
        self._changed = asyncio.Event()

    @property
    def counts(self) -> TrialCounts:
        """Comparisons share trials, and each counts them."""
        parts = [self._finished, *map(counts_of, self._runs)]
        return TrialCounts(**{name: sum(getattr(part, name) for part in parts) for name in TrialCounts.model_fields})

    @property
    def is_working(self) -> bool:
        return any(run.is_working for run in self._runs)

    @property
    def waiting(self) -> str | None:
        return next((reason for run in self._runs for reason in run.waiting.values()), None)

    @property
    def running_keys(self) -> set[str]:
        return {run.ref.trials.execution(trial) for run in self._runs for trial in self._engine.running(run)}

    def start(self, stored: StoredRun, position: int) -> Run:
        sandbox = self._sandbox
        run = Run(
            stored.ref, stored.progress, stored.batches, sandbox, self.prices, self.group, self, position, sandbox.gpus
        )
        self._permit.guard(run, sandbox)
        self._runs.append(run)
        self._engine.add(run, self._survivors)
        return run

    async def await_rest(self, runs: list[Run]) -> None:
        """A study that resumes passes through its finished steps, until it reaches the one that was under way."""
        for run in runs:
            while not run.at_rest:
                self._survivors = ()
                self.has_adopted.set()
                self._changed.clear()
                await self._changed.wait()
        self._finished, self._runs = self.counts, []

    def changed(self, run: Run) -> None:
        if run.scope.is_idle:
            self._changed.set()
