"""Reconciles one SkillEvaluation: applies its spec to a run, and writes the run's state back."""

import asyncio
import contextlib
from collections import deque
from collections.abc import Collection

from skilltrial.checks.stages import StageFailed
from skilltrial.cluster.kinds import EVALUATION, SWEEP_RUN, SWEEP_UID
from skilltrial.cluster.kubernetes_api import Json
from skilltrial.cluster.status import EvaluationStatus
from skilltrial.engine.run import Run
from skilltrial.errors import InputError, Unavailable
from skilltrial.evaluation.gate import Retest
from skilltrial.evaluation.results import RunResults
from skilltrial.evaluation.summary import Summary
from skilltrial.model.models import require_prices
from skilltrial.model.specs import EvaluationSpec
from skilltrial.ports import Budget
from skilltrial.reports.sweep import Measured
from skilltrial.store import layout
from skilltrial.util import logs
from skilltrial.util.retry import retry
from skilltrial_operator.builds.case_images import ImagesAwaited
from skilltrial_operator.context import Context
from skilltrial_operator.evaluation.classifying import Paused
from skilltrial_operator.evaluation.loading import Loader
from skilltrial_operator.evaluation.membership import Membership, Parent
from skilltrial_operator.evaluation.planning import Address
from skilltrial_operator.evaluation.results import StoredResults
from skilltrial_operator.evaluation.status import status_of_run
from skilltrial_operator.kube.fence import FenceClosed
from skilltrial_operator.reconciling.conditions import (
    NEXT_RUN_WAITS,
    acknowledged,
    first_problems,
    in_phase,
    interrupted,
    with_checks,
    with_gate,
)
from skilltrial_operator.reconciling.reconciler import (
    CAPPED_SECONDS,
    RETRY_SECONDS,
    Reconciler,
    StatusRefused,
    as_fault,
)

STATUS_SECONDS = 2.0  # This is the least time between two writes, unless the phase or the spec changes.
STATUS_SECONDS_IN_A_SWEEP = 15.0


