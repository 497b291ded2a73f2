"""Has the judge's model class the checks that no rule, author or stored answer has. No trial starts before that."""

import asyncio
import json
import uuid
from collections.abc import Awaitable, Callable, Iterator
from weakref import WeakValueDictionary

from skilltrial.errors import printable
from skilltrial.evaluation.catalog import nothing_to_grade
from skilltrial.evaluation.stored_classes import (
    class_key,
    classes_folder,
    has_stand_in_judge,
    unclassified,
    with_stored_classes,
)
from skilltrial.grading import class_prompt
from skilltrial.grading.json_calls import Complete, Json, JsonCaller
from skilltrial.model.cases import Check
from skilltrial.model.classes import CheckClass, Classification, ClassificationCost
from skilltrial.model.limits import REPLY_TOO_LONG
from skilltrial.model.phases import Problem, Reason, Refusal
from skilltrial.model.plan import Plan
from skilltrial.model.records import NO_USAGE, Fault, TrialLabel
from skilltrial.ports import Budget, Gateway, Store, TokenRequest
from skilltrial.store import layout
from skilltrial.store.records import append_record
from skilltrial.util.retry import retry
from skilltrial.util.wording import counted

# Gives the budgets that pay, from the narrowest to the widest. It is called only if there is something to pay for.
Budgets = Callable[[], Awaitable[list[Budget]]]

# Each try asks about fewer checks at once, because a long reply is the likeliest to be cut or miscounted.
CHECKS_IN_A_CALL = (100, 25, 6)
CHARACTERS_IN_A_CALL = 30_000
CALLS_AT_ONCE = 16
CALL_SECONDS = 900
CALL_TOKENS = 1_000_000


class Classifier:
    def __init__(self, store: Store, gateway: Gateway, complete: Complete, calls_at_once: int = CALLS_AT_ONCE) -> None:
        self._store, self._gateway, self._caller = store, gateway, JsonCaller(complete)
        self._turns = asyncio.Semaphore(calls_at_once)
        self._locks: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()
        self.usage = NO_USAGE  # This sums all the calls that it has made.

    async def classified(self, plan: Plan, budgets: Budgets) -> Plan:
        """The plan with a class for each check that it grades. Raises Refusal."""
        if not unclassified(plan.cases):
            return plan
        async with self._locks.setdefault(classes_folder(plan), asyncio.Lock()):
            known = await retry(lambda: with_stored_classes(self._store, plan))
            if known.classifier:
                known = await self._ask_until_known(plan, known, await budgets())
        if plan.cells and not known.cells:
            raise Refusal(nothing_to_grade(known))
        return known

    async def _ask_until_known(self, plan: Plan, known: Plan, budgets: list[Budget]) -> Plan:
        faults: list[Fault] = []
        batches: list[list[Check]] = []
        for size in CHECKS_IN_A_CALL:
            previous, batches = batches, list(_batches(list(unclassified(known.cases).values()), size))
            if faults and all(fault.reason == REPLY_TOO_LONG for fault in faults) and batches == previous:
                continue  # The same request would be cut again.
            answers = await asyncio.gather(*(self._ask(plan, batch, budgets, bool(faults)) for batch in batches))
            known = await retry(lambda: with_stored_classes(self._store, plan))
            if not known.classifier:
                return known
            faults = [fault for fault in answers if fault]
            if any(fault.remedy != "retry" for fault in faults):
                break
        raise Refusal(_problem(known, min(faults, key=lambda fault: fault.remedy == "retry")))

    async def _ask(self, plan: Plan, checks: list[Check], budgets: list[Budget], is_retry: bool) -> Fault | None:
        """Stores the call's answers and its cost, even if it fails or is cancelled."""
        folder, model = classes_folder(plan), plan.classifier
        assert model
        terms = TokenRequest(
            key=f"{folder}/classes-{uuid.uuid4().hex[:12]}",
            trial=TrialLabel(case=plan.skill.name, agent=plan.design.agents[0], attempt=1, arm="with"),
            model=model,
            timeout_seconds=CALL_SECONDS,
            tokens=CALL_TOKENS,
            budgets=budgets,
        )
        classes: dict[str, CheckClass | None] = dict.fromkeys(map(class_key, checks))
        async with self._turns:
            token = await retry(lambda: self._gateway.open(terms))
            assert token, "only a trial can have been executed"
            try:
                request = class_prompt.request(plan.skill, checks, is_retry)
                status, body = await self._caller.ask(model, token, request)
                classes = dict(zip(classes, _classes_in(status, body, len(checks), request), strict=True))
                return None
            except ValueError as error:
                cause = str(error)
            finally:
                session = await retry(lambda: self._gateway.close(terms.key, None))
                self.usage += session.usage
                cost = ClassificationCost(model=model, usage=session.usage, paid_by=layout.payer_of(terms.account))
                record = Classification(classes=classes, cost=cost, is_stand_in=has_stand_in_judge(plan.design))
                if session.usage.calls or any(classes.values()):
                    await retry(lambda: append_record(self._store, f"{folder}/", record))
        return session.fault or Fault(phase="judge", reason="JudgeFailed", message=cause)


def request_sizes(plan: Plan) -> list[int]:
    """The bytes of each request that classing the plan's checks takes, if none fails."""
    batches = _batches(list(unclassified(plan.cases).values()), CHECKS_IN_A_CALL[0])
    return [len(json.dumps(class_prompt.request(plan.skill, batch, is_retry=False))) for batch in batches]


def _batches(checks: list[Check], size: int) -> Iterator[list[Check]]:
    batch: list[Check] = []
    characters = 0
    for check in checks:
        if batch and (len(batch) == size or characters + len(check.text) > CHARACTERS_IN_A_CALL):
            yield batch
            batch, characters = [], 0
        batch.append(check)
        characters += len(check.text)
    yield batch


def _classes_in(status: int, body: bytes, count: int, request: Json) -> list[CheckClass]:
    if status != 200:
        raise ValueError(f"the judge's model answered {status}: {body[:300].decode(errors='replace')}")
    try:
        return class_prompt.parse(body, count, request)
    except ValueError as error:
        raise ValueError(f"the judge's reply is unusable: {error}") from error


def _problem(plan: Plan, fault: Fault) -> Problem:
    checks = counted(len(unclassified(plan.cases)), "check")
    message = f"{checks} could not be classed as usage or outcome: {fault.message}"
    if dollars := sum((cost.usage for cost in plan.classification_costs), NO_USAGE).dollars:
        message += f" (classing has cost ${dollars:,.4f})"
    return Problem(reason=Reason.CAPPED if fault.remedy == "raise-cap" else Reason.STOPPED, message=printable(message))
