"""Has the judge assess one executed trial, and stores its grade."""

from collections.abc import Sequence
from typing import NamedTuple

from skilltrial.engine import jobs
from skilltrial.engine.trial_sessions import TrialSessions
from skilltrial.engine.tries import with_retries
from skilltrial.errors import Unavailable
from skilltrial.grading.given import Given, read_given
from skilltrial.model.cases import Check
from skilltrial.model.limits import FINAL_FAULTS
from skilltrial.model.records import Connection, ConnectionCount, Execution, Fault, Grade, Usage
from skilltrial.ports import Judge, Judgement, Submission
from skilltrial.store.records import write_record

JUDGE_SECONDS = 1800
JUDGE_TOKENS = 1_000_000


class Executed(NamedTuple):
    execution: Execution
    rewards: dict[str, float]
    grader_connections: Sequence[Connection] = ()


class TrialGrading:
    def __init__(self, sessions: TrialSessions, judge: Judge) -> None:
        self._sessions, self._judge = sessions, judge
        self._store, self._run, self._trial = sessions.store, sessions.run, sessions.trial
        self._judge_keys: dict[str, str] = {}
        self._last_error: str | None = None

    async def grade(self, executed: Executed) -> Grade | Fault:
        return await with_retries(lambda: self._grade_once(executed))

    async def close_judges(self) -> tuple[dict[str, Usage], Fault | None]:
        """Each judge's usage, and the gravest of their faults."""
        results = {model: await self._sessions.close(key, None) for model, key in self._judge_keys.items()}
        self._judge_keys = {}
        faults = [result.fault for result in results.values() if result.fault]
        gravest = min(faults, key=lambda f: (f.remedy == "retry", f.reason not in FINAL_FAULTS), default=None)
        return {model: result.usage for model, result in results.items()}, gravest

    async def _grade_once(self, executed: Executed) -> Grade | Fault:
        sessions, execution, key = self._sessions, executed.execution, self._run.ref.trials.grade(self._trial)
        if self._trial.cell.needs_judge and execution.report.status == "ok":
            self._judge_keys = {model: f"{key}#{model}" for model in self._run.plan.design.judges}
        judgement = await sessions.retry(lambda: self._ask_judge(executed), takes_long=True)
        usage, fault = await self.close_judges()
        if judgement.assessment is None:
            self._last_error = judgement.error
            fault = fault or Fault(phase="judge", reason="JudgeFailed", message=str(judgement.error))
            return await sessions.record(fault, usage)
        grade = Grade(
            trial=sessions.label,
            assessment=judgement.assessment,
            seconds=execution.report.seconds,
            reused=execution.reused_from is not None,
            agent_usage=execution.usage,
            user_usage=execution.user_usage,
            judge_usage=usage,
            connections=[
                *ConnectionCount.of("agent", execution.connections),
                *ConnectionCount.of("grader", executed.grader_connections),
            ],
            choice=execution.choice,
            agent_paid_by=execution.paid_by,
            paid_by=self._run.ref.payer,
        )
        grade = await sessions.retry(lambda: write_record(self._store, key, grade))
        await self._run.batches.add(self._store, key, grade)
        return grade

    async def _ask_judge(self, executed: Executed) -> Judgement:
        plan, trial, output = self._run.plan, self._trial, executed.execution.report
        case, given = trial.cell.case, Given([], [])
        if self._judge_keys:
            given = await read_given(self._store, case, jobs.skills_of(plan, trial), output)
        elif any(file.base64 for file in output.files) and not any(map(_reads_a_file, case.checks)):
            output = output.with_changes(files=[file.with_changes(base64=None) for file in output.files])
        tokens = [
            await self._sessions.open(key, model, JUDGE_SECONDS, JUDGE_TOKENS)
            for model, key in self._judge_keys.items()
        ]
        submission = Submission(
            case=case.with_changes(workdir=jobs.workdir_of(plan, trial), grader=None),
            agent=trial.agent.name,
            skill_name=plan.skill.name,
            member_names=[] if plan.calls_to_choose else [member.name for member in plan.skill.members or ()],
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


def _reads_a_file(check: Check) -> bool:
    return check.file is not None and check.kind != "file_exists"
