"""Narrows a command's skills to the cases and the arm that it has chosen."""

from skilltrial.errors import InputError
from skilltrial.evaluation.catalog import SkillInput
from skilltrial.evaluation.partial_runs import cases_that_lost, narrowed, require_cases
from skilltrial.model.partial import Partial
from skilltrial.model.phases import Reason
from skilltrial.store import open_store
from skilltrial.util.batches import in_batches
from skilltrial_local.events import Note, OnEvent
from skilltrial_local.options import EvaluateOptions


async def chosen_parts(skills: list[SkillInput], options: EvaluateOptions, on_event: OnEvent) -> list[SkillInput]:
    """A skill without any of the chosen cases is left out. One that cannot be read stays, so that its error shows."""
    if not any(skill.plan and skill.plan.cases for skill in skills):
        return skills
    require_cases(skills, options.cases)
    lost = await _lost(skills, options) if options.failed else [set[str]() for _ in skills]
    partial, chosen = Partial(arm=options.arm, repeats_failures=options.failed), []
    for skill, own in zip(skills, lost, strict=True):
        if skill.problem and skill.problem.reason is Reason.INVALID_INPUT:
            chosen.append(skill)
        elif part := narrowed(skill, {*options.cases, *own} if options.cases or options.failed else None, partial):
            chosen.append(part)
    if not chosen:
        on_event(Note("No case is left that lost. A run without --failed measures the skill."))
    return chosen


async def _lost(skills: list[SkillInput], options: EvaluateOptions) -> list[set[str]]:
    store = await open_store(options.store, only_reads=True)

    async def lost_by(skill: SkillInput) -> set[str] | None:
        return await cases_that_lost(store, skill.plan) if skill.plan else None

    found = await in_batches(lost_by, skills)
    if all(cases is None for cases in found):
        raise InputError(f"--failed: {options.store} holds no run of these cases with this agent and model")
    return [cases or set() for cases in found]
