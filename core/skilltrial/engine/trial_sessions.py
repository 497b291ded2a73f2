"""One trial's sessions at the gateway, and the records of its tries that failed."""

import logging
from collections.abc import Awaitable, Callable
from datetime import UTC, datetime
from typing import TypeVar

from skilltrial.engine import jobs
from skilltrial.engine.reservation import Reservation
from skilltrial.engine.run import Run
from skilltrial.model.cells import Trial
from skilltrial.model.records import NO_USAGE, FailedTry, Fault, ProbeCost, TrialLabel, Usage
from skilltrial.ports import Gateway, Job, SandboxExit, SessionResult, Store, TokenRequest
from skilltrial.store.records import write_record
from skilltrial.util.retry import retry

T = TypeVar("T")
log = logging.getLogger(__name__)


class TrialSessions:
    def __init__(self, store: Store, gateway: Gateway, run: Run, trial: Trial, reservation: Reservation) -> None:
        self.store, self.gateway, self.run, self.trial, self.label = store, gateway, run, trial, TrialLabel.of(trial)
        self._probe_usage: dict[str, Usage] = {}  # No record holds this yet.
        self._probe_key: str | None = None
        self._reservation = reservation

    def terms(self, key: str, model: str | None, seconds: int, tokens: int, job: Job | None = None) -> TokenRequest:
        budgets = [scope.budget for scope in self.run.scopes if scope.budget]
        terms = TokenRequest(
            key=key, trial=self.label, job=job, model=model, timeout_seconds=seconds, tokens=tokens, budgets=budgets
        )
        if job and job.is_conversation:
            return terms.with_changes(conversation=jobs.conversation_of(self.run.plan, self.trial))
        return terms

    async def open(self, key: str, model: str | None, seconds: int, tokens: int, job: Job | None = None) -> str | None:
        async def once() -> str | None:
            if self.run.require_allowed:
                await self.run.require_allowed()
            return await self.gateway.open(self.terms(key, model, seconds, tokens, job))

        return await self.retry(once)

    async def close(self, key: str, ending: SandboxExit | None) -> SessionResult:
        result = await self.retry(lambda: self.gateway.close(key, ending))
        self._update_scopes(result)
        return result

    def add_probe(self, model: str, result: SessionResult) -> None:
        self._update_scopes(result)
        if result.usage.calls:
            self._probe_usage[model] = self._probe_usage.get(model, NO_USAGE) + result.usage

    async def record_probes(self) -> None:
        if not self._probe_usage:
            return
        cost = ProbeCost(usage=self._probe_usage, paid_by=self.run.ref.payer)
        # A write that is interrupted and made again uses the same key, so that nothing is counted twice.
        key = self._probe_key = self._probe_key or self.run.ref.trials.new_probe_cost(self.trial)
        await self.retry(lambda: write_record(self.store, key, cost))
        self._probe_usage, self._probe_key = {}, None
        self.run.progress.add_probes(self.trial, cost)

    async def record(self, fault: Fault, judge_usage: dict[str, Usage], sandbox: SessionResult | None = None) -> Fault:
        sandbox = sandbox or SessionResult()
        log.info("a try failed: %s", fault.message, extra={"phase": fault.phase, "reason": fault.reason})
        failed = FailedTry(
            trial=self.label,
            fault=fault,
            usage=sandbox.usage,
            user_usage=sandbox.user_usage,
            judge_usage=judge_usage,
            connections=sandbox.connections,
            paid_by=self.run.ref.payer,
            finished_at=datetime.now(UTC),
        )
        key = self.run.ref.trials.new_failed_try(self.trial)
        await self.retry(lambda: write_record(self.store, key, failed))
        self.run.progress.add_failed_try(self.trial, failed)
        return fault

    def retry(self, call: Callable[[], Awaitable[T]], takes_long: bool = False) -> Awaitable[T]:
        """The trial counts as waiting while a service is away."""
        return retry(call, self._reservation.new_waiter(), takes_long)

    def _update_scopes(self, result: SessionResult) -> None:
        for scope in self.run.scopes:
            scope.update(result, self.run.scopes)
