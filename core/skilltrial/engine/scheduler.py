"""The engine: admits pairs under the budgets, and starts a task for each trial."""

import asyncio
import logging
from collections import Counter, defaultdict
from collections.abc import Collection, Hashable

from skilltrial.engine.admission import Demand, admit, has_room, short_of_money
from skilltrial.engine.reservation import Reservation
from skilltrial.engine.run import Run
from skilltrial.engine.run_queue import RunQueue
from skilltrial.engine.scopes import Group, Scope
from skilltrial.engine.trial_grading import Executed
from skilltrial.engine.trials import Claims, TrialSteps
from skilltrial.errors import Blocked
from skilltrial.model.cells import Trial
from skilltrial.model.records import Fault, Grade
from skilltrial.ports import Gateway, Judge, Store
from skilltrial.store import layout
from skilltrial.util import logs

log = logging.getLogger(__name__)


class Engine:
    def __init__(self, store: Store, gateway: Gateway, judge: Judge, slots: int) -> None:
        self.store, self.gateway, self.cluster = store, gateway, Scope("cluster", slots)
        self._judge = judge
        self._runs: dict[Run, dict[asyncio.Task[None], TrialSteps]] = {}
        self._queues: dict[Group, RunQueue] = defaultdict(RunQueue)
        self._unplaced: Counter[Hashable] = Counter()
        self._claims: Claims = {}
        self._removals: dict[Run, asyncio.Task[None]] = {}
        self._admitting = False

    def add(self, run: Run, survivors: Collection[str] = ()) -> None:
        """Takes on a run. `survivors` are the keys of the sandboxes that outlived an earlier engine."""
        self._runs[run] = {}
        if survivors:
            for trial in run.progress.take_out_of_turn(lambda trial: run.ref.trials.execution(trial) in survivors):
                self._start(run, trial)
        self._reschedule(run)

    def begin(self) -> None:
        """Starts admitting. Call it once every surviving sandbox is counted or gone."""
        self._admitting = True
        self._admit()

    def reconsider(self, scope: Scope) -> None:
        """Call it after changing a budget, or whether the runs under it are suspended."""
        for run in self._runs:
            if scope in run.scopes:
                self._requeue(run)
        self._admit()

    def running(self, run: Run) -> list[Trial]:
        """The run's trials that hold a slot."""
        return [steps.trial for steps in self._runs.get(run, {}).values() if steps.reservation.stage == "running"]

    async def await_trials(self, seconds: float) -> None:
        """Gives the trials that are under way so long to finish."""
        if tasks := [task for own in self._runs.values() for task in own]:
            await asyncio.wait(tasks, timeout=seconds)

    async def remove(self, run: Run) -> None:
        """Stops the run's trials. Its slots are free only once its sandboxes are gone."""
        if run in self._runs:
            if run not in self._removals:
                self._removals[run] = asyncio.create_task(self._remove(run))
            await asyncio.shield(self._removals[run])  # A removal that was left half done would keep the slots.

    async def _remove(self, run: Run) -> None:
        run.suspended = True
        self._requeue(run)
        tasks = dict(self._runs[run])
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
        await asyncio.gather(*(steps.abort() for steps in tasks.values()), return_exceptions=True)
        for steps in tasks.values():
            steps.release()
        del self._runs[run], self._removals[run]
        self._admit()

    def _reschedule(self, run: Run) -> None:
        self._requeue(run)
        self._admit()

    def _requeue(self, run: Run) -> None:
        """A run stands in its group's queue unless something of its own holds it back."""
        queue, demand = self._queues[run.group], self._demand(run)
        queue.discard(run)
        run.capped_by = None
        if demand:
            short = short_of_money(demand)
            if short and _is_final(short, run):
                run.capped_by = short
            elif short is not run.scope and has_room(demand, run.scope):
                queue.add(run)
        run.observer.changed(run)

    def _admit(self) -> None:
        """Looks at the first run of each group only, so its work does not grow with a sweep."""
        while self._admitting and self.cluster.running < self.cluster.slots:
            firsts = [first for group in list(self._queues) if (first := self._first_of(group))]
            chosen = admit([demand for _, demand in firsts])
            if chosen is None:
                return
            run, demand = firsts[chosen]
            for trial in run.progress.take(demand.width):
                self._start(run, trial)
            self._requeue(run)
            self._queues[run.group] = self._queues.pop(run.group)  # Among equals, groups take turns.

    def _first_of(self, group: Group) -> tuple[Run, Demand] | None:
        queue = self._queues[group]
        while run := queue.first:
            if demand := self._demand(run):
                short = short_of_money(demand)
                if short is None or not (short is run.scope or _is_final(short, run)):
                    return run, demand
            self._requeue(run)
        del self._queues[group]
        return None

    def _demand(self, run: Run) -> Demand | None:
        if not (trials := run.trials_ready):
            return None
        return Demand(
            run.scopes, trials, *run.trial_cost, peers_are_unplaced=self._unplaced[run.needs] > 0, gpus=run.gpus
        )

    def _start(self, run: Run, trial: Trial) -> None:
        reservation = Reservation(run, trial, self._unplaced, self._admit)
        steps = TrialSteps(self.store, self.gateway, self._judge, self._claims, run, trial, reservation)
        task = asyncio.create_task(self._run_trial(run, steps))
        self._runs[run][task] = steps
        task.add_done_callback(self._runs[run].pop)

    async def _run_trial(self, run: Run, steps: TrialSteps) -> None:
        logs.about(**layout.log_subject(run.ref.trials.grade(steps.trial), layout.account_of(run.ref.home)))
        outcome: Executed | Grade | Fault
        try:
            outcome = await steps.execute()
            if isinstance(outcome, Executed):
                steps.reservation.free_slot()
                self._reschedule(run)
                outcome = await steps.grading.grade(outcome)
            if isinstance(outcome, Fault) and outcome.remedy == "retry":
                await steps.give_up(outcome)
        except Exception as error:
            if not isinstance(error, Blocked):
                log.exception("an unexpected failure")
            reason = "Blocked" if isinstance(error, Blocked) else "InternalError"
            outcome = Fault(phase="engine", reason=reason, message=str(error) or repr(error), remedy="fix")
            await asyncio.gather(steps.abort(), return_exceptions=True)
        steps.release()
        run.finish(steps.trial, outcome)
        if run.group.breaker.failure is outcome:
            self.reconsider(run.group.scope)
        self._reschedule(run)


def _is_final(short: Scope, run: Run) -> bool:
    """Whether a budget that is short of money will stay so for this run, with no trial left to give any back."""
    return short.is_idle or short.refuses(run.scopes)
