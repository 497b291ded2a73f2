"""Reconciles one SkillSweep: keeps an evaluation for each of its skills, under one budget."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

from cronsim import CronSim, CronSimError

from skilltrial.cluster.kinds import SWEEP
from skilltrial.cluster.kubernetes_api import Json
from skilltrial.cluster.status import SweepStatus
from skilltrial.cluster.sweep_spec import SweepSpec
from skilltrial.engine.scopes import Group
from skilltrial.errors import InputError, Unavailable
from skilltrial.evaluation.members import member_problem
from skilltrial.model.models import require_prices
from skilltrial.model.phases import AT_REST, Refusal
from skilltrial.model.sweep_plan import SweepPlan
from skilltrial.ports import Budget
from skilltrial.store import layout
from skilltrial.util import logs
from skilltrial_operator.context import Context
from skilltrial_operator.evaluation.membership import Membership
from skilltrial_operator.evaluation.reconciler import EvaluationReconciler
from skilltrial_operator.kube.fence import FenceClosed
from skilltrial_operator.reconciling.conditions import MAX_CHARACTERS, NEXT_RUN_WAITS, interrupted, timestamp, with_gate
from skilltrial_operator.reconciling.reconciler import RETRY_SECONDS, Reconciler, StatusRefused, as_fault
from skilltrial_operator.reconciling.retries import PASSING_REASONS
from skilltrial_operator.sweep.children import Children
from skilltrial_operator.sweep.planning import evaluation_manifest, home_of, pinned_plan
from skilltrial_operator.sweep.publishing import Publisher
from skilltrial_operator.sweep.status import LOADS_AT_ONCE, SweepSnapshot

STATUS_SECONDS = 1
SHARD_SECONDS = 30  # It looks for the results of other shards this often.


class CurrentRun(NamedTuple):
    plan: SweepPlan
    group: Group


class SweepReconciler(Reconciler[SweepStatus]):
    def __init__(
        self, context: Context, body: Json, observe: Callable[[Json], None], forget: Callable[[str], Awaitable[None]]
    ) -> None:
        super().__init__(context, SWEEP, body, SweepStatus, is_owned=False)
        self.children = Children(context.kube, self.identity.namespace, observe, forget)
        self.loading = asyncio.Semaphore(LOADS_AT_ONCE)
        self._publisher = Publisher(context.store, context.store_url, self.identity.namespace)
        self._preparing = asyncio.Lock()
        self._current: CurrentRun | None = None
        self._positions: dict[str, int] = {}
        self._parsed: tuple[int, SweepSpec] | None = None
        self._applied = self._tried_again = 0
        self._has_own_failure = False  # It is set while the sweep has failed for a cause that is none of its skills'.

    @property
    def _spec(self) -> SweepSpec:
        if self._parsed is None or self._parsed[0] != self.generation:
            self._parsed = self.generation, SweepSpec.model_validate(self.body["spec"])
        return self._parsed[1]

    async def stop(self) -> None:
        await super().stop()
        if self._current:
            self._current.group.suspended = True
        await asyncio.gather(*(child.stop() for child in self.children))
        await self._release()

    async def membership(self, run: str, name: str) -> Membership:
        plan, group = await self._prepare(run)
        member = plan.members.get(name)
        if member is None:
            raise InputError("it is labelled as a sweep's, but is not on its list")
        if problem := member_problem(member):
            raise Refusal(problem)
        return Membership(group, self._positions[name], member, not self._spec.skip_unchanged, self._spec.retry_lost)

    async def _reconcile_forever(self) -> None:
        logs.about(sweep=f"{self.identity.namespace}/{self.identity.name}")
        while True:
            self.woken.clear()
            generation, again = self.generation, None
            try:
                again, self._has_own_failure = await self._reconcile(), False
            except Unavailable as error:
                if self.status.phase not in AT_REST and not isinstance(error, FenceClosed):
                    await self._write(self.status.with_changes(message=str(error)[:MAX_CHARACTERS]))
                again = _after(RETRY_SECONDS)
            except StatusRefused:
                raise
            except Exception as error:
                if self._current:
                    self._current.group.suspended, self._applied = True, 0
                self._has_own_failure = (fault := as_fault(error)).reason in PASSING_REASONS
                await self._write(interrupted(self.status, generation, fault))
            await asyncio.sleep(0 if self.generation != generation else STATUS_SECONDS)
            due = datetime.fromisoformat(time) if (time := self.status.next_run_time) and self._may_start_run else None
            await self._rest(_after(0) if self._may_be_mended else min(filter(None, (again, due)), default=None))

    @property
    def _may_start_run(self) -> bool:
        return self.status.phase in AT_REST and not self.body["spec"].get("suspend")

    async def _reconcile(self) -> datetime | None:
        """Returns when to look again, even if nothing wakes it."""
        await self._note_first_request()
        if self._is_superseded and await self._lets_trials_finish():
            return _after(STATUS_SECONDS)
        await self._keep_runs()
        tries_again = await self._take_retry()
        if self._is_superseded:  # It has been edited once more.
            return _after(0)
        if self.status.phase == "Failed" and not (self.is_edited or tries_again or self._is_planned):
            return None
        generation, spec = self.generation, self._spec
        is_done = self.status.phase == "Complete" and not self.is_edited  # Its models may be gone by now.
        plan, group = await self._prepare(str(self.status.run), with_budget=not is_done)
        if generation > self._tried_again and generation != self.status.observed_generation:
            self._tried_again = generation
            self._try_again(self.children, spec.retry_lost)
        children, settled = await self._keep_children(plan), None if self.is_edited else self.status.phase
        if self._is_superseded:
            return _after(0)
        snapshot = SweepSnapshot(plan, children, spec.suspend and group.scope.is_idle, settled)
        if snapshot.phase == "Complete" and (
            await self.children.ask_for_evidence(plan, spec.shard.count) or await self._ask_for_retests(snapshot)
        ):
            self.woken.set()
            return None
        status = snapshot.status(self.status, generation)
        if status.phase in AT_REST:
            status = await self._publisher.publish_report(await self._conclude(snapshot, status, spec), spec)
            await self._release()
        await self._write(status)
        return _after(SHARD_SECONDS) if spec.shard.count > 1 else None

    @property
    def _is_planned(self) -> bool:
        planned = self.status.condition("Planned")
        return planned is not None and planned.status == "True"

    @property
    def _lost_children(self) -> list[EvaluationReconciler]:
        return self.children.lost(self._current.plan) if self._current else []

    @property
    def _has_passing_failure(self) -> bool:
        if not self._is_planned:
            return super()._has_passing_failure
        failures = [child.status.condition("Failed") for child in self._lost_children]
        stopping = self._current and self._current.group.breaker.failure
        return self._has_own_failure or any(each and each.reason in PASSING_REASONS for each in (*failures, stopping))

    async def _take_retry(self) -> bool:
        """Whether work that has failed is tried again now."""
        if (is_asked := self._asks_for_retry) or self._may_be_mended:
            status = self._as_retried(self.status)
            has_work = status.phase == "Failed" or (is_asked and (status.skills.failed or status.trials.lost))
            await self._write(interrupted(status, status.observed_generation, None) if has_work else status)
            self._try_again(self.children, retry_lost=is_asked)
        elif self._takes_due_retry():
            self._try_again(self._lost_children, retry_lost=False)
        else:
            return False
        return True

    def _try_again(self, children: Iterable[EvaluationReconciler], retry_lost: bool) -> None:
        if self._current:
            self._current.group.forget_failures()
        for child in children:
            child.try_again(retry_lost)

    async def _lets_trials_finish(self) -> bool:
        """Starts no more trials of the last run. False once none of them would be wasted."""
        if self._current:
            self._current.group.suspended, self._applied = True, 0
        if is_working := any(child.is_working for child in self.children):
            await self._write(self.status.with_changes(message=NEXT_RUN_WAITS))
        return is_working

    async def _conclude(self, snapshot: SweepSnapshot, status: SweepStatus, spec: SweepSpec) -> SweepStatus:
        """Publishes the results and decides the gate, unless the written status shows that this has been done."""
        facts = ("observed_generation", "phase", "skills", "trials", "cost_usd")
        if all(getattr(status, fact) == getattr(self.status, fact) for fact in facts):
            return self.status
        evaluations, summary = await snapshot.results()
        await self._publisher.publish_shard(status, spec, evaluations)
        decision = summary.decide(spec.gate) if spec.gate and status.phase == "Complete" else None
        return with_gate(status, self.status, decision)

    async def _keep_runs(self) -> None:
        """Begins a run if an edit, a mended setting or the schedule calls for one."""
        due = self.status.start_time and self._next_run_time(self.status.start_time)
        is_due = due and due <= timestamp() and self._may_start_run
        if self.status.run and not (is_due or self._is_superseded or self._must_plan_anew):
            await self._write(self.status.with_changes(next_run_time=due))
            return
        async with self._preparing:  # Or else an evaluation of the last run could load that run's plan again.
            await self._release()
            self._current, self._applied, now = None, 0, timestamp()
            kept = {"report": self.status.report, "next_run_time": self._next_run_time(now)}
            fresh = SweepStatus(start_time=now, **kept | self._next_run(self.status.run + 1))
            await self._write(interrupted(fresh, self.generation, None))
        # Finished ones stay until the new run is planned, because that may fail.
        await self.children.delete(lambda child: child.run is not None or not child.is_at_rest)

    def _next_run_time(self, after: str) -> str | None:
        if not (schedule := self.body["spec"].get("schedule")):
            return None
        try:
            return timestamp(next(CronSim(schedule, datetime.fromisoformat(after))))
        except (CronSimError, StopIteration) as error:
            self.status = self.status.with_changes(next_run_time=None)
            raise InputError(f"spec.schedule: {schedule!r}: {str(error) or 'never comes'}") from error

    async def _prepare(self, run: str, with_budget: bool = True) -> CurrentRun:
        """The run's plan and its budget, with the newest spec applied."""
        async with self._preparing:
            if run != str(self.status.run):
                raise InputError("its sweep has begun another run")
            if self._current is None:
                plan = await pinned_plan(self._context, self.identity, self._spec, self.status.run)
                self._positions = {name: position for position, name in enumerate(plan.members)}
                self._current = CurrentRun(plan, await self._context.namespaces.new_group(self.identity.namespace))
            plan, group = self._current
            if with_budget and self._applied != self.generation:
                generation, spec = self.generation, self._spec
                require_prices(spec.budget.usd, await self._context.prices(plan.models))
                account = layout.account_of(home_of(self.identity, self.status.run))
                budget = Budget(account=account, usd=self._left_of(spec.budget.usd))
                await group.scope.set_budget(self._engine.gateway, budget)
                group.scope.slots, group.suspended = spec.budget.concurrency, spec.suspend or self._is_superseded
                self._applied = generation
                self._engine.reconsider(group.scope)
            return self._current

    async def _keep_children(self, plan: SweepPlan) -> dict[str, EvaluationReconciler]:
        """One for each member, with the template's budget; and none of an earlier run."""
        await self.children.delete(lambda child: child.sweep_run != str(self.status.run))
        names = {child.identity.name for child in self.children}
        for name in (name for name in plan.members if name not in names):
            if self._is_superseded:  # The spec no longer describes this run.
                break
            manifest = evaluation_manifest(self.identity, self._spec, self.status.run, plan, name)
            if not await self.children.create(manifest):
                self.woken.set()
            await self._prepare(str(self.status.run))  # An edit does not wait for the whole list.
        await self.children.set_budget(self._spec.template.budget)
        return self.children.of_members(plan)

    async def _ask_for_retests(self, snapshot: SweepSnapshot) -> bool:
        """Has suspect cases tried again, if that could decide the gate. False if none must be."""
        gate, is_decided = self._spec.gate, self.status.phase == "Complete" and not self.is_edited
        if is_decided or not (gate and gate.no_regression):
            return False
        _, summary = await snapshot.results()
        wanted = summary.retests(gate)
        asked = [
            (child, retests) for child, retests in zip(snapshot.children.values(), wanted, strict=False) if retests
        ]
        for child, retests in asked:
            child.retest(retests)
        return bool(asked)

    async def _release(self) -> None:
        if self._current:
            await self._current.group.scope.release(self._engine.gateway)


def _after(seconds: float) -> datetime:
    return datetime.now(UTC) + timedelta(seconds=seconds)
