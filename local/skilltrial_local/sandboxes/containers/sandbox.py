"""One container for each trial. Its stdin and stdout are its only link to the gateway."""

import asyncio
import contextlib
import json
import socket
from collections.abc import AsyncIterator, Callable, Collection, Mapping, Sequence
from dataclasses import replace

from skilltrial.errors import Blocked, InputError
from skilltrial.evaluation.starting import RunRequest
from skilltrial.model.agents import kind_name
from skilltrial.model.containers import IMAGE_WORKDIR
from skilltrial.model.plan import Plan
from skilltrial.model.records import Fault
from skilltrial.ports import HOME, Job, Launch, SandboxExit
from skilltrial.util.threads import in_thread
from skilltrial_local.events import OnEvent, ignore
from skilltrial_local.options import EngineOptions, SandboxOptions
from skilltrial_local.sandboxes.choice import image_name, uses_containers
from skilltrial_local.sandboxes.containers import recipes
from skilltrial_local.sandboxes.containers.building import Builder, Image
from skilltrial_local.sandboxes.containers.engine import ENGINE_ERRORS, Container, cause_of, find_engine, output_of
from skilltrial_local.sandboxes.containers.images import TrialImages
from skilltrial_local.sandboxes.containers.reaper import reaping
from skilltrial_local.sandboxes.containers.spec import Confinement
from skilltrial_local.sandboxes.masks import Masks
from skilltrial_runner.container import LAST_WORDS
from skilltrial_runner.tunnel import BrokenTunnel, Tunnel

USUAL_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
Server = Callable[[], asyncio.Protocol]  # It gives the handler of one connection to the gateway.


def in_containers(request: RunRequest, image_id: str) -> RunRequest:
    """The request, with what its trials run in. The first release had no containers, so none of its trials will do."""
    design, image = request.plan.design, {"the container's image": image_id}
    sandbox = design.sandbox.replace("local", "container")
    if design.grader_conditions is None:
        design = design.with_changes(sandbox=sandbox, conditions=design.conditions | image)
    else:  # A regrade changes only where the skill's grader runs.
        design = design.with_changes(grader_conditions=design.grader_conditions | image)
    design_v1 = request.design_v1 and request.design_v1.with_changes(sandbox=sandbox)
    return replace(request, plan=request.plan.with_changes(design=design), design_v1=design_v1)


async def present_image_id(options: SandboxOptions) -> str:
    """For a forecast, which pulls nothing. Without the image, none of the stored trials counts."""
    with contextlib.suppress(Blocked):
        async with (await find_engine()).client() as client:
            if image := await Builder(client, ignore).find(image_name(options) or recipes.DEFAULT_IMAGE):
                return image.id
    return "unknown"


