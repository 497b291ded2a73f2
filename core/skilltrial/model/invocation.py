"""What each arm's agent is sent of a case's messages. A skill is called as that agent's users would call it."""

import re
from typing import NamedTuple

from skilltrial.model.agents import descriptor_of, kind_name
from skilltrial.model.baseline_prompt import baseline_prompt, baseline_turns
from skilltrial.model.cases import Case, PinnedSkill

PLUGIN_PREFIX = r"(?<![\w/.])/[\w.-]+:"


class Messages(NamedTuple):
    texts: list[str]  # These are the prompt and the follow-up turns.
    invokes: bool = False  # One that begins with a skill's /name calls that skill, whichever the agent.


def messages_with(case: Case, skill: PinnedSkill, agent: str) -> Messages:
    descriptor = descriptor_of(agent)
    if descriptor.invocation_sign is None:
        return Messages(case.written_messages)
    return _calling(case, _as_installed(case, skill, skill, agent), skill, agent)


def messages_without(case: Case, skill: PinnedSkill, installed: PinnedSkill | None, agent: str) -> Messages:
    """`installed` is the older version that the arm holds, if any."""
    plain = _as_installed(case, skill, installed, agent)
    prompt, turns = baseline_prompt(plain, skill, installed), baseline_turns(plain, skill, installed)
    if installed is None or descriptor_of(agent).invocation_sign is None:
        return Messages([prompt or plain.prompt, *(turns or plain.turns)])
    return _calling(
        case, plain.with_changes(prompt=prompt or plain.prompt, turns=turns or plain.turns), installed, agent
    )


def manual_skill(subject: PinnedSkill, agent: str) -> PinnedSkill | None:
    """The skill, if only a user may invoke it. Among several, nothing tells which one a case is for."""
    only = subject.parts[0] if len(subject.parts) == 1 else None
    return only if only and kind_name(agent) in only.manual_in else None


def unknown_command(case: Case, subject: PinnedSkill, agent: str) -> str | None:
    """The `/plugin:name` that the prompt begins with, if the agent has nothing of that name."""
    found = re.match(rf"{PLUGIN_PREFIX}([\w:-]*\w)", case.prompt)
    names = subject.names if descriptor_of(agent).loads_plugins else [part.name for part in subject.parts]
    return found[0] if found and found[1] not in names else None


def _as_installed(case: Case, skill: PinnedSkill, installed: PinnedSkill | None, agent: str) -> Case:
    """Only an agent that has the plugin itself knows its skills as /plugin:name."""
    has_plugin = installed and installed.plugin and descriptor_of(agent).loads_plugins
    if has_plugin or ":" not in "".join(case.written_messages):
        return case
    command = re.compile(rf"{PLUGIN_PREFIX}(?=(?:{'|'.join(map(re.escape, skill.names))})(?![\w-]|:\w))")
    prompt, *turns = texts = [command.sub("/", text) for text in case.written_messages]
    return case if texts == case.written_messages else case.with_changes(prompt=prompt, turns=turns)


def _calling(written: Case, case: Case, installed: PinnedSkill, agent: str) -> Messages:
    descriptor, texts, manual = descriptor_of(agent), case.written_messages, manual_skill(installed, agent)
    had_prefix = any(re.match(PLUGIN_PREFIX, text) for text in written.written_messages)
    if not (manual or had_prefix):
        return Messages(texts)
    names = "|".join(re.escape(part.name) for part in installed.parts)
    call = re.compile(rf"\A\s*[/$](?:[\w.-]+:)?({names})(?![\w-]|:\w)")
    # A case on which the skill must stay unused is left as it is, because no user would call the skill there.
    if manual and not case.negative and not any(map(call.match, texts)):
        texts = [f"/{manual.name} {texts[0]}", *texts[1:]]
    if not (names and any(map(call.match, texts))):
        return Messages(texts)
    prefix = f"{installed.name}:" if installed.plugin and descriptor.loads_plugins else ""
    return Messages([call.sub(rf"{descriptor.invocation_sign}{prefix}\1", text) for text in texts], invokes=True)
