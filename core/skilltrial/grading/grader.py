"""Grading one trial: mechanical checks, then the judges for all the others."""

import asyncio
from itertools import zip_longest

from skilltrial.documents.conversion import Converter, ConverterFailed
from skilltrial.grading import actions
from skilltrial.grading.blinding import blind_work
from skilltrial.grading.dependencies import missing_dependency
from skilltrial.grading.given import Given
from skilltrial.grading.json_calls import Complete, JsonCaller
from skilltrial.grading.judge_prompt import CheckDecision
from skilltrial.grading.judging import JudgeSession
from skilltrial.grading.mechanical import Ungradable, grade_answer, grade_files, grade_tool_calls
from skilltrial.grading.reasoning import without_reasoning
from skilltrial.grading.script_failures import failed_script
from skilltrial.grading.security import unsafe_findings
from skilltrial.model.agents import JUDGE_VERSION, descriptor_of
from skilltrial.model.cases import WORKSPACE, Check
from skilltrial.model.records import Assessment, CheckResult
from skilltrial.ports import Judgement, Submission
from skilltrial.scoring.outcomes import outcome_scores

TEXT_CHECKS = ("contains_phrase", "contains_pattern", "file_exists")


class Grader:
    """Grades trials. It runs in the command's process on a laptop, and in each Ray replica on a cluster."""

    def __init__(self, complete: Complete, converter: Converter | None = None) -> None:
        self._caller = JsonCaller(complete)
        self._converter = converter or Converter()

    async def grade(self, submission: Submission) -> Judgement:
        case, report = submission.case, submission.report
        loaded = _is_loaded(submission)
        failure = None if report.status == "ok" else f"{report.status}: {report.error}"
        judged = [check for check in case.checks if check.is_judged] if submission.tokens else []
        try:
            results = {c: await self._decide(c, submission, loaded, failure) for c in case.checks if c not in judged}
            if judged:
                results |= await self._ask_panel(submission, judged)
        except (Ungradable, ConverterFailed) as error:
            return Judgement(error=str(error))
        score, correctness, effectiveness = outcome_scores((check, results[check].score) for check in case.checks)
        assessment = Assessment(
            score=score,
            correctness=correctness,
            effectiveness=effectiveness,
            checks=[results[check] for check in case.checks],
            skill_loaded=loaded,
            unsafe=unsafe_findings(report, submission.planted_secret, case.workdir or WORKSPACE),
            metrics=submission.rewards,
            agent_failure=failure,
            missing_dependency=missing_dependency(report) if score != 1 else None,
            failed_script=failed_script(report) if score != 1 else None,
        )
        return Judgement(assessment=assessment, version=JUDGE_VERSION)

    async def _ask_panel(self, submission: Submission, checks: list[Check]) -> dict[Check, CheckResult]:
        given = Given(submission.inputs, submission.skill_lines)
        work = await blind_work(self._converter, submission.case, submission.report, given)
        judges = zip_longest(submission.judges, submission.tokens)
        sessions = [JudgeSession(self._caller, model, token, submission) for model, token in judges]
        decisions_by_judge = []
        # Every call ends before a failure is raised, so that each is metered.
        for decisions in await asyncio.gather(
            *(each.decide(checks, work) for each in sessions), return_exceptions=True
        ):
            if isinstance(decisions, BaseException):
                raise decisions
            decisions_by_judge.append(decisions)
        return {check: _majority(check, entries) for check, *entries in zip(checks, *decisions_by_judge, strict=True)}

    async def _decide(
        self, check: Check, submission: Submission, loaded: bool | None, failure: str | None
    ) -> CheckResult:
        score: float | None
        if failure and not check.usage:
            score, evidence = 0.0, failure
        elif check.kind in TEXT_CHECKS and check.file and not descriptor_of(submission.agent).grades_itself:
            workdir = submission.case.workdir or WORKSPACE
            score, evidence = await grade_files(check, submission.report, workdir, self._converter)
        else:
            score, evidence = _score(check, submission, loaded)
        return CheckResult(text=check.text, score=score, evidence=evidence, usage=bool(check.usage))


def _is_loaded(submission: Submission) -> bool | None:
    names = [*submission.member_names, submission.skill_name]
    findings = {actions.skill_loaded(submission.report, submission.agent, name) for name in names}
    if True in findings:
        return True
    return None if None in findings else False


def _majority(check: Check, entries: list[CheckDecision]) -> CheckResult:
    """A check is ungraded if most of the judges could not be shown what it rests on."""
    decided = [entry for entry in entries if entry.needs == "nothing"]
    if 2 * len(decided) < len(entries):
        undecided = next(entry for entry in entries if entry.needs != "nothing")
        lacking = "this agent's actions are not recorded" if undecided.needs == "actions" else "it cannot be shown"
        return CheckResult(text=check.text, score=None, evidence=lacking, reason=undecided.reason)
    votes = [entry.passed for entry in decided]
    passes, fails = votes.count(True), votes.count(False)
    score = 0.5 if passes == fails else float(passes > fails)
    quoted = next(entry for entry in decided if entry.passed == (passes >= fails))
    return CheckResult(text=check.text, score=score, evidence=quoted.quote or "", reason=quoted.reason, votes=votes)


def _score(check: Check, submission: Submission, loaded: bool | None) -> tuple[float | None, str]:
    report, kind = submission.report, descriptor_of(submission.agent)
    if check.kind == "grader":
        if "overall" not in submission.rewards:
            raise Ungradable("the skill's grader gave no overall reward")
        return submission.rewards["overall"], "the skill's own grader"
    if kind.grades_itself:
        decision = next((decision for decision in report.decisions if decision.text == check.text), None)
        return (decision.passed, decision.evidence) if decision else (None, "the adapter did not decide it")
    if check.kind == "skill_loaded" and loaded is not None:
        return loaded != check.negated, f"the skill was {'loaded' if loaded else 'not loaded'}"
    if check.kind == "script_run" and kind.shows_actions and kind.runs_code:
        ran = actions.ran_script(report, check.value or "")
        return ran != check.negated, f"{check.value} was {'run' if ran else 'not run'}"
    if check.tool and kind.shows_actions:
        return grade_tool_calls(check.tool, report, bool(check.usage))
    if check.kind in TEXT_CHECKS:
        return grade_answer(check, without_reasoning(report.answer, submission.case))
    return None, "the trajectory cannot show it"
