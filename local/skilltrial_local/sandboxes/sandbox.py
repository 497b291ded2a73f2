"""Sandboxes on one machine: bubblewrap or a container for agents that run code, and this process for `chat`."""

import asyncio
import contextlib
import functools
import itertools
import os
import signal
import tempfile
from collections.abc import AsyncIterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from aiohttp import web

from skilltrial.evaluation.starting import RunRequest
from skilltrial.model.agents import CLI_PACKAGES
from skilltrial.model.plan import Plan
from skilltrial.model.records import AgentOutput, Fault
from skilltrial.ports import Launch, SandboxExit
from skilltrial.util.threads import in_thread
from skilltrial_gateway.sandbox_api import SandboxApi
from skilltrial_gateway.service import GatewayService
from skilltrial_local.events import OnEvent
from skilltrial_local.options import EngineOptions
from skilltrial_local.sandboxes import settings
from skilltrial_local.sandboxes.agent_programs import Program
from skilltrial_local.sandboxes.bubblewrap import Bubblewrap, end_sandbox, system_folders
from skilltrial_local.sandboxes.choice import uses_containers
from skilltrial_local.sandboxes.masks import Masks
from skilltrial_local.sandboxes.spares import Spares
from skilltrial_runner import workspace
from skilltrial_runner.agents import chat
from skilltrial_runner.trial import AgentFailure, TrialContext, message_of

if TYPE_CHECKING:
    from skilltrial_local.sandboxes.containers.sandbox import ContainerSandbox

_unpacked = functools.lru_cache(maxsize=2)(workspace.unpack)  # a skill's trials mostly follow each other, in two arms


class LocalSandbox:
    placement: str | None = None

    def __init__(self, gateway: GatewayService) -> None:
        self._gateway = gateway
        self._bubblewrap: Bubblewrap | None = None
        self._containers: ContainerSandbox | None = None
        self._server = web.AppRunner(SandboxApi(gateway).application(), access_log=None, shutdown_timeout=0.1)
        self._variables: dict[str, str] = {}
        self._processes: dict[str, asyncio.subprocess.Process] = {}
        self._spares, self._wants_spares = Spares({}), False

    @contextlib.asynccontextmanager
    async def for_code(
        self, options: EngineOptions, plans: Sequence[Plan], programs: Mapping[str, Program], on_event: OnEvent
    ) -> AsyncIterator[None]:
        """Serves the gateway to sandboxes of the kind that the options call for. Raises Blocked if there is none."""
        self._variables = settings.variables_from(options) | {"SKILLTRIAL_MEMORY": str(options.memory)}
        self._gateway.secrets.pass_to_sandboxes(self._variables)
        await self._server.setup()
        async with contextlib.AsyncExitStack() as stack:
            stack.push_async_callback(self._server.cleanup)
            if uses_containers(options) or any(plan.containers for plan in plans):
                from skilltrial_local.sandboxes.containers.sandbox import ContainerSandbox

                self._containers = await stack.enter_async_context(ContainerSandbox.opened(options, on_event))
                agents = {a.name for plan in plans if not plan.is_regrade for a in plan.design.agents}
                await self._containers.prepare(options, plans, sorted(agents.intersection(CLI_PACKAGES)))
            if not uses_containers(options) and any(plan.uses_default_sandbox for plan in plans):
                scratch = tempfile.TemporaryDirectory(prefix="skilltrial-", dir="/tmp")  # A socket's path is short.
                await self._prepare_bubblewrap(Path(stack.enter_context(scratch)), options, programs)
                stack.push_async_callback(self._spares.trim, 0)
            yield

    def pinned(self, request: RunRequest) -> RunRequest:
        """The request with the id of its container's image, which is known only once that has been pulled."""
        if not (self._containers and self._containers.base_id and request.plan.uses_default_sandbox):
            return request
        from skilltrial_local.sandboxes.containers.sandbox import in_containers

        return in_containers(request, self._containers.base_id)

    async def _prepare_bubblewrap(self, scratch: Path, options: EngineOptions, programs: Mapping[str, Program]) -> None:
        await web.UnixSite(self._server, f"{scratch}/gateway", backlog=4096).start()
        image, mounts = settings.image_folder(options), settings.mounts_from(options)
        masks = await in_thread(Masks, options)
        in_system = await in_thread(masks.in_system, system_folders(image))
        self._bubblewrap = Bubblewrap(scratch, image, mounts, await in_thread(masks.in_mounts), in_system)
        self._gateway.secrets.show_to_sandboxes(masks.mounts_show)
        for program in programs.values():
            self._bubblewrap.add_agent(program)
        self._spares = Spares(self._variables | self._bubblewrap.environment | {"SKILLTRIAL_TOKEN": ""})

    async def run(self, launch: Launch) -> SandboxExit:
        if launch.job.agent == "chat":
            return await self._chat(launch)
        if self._containers and (launch.job.image or not self._bubblewrap):
            assert self._server.server
            return await self._containers.run(launch, self._variables, self._server.server)
        assert self._bubblewrap, "code runs only within for_code"
        command = self._bubblewrap.command(launch.job)
        process = self._processes[launch.key] = await self._spares.take(command, launch.token)
        if self._wants_spares:
            await self._spares.refill(command)
        assert process.stderr
        errors = b""
        # The gateway ends a trial that outlives its deadline: only it knows how long the trial's calls have waited.
        while chunk := await process.stderr.read(2**16):
            errors = (errors + chunk)[-500:]
        code = await process.wait()
        message = f"the sandbox ended with exit code {code}: {errors.decode(errors='replace').strip()}"
        if code in (os.EX_TEMPFAIL, 128 + signal.SIGKILL) or code < 0:  # no signal from inside reaches the runner
            return SandboxExit(message=message, fault=Fault(phase="agent", reason="SandboxLost", message=message))
        return SandboxExit(message=message)

    async def remove(self, key: str) -> None:
        if self._containers:
            await self._containers.remove(key)
        if process := self._processes.pop(key, None):
            await end_sandbox(process)
            # A run whose trials all start at once would use none. A mask is lost if an editor replaces its file.
            self._wants_spares = self._bubblewrap is not None and not self._bubblewrap.masks_mounted_files

    async def _chat(self, launch: Launch) -> SandboxExit:
        gateway, session = self._gateway, self._gateway.session(launch.token)
        assert session, "the engine has just opened it"
        archives = [(archive.folder, await gateway.archive(archive.digest)) for archive in launch.job.given_archives]
        trial = TrialContext(launch.job.model_dump(), lambda: session.seconds_credited)
        trial.files = _unpacked(tuple(archives))
        gateway.start(session)

        async def converse() -> None:
            for number in itertools.count(1):
                chat.take(trial, message_of(*await gateway.complete(launch.token, chat.request(trial))))
                if not (session.user_turns and (message := await session.user_turns.after(number, trial.answer))):
                    return
                trial.hear(message)

        call = asyncio.ensure_future(converse())
        try:
            try:
                while not call.done():
                    await asyncio.wait([call], timeout=trial.seconds_left())
                call.result()
            except AgentFailure as failure:
                trial.failure = failure
            await gateway.conclude(session, AgentOutput.model_validate_json(trial.report([])))
        finally:
            call.cancel()
        return SandboxExit(message="done")
