"""Names what has changed since a skill's last run, and so why its trials are run or graded again."""

import tarfile
from collections.abc import Iterator, Mapping

from skilltrial.model import keys
from skilltrial.model.cells import question_of
from skilltrial.model.invocation import manual_skill
from skilltrial.model.plan import Plan
from skilltrial.model.specs import Agent
from skilltrial.ports import Store
from skilltrial.store import layout
from skilltrial.suite.files import Tree
from skilltrial.util.wording import first_of

NAMES_SHOWN = 8


async def changes_between(store: Store, old: Plan, new: Plan) -> list[str]:
    changes = await _changed_files(store, old.skill.digest, new.skill.digest, "the skill")
    if old.baseline != new.baseline:
        changes.append("the comparison arm")
    old_cases = {case.id: case for case in old.cases}
    for case in new.cases:
        if (before := old_cases.get(case.id)) and before.inputs_digest != case.inputs_digest:
            files = await _changed_files(
                store, before.inputs_digest, case.inputs_digest, f"the files of case {case.id!r}"
            )
            changes += [name for name in files if name.startswith("input/")] or files  # Each input is there twice.
    for agent in (agent for agent in new.design.agents if agent in old.design.agents):
        changes += _changed_facts(old, new, agent)
    return list(dict.fromkeys(changes))


def describe(changes: list[str]) -> str:
    return f"changed since the last run: {first_of(changes, NAMES_SHOWN)}"


def _changed_facts(old: Plan, new: Plan, agent: Agent) -> Iterator[str]:
    if old.design.agent_version(agent) != new.design.agent_version(agent):
        yield "the agent's version"
    if old.key_version == new.key_version:  # Format 1 named models and conditions differently.
        yield from _differing(keys.agent_facts(old.design, agent), keys.agent_facts(new.design, agent))
        if sorted(old.design.judges.values()) != sorted(new.design.judges.values()):
            yield "the judge"
    yield from _differing(
        keys.environment_facts(old.environment, agent), keys.environment_facts(new.environment, agent)
    )
    if old.design.grader_hosts != new.design.grader_hosts and any(case.grader for case in new.cases):
        yield "the graders' hosts"
    if old.design.judge_version != new.design.judge_version:
        yield "the judge's version"
    if keys.installation_facts(old.skill, agent) != keys.installation_facts(new.skill, agent):
        yield "the files that the skill refers to, or the spelling of SKILL.md"
    if manual_skill(new.skill, agent.name) and not manual_skill(old.skill, agent.name):
        yield "how the skill is invoked"
    old_cases = {case.id: case for case in old.cases}
    for case in new.cases:
        if (before := old_cases.get(case.id)) is None:
            yield f"case {case.id!r} (new)"
            continue
        facts = _differing(keys.task_facts(before, agent), keys.task_facts(case, agent))
        facts += _differing(keys.conversation_facts(before, old.design), keys.conversation_facts(case, new.design))
        yield from (f"the {fact} of case {case.id!r}" for fact in facts if fact != "files")
        if (before.checks, before.reference, before.grader) != (case.checks, case.reference, case.grader):
            is_edited = question_of(before) != question_of(case)
            yield f"the checks of case {case.id!r}" if is_edited else "the classes of checks"


def _differing(old: Mapping[str, object], new: Mapping[str, object]) -> list[str]:
    return [name for name in {**old, **new} if (old.get(name) or None) != (new.get(name) or None)]


async def _changed_files(store: Store, old_digest: str | None, new_digest: str | None, whole: str) -> list[str]:
    """`whole` stands in for their names if an archive cannot be read."""
    if old_digest == new_digest:
        return []
    old, new = await _listing(store, old_digest), await _listing(store, new_digest)
    if old is None or new is None:
        return [whole]
    names = sorted(_differing(old, new))
    return [name + (" (new)" if name not in old else " (removed)" if name not in new else "") for name in names]


async def _listing(store: Store, digest: str | None) -> dict[str, object] | None:
    if digest is None:
        return {}
    data = await store.read(layout.archive_key(digest)) or b""
    try:
        return dict(Tree.of_archive(data).files)
    except tarfile.TarError:
        return None
