"""A skill's entry in a report, without its trials. The operator makes these, so this needs none of the scanners."""

from skilltrial.evaluation.results import RunResults
from skilltrial.evaluation.summary import SkillOutcome
from skilltrial.model.phases import Reason
from skilltrial.reports.advice import notices_of
from skilltrial.reports.model import Evaluated, Frozen


def unmeasured(outcome: SkillOutcome) -> Evaluated:
    assert outcome.problem
    phase = "Unfinished" if outcome.reason is Reason.UNFINISHED else "Failed"
    message, results = outcome.problem.message, list(outcome.results)
    return Evaluated(skill=outcome.skill, phase=phase, reason=outcome.reason, message=message, results=results)


def without_trials(url: str, run: RunResults) -> Evaluated:
    plan, problem = run.ref.plan, run.problem
    return Evaluated(
        skill=plan.skill.name,
        run=run.ref.id,
        phase=run.phase,
        reason=problem and problem.reason,
        message=problem and problem.message,
        cap=run.cap,
        notices=notices_of(url, run),
        store=f"{url.rstrip('/')}/{run.ref.home}",
        frozen=Frozen(
            skill_digest=plan.skill.digest,
            commit=plan.commit,
            origin=plan.origin,
            place=plan.place,
            plan_digest=plan.digest,
            planned_at=plan.made_at,
            attempts=max(plan.sampling(agent).attempts for agent in run.agents),
            design=plan.design,
        ),
        not_tested=[*plan.problems, *(f"the record {key} is damaged; `run` redoes it" for key in run.damaged)],
        results=run.results,
    )
