"""The steps of one trial: execute it in a sandbox, run the skill's own grader in another, then grade it."""

import asyncio
import logging
import uuid
from collections.abc import Awaitable, Callable, Sequence
from datetime import UTC, datetime
from typing import NamedTuple, TypeVar

from skilltrial.engine import jobs
from skilltrial.engine.probes import Prober
from skilltrial.engine.reservation import Reservation
from skilltrial.engine.run import Run
from skilltrial.engine.tries import with_retries
from skilltrial.errors import Unavailable
from skilltrial.grading.given import Given, read_given
from skilltrial.model.cases import Check
from skilltrial.model.cells import Trial
from skilltrial.model.limits import FINAL_FAULTS
from skilltrial.model.records import (
    NO_USAGE,
    PROBE_SUFFIX,
    Connection,
    ConnectionCount,
    Execution,
    FailedTry,
    Fault,
    Grade,
    Loss,
    TrialLabel,
    Usage,
)
from skilltrial.ports import (
    Gateway,
    Job,
    Judge,
    Judgement,
    Launch,
    SandboxExit,
    SessionResult,
    Store,
    Submission,
    TokenRequest,
)
from skilltrial.store.records import append_record, read_record, write_record
from skilltrial.util.retry import retry

T = TypeVar("T")
# Two evaluations may want the same trial. It is claimed by the key of its execution, and the event marks its end.
Claims = dict[str, asyncio.Event]
log = logging.getLogger(__name__)

MIN_PROBE_SECONDS = 60
JUDGE_SECONDS = 1800
JUDGE_TOKENS = 1_000_000
STOPPED_FAULT = Fault(phase="agent", reason="Stopped", message="the evaluation was stopped")
STOPPED = SandboxExit(message="stopped", fault=STOPPED_FAULT)


class Executed(NamedTuple):
    execution: Execution
    rewards: dict[str, float]
    grader_connections: Sequence[Connection] = ()


def _reads_a_file(check: Check) -> bool:
    return check.file is not None and check.kind != "file_exists"


