"""A sweep's status, summed over its evaluations."""

from collections import Counter

from skilltrial.cluster.status import EvaluationStatus, SkillCounts, SweepStatus, TrialCounts, VerdictCounts
from skilltrial.engine.breakers import SKILLS_OWN_FAULTS
from skilltrial.evaluation.summary import Summary
from skilltrial.model.phases import Phase, Reason
from skilltrial.model.sweep_plan import Member, SweepPlan
from skilltrial.reports.entries import unmeasured
from skilltrial.reports.figures import dollars
from skilltrial.reports.model import Evaluated, Report
from skilltrial.reports.task_wording import subject_noun, suite_headline
from skilltrial.scoring.results import total_cost
from skilltrial.util.batches import in_batches
from skilltrial_operator.evaluation.reconciler import EvaluationReconciler
from skilltrial_operator.evaluation.status import AGENT_CHARACTERS, counts_of
from skilltrial_operator.reconciling.conditions import (
    QUEUED,
    SUSPENDED,
    first_problems,
    in_phase,
    with_checks,
    with_losses,
)

LOADS_AT_ONCE = 4
TOP_ENTRIES = 10
SKILLS_OWN_REASONS = SKILLS_OWN_FAULTS | {
    Reason.NOTHING_TO_GRADE,
    Reason.VALIDATION_FAILED,
    Reason.DEDUPLICATION_FAILED,
    Reason.NOT_INSTALLED,
    Reason.NOT_BUILT,
}


def is_lost(member: Member, status: EvaluationStatus) -> bool:
    """Whether a skill has failed for a cause that does not lie in its own files."""
    return status.phase == "Failed" and member.problem is None and _reason_of(status) not in SKILLS_OWN_REASONS


def _reason_of(status: EvaluationStatus) -> str | None:
    failed = status.condition("Failed")
    return failed.reason if failed else None


