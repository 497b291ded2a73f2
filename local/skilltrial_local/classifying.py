"""Classes the checks of all of a command's skills at once, under its cap."""

import asyncio
from typing import NamedTuple

from skilltrial.evaluation.classifying import CALLS_AT_ONCE, Classifier
from skilltrial.evaluation.loading import load_run
from skilltrial.evaluation.sampling import with_samples
from skilltrial.evaluation.starting import RunRequest
from skilltrial.evaluation.stored_classes import with_stored_classes
from skilltrial.model.phases import Problem, Reason, Refusal
from skilltrial.model.plan import Plan
from skilltrial.ports import Budget, Store
from skilltrial.store import layout
from skilltrial.store.index import RunRef
from skilltrial.util.batches import in_batches
from skilltrial.util.schema import fingerprint
from skilltrial.util.wording import counted
from skilltrial_gateway.service import GatewayService
from skilltrial_local.evaluation import CAP_ADVICE
from skilltrial_local.events import Note, OnEvent
from skilltrial_local.options import EngineOptions

SETTLE_SECONDS = 60  # An interrupted command waits so long for the calls that it has already paid for.
STORE_SECONDS = 0.5  # Their answers then have so long to reach the store.
MAX_FAILURES_IN_A_ROW = 3  # After so many skills, the fault is taken to be the model's.


class Classified(NamedTuple):
    plans: list[Plan | Problem]  # These are in the order of the requests.
    charged_usd: float  # The cap has been charged this much, stored trials included. It is 0 if no call was needed.
    added_usd: float = 0.0  # This much of that is for the calls that were made now.


class CommandClassifier:
    def __init__(self, store: Store, gateway: GatewayService, options: EngineOptions, on_event: OnEvent) -> None:
        self._store, self._gateway, self._options, self._on_event = store, gateway, options, on_event
        at_once = options.concurrency or CALLS_AT_ONCE
        self._classifier = Classifier(store, gateway, gateway.complete, at_once)
        self._turns, self._opening = asyncio.Semaphore(at_once), asyncio.Lock()
        self._budget: Budget | None = None
        self._failures: list[Problem] = []

    async def classify(self, requests: list[RunRequest]) -> Classified:
        work = asyncio.gather(*(self._plan_of(request, requests) for request in requests))
        try:
            plans = await asyncio.shield(work)
        except BaseException:
            await self._stop(work)
            raise
        if self._budget is None:
            return Classified(plans, 0.0)
        charged = await self._gateway.set_budget(self._budget)
        await self._gateway.release_budget(self._budget.account)
        if (usage := self._classifier.usage).calls:
            cost = "an unknown amount" if usage.dollars is None else f"${usage.dollars:,.4f}"
            calls = counted(usage.calls, "call")
            self._on_event(Note(f"Classing checks as usage or outcome took {calls}, and cost {cost}."))
        return Classified(plans, charged, charged - self._budget.opening_usd)

    async def _plan_of(self, request: RunRequest, requests: list[RunRequest]) -> Plan | Problem:
        async def budgets() -> list[Budget]:
            if len(self._failures) >= MAX_FAILURES_IN_A_ROW:
                message = f"stopped after failures of other skills; the last: {self._failures[-1].message}"
                raise Refusal(Problem(reason=Reason.SWEEP_STOPPED, message=message))
            async with self._opening:
                self._budget = self._budget or await self._open_budget(requests)
            return [self._budget]

        async with self._turns:
            try:
                plan = await self._classifier.classified(request.plan, budgets)
            except Refusal as refusal:
                advice = CAP_ADVICE if refusal.reason is Reason.CAPPED else ""
                problem = Problem(reason=refusal.reason, message=f"{refusal}{advice}")
                if refusal.reason is Reason.STOPPED:
                    self._failures.append(problem)
                return problem
        if plan is not request.plan:
            self._failures.clear()
        return plan

    async def _open_budget(self, requests: list[RunRequest]) -> Budget:
        """The trials' account is named after their plans, which are not final yet. So classing has its own."""
        cap = self._options.max_cost
        account = layout.local_account(fingerprint("classes", sorted(request.plan.digest for request in requests)))
        spent = 0.0 if cap is None else sum(await in_batches(self._spent_on, requests))
        budget = Budget(account=account, usd=cap, opening_usd=spent)
        if self._options.release_held:
            await self._gateway.release_held(budget)
        await self._gateway.set_budget(budget)
        return budget

    async def _spent_on(self, request: RunRequest) -> float:
        """What the request's stored trials and classes have cost, which counts against the cap."""
        plan = await with_stored_classes(self._store, request.plan)
        if request.fresh:
            return sum(cost.usage.cost_usd or 0 for cost in plan.classification_costs)
        assert plan.folder
        if not plan.is_regrade:
            plan = await with_samples(self._store, plan, set(await self._store.keys(plan.folder)))
        assert plan.folder
        run = await load_run(self._store, RunRef(layout.plan_key(plan.folder), plan))
        return run.progress.spent_against_cap_usd

    async def _stop(self, work: "asyncio.Future[list[Plan | Problem]]") -> None:
        """Calls in flight are paid for whatever happens now, so their answers are worth keeping."""
        try:
            await self._gateway.settle(SETTLE_SECONDS)
            await asyncio.wait([work], timeout=STORE_SECONDS)
        finally:
            work.cancel()
            await asyncio.gather(work, return_exceptions=True)
