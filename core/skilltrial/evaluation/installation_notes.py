"""Says what each agent gets of a skill or a plugin, where that is not simply the folder."""

from collections import defaultdict
from collections.abc import Iterator

from skilltrial.model.agents import AGENT_FOLDER, SKILLS_FOLDER, descriptor_of, kind_name
from skilltrial.model.cases import Case, PinnedSkill, Plugin
from skilltrial.model.design import Design
from skilltrial.model.invocation import manual_skill, unknown_command
from skilltrial.suite.contents import Suite, some_of
from skilltrial.suite.skills import Skill


def installation_notes(suite: Suite, design: Design) -> Iterator[str]:
    subject = suite.skill.pinned
    for agent in dict.fromkeys(kind_name(agent.name) for agent in design.agents):
        descriptor = descriptor_of(agent)
        yield from _on_invocation(subject, suite.cases, agent)
        if subject.plugin and descriptor.loads_plugins:
            continue
        if subject.plugin and (lacking := _parts_not_taken(subject.plugin, agent)):
            yield f"{agent} loads no plugins, so it gets this one's skills but not its {', '.join(lacking)}"
        for skill in suite.skill.parts:
            yield from _on_references(skill, agent, [*suite.environment.companions, *subject.parts])


def _on_invocation(subject: PinnedSkill, cases: list[Case], agent: str) -> Iterator[str]:
    if skill := manual_skill(subject, agent):
        yield f"only a user may invoke {skill.name}, so its arm's prompts do, and its recall says nothing"
    elif manual := [part.name for part in subject.parts if agent in part.manual_in]:
        yield f"only a user may invoke {some_of(manual)}: begin a case's prompt with /NAME to do so"
    if unknown := {command for case in cases if (command := unknown_command(case, subject, agent))}:
        yield f"prompts begin with commands that {agent} does not have, in either arm: {some_of(unknown)}"


def _parts_not_taken(plugin: Plugin, agent: str) -> list[str]:
    transports = descriptor_of(agent).mcp_transports
    servers = [f"MCP server {server.name}" for server in plugin.mcp_servers if server.transport not in transports]
    return [*plugin.other_parts, *servers]


def _on_references(skill: Skill, agent: str, installed: list[PinnedSkill]) -> Iterator[str]:
    folders = tuple(f"{SKILLS_FOLDER}/{other.own_folder or other.name}/" for other in installed)
    outside = (name for name in skill.referenced_files.files if not name.startswith(folders))
    given = [name.removeprefix(f"{AGENT_FOLDER}/") for name in outside]
    if not descriptor_of(agent).runs_code:
        if given:
            yield f"{agent} is shown SKILL.md alone, and not what that refers to: {some_of(given)}"
        return
    if given:
        yield f"{skill.name} refers to files outside its folder, which only its arm gets: {some_of(given)}"
    by_reason = defaultdict(list)
    for path, reason in skill.references.withheld.items():
        by_reason[reason].append(path)
    for reason, paths in by_reason.items():
        yield f"{skill.name} refers to {some_of(paths)}, which is not given because it {reason}"
