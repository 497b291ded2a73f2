"""Reconciles a resource that asks for a study. A study that is stopped resumes from the store."""

import asyncio
import contextlib
import functools
from collections.abc import Collection

from skilltrial.cluster.kinds import EVALUATION, SWEEP
from skilltrial.cluster.kubernetes_api import Json
from skilltrial.cluster.status import EvaluationStatus, Status, Summary, SweepStatus
from skilltrial.cluster.sweep_spec import SweepSpec
from skilltrial.engine.scopes import Group
from skilltrial.errors import Unavailable
from skilltrial.model.models import Price, require_prices
from skilltrial.model.phases import Phase, Reason, Refusal
from skilltrial.model.specs import EvaluationSpec
from skilltrial.ports import Budget
from skilltrial.store import layout
from skilltrial.store.records import read_record, write_record
from skilltrial.studies.improving.study import ImprovementRequest, improve
from skilltrial.studies.measurer import Measurer, StudyStopped
from skilltrial.studies.routing.study import RoutingRequest, route
from skilltrial.studies.stored import Study
from skilltrial.util import logs
from skilltrial.util.retry import retry
from skilltrial_operator.context import Context
from skilltrial_operator.evaluation.classifying import Paused, classified
from skilltrial_operator.evaluation.designs import Granted
from skilltrial_operator.evaluation.permit import Permit
from skilltrial_operator.evaluation.planning import Address
from skilltrial_operator.pods.sandbox import PodSandbox
from skilltrial_operator.reconciling.conditions import SUSPENDED, acknowledged, in_phase, interrupted
from skilltrial_operator.reconciling.reconciler import (
    CAPPED_SECONDS,
    RETRY_SECONDS,
    Reconciler,
    StatusRefused,
    as_fault,
)
from skilltrial_operator.studies.hosting import ClusterHost
from skilltrial_operator.studies.planning import improvement_request, routing_request
from skilltrial_operator.studies.status import concluded

STATUS_SECONDS = 2.0
CAP_REMEDY = "raise spec.budget.usd, or wait for the namespace's next period"


def asks_for_study(body: Json) -> bool:
    return "route" in body["spec"] or "improve" in body["spec"]


