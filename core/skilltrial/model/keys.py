"""The key functions, version 2. A key holds whatever can change an outcome, and nothing else.

Each fact is named here, so a new field of a model changes no key until it is added below. An empty fact is left out,
so a new fact changes only the keys that it applies to. tests/fast/test_keys.py pins the values.
"""

import hashlib
import json
import re
from collections.abc import Mapping

from pydantic_core import to_jsonable_python

from skilltrial.model.agents import USER_VERSION, descriptor_of
from skilltrial.model.cases import MANIFEST, Case, Check, Environment, PinnedSkill
from skilltrial.model.containers import Container
from skilltrial.model.design import Design
from skilltrial.model.invocation import Messages
from skilltrial.model.models import Model
from skilltrial.model.packages import Installation
from skilltrial.model.specs import Agent

VERSION = 2
CREDENTIAL = re.compile(r"(key|key_id|secret|token|password|credentials|authorization)$", re.IGNORECASE)
VARIABLE_HASH_ROUNDS = 50_000

Facts = Mapping[str, object]
_canonical = json.JSONEncoder(sort_keys=True, separators=(",", ":")).encode


def key_of(facts: Facts) -> str:
    present = {name: fact for name, fact in facts.items() if fact}
    return hashlib.sha256(_canonical([VERSION, present]).encode()).hexdigest()[:20]


def model_identity(model: Model, server: str | None = None) -> str:
    """`server` is where the environment sends the model's calls, if it redirects them."""
    facts = {
        "server": model.base_url or server,
        "protocols": sorted(model.protocols) if model.base_url else None,
        "max output tokens": model.max_output_tokens,
        "params": model.request_settings,
        "headers": _without_credentials({name.lower(): value for name, value in model.headers.items()}),
        "litellm": _without_credentials(model.litellm),
        "synthetic": model.synthetic,
    }
    return f"{model.model}@{key_of(facts)}"


def variable_digest(name: str, value: str) -> str:
    """A slow hash, because the value may be a password and the digest is stored."""
    secret = value.encode(errors="surrogateescape")
    return hashlib.pbkdf2_hmac("sha256", secret, name.encode(), VARIABLE_HASH_ROUNDS).hex()[:12]


def agent_facts(design: Design, agent: Agent) -> Facts:
    """What an agent runs with, whatever the skill. The names are shown to users when a fact has changed."""
    return {
        "the agent": agent.name,
        "the agent's version": design.agent_version(agent),
        "the agent's program": design.programs.get(agent.name),
        "the model's server or settings": design.models.get(agent.model or ""),
        "the token limit": design.limits.tokens if agent.model else None,
        "the allowed hosts": design.hosts_of(agent),
        **(design.conditions if descriptor_of(agent.name).runs_code else {}),
    }


def environment_facts(environment: Environment, agent: Agent) -> Facts:
    """What the skill asks both arms to be given."""
    skills = sorted(environment.companions, key=lambda skill: skill.name)
    companions: dict[str, object] = {
        "the companion skills": [[skill.name, skill.digest, *installation_facts(skill, agent)] for skill in skills]
    }
    if not descriptor_of(agent.name).runs_code:
        return companions
    return companions | {
        "the set-up commands": environment.setup,
        "the skill's variables": _variables(environment),
        "the MCP servers": sorted([s.name, s.transport, s.command, s.url or ""] for s in environment.mcp_servers),
        "the files of evals/environment": environment.files_digest,
        "the working folder": environment.workdir,
        "the installed packages": _packages(environment.packages),
    }


def installation_facts(skill: PinnedSkill | None, agent: Agent) -> list[object]:
    """What an agent is given of a skill that its digest does not tell. Format 1 gave none of this."""
    runs_code, facts = descriptor_of(agent.name).runs_code, list[object]()
    for part in skill.parts if skill else ():
        outside = [part.referenced_digest, part.uses_plugin_root] if runs_code else []
        if part.manifest_name != MANIFEST or any(outside):
            facts.append([part.name, part.manifest_name, *outside])
    return facts


