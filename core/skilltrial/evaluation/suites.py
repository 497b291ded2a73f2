"""Gathers the results of tasks into a suite for each agent and model, and says which tasks are left out."""

from collections import defaultdict
from collections.abc import Sequence

from skilltrial.evaluation.outcomes import RESUMABLE, SkillOutcome
from skilltrial.model.phases import Reason
from skilltrial.scoring.results import Counts, Details, Result
from skilltrial.scoring.suite_lift import LeftOut, SuiteLift, measure_suite
from skilltrial.util.wording import counted

NAMES_GIVEN = 5
TaskOutcome = tuple[Result, Reason | None]


def suite_lifts(outcomes: Sequence[SkillOutcome], is_whole: bool = True) -> list[SuiteLift]:
    """A task with several results for one agent counts once, with the first. One task alone is no suite."""
    by_agent: dict[tuple[str, str | None], dict[str, TaskOutcome]] = defaultdict(dict)
    for outcome in outcomes:
        for result in outcome.results:
            if result.task:
                by_agent[result.agent, result.model].setdefault(result.task.id, (result, outcome.reason))
    # A source holds either tasks or skills, so what failed before it could say which it is belongs to the suite.
    has_skills = any(outcome.skill_results for outcome in outcomes)
    unread = [] if has_skills else [outcome for outcome in outcomes if not outcome.results]
    return [
        _suite(SuiteLift(agent=agent, model=model), list(tasks.values()), unread, is_whole)
        for (agent, model), tasks in sorted(by_agent.items(), key=lambda entry: (entry[0][0], entry[0][1] or ""))
        if len(tasks) + len(unread) > 1
    ]


def as_gated(suite: SuiteLift) -> Result:
    """The suite as one result, which gates hold to their limits as they do a skill's."""
    shared = {name: getattr(suite, name) for name in SuiteLift.model_fields if name in Result.model_fields}
    lost, details = Counts(with_=suite.lost_pairs), Details(to_settle=suite.to_settle)
    return Result(skill=f"the suite of {counted(suite.tasks, 'task')}", lost=lost, details=details, **shared)


def _suite(suite: SuiteLift, tasks: list[TaskOutcome], unread: list[SkillOutcome], is_whole: bool) -> SuiteLift:
    scored, left_out = [], defaultdict(list)
    for result, reason in tasks:
        assert result.task
        if result.task.score.with_ is not None and reason is not Reason.STOPPED:
            scored.append(result)
        else:
            left_out[reason or Reason.STOPPED].append(result.skill)
    for outcome in unread:
        left_out[outcome.reason or Reason.NOT_RUN].append(outcome.skill)
    reasons = {*left_out, *(reason for _, reason in tasks)}
    causes = [
        LeftOut(reason=reason, tasks=len(names), examples=sorted(names)[:NAMES_GIVEN])
        for reason, names in sorted(left_out.items())
    ]
    return measure_suite(suite.with_changes(left_out=causes), scored, is_whole and reasons.isdisjoint(RESUMABLE))