class StudyReconciler(Reconciler[Status]):
    def __init__(self, context: Context, body: Json, survivors: Collection[str]) -> None:
        """`survivors` are the keys of its pods that an earlier operator started."""
        self._routes = body["kind"] == SWEEP.name
        self._new_status: type[Status] = SweepStatus if self._routes else EvaluationStatus
        super().__init__(context, SWEEP if self._routes else EVALUATION, body, self._new_status, is_owned=False)
        if self._viewer:  # A study is shown among all the results of its namespace.
            self._viewer = self._viewer.removesuffix(f"{self.identity.name}/")
        self.counted = asyncio.Event()  # It is set once the engine knows which surviving pods are this study's.
        self._survivors = survivors
        self._host: ClusterHost | None = None
        self._step: str | None = None
        self._applied, self._retries_lost = 0, False

    @property
    def running_keys(self) -> set[str]:
        return self._host.running_keys if self._host else set()

    @property
    def _spec(self) -> SweepSpec | EvaluationSpec:
        return (SweepSpec if self._routes else EvaluationSpec).model_validate(self.body["spec"])

    @property
    def _home(self) -> str:
        _, namespace, name, uid = self.identity
        if self._routes:
            return layout.sweep_home(namespace, name, uid, self.status.run)
        return Address(namespace, name, layout.member_id(uid, self.status.run)).home

    async def stop(self) -> None:
        await super().stop()
        self.counted.set()

    async def _reconcile_forever(self) -> None:
        logs.about(**{"sweep" if self._routes else "evaluation": f"{self.identity.namespace}/{self.identity.name}"})
        while True:
            self.woken.clear()
            try:
                if await self._take_requests():
                    await self._write(await self._work())
                elif self.is_edited:
                    await self._write(acknowledged(self.status, self.generation))
            finally:
                self._survivors = ()
                self.counted.set()
            if self._has_new_request:
                continue
            if self.status.phase in ("Pending", "Capped"):
                await self._sleep_unless_woken(RETRY_SECONDS if self.status.phase == "Pending" else CAPPED_SECONDS)
            else:
                await self._rest()

    async def _take_requests(self) -> bool:
        """Whether there is work to do."""
        if self._is_superseded or self._must_plan_anew:
            fresh = self._new_status(**self._next_run(self.status.run + 1))
            await self._write(interrupted(fresh, self.generation, None))
        elif self._asks_for_retry or self._may_be_mended:
            self._retries_lost = self._asks_for_retry
            await self._write(interrupted(self._as_retried(self.status), self.generation, None))
        if self.status.phase == "Failed":
            return self.is_edited or self._takes_due_retry()
        return self.status.phase != "Complete"

    async def _work(self) -> Status:
        """The status in which it comes to rest."""
        self._applied, self._host, self._step = self.generation, None, None
        if self._starts_no_trials:
            return self._stopped()
        group = await retry(lambda: self._context.namespaces.new_group(self.identity.namespace))
        study = asyncio.create_task(self._study(group))
        try:
            await self._follow(study, group)
            return concluded(self._counted(), self._applied, study.result()) if study.done() else self._stopped()
        except Paused as pause:
            return self._in_phase(pause.phase, pause.reason, str(pause))
        except StudyStopped as stop:
            if stop.problem.reason is Reason.CAPPED:
                return self._in_phase("Capped", Reason.CAPPED, f"{stop}; {CAP_REMEDY}")
            return interrupted(self._counted(), self._applied, stop.fault or as_fault(Refusal(stop.problem)))
        except Exception as error:
            cause = str(error) if isinstance(error, Unavailable) else as_fault(error)
            return interrupted(self._counted(), self._applied, cause)
        finally:
            study.cancel()
            await asyncio.gather(study, return_exceptions=True)
            await group.scope.release(self._engine.gateway)

    async def _follow(self, study: asyncio.Task[Study], group: Group) -> None:
        """Applies edits and reports, until the study ends or can give way without waste."""
        while not (await asyncio.wait([study], timeout=STATUS_SECONDS))[0]:
            if host := self._host:
                if host.has_adopted.is_set():
                    self.counted.set()
                if self._applied != self.generation or group.suspended != self._starts_no_trials:
                    await self._apply(group, host.prices)
            if self._starts_no_trials and not (host and host.is_working):
                return
            with contextlib.suppress(StatusRefused):  # The trials go on meanwhile.
                running = self._in_phase("Running", "Running", host.waiting or self._step) if host else None
                await self._write(running or interrupted(self.status, self._applied, None))

    async def _apply(self, group: Group, prices: dict[str, Price | None]) -> None:
        generation, budget = self.generation, self._spec.budget
        own = Budget(account=layout.account_of(self._home), usd=self._left_of(budget.usd))
        require_prices(own.usd, prices)
        require_prices(group.namespace.cap, prices, "the namespace's cap")
        await retry(lambda: group.scope.set_budget(self._engine.gateway, own))
        group.scope.slots, group.suspended, self._applied = budget.concurrency, self._starts_no_trials, generation
        self._engine.reconsider(group.scope)

    async def _study(self, group: Group) -> Study:
        context, spec, (_, namespace, name, _) = self._context, self._spec, self.identity
        method = spec.template if isinstance(spec, SweepSpec) else spec
        permit, granted = Permit(context, namespace, method), await context.planner.designer.granted(namespace, method)
        request = await self._pinned_request(spec, granted, group)
        granted.require_as_pinned(plan := request.plan)
        proposer = request.settings.proposer if isinstance(request, ImprovementRequest) else None
        prices = await context.prices([*plan.models_in_use, *filter(None, [proposer])])
        await self._apply(group, prices)
        sandbox = PodSandbox(context.pods, method.sandbox.profile, granted.profile, plan.design, self.identity)
        self._host = ClusterHost(context, group, sandbox, permit, prices, self._survivors)
        retry_lost, self._retries_lost = self._retries_lost or spec.retry_lost, False
        measurer = Measurer(self._engine, group, self._host, self._note_step, retry_lost)
        resource = f"{namespace}/{name}"
        if isinstance(request, RoutingRequest):
            return await route(request, measurer, resource)
        return await improve(request, measurer, context.planner.checker, context.complete, resource)

    async def _pinned_request(
        self, spec: SweepSpec | EvaluationSpec, granted: Granted, group: Group
    ) -> RoutingRequest | ImprovementRequest:
        context, store, key = self._context, self._context.store, layout.study_key(self._home)
        namespace, home = self.identity.namespace, self._home
        if isinstance(spec, SweepSpec):
            routing = await read_record(store, key, RoutingRequest)
            return routing or await write_record(store, key, await routing_request(context, namespace, spec, granted))
        if pinned := await read_record(store, key, ImprovementRequest):
            return pinned
        classify = functools.partial(classified, context, spec, home, group)
        request = await improvement_request(context, namespace, home, spec, granted, classify)
        return await write_record(store, key, request)

    def _note_step(self, step: str) -> None:
        self._step = step

    def _counted(self) -> Status:
        if (host := self._host) is None:
            return self.status
        counts, has_prices = host.counts, None not in host.prices.values()
        summary = Summary(progress=f"{counts.graded + counts.lost} trials")
        return self.status.with_changes(
            trials=counts, summary=summary, cost_usd=round(host.group.scope.spent, 10) if has_prices else None
        )

    def _stopped(self) -> Status:
        if self._is_superseded:
            return interrupted(self._counted(), self._applied, None)
        return self._in_phase("Suspended", "Suspended", SUSPENDED)

    def _in_phase(self, phase: Phase, reason: str, message: str | None) -> Status:
        pinned = "its skills are pinned" if self._host else None
        status = self._counted() if phase == "Running" else interrupted(self._counted(), self._applied, None)
        return in_phase(status, self.status, self._applied, phase, reason, message, pinned)
