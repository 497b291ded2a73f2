"""Which archives a plan names. Tenants share archives, so only these references tell whose one is."""

from collections.abc import Iterator

from skilltrial.model.cases import Case, PinnedSkill
from skilltrial.model.plan import Plan


def archives_of(plan: Plan) -> set[str]:
    """Their digests. Some, such as a build's context, are stored only if they are needed."""
    skills = filter(None, (plan.skill, plan.baseline, *plan.environment.companions))
    of_skills = (digest for skill in skills for digest in _of_skill(skill))
    of_cases = (digest for case in plan.cases for digest in _of_case(case))
    return set(filter(None, (*of_skills, *of_cases, plan.environment.files_digest)))


def _of_skill(skill: PinnedSkill) -> Iterator[str | None]:
    yield from (skill.digest, skill.shared_digest, skill.referenced_digest)
    for member in skill.members or ():
        yield from _of_skill(member)


def _of_case(case: Case) -> Iterator[str | None]:
    yield from (case.inputs_digest, case.skill_inputs_digest)
    yield from (part.digest for part in (case.grader, case.solution) if part)
    if case.container:
        yield case.container.build.context
