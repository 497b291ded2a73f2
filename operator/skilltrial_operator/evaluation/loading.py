"""From an evaluation's spec to a run that the engine can take."""

import asyncio
import functools
from collections.abc import Sequence
from typing import NamedTuple

from skilltrial.checks.stages import Stage
from skilltrial.engine.run import Run, RunObserver
from skilltrial.evaluation.gate import Retest
from skilltrial.model.models import require_prices
from skilltrial.model.specs import EvaluationSpec
from skilltrial_operator.context import Context
from skilltrial_operator.evaluation.classifying import classified
from skilltrial_operator.evaluation.membership import Membership
from skilltrial_operator.evaluation.permit import Permit
from skilltrial_operator.evaluation.planning import Address
from skilltrial_operator.kube.api import Identity
from skilltrial_operator.pods.sandbox import PodSandbox


class Loaded(NamedTuple):
    run: Run
    stages: list[Stage]
    changes: list[str]  # Because of these, a new run could not use stored trials.


class _Waker(RunObserver):
    def __init__(self, woken: asyncio.Event) -> None:
        self._woken = woken

    def changed(self, run: Run) -> None:
        self._woken.set()


class Loader:
    def __init__(self, context: Context, evaluation: Identity, woken: asyncio.Event) -> None:
        """Its runs set `woken` whenever they change."""
        self._context, self._evaluation, self._waker = context, evaluation, _Waker(woken)

    async def load(
        self,
        address: Address,
        spec: EvaluationSpec,
        membership: Membership | None,
        retry_lost: bool,
        retests: Sequence[Retest],
    ) -> Loaded:
        context, planner, namespace = self._context, self._context.planner, address.namespace
        spec = spec.with_changes(fresh=membership.fresh) if membership else spec
        permit = Permit(context, namespace, spec)
        granted = await planner.designer.granted(namespace, spec)
        member, position = (membership.member, membership.position) if membership else (None, 0)
        group = membership.group if membership else await context.namespaces.new_group(namespace)
        classify = functools.partial(classified, context, spec, address.home, group)
        stored, changes = await planner.load(address, spec, granted, member, retry_lost, classify, retests)
        plan = stored.ref.plan
        stages = await planner.checker.stages(plan.checks_key, spec)
        sandbox = PodSandbox(context.pods, spec.sandbox.profile, granted.profile, plan.design, self._evaluation)
        prices = await context.prices(plan.models_in_use)
        require_prices(group.namespace.cap, prices, "the namespace's cap")
        gpus = sandbox.gpus if plan.runs_code or not plan.is_regrade else 0
        run = Run(stored.ref, stored.progress, stored.batches, sandbox, prices, group, self._waker, position, gpus)
        permit.guard(run, sandbox)
        return Loaded(run, stages, changes)