class EvaluationReconciler(Reconciler[EvaluationStatus]):
    def __init__(self, context: Context, body: Json, parent: Parent | None, survivors: Collection[str]) -> None:
        """`survivors` are the keys of its pods that an earlier operator started."""
        labels = body["metadata"].get("labels", {})
        super().__init__(context, EVALUATION, body, EvaluationStatus, is_owned=SWEEP_UID in labels)
        self._parent, self._survivors, self._loader = parent, survivors, Loader(context, self.identity, self.woken)
        self.sweep_run: str | None = labels.get(SWEEP_RUN, "") if SWEEP_UID in labels else None
        self._member_id = None if self.sweep_run is None else layout.member_id(labels[SWEEP_UID], self.sweep_run)
        self.run: Run | None = None
        self.counted = asyncio.Event()  # It is set once the engine knows which surviving pods are this evaluation's.
        self._applied = 0
        self._stages, self._changes = self.status.checks, self.status.changes
        self._results = StoredResults(context.store, context.store_url)
        self._tries_again = self._retries_lost = self._is_paused = self._is_measuring = False
        self._retests: list[Retest] = []

    @property
    def spec(self) -> EvaluationSpec:
        spec = EvaluationSpec.model_validate(self.body["spec"])
        return spec.with_changes(budget=spec.budget.with_changes(usd=self._left_of(spec.budget.usd)))

    @property
    def _address(self) -> Address:
        _, namespace, name, uid = self.identity
        own_id = layout.member_id(uid, self.status.run) if self.status.run > 1 else uid
        return Address(namespace, name, self._member_id or own_id)

    @property
    def is_working(self) -> bool:
        """Whether stopping it now could waste paid work."""
        return bool(self._survivors) or (self.run is not None and self.run.is_working)

    @property
    def running_keys(self) -> set[str]:
        return {self.run.ref.trials.execution(trial) for trial in self._engine.running(self.run)} if self.run else set()

    @property
    def evidence(self) -> float:
        return float(self.body["spec"].get("evidence", 0))

    @property
    def is_at_rest(self) -> bool:
        """Whether its status is final until something is edited."""
        if self.is_edited:
            return False
        if self.run:
            return self.run.phase == self.status.phase == "Capped"
        if self._is_paused:
            return self.status.phase == "Capped"
        # While a run loads, the status still shows the last one, and the work that it was woken for is taken.
        return not (self._is_measuring or self._has_work)

    def try_again(self, retry_lost: bool) -> None:
        """Its sweep has been edited, or tries again."""
        self._tries_again, self._retries_lost = self.status.phase == "Failed", retry_lost
        self._is_paused = False
        self.woken.set()

    def retest(self, retests: list[Retest]) -> None:
        """Its sweep's gate needs these trials."""
        self._retests = retests
        self.woken.set()

    async def measured(self) -> Measured | None:
        """None if it has no run."""
        return await self._results.read(self._address, is_planned=self.status.skill is not None)

    async def stop(self) -> None:
        await super().stop()
        await self._unload()
        self._note_counted()

    @property
    def _has_work(self) -> bool:
        """A failure is tried again after any edit."""
        if self.status.phase == "Complete":
            return self._goes_on(self.status, self.status.observed_generation)
        return self.status.phase != "Failed" or self.is_edited or self._tries_again

    def _goes_on(self, complete: EvaluationStatus, seen_generation: int) -> bool:
        """A complete evaluation does so only for retests, or if an edit asks for its lost trials or more evidence."""
        if self._retests:
            return True
        is_edited = self.generation != seen_generation
        if complete.trials.lost and (self._retries_lost or (is_edited and self.body["spec"].get("retryLost"))):
            return True
        return is_edited and complete.outcome(self.identity.name).falls_short(self.evidence)

    async def _reconcile_forever(self) -> None:
        logs.about(evaluation=f"{self.identity.namespace}/{self.identity.name}")
        await self._unload()  # An unexpected failure may have left it loaded.
        await self._note_first_request()
        while True:
            self.woken.clear()
            try:
                await self._take_requests()
                if self.status.phase == "Complete" and self.is_edited:
                    await self._plan_retests()
                if self._has_work:
                    self._is_measuring = True
                    await self._measure()
                elif self.status.phase == "Complete" and self.is_edited and not self._is_superseded:
                    await self._write_at_rest(acknowledged(self.status, self.generation))
            finally:
                self._is_measuring = False
                self._note_counted()
            if not self._has_new_request:
                await self._rest()

    async def _take_requests(self) -> None:
        if self._is_superseded and self._survivors:
            return  # The last run is loaded first, so that its trials can finish.
        if self._is_superseded or self._must_plan_anew:
            number = (max(self.status.run, 1) if self.status.observed else 0) + 1
            await super()._write(interrupted(EvaluationStatus(**self._next_run(number)), self.generation, None))
            self._stages, self._changes, self._retests = [], [], []
            self._results.forget()
        elif self._asks_for_retry or self._may_be_mended:
            self._retries_lost |= self._asks_for_retry
            status = self._as_retried(self.status)
            has_work = status.phase == "Failed" or (status.phase == "Complete" and status.trials.lost)
            await self._write(interrupted(status, status.observed_generation, None) if has_work else status)
        elif self._takes_due_retry():
            self._tries_again = True

    async def _measure(self) -> None:
        while True:
            generation = self.generation
            try:
                if (run := await self._load()) is None:
                    return
                await self._drive(run)
                status = self._status_of(run, await self._results.save(run))
            except Exception as error:
                self._stages = error.stages if isinstance(error, StageFailed) else self._stages
                status = interrupted(self.status, self._applied, as_fault(error))
                self._results.forget()
            await self._unload()
            if self._is_superseded:  # Its results must not pass for those of the new spec.
                return
            if status.phase == "Complete":
                await self._plan_retests()
            if not (status.phase == "Complete" and self._goes_on(status, generation)):
                break
        await self._write_at_rest(status.with_changes(observed=self.status.observed))
        self._tries_again = False

    async def _plan_retests(self) -> None:
        gate, reuse = self.spec.gate, self.spec.reuse
        runs_agents = not (reuse and reuse.trials == "all")
        if gate and gate.no_regression and runs_agents and (measured := await retry(self.measured)):
            self._retests = Summary(measured.gated).retests(gate)[0]

    async def _load(self) -> Run | None:
        """None if an edit has asked for another run meanwhile."""
        while self._survivors or not self._is_superseded:
            self._applied = self.generation
            self.woken.clear()
            try:
                self.run = run = await self._prepare()
            except Paused as pause:
                await self._wait_out(pause)
            except ImagesAwaited as images:
                await self._wait_for(images)
            except FenceClosed:
                await asyncio.sleep(RETRY_SECONDS)
            except Unavailable as error:
                with contextlib.suppress(StatusRefused):
                    await self._write(interrupted(self.status, self._applied, str(error)))
                await asyncio.sleep(RETRY_SECONDS)
            else:
                await self._apply(run)
                if self._survivors and run.group.preflight:
                    run.group.preflight.waive(run.progress)
                self._engine.add(run, self._survivors)
                self._note_counted()
                return run
        return None

    def _note_counted(self) -> None:
        self._survivors = ()
        self.counted.set()

    async def _wait_out(self, pause: Paused) -> None:
        """An edit ends it. So may a namespace's next period, of which only a run would be told."""
        self._is_paused = not self.woken.is_set()
        try:
            with contextlib.suppress(StatusRefused):
                await self._write(
                    in_phase(self.status, self.status, self._applied, pause.phase, pause.reason, str(pause), None)
                )
            self._note_counted()
            await self._sleep_unless_woken(CAPPED_SECONDS)
        finally:
            self._is_paused = False

    async def _wait_for(self, images: ImagesAwaited) -> None:
        """It holds no turn at loading or fetching meanwhile. An edit leaves its builds their places in the queue."""
        reasons: deque[str | None] = deque(maxlen=1)
        waiting = asyncio.create_task(images.wait(reasons.append))
        try:
            while not (await asyncio.wait([waiting], timeout=STATUS_SECONDS))[0]:
                if self._is_superseded:
                    return
                self._applied = self.generation
                with contextlib.suppress(StatusRefused):
                    await self._write(interrupted(self.status, self._applied, next(iter(reasons), None)))
            waiting.result()
        finally:
            waiting.cancel()

    async def _prepare(self) -> Run:
        if self.sweep_run is None:
            return await self._new_run(None)
        if self._parent is None:
            raise InputError("its SkillSweep, whose budget it shares, no longer exists")
        async with contextlib.nullcontext() if self._survivors else self._parent.loading:
            return await self._new_run(await self._parent.membership(self.sweep_run, self.identity.name))

    async def _new_run(self, membership: Membership | None) -> Run:
        spec, is_first = self.spec, not self.status.skill
        retry_lost = self._retries_lost or (spec.retry_lost and (self.is_edited or is_first))
        retry_lost |= bool(membership and membership.retry_lost and is_first)
        retests = self._retests
        run, self._stages, changes = await self._loader.load(self._address, spec, membership, retry_lost, retests)
        self._retries_lost, self._changes = False, first_problems(changes) or self._changes
        self._retests = [] if self._retests is retests else self._retests
        return run

    async def _apply(self, run: Run) -> None:
        self._applied, spec = self.generation, self.spec
        budget = Budget(account=layout.account_of(run.ref.home), usd=spec.budget.usd)
        if budget.usd is not None and None in run.prices.values():  # It may have been given one since.
            run.prices = await retry(lambda: self._context.prices(list(run.prices)))
        require_prices(budget.usd, run.prices)
        await retry(lambda: run.scope.set_budget(self._engine.gateway, budget))
        run.scope.slots, run.suspended = spec.budget.concurrency, self._starts_no_trials

    async def _drive(self, run: Run) -> None:
        """Reports on the run until it is complete, has failed, or can give way to the next without waste."""
        loop = asyncio.get_running_loop()
        next_write = 0.0
        while True:
            self.woken.clear()
            if self._applied != self.generation or run.suspended != self._starts_no_trials:
                await self._apply(run)
                self._engine.reconsider(run.scope)
                continue
            if run.phase in ("Complete", "Failed") or (self._is_superseded and not run.is_working):
                return
            is_write_due = self._has_news(run) or loop.time() >= next_write
            if is_write_due:
                try:
                    await self._report(run)
                except StatusRefused:  # The trials go on meanwhile.
                    await asyncio.sleep(RETRY_SECONDS)
                    continue
                next_write = loop.time() + (STATUS_SECONDS_IN_A_SWEEP if self._parent else STATUS_SECONDS)
            await self._sleep_unless_woken(None if is_write_due else next_write - loop.time())

    def _has_news(self, run: Run) -> bool:
        phases = {run.phase, self.status.phase}
        takes_turns = self._parent and phases <= {"Pending", "Running"}
        return self._applied != self.status.observed_generation or (len(phases) > 1 and not takes_turns)

    async def _report(self, run: Run) -> None:
        status = self._status_of(run, await self._results.save(run) if run.phase == "Capped" else None)
        if self._is_superseded:
            status = status.with_changes(message=NEXT_RUN_WAITS)
        elif self._asks_for_retry:  # Its lost trials follow the others.
            status, self._retries_lost = self._as_retried(status), True
        await self._write(status)

    def _status_of(self, run: Run, saved: RunResults | None) -> EvaluationStatus:
        results = saved.results if saved and run.at_rest else run.progress.results(run.at_rest)
        return status_of_run(run, results, self.status, self._applied, self._context.store_url)

    async def _unload(self) -> None:
        if run := self.run:
            await self._engine.remove(run)
            await run.scope.release(self._engine.gateway)
            self.run = None

    async def _write_at_rest(self, status: EvaluationStatus) -> None:
        gate, decision = self.spec.gate if status.phase == "Complete" else None, None
        if gate:
            measured = await retry(self.measured)
            decision = Summary(measured.gated if measured else [status.outcome(self.identity.name)]).decide(gate)
        await self._write(with_gate(status, self.status, decision))

    async def _write(self, status: EvaluationStatus) -> None:
        status = status.with_changes(checks=self._stages, changes=self._changes)
        await super()._write(with_checks(status, self.status, self._stages))
        if self._parent:
            self._parent.woken.set()