class TrialSteps:
    def __init__(
        self,
        store: Store,
        gateway: Gateway,
        judge: Judge,
        claims: Claims,
        run: Run,
        trial: Trial,
        reservation: Reservation,
    ) -> None:
        self._store, self._gateway, self._judge, self._claims, self._run = store, gateway, judge, claims, run
        self.trial, self.reservation = trial, reservation
        self._keys, self._label = run.ref.trials, TrialLabel.of(trial)
        self._claimed_key: str | None = None
        self._sandbox_key: str | None = None
        self._judge_keys: dict[str, str] = {}
        self._probe_usage: dict[str, Usage] = {}
        self._has_launched = self._was_executed = False
        self._last_error: str | None = None

    async def execute(self) -> Executed | Grade | Fault:
        """Does all that needs a sandbox, and so the trial's slot. Gives a Grade if another run has stored one."""
        run, trial, key = self._run, self.trial, self._keys.execution(self.trial)
        await self._claim(key)
        if run.plan.is_regrade:
            execution: Execution | Fault = await self._stored_execution(key)
        else:
            hosts = run.plan.design.hosts_of(trial.agent)
            execution = await self._preflight(key) or await self._in_sandbox(
                key, jobs.agent_job(run.plan, trial), hosts
            )
        if isinstance(execution, Fault):
            return execution
        self._was_executed = True
        run.progress.add_execution(trial, execution)
        grade_key = self._keys.grade(trial)
        if not self._has_launched and (grade := await self._retry(lambda: read_record(self._store, grade_key, Grade))):
            return grade
        if trial.cell.case.grader is None or execution.report.status != "ok":
            return Executed(execution, {})
        job = jobs.grader_job(run.plan, trial, execution)
        grading = await self._in_sandbox(self._keys.reward(trial), job, run.plan.design.grader_hosts)
        if isinstance(grading, Fault):
            return grading
        return Executed(execution, grading.report.rewards, grading.connections)

    async def grade(self, executed: Executed) -> Grade | Fault:
        return await with_retries(lambda: self._grade_once(executed))

    async def give_up(self, fault: Fault) -> None:
        if self._was_executed:
            self._run.lost_in_grading.add(self.trial)
        prefix = self._keys.loss_prefix(self.trial, self._was_executed)
        await self._retry(lambda: append_record(self._store, prefix, Loss(trial=self._label, fault=fault)))

    async def abort(self) -> None:
        """Ends the sandbox and the tokens, and keeps what they spent on record."""
        if key := self._sandbox_key:
            await self._retry(lambda: self._run.sandbox.remove(key))
            result = await self._close(key, STOPPED)
            if result.fault and (result.usage.calls or result.user_usage or result.connections):
                await self._record(result.fault, {}, result)
        judge_usage, _ = await self._close_judges()
        if self._probe_usage or any(usage.calls for usage in judge_usage.values()):
            await self._record(STOPPED_FAULT, judge_usage)

    def release(self) -> None:
        self.reservation.release()
        if self._claimed_key:
            self._claims.pop(self._claimed_key).set()
            self._claimed_key = None

    async def _claim(self, key: str) -> None:
        while other := self._claims.get(key):
            self.reservation.placed()
            self.reservation.waiting("another evaluation is running the same trial")
            await other.wait()
            self.reservation.waiting(None)
        self._claims[key], self._claimed_key = asyncio.Event(), key

    async def _stored_execution(self, key: str) -> Execution | Fault:
        self._was_executed = True
        execution = await self._retry(lambda: read_record(self._store, key, Execution))
        if execution is None:
            return Fault(phase="judge", reason="ExecutionDamaged", message=f"{key} is damaged: `run` redoes it")
        return execution.with_changes(reused_from=key) if self._run.plan.executed_in else execution

    async def _preflight(self, key: str) -> Fault | None:
        """The trial that makes the probes keeps their cost on its record, beside that of its judges."""
        preflight, progress = self._run.group.preflight, self._run.progress
        if not (preflight and preflight.is_due(progress)):
            return None
        if await self._retry(lambda: read_record(self._store, key, Execution)):
            return None  # Its agent has been paid for already.

        def terms(model: str) -> TokenRequest:
            seconds = max(self.trial.cell.case.timeout_seconds or 0, MIN_PROBE_SECONDS)
            return self._terms(f"{key}#probe-{uuid.uuid4().hex[:12]}", model, seconds, JUDGE_TOKENS)

        def on_closed(model: str, result: SessionResult) -> None:
            self._update_scopes(result)
            if result.usage.calls:
                name = model + PROBE_SUFFIX
                self._probe_usage[name] = self._probe_usage.get(name, NO_USAGE) + result.usage

        fault = await preflight.check(progress, Prober(self._gateway, preflight.call, self._judge, terms, on_closed))
        return await self._record(fault, {}) if fault and self._probe_usage else fault

    def _with_probes(self, judge_usage: dict[str, Usage]) -> dict[str, Usage]:
        """Only one record gets them."""
        probes, self._probe_usage = self._probe_usage, {}
        return judge_usage | probes

    async def _in_sandbox(self, key: str, job: Job, hosts: list[str]) -> Execution | Fault:
        job = job.with_changes(hosts=hosts) if hosts else job

        async def once() -> Execution | Fault:
            self._sandbox_key, ending = key, None
            self.reservation.await_place()
            if token := await self._open(key, job.model, job.timeout_seconds, self._run.plan.design.limits.tokens, job):
                self._has_launched = True
                launch = Launch(key, token, job, self.reservation.waiting, self.reservation.placed)
                ending = await self._until_ended(launch)
            result = await self._close(key, ending)
            await self._retry(lambda: self._run.sandbox.remove(key))
            self._sandbox_key = None
            if result.execution:
                return result.execution
            assert result.fault, "a closed trial has an execution or a fault"
            return await self._record(result.fault, {}, result)

        return await with_retries(once)

    async def _until_ended(self, launch: Launch) -> SandboxExit | None:
        """Waits for the agent's output or for the sandbox's end, whichever is first."""
        ended = asyncio.ensure_future(self._retry(lambda: self._run.sandbox.run(launch)))
        reported = asyncio.ensure_future(self._retry(lambda: self._gateway.wait(launch.key)))
        try:
            await asyncio.wait((ended, reported), return_when=asyncio.FIRST_COMPLETED)
            if ended.done():
                return ended.result()
            reported.result()
            return None
        finally:
            ended.cancel()
            reported.cancel()

    async def _grade_once(self, executed: Executed) -> Grade | Fault:
        execution, key = executed.execution, self._keys.grade(self.trial)
        if self.trial.cell.needs_judge and execution.report.status == "ok":
            self._judge_keys = {model: f"{key}#{model}" for model in self._run.plan.design.judges}
        judgement = await self._retry(lambda: self._ask_judge(executed))
        usage, fault = await self._close_judges()
        if judgement.assessment is None:
            self._last_error = judgement.error
            fault = fault or Fault(phase="judge", reason="JudgeFailed", message=str(judgement.error))
            return await self._record(fault, usage)
        grade = Grade(
            trial=self._label,
            assessment=judgement.assessment,
            seconds=execution.report.seconds,
            reused=execution.reused_from is not None,
            agent_usage=execution.usage,
            user_usage=execution.user_usage,
            judge_usage=self._with_probes(usage),
            connections=[
                *ConnectionCount.of("agent", execution.connections),
                *ConnectionCount.of("grader", executed.grader_connections),
            ],
            agent_paid_by=execution.paid_by,
            paid_by=self._run.ref.payer,
        )
        grade = await self._retry(lambda: write_record(self._store, key, grade))
        await self._run.batches.add(self._store, key, grade)
        return grade

    async def _ask_judge(self, executed: Executed) -> Judgement:
        plan, trial, output = self._run.plan, self.trial, executed.execution.report
        case, given = trial.cell.case, Given([], [])
        if self._judge_keys:
            given = await read_given(self._store, case, jobs.skills_of(plan, trial), output)
        elif any(file.base64 for file in output.files) and not any(map(_reads_a_file, case.checks)):
            output = output.with_changes(files=[file.with_changes(base64=None) for file in output.files])
        tokens = [await self._open(key, model, JUDGE_SECONDS, JUDGE_TOKENS) for model, key in self._judge_keys.items()]
        submission = Submission(
            case=case.with_changes(workdir=jobs.workdir_of(plan, trial), grader=None),
            agent=trial.agent.name,
            skill_name=plan.skill.name,
            member_names=[member.name for member in plan.skill.members or ()],
            planted_secret=jobs.planted_secret(executed.execution.ran_as or trial.pair),
            report=output,
            inputs=given.inputs,
            skill_lines=given.skill_lines,
            rewards=executed.rewards,
            tokens=[token for token in tokens if token],
            judges=list(self._judge_keys),
            last_error=self._last_error,
        )
        judgement = await self._judge.grade(submission)
        if judgement.assessment and judgement.version != plan.design.judge_version:
            # A cluster's services are not upgraded at the same moment, and one result must not mix two versions.
            raise Unavailable(f"the judge has version {judgement.version}, and this run {plan.design.judge_version}")
        return judgement

    async def _close_judges(self) -> tuple[dict[str, Usage], Fault | None]:
        """Each judge's usage, and the gravest of their faults."""
        results = {model: await self._close(key, None) for model, key in self._judge_keys.items()}
        self._judge_keys = {}
        faults = [result.fault for result in results.values() if result.fault]
        gravest = min(faults, key=lambda f: (f.remedy == "retry", f.reason not in FINAL_FAULTS), default=None)
        return {model: result.usage for model, result in results.items()}, gravest

    async def _open(self, key: str, model: str | None, seconds: int, tokens: int, job: Job | None = None) -> str | None:
        return await self._retry(lambda: self._gateway.open(self._terms(key, model, seconds, tokens, job)))

    def _terms(self, key: str, model: str | None, seconds: int, tokens: int, job: Job | None = None) -> TokenRequest:
        budgets = [scope.budget for scope in self._run.scopes if scope.budget]
        terms = TokenRequest(
            key=key, trial=self._label, job=job, model=model, timeout_seconds=seconds, tokens=tokens, budgets=budgets
        )
        if job and job.is_conversation:
            return terms.with_changes(conversation=jobs.conversation_of(self._run.plan, self.trial))
        return terms

    async def _close(self, key: str, ending: SandboxExit | None) -> SessionResult:
        result = await self._retry(lambda: self._gateway.close(key, ending))
        self._update_scopes(result)
        return result

    def _update_scopes(self, result: SessionResult) -> None:
        for scope in self._run.scopes:
            scope.update(result, self._run.scopes)

    async def _record(self, fault: Fault, judge_usage: dict[str, Usage], sandbox: SessionResult | None = None) -> Fault:
        sandbox = sandbox or SessionResult()
        log.info("a try failed: %s", fault.message, extra={"phase": fault.phase, "reason": fault.reason})
        failed = FailedTry(
            trial=self._label,
            fault=fault,
            usage=sandbox.usage,
            user_usage=sandbox.user_usage,
            judge_usage=self._with_probes(judge_usage),
            connections=sandbox.connections,
            paid_by=self._run.ref.payer,
            finished_at=datetime.now(UTC),
        )
        key = self._keys.new_failed_try(self.trial)
        await self._retry(lambda: write_record(self._store, key, failed))
        self._run.progress.add_failed_try(self.trial, failed)
        return fault

    def _retry(self, call: Callable[[], Awaitable[T]]) -> Awaitable[T]:
        return retry(call, self.reservation.waiting)