def message_facts(case: Case, messages: Messages) -> Facts:
    """Where an arm is not sent the case's own words."""
    prompt, *turns = messages.texts
    return {
        "prompt": prompt != case.prompt and prompt,
        "turns": turns != case.turns and turns,
        "invokes": messages.invokes,
    }


def task_facts(case: Case, agent: Agent) -> Facts:
    """What an agent is asked. A case's id is only a label, so renaming or moving a case repeats nothing."""
    facts: dict[str, object] = {"prompt": case.prompt, "files": case.inputs_digest, "time limit": case.timeout_seconds}
    descriptor = descriptor_of(agent.name)
    if descriptor.runs_code:
        facts |= {"working folder": case.workdir, "grader": case.grader is not None}
        facts |= {"container": _container(case.container)}
    elif case.tools:
        facts |= {"tools": to_jsonable_python([case.tools, case.tool_choice])}
    if descriptor.runs_solution and (solution := case.solution):
        facts |= {"solution": [solution.digest, solution.folder, solution.variables]}
    if descriptor.grades_itself:  # An adapter is sent the whole case.
        facts |= {"id": [case.id, case.bucket], "checks": [case.reference, *map(_check, case.checks)]}
    return facts


def conversation_facts(case: Case, design: Design) -> Facts:
    """What the agent is told after the prompt, and by whom."""
    user = case.user and [case.user.goal, case.user.facts, case.user.persona, case.user.max_turns]
    return {"turns": case.turns, "user": user and [*user, *design.users.values(), USER_VERSION]}


def arm_key(cell_id: str, installed: PinnedSkill | None, sample: int, is_reused: bool, own: Facts) -> str:
    """The start of a trial's id. Comparisons that install the same skill in an arm share that arm's trials.

    `own` is whatever else this arm alone is given.
    """
    skill = [installed.name, installed.digest] if installed else None
    return key_of({"cell": cell_id, "installed": skill, "sample": sample, "reused": is_reused, **own})


def reward_key(case: Case, design: Design, environment: Environment) -> str | None:
    """The key of what the skill's own grader does, if the case has one."""
    if (grader := case.grader) is None:
        return None
    facts = {
        "tests": grader.digest,
        "script": grader.script,
        "entry": to_jsonable_python(grader.entry),
        "time limit": grader.timeout_seconds,
        "hosts": design.grader_hosts,
        "variables": _variables(environment),
        "conditions": design.conditions if design.grader_conditions is None else design.grader_conditions,
        "container": case.container and [_container(case.container), case.container.grader_variables],
        "packages": _packages(design.grader_packages or environment.packages),
    }
    return key_of(facts)


def grader_key(case: Case, design: Design, needs_judge: bool, reward: str | None) -> str:
    facts: dict[str, object] = {"checks": list(map(_check, case.checks)), "reward": reward}
    if needs_judge:
        facts |= {"reference": case.reference, "judges": sorted(design.judges.values())}
    return key_of(facts | {"version": design.judge_version})


def _check(check: Check) -> list[object]:
    rule = check.tool
    tool = [rule.name, rule.least, rule.most, rule.argument, rule.equals, rule.pattern] if rule else None
    facts = [check.text, check.kind, check.value, check.file, tool, check.negated, check.weight, bool(check.usage)]
    return [*facts, "passes untouched"] if check.passes_untouched else [*facts]


def _container(container: Container | None) -> list[object] | None:
    return [container.image_id, container.as_root, container.variables, container.mebibytes] if container else None


def _packages(installation: Installation | None) -> list[str] | None:
    return [installation.id, *installation.versions] if installation else None


def _variables(environment: Environment) -> list[tuple[str, str]]:
    """Their order matters only where one refers to another."""
    variables = environment.variables
    refer = any(f"${{{name}}}" in value for name in variables for own, value in variables.items() if own != name)
    return list(variables.items()) if refer else sorted(variables.items())


def _without_credentials(settings: Mapping[str, object]) -> dict[str, object]:
    return {
        name: _without_credentials(value) if isinstance(value, dict) else value
        for name, value in settings.items()
        if not CREDENTIAL.search(name)
    }
