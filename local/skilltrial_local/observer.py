"""Turns what happens to the runs of one command into events, at a cost that does not grow with their number."""

import asyncio

from skilltrial.engine.run import Run, RunObserver
from skilltrial.evaluation.loading import StoredRun
from skilltrial.model.cells import Trial
from skilltrial.model.records import Fault, Grade
from skilltrial_local.events import Event, OnEvent, ProgressUpdate, TrialFinished
from skilltrial_local.totals import Totals


class CommandObserver(RunObserver):
    def __init__(self, on_event: OnEvent) -> None:
        self._on_event = on_event
        self._totals = Totals()
        self._waiting: dict[Run, str] = {}
        self._executed: set[Trial] = set()
        self._newest = ProgressUpdate(0, 0)
        self._announced: ProgressUpdate | None = None
        self._at_rest = asyncio.Event()
        self._callers_error: Exception | None = None
        self.ran = self.regraded = 0

    def add(self, run: Run, stored: StoredRun) -> None:
        self._executed |= stored.executed
        self._count(run)

    async def await_rest(self, runs: list[Run]) -> None:
        """Raises what the caller's callback has raised, which must not happen inside the engine."""
        self._announce()
        for run in runs:
            while not (run.at_rest or self._callers_error):
                self._at_rest.clear()
                await self._at_rest.wait()
        if self._callers_error:
            raise self._callers_error

    def changed(self, run: Run) -> None:
        self._count(run)
        self._announce()
        if run.scope.is_idle:
            self._at_rest.set()

    def finished(self, run: Run, trial: Trial, outcome: Grade | Fault) -> None:
        if trial in self._executed:
            self.regraded += 1
        else:
            self.ran += 1
        score, fault = (outcome.assessment.score, None) if isinstance(outcome, Grade) else (None, str(outcome))
        skill, agent = run.plan.skill.name, trial.agent
        self.emit(
            TrialFinished(skill, trial.cell.case.id, agent.name, agent.model, trial.attempt, trial.arm, score, fault)
        )

    def _count(self, run: Run) -> None:
        self._waiting.pop(run, None)
        if run.waiting:
            self._waiting[run] = next(iter(run.waiting.values()))
        self._newest = self._totals.count(run, next(iter(self._waiting.values()), None))

    def _announce(self) -> None:
        if self._newest != self._announced:
            self._announced = self._newest
            self.emit(self._newest)

    def emit(self, event: Event) -> None:
        if self._callers_error is None:
            try:
                self._on_event(event)
            except Exception as error:
                self._callers_error = error
                self._at_rest.set()
