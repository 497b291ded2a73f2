"""The steps of one trial: execute it in a sandbox, run the skill's own grader in another, then grade it."""

import asyncio
import uuid

from skilltrial.engine import jobs
from skilltrial.engine.probes import Prober
from skilltrial.engine.reservation import Reservation
from skilltrial.engine.run import Run
from skilltrial.engine.trial_grading import JUDGE_TOKENS, Executed, TrialGrading
from skilltrial.engine.trial_sessions import TrialSessions
from skilltrial.engine.tries import with_retries
from skilltrial.model.cells import Trial
from skilltrial.model.records import Execution, Fault, Grade, Loss
from skilltrial.ports import Gateway, Job, Judge, Launch, SandboxExit, Store, TokenRequest
from skilltrial.store.records import append_record, read_record
from skilltrial.util.retry import retry

# Two evaluations may want the same trial. It is claimed by the key of its execution, and the event marks its end.
Claims = dict[str, asyncio.Event]

MIN_PROBE_SECONDS = 60
STOPPED_FAULT = Fault(phase="agent", reason="Stopped", message="the evaluation was stopped")
STOPPED = SandboxExit(message="stopped", fault=STOPPED_FAULT)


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
        self._sessions = TrialSessions(store, gateway, run, trial, reservation)
        self.grading = TrialGrading(self._sessions, judge)
        self._keys, self._retry = run.ref.trials, self._sessions.retry
        self._claimed_key: str | None = None
        self._sandbox_key: str | None = None
        self._has_launched = self._was_executed = False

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

    async def give_up(self, fault: Fault) -> None:
        if self._was_executed:
            self._run.lost_in_grading.add(self.trial)
        prefix = self._keys.loss_prefix(self.trial, self._was_executed)
        loss = Loss(trial=self._sessions.label, fault=fault)
        await self._retry(lambda: append_record(self._store, prefix, loss))

    async def abort(self) -> None:
        """Ends the sandbox and the tokens, and keeps what they spent on record."""
        if key := self._sandbox_key:
            await self._retry(lambda: self._run.sandbox.remove(key))
            result = await self._sessions.close(key, STOPPED)
            if result.fault and (result.usage.calls or result.user_usage or result.connections):
                await self._sessions.record(result.fault, {}, result)
        await self._sessions.record_probes()
        judge_usage, _ = await self.grading.close_judges()
        if any(usage.calls for usage in judge_usage.values()):
            await self._sessions.record(STOPPED_FAULT, judge_usage)

    def release(self) -> None:
        self.reservation.release()
        if self._claimed_key:
            self._claims.pop(self._claimed_key).set()
            self._claimed_key = None

    async def _claim(self, key: str) -> None:
        waiting = self.reservation.new_waiter()
        while other := self._claims.get(key):
            self.reservation.placed()
            waiting("another evaluation is running the same trial")
            await other.wait()
            waiting(None)
        self._claims[key], self._claimed_key = asyncio.Event(), key

    async def _stored_execution(self, key: str) -> Execution | Fault:
        self._was_executed = True
        execution = await self._retry(lambda: read_record(self._store, key, Execution))
        if execution is None:
            return Fault(phase="judge", reason="ExecutionDamaged", message=f"{key} is damaged: `run` redoes it")
        return execution.with_changes(reused_from=key) if self._run.plan.executed_in else execution

    async def _preflight(self, key: str) -> Fault | None:
        preflight, progress = self._run.group.preflight, self._run.progress
        if not (preflight and preflight.is_due(progress)):
            return None
        if await self._retry(lambda: read_record(self._store, key, Execution)):
            return None  # Its agent has been paid for already.

        def terms(model: str) -> TokenRequest:
            seconds = max(self.trial.cell.case.timeout_seconds or 0, MIN_PROBE_SECONDS)
            return self._sessions.terms(f"{key}#probe-{uuid.uuid4().hex[:12]}", model, seconds, JUDGE_TOKENS)

        prober = Prober(self._gateway, preflight.call, self._judge, terms, self._sessions.add_probe)
        fault = await preflight.check(progress, prober)
        await self._sessions.record_probes()
        return fault

    async def _in_sandbox(self, key: str, job: Job, hosts: list[str]) -> Execution | Fault:
        job = job.with_changes(hosts=hosts) if hosts else job

        async def once() -> Execution | Fault:
            self._sandbox_key, ending = key, None
            self.reservation.await_place()
            tokens = self._run.plan.design.limits.tokens
            if token := await self._sessions.open(key, job.model, job.timeout_seconds, tokens, job):
                self._has_launched = True
                ending = await self._until_ended(key, token, job)
            result = await self._sessions.close(key, ending)
            await self._retry(lambda: self._run.sandbox.remove(key))
            self._sandbox_key = None
            if result.execution:
                return result.execution
            assert result.fault, "a closed trial has an execution or a fault"
            return await self._sessions.record(result.fault, {}, result)

        return await with_retries(once)

    async def _until_ended(self, key: str, token: str, job: Job) -> SandboxExit | None:
        """Waits for the agent's output or for the sandbox's end, whichever is first."""
        sandbox_waiting = self.reservation.new_waiter()

        def placed() -> None:
            sandbox_waiting(None)
            self.reservation.placed()

        launch = Launch(key, token, job, sandbox_waiting, placed)
        ended = asyncio.ensure_future(retry(lambda: self._run.sandbox.run(launch), sandbox_waiting))
        reported = asyncio.ensure_future(self._retry(lambda: self._gateway.wait(key), takes_long=True))
        try:
            await asyncio.wait((ended, reported), return_when=asyncio.FIRST_COMPLETED)
            if ended.done():
                return ended.result()
            reported.result()
            return None
        finally:
            ended.cancel()
            reported.cancel()
            sandbox_waiting(None)