class ContainerSandbox:
    def __init__(self, builder: Builder, confinement: Confinement, options: SandboxOptions) -> None:
        self.engine, self._options = confinement.engine, options
        self._builder, self._confinement, self._maker = builder, confinement, TrialImages(builder, confinement)
        self.base_id: str | None = None  # This is the image of the cases that bring none.
        # They are filed by the case's own image, and by the agent whose CLI they have.
        self._images: dict[tuple[str | None, str | None], Image] = {}
        self._containers: dict[str, Container] = {}

    @classmethod
    @contextlib.asynccontextmanager
    async def opened(cls, options: SandboxOptions, on_event: OnEvent) -> AsyncIterator["ContainerSandbox"]:
        engine = await find_engine()
        _refuse_host_files(options)
        async with engine.client() as client:
            with reaping(engine.address) as owner:
                sandbox = cls(Builder(client, on_event), Confinement(engine, owner, options.memory), options)
                try:
                    yield sandbox
                finally:
                    await asyncio.gather(*map(sandbox.remove, list(sandbox._containers)))

    async def prepare(self, options: EngineOptions, plans: Sequence[Plan], agents: Collection[str]) -> None:
        """Builds every image now, so that a failure comes before anything is paid for."""
        workdirs: dict[str | None, set[str]] = {}  # These need a seed, in each image.
        for plan in (plan for plan in plans if plan.runs_code):
            for case in plan.cases:
                if (own := case.container) or uses_containers(options):
                    is_mounted = not own.as_root if own else image_name(options)
                    folders = [case.workdir or plan.environment.workdir] if is_mounted else []
                    workdirs.setdefault(own.image if own else None, set()).update(folders)
        masks = await in_thread(Masks, options) if any(workdirs.values()) else None
        for name, folders_to_seed in workdirs.items():
            base = await self._base(name)
            self.base_id = self.base_id if name else base.id
            # As root, the runner removes them itself.
            removed = await self._maker.copies_of_skills(base, masks) if masks and folders_to_seed else []
            for agent in (None, *agents):
                self._images[name, agent] = await self._maker.image(base, agent, removed, sorted(folders_to_seed))

    async def _base(self, name: str | None = None) -> Image:
        if name:
            return await self._builder.pulled(name.partition("@")[0])  # The rest stands for its packages' versions.
        return await self._builder.pulled(image_name(self._options) or recipes.DEFAULT_IMAGE)

    async def examine(self, agent: str | None) -> Image:
        """Builds the agent's image, and starts a container of it as a trial would. Raises Blocked."""
        image = await self._maker.image(await self._base(), agent)
        await output_of(self.engine, self._confinement.config(image, [*recipes.PYTHON, "-V"], [HOME]))
        return image

    async def run(self, launch: Launch, variables: Mapping[str, str], server: Server) -> SandboxExit:
        job = launch.job
        image = self._images.get((job.image, job.agent), self._images[job.image, None])
        confinement = self._confinement
        if job.mebibytes and "memory" not in self._options.model_fields_set:
            confinement = confinement._replace(mebibytes=max(job.mebibytes, confinement.mebibytes))
        if job.as_root:
            config = confinement.root_config(image, recipes.RUNNER)
        else:
            config = confinement.config(image, recipes.RUNNER, job.writable_folders)
        config["WorkingDir"] = image.workdir if job.workdir == IMAGE_WORKDIR else job.workdir
        variables = {**variables, "SKILLTRIAL_TOKEN": launch.token, "SKILLTRIAL_MEMORY": str(confinement.mebibytes)}
        container = self._containers[launch.key] = Container(self.engine, config)
        tunnel = Tunnel(container.write, lambda: _connect(server))
        try:
            await container.start()
            await container.write(_settings(job, image, variables))
            async for chunk in container.output():
                await tunnel.receive(chunk)
        except BrokenTunnel as error:
            return SandboxExit(message=f"something in the container wrote to the runner's output: {error}")
        except ENGINE_ERRORS as error:
            return _lost(f"{self.engine.name} failed: {cause_of(error)}")
        finally:
            tunnel.close()
        errors = container.errors.decode(errors="replace").strip()
        message = f"the container ended: {errors or 'it was killed, or the engine stopped'}"
        return SandboxExit(message=message) if errors.endswith(LAST_WORDS) else _lost(message)

    async def remove(self, key: str) -> None:
        if container := self._containers.get(key):
            await container.remove()
            self._containers.pop(key, None)  # A removal that was cancelled is made again at the end.


def _refuse_host_files(options: SandboxOptions) -> None:
    remedy = "or use --sandbox bubblewrap, on Linux"
    if options.mounts:
        raise InputError(
            f"--mount: a container is shown no file of this machine. Put the files in an --image or in"
            f" evals/environment, {remedy}"
        )
    if options.image not in (None, "default", image_name(options)):
        raise InputError(f"--image: a container cannot run in the folder {options.image}. Name an image, {remedy}")


def _settings(job: Job, image: Image, variables: Mapping[str, str]) -> bytes:
    """The line that the container's first process waits for. A grader gets the agent's working folder, not a seed."""
    environment = {"PATH": USUAL_PATH, **image.variables, **variables, "HOME": job.home, "LANG": "C.UTF-8"}
    seed = None if job.as_root or kind_name(job.agent) == "grader" else recipes.seed_of(job.workdir)
    return json.dumps({"variables": environment, "seed": seed}).encode() + b"\n"


async def _connect(server: Server) -> socket.socket:
    """The gateway listens on no port or path, so no other program of this machine can reach it."""
    near, far = socket.socketpair()
    await asyncio.get_running_loop().connect_accepted_socket(server, far)
    return near


def _lost(message: str) -> SandboxExit:
    return SandboxExit(message=message, fault=Fault(phase="agent", reason="SandboxLost", message=message))
