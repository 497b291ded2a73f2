"""Builds an evaluation's status from its run."""

from skilltrial.cluster.status import EvaluationStatus, SkillStatus, Summary, TrialCounts
from skilltrial.engine.run import Run
from skilltrial.model.phases import CapReached, Reason
from skilltrial.reports.figures import dollars, verdict_with_caveat
from skilltrial.reports.task_wording import conclusion
from skilltrial.scoring.results import Result, total_cost
from skilltrial.util.schema import fingerprint
from skilltrial_operator.reconciling.conditions import MAX_PROBLEMS, QUEUED, SUSPENDED, first_problems, in_phase

RESULTS_BYTES = 9000
AGENT_CHARACTERS = 200
CAP_REMEDIES = {
    "evaluation": "raise spec.budget.usd, or in a sweep its spec.template.budget.usd",
    "sweep": "raise spec.budget.usd of the SkillSweep",
    "namespace": "work resumes next {period}, or when an administrator raises namespaceBudgets",
}


def status_of_run(
    run: Run, results: list[Result], previous: EvaluationStatus, generation: int, store_url: str
) -> EvaluationStatus:
    plan, trials = run.plan, counts_of(run)
    cost, finished = total_cost(result.cost_usd for result in results), trials.graded + trials.lost
    is_unchanged = run.phase == "Complete" and trials.stored == trials.graded > 0
    verdicts = ", ".join(map(verdict_with_caveat, results))
    status = EvaluationStatus(
        run=previous.run,
        observed=previous.observed,
        carried_usd=previous.carried_usd,
        skill=SkillStatus(name=plan.skill.name, digest=plan.skill.digest, commit=plan.commit),
        trials=trials,
        results=_bounded(results),
        cost_usd=cost,
        problems=first_problems(plan.problems, "the stored plan"),
        unchanged=is_unchanged,
        store=f"{store_url}/{run.ref.home}",
        trial_store=f"{store_url}/{run.ref.trials.folder}",
        summary=Summary(
            progress="unchanged" if is_unchanged else f"{finished}/{run.progress.planned}",
            lift=", ".join(str(result.lift) for result in results),
            verdict=verdicts + (" (synthetic)" if plan.design.synthetic else ""),
            cost=dollars(cost),
        ),
    )
    pinned = f"skill {plan.skill.name} is pinned at {plan.commit or plan.skill.digest}"
    return in_phase(status, previous, generation, run.phase, *_cause(run, status), pinned)


def counts_of(run: Run) -> TrialCounts:
    progress = run.progress
    return TrialCounts(
        queued=progress.planned - progress.graded - progress.lost - run.scope.running - run.scope.judging,
        running=run.scope.running,
        waiting=min(len(run.waiting), run.scope.running),
        judging=run.scope.judging,
        graded=progress.graded,
        stored=progress.graded - sum(tally.spending.own_grades for tally in progress.tallies.values()),
        lost=progress.lost,
    )


def _bounded(results: list[Result]) -> list[Result]:
    """A status does not grow with the number of cases, and hardly with the agents. The stored results are whole."""
    results = [_shortened(result) for result in results]
    dispensable: list[dict[str, object]] = [{"details": None}, {"problems": []}]
    for dropped in dispensable:
        if sum(len(result.model_dump_json(exclude_none=True)) for result in results) > RESULTS_BYTES:
            results = [result.with_changes(**dropped) for result in results]
    return results


def _shortened(result: Result) -> Result:
    agent, details = result.agent, result.details
    if len(agent) > AGENT_CHARACTERS:
        agent = f"{agent[: AGENT_CHARACTERS - 12]}... {fingerprint(agent)[:8]}"
    if details:
        lists = {"always_pass": details.always_pass, "always_fail": details.always_fail}
        details = details.with_changes(**{k: [case[:100] for case in v[:MAX_PROBLEMS]] for k, v in lists.items()})
    suspects = [suspect.with_changes(case=suspect.case[:100]) for suspect in result.suspect_cases[:MAX_PROBLEMS]]
    return result.with_changes(agent=agent, details=details, suspect_cases=suspects)


def _cause(run: Run, status: EvaluationStatus) -> tuple[str, str | None]:
    match run.phase:
        case "Failed":
            assert run.failure
            return Reason.SWEEP_STOPPED if run.is_stopped_by_others else run.failure.reason, str(run.failure)
        case "Complete":
            verdicts = (f"{result.agent[:40]}: {conclusion(result)}" for result in status.results)
            return "Unchanged" if status.unchanged else "Measured", "; ".join(verdicts)
        case "Capped":
            assert run.cap_reached
            return Reason.CAPPED, _at_cap(run.cap_reached, status.cost_usd)
        case "Suspended":
            return "Suspended", SUSPENDED
        case "Pending":
            return "Queued", QUEUED
        case _:
            return "Running", next(iter(run.waiting.values()), None)


def _at_cap(cap: CapReached, cost_usd: float | None) -> str:
    charged = f"with ${cap.charged_usd:,.4f} charged"
    if cap.level == "evaluation" and (held := round(cap.charged_usd - (cost_usd or 0), 4)) > 0:
        charged += f", of which ${held:,.4f} is held for calls that never settled"
    remedy = CAP_REMEDIES[cap.level].format(period=cap.period)
    return f"the {cap.level}'s cap of ${cap.usd:g} buys no more, {charged}; {remedy}"