class SweepSnapshot:
    """The evaluations of one run at one moment."""

    def __init__(
        self, plan: SweepPlan, children: dict[str, EvaluationReconciler], is_paused: bool, settled: Phase | None
    ) -> None:
        """`settled` is the phase that the sweep has written for its present spec, if it has written one."""
        self.plan, self.children = plan, children
        was_capped, self._was_complete = settled == "Capped", settled == "Complete"
        self._resting = {
            name: child.status
            for name, child in children.items()
            # After a restart, a capped evaluation stays capped while it is loaded again.
            if child.is_at_rest or (was_capped and child.run is None and child.status.phase == "Capped")
        }
        self._phases = Counter(status.phase for status in self._resting.values())
        self._trials = self._count_trials()
        self._noun = subject_noun(result for child in children.values() for result in child.status.results)
        self.phase, self._reason, self._message = self._cause(is_paused)

    def status(self, previous: SweepStatus, generation: int) -> SweepStatus:
        plan, total = self.plan, len(self.plan.members)
        unchanged = sum(status.unchanged for status in self._resting.values() if status.phase == "Complete")
        finished = self._phases["Complete"] + self._phases["Failed"]
        cost = total_cost(child.status.cost_usd for child in self.children.values() if child.status.results)
        failed = [f"{plan.members[n].path}: {s.message}" for n, s in self._resting.items() if s.phase == "Failed"]
        broken = [n for n, s in self._resting.items() if s.phase == "Failed" and self._has_cases(n)]
        progress = f"{finished}/{total}" + (f", {len(broken)} failed" if broken else "")
        changes = {
            "commit": plan.commit,
            "skills": SkillCounts(
                total=total,
                unfinished=total - finished,
                measured=self._phases["Complete"] - unchanged,
                unchanged=unchanged,
                failed=self._phases["Failed"],
            ),
            "trials": self._trials,
            "cost_usd": cost,
            "problems": first_problems(failed, "the report"),
            "summary": previous.summary.with_changes(progress=progress, cost=dollars(cost)),
        }
        pinned = f"{total} {self._noun}s are pinned" + (f" at {plan.commit}" if plan.commit else "")
        status = previous.with_changes(**changes)
        status = in_phase(status, previous, generation, self.phase, self._reason, self._message, pinned)
        status = with_losses(status, previous, self._losses(broken, "failed") if broken else None)
        stages = [stage for child in self.children.values() for stage in child.status.checks]
        has_all = len(self.children) == total and all(c.status.skill or c.is_at_rest for c in self.children.values())
        return with_checks(status, previous, stages if has_all else [])

    async def results(self) -> tuple[list[Evaluated], Summary]:
        """Each skill's whole results from the store, and a summary that adds the wider ones which a gate covers."""
        evaluations, wider = [], []
        found = await in_batches(EvaluationReconciler.measured, list(self.children.values()), LOADS_AT_ONCE)
        for (name, child), measured in zip(self.children.items(), found, strict=True):
            outcome = child.status.outcome(self.plan.members[name].path)
            if measured is None:
                evaluations.append(unmeasured(outcome))
                continue
            # Only the status knows of a failure that came before the run was loaded.
            message = outcome.problem and outcome.problem.message
            evaluations.append(
                measured.evaluated.with_changes(phase=child.status.phase, reason=outcome.reason, message=message)
            )
            wider += measured.wider
        return evaluations, Summary([*(evaluation.outcome for evaluation in evaluations), *wider])

    def _has_cases(self, name: str) -> bool:
        """A catalog may hold skills that nobody has written cases for, and is none the worse for that."""
        return self._resting[name].outcome(name).reason is not Reason.NOTHING_TO_GRADE

    def _losses(self, names: list[str], fate: str) -> str:
        example = f"{self.plan.members[names[0]].path}: {self._resting[names[0]].message}"
        return f"{len(names)} of {len(self.plan.members)} {self._noun}s {fate}; for example {example}"

    def _count_trials(self) -> TrialCounts:
        counts: Counter[str] = Counter()
        for name, member in self.plan.members.items():
            child = self.children.get(name)
            if child and (child.run or child.status.skill):
                counts.update(vars(counts_of(child.run) if child.run else child.status.trials))
            elif name not in self._resting:
                counts["queued"] += member.trials
        return TrialCounts(**counts)

    def _cause(self, is_paused: bool) -> tuple[Phase, str, str | None]:
        resting = self._resting.values()
        if len(resting) < len(self.plan.members):
            unfinished = [child for name, child in self.children.items() if name not in self._resting]
            if is_paused:
                return "Suspended", "Suspended", SUSPENDED
            if unfinished and all(child.status.phase == "Suspended" for child in unfinished):
                return "Suspended", "Suspended", f"{SUSPENDED} on {unfinished[0].identity.name}"
            # An evaluation that has no run yet may be waiting for its image, or for a service.
            unplanned = (child.status for child in unfinished if not child.run and child.status.phase == "Pending")
            awaited = next((status.message for status in unplanned if status.message), None)
            if not (self._trials.running or self._trials.judging or self._trials.graded):
                return "Pending", "Queued", awaited or QUEUED
            reasons = (reason for child in unfinished if child.run for reason in child.run.waiting.values())
            return "Running", "Running", next(reasons, awaited)
        failures = [failed for status in resting if status.phase == "Failed" and (failed := status.condition("Failed"))]
        if stopped := next((failed for failed in failures if failed.reason == Reason.SWEEP_STOPPED), None):
            return "Failed", Reason.SWEEP_STOPPED, stopped.message
        if self._phases["Capped"]:
            return "Capped", Reason.CAPPED, next(status.message for status in resting if status.phase == "Capped")
        lost = [name for name, status in self._resting.items() if is_lost(self.plan.members[name], status)]
        if failures and not self._phases["Complete"]:
            example = (lost and self._resting[lost[0]].condition("Failed")) or failures[0]
            return "Failed", example.reason, f"no skill could be measured; for example: {example.message}"
        if lost and not self._was_complete:  # What the first release has finished must not start again unasked.
            return "Failed", "SkillsLost", self._losses(lost, "could not be measured")
        measured = f"{self._phases['Complete']} {self._noun}s have results, and {len(failures)} failed"
        return "Complete", "Measured", measured


def with_report(status: SweepStatus, report: Report, url: str) -> SweepStatus:
    counts = Counter(str(result.verdict) for result in report.results if result.verdict and result.pairs)
    verdicts = VerdictCounts(
        confirmed=sum(entry.confirmed for entry in report.ranking),
        **{verdict.replace("-", "_"): count for verdict, count in counts.items()},
    )
    of_skills = ", ".join(f"{count} {verdict}" for verdict, count in counts.most_common())
    of_suites = "; ".join(map(suite_headline, report.suites))
    said = "; ".join(filter(None, (of_suites or of_skills, str(report.soundness or ""))))
    is_synthetic = any(result.synthetic for result in report.results)
    summary = status.summary.with_changes(
        verdict=said + (" (synthetic)" if is_synthetic else ""),
        lift=", ".join(str(suite.lift) for suite in report.suites) or None,
    )
    return status.with_changes(
        report=url,
        verdicts=verdicts,
        top=sorted(report.ranking, key=lambda entry: entry.rank)[:TOP_ENTRIES],
        suites=[suite.with_changes(agent=suite.agent[:AGENT_CHARACTERS]) for suite in report.suites],
        soundness=report.soundness,
        summary=summary,
    )
