"""The `doctor` command. What was asked for by name must work; anything else that is missing is only noted."""

import asyncio
import importlib.util
import sys
import tempfile
import uuid
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

from skilltrial.errors import Blocked, InputError, Unavailable
from skilltrial.model.agents import CLI_PACKAGES, descriptor_of
from skilltrial.store import open_store
from skilltrial_cli.cluster.diagnosing import examine_records, examine_release
from skilltrial_cli.exit_codes import EXIT_FAILED_CHECK
from skilltrial_cli.output import terminal
from skilltrial_cli.output.json_output import print_json
from skilltrial_local.defaults import EMBEDDED
from skilltrial_local.diagnosing import Diagnosis, diagnose
from skilltrial_local.events import Event, Note
from skilltrial_local.models import agent_models_and_judges, models_from
from skilltrial_local.options import AgentOptions, ModelOptions, SandboxOptions, StoreOptions
from skilltrial_local.planning import agents_from
from skilltrial_local.sandboxes import agent_programs
from skilltrial_local.sandboxes.bubblewrap import Bubblewrap
from skilltrial_local.sandboxes.choice import uses_containers


class DoctorOptions(AgentOptions, ModelOptions, SandboxOptions, StoreOptions):
    NOT_FROM_PROJECT = frozenset(SandboxOptions.model_fields) - {"sandbox", "project"}
    as_json: bool
    install: tuple[str, ...]
    context: str | None
    namespace: str | None = None


def doctor_command(**given: Any) -> int:
    options = DoctorOptions.of(**given)
    if not uses_containers(options):
        for agent in options.install:
            agent_programs.install(agent)
    findings = []
    for finding in _findings(options):
        findings.append(finding)
        if not options.as_json:
            print(f"{finding.status:<5} {finding.name:<12} {terminal.one_line(finding.message)}", flush=True)
    if options.as_json:
        print_json({"checks": [finding._asdict() for finding in findings]})
    return EXIT_FAILED_CHECK if any(finding.status == "fail" for finding in findings) else 0


def _findings(options: DoctorOptions) -> Iterator[Diagnosis]:
    agent_models, judges = agent_models_and_judges(options)
    agents, models = agents_from(options.agents, agent_models), models_from(options, agent_models, judges)
    needs_sandbox = any(descriptor_of(agent.name).runs_code for agent in agents)
    yield _examine("sandbox", partial(_sandbox, options), required=needs_sandbox or options.sandbox is not None)
    for agent in CLI_PACKAGES:
        is_named = agent in (*options.agents, *options.install)
        yield _examine(agent, partial(_agent, options, agent, is_named), required=is_named)
    for name, model in models.items():
        its_agents = [agent.name for agent in agents if agent.model == name]
        if name == EMBEDDED:
            yield _examine("model", partial(_embedded, its_agents), required=True)
        else:
            yield from asyncio.run(diagnose(name, model, its_agents, name in judges))
    yield _examine("store", lambda: asyncio.run(_store(options.store)), required=True)
    cluster = options.context, options.namespace
    yield (release := _examine("cluster", partial(examine_release, *cluster), required=any(cluster)))
    if release.status == "ok":
        yield _examine("records", partial(examine_records, *cluster), required=False)


def _examine(name: str, check: Callable[[], str], required: bool) -> Diagnosis:
    try:
        return Diagnosis(name, "ok", check())
    except (Blocked, InputError, Unavailable) as error:
        return Diagnosis(name, "fail" if required else "warn", str(error))


def _sandbox(options: DoctorOptions) -> str:
    if uses_containers(options):
        return f"{asyncio.run(_try_container(options, None))} makes containers"
    with tempfile.TemporaryDirectory() as scratch:
        Bubblewrap(Path(scratch))
    return "bubblewrap makes sandboxes"


async def _try_container(options: DoctorOptions, agent: str | None) -> str:
    """Gives the engine's name and version."""
    from skilltrial_local.sandboxes.containers.sandbox import ContainerSandbox

    async with ContainerSandbox.opened(options, _show_progress) as sandbox:
        await sandbox.examine(agent)
        return f"{sandbox.engine.name} {sandbox.engine.version}"


def _show_progress(event: Event) -> None:
    if isinstance(event, Note):
        print(terminal.one_line(event.message), file=sys.stderr, flush=True)


def _agent(options: DoctorOptions, name: str, is_named: bool) -> str:
    if uses_containers(options):
        if is_named:
            asyncio.run(_try_container(options, name))
        return f"version {CLI_PACKAGES[name].version}, in an image{'' if is_named else ' that is made on first use'}"
    program = agent_programs.locate(name)
    return program.difference or f"version {program.version}, as pinned"


def _embedded(agents: list[str]) -> str:
    if any(descriptor_of(agent).offers_tools for agent in agents):
        raise Blocked("the embedded model cannot use tools: use --agent chat, or name a --model")
    if importlib.util.find_spec("xllamacpp") is None:
        raise Blocked(
            "the embedded model is not installed: pip install '.[embedded]' in the checkout, or name a --model"
        )
    return "the embedded model is installed, and is fetched on first use"


async def _store(location: str) -> str:
    try:
        if "://" in location:
            await open_store(location)  # which tries a conditional write
        else:
            folder = Path(location).expanduser().absolute()
            with tempfile.TemporaryDirectory(dir=next(p for p in (folder, *folder.parents) if p.exists())) as beside:
                await (await open_store(beside)).create(uuid.uuid4().hex, b"")
    except (Blocked, Unavailable, OSError) as error:
        raise Blocked(f"{error}; check the place and your rights to it, or name another --store") from error
    return f"{location} takes records"
