"""Builds the images that skills and tasks bring, and pushes them to where a cluster finds them."""

import asyncio
import contextlib
import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Literal

from aiodocker import Docker

from skilltrial.cluster.logins import Login, read_login
from skilltrial.cluster.registry import LoginRefused, Repository
from skilltrial.errors import Blocked, printable
from skilltrial.evaluation.catalog import OlderVersions, SkillInput, plan_catalog
from skilltrial.evaluation.designs import make_design
from skilltrial.evaluation.package_images import with_package_image
from skilltrial.model.containers import Build, distinct_builds
from skilltrial.model.phases import Reason
from skilltrial.model.specs import Agent, Limits
from skilltrial.suite.files import Tree
from skilltrial.util.schema import Schema
from skilltrial.util.threads import in_thread
from skilltrial_local.discovery import LocalSource
from skilltrial_local.events import Note, OnEvent
from skilltrial_local.sandboxes.containers.case_images import CaseImages
from skilltrial_local.sandboxes.containers.engine import ENGINE_ERRORS, cause_of, find_engine

SKILLS_AT_ONCE = 4  # The files of so many are in memory.


class BuiltImage(Schema):
    content: str  # This is its tag in a registry.
    state: Literal["built", "pushed", "present", "failed"]  # The registry already held one that is present.
    image: str | None = None
    error: str | None = None


class BuiltSkill(Schema):
    name: str
    path: str
    images: list[BuiltImage] = []
    reason: Reason | None = None
    problems: list[str] = []


def planned(source: LocalSource, baseline: Path | None) -> Iterator[SkillInput]:
    """Every agent that runs code needs the same images. The oracle stands for them, because it needs no model."""
    design = make_design([Agent(name="oracle")], [], {}, {}, attempts=1, limits=Limits(), sandbox="container")
    older = OlderVersions.read(baseline, printable(baseline)) if baseline else None
    return plan_catalog(source, source.folders, design, older)


async def build_images(
    skills: Iterator[SkillInput], repository: Repository | None, notify: OnEvent
) -> list[BuiltSkill]:
    """An image that fails stops no other. Raises Blocked without an engine, or if the registry refuses the login."""
    built: dict[Path, BuiltSkill] = {}
    reading = asyncio.Lock()

    async def work(publisher: Publisher) -> None:
        while True:
            async with reading:
                if (skill := await in_thread(next, skills, None)) is None:
                    return
            built[skill.folder] = await publisher.publish(skill)

    login = await in_thread(users_login, repository) if repository else None
    async with contextlib.AsyncExitStack() as stack:
        publisher = Publisher(stack, repository, login, notify)
        workers = [asyncio.create_task(work(publisher)) for _ in range(SKILLS_AT_ONCE)]
        try:
            await asyncio.gather(*workers)
        finally:
            for worker in workers:
                worker.cancel()
            await asyncio.gather(*workers, return_exceptions=True)
    return [built[folder] for folder in sorted(built)]


def users_login(repository: Repository) -> Login | None:
    """That of `docker login`, or else of `podman login`."""
    files = [Path(os.environ.get("DOCKER_CONFIG") or Path.home() / ".docker", "config.json")]
    files += map(Path, filter(None, [os.environ.get("REGISTRY_AUTH_FILE")]))
    homes = os.environ.get("XDG_RUNTIME_DIR"), os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config"
    files += [Path(home, "containers/auth.json") for home in homes if home]
    return next(filter(None, (read_login(file, repository.name, runs_helpers=True) for file in files)), None)


class Publisher:
    def __init__(
        self, stack: contextlib.AsyncExitStack, repository: Repository | None, login: Login | None, notify: OnEvent
    ) -> None:
        self._stack, self._repository, self._login, self._notify = stack, repository, login, notify
        self._opening = asyncio.Lock()
        self._opened: tuple[CaseImages, Docker] | None = None
        self._turns: dict[str, asyncio.Lock] = {}
        self._done: dict[str, BuiltImage] = {}

    async def publish(self, skill: SkillInput) -> BuiltSkill:
        entry = BuiltSkill(name=skill.name, path=printable(skill.folder))
        if skill.suite is None or skill.plan is None:
            return entry.with_changes(reason=Reason.INVALID_INPUT, problems=skill.problems)
        suite = skill.suite
        if suite.settings.unsupported:
            return entry.with_changes(problems=[f"not built: {reason}" for reason in suite.settings.unsupported])
        builds = distinct_builds(with_package_image(skill.plan, suite).containers)
        for build in builds:
            async with self._turns.setdefault(build.content, asyncio.Lock()):
                if build.content not in self._done:
                    self._done[build.content] = await self._image(build, suite.contexts, skill.name)
        images = [self._done[build.content] for build in builds]
        return entry.with_changes(images=images, reason=Reason.NOT_BUILT if any(i.error for i in images) else None)

    async def _image(self, build: Build, contexts: Mapping[str, Tree], purpose: str) -> BuiltImage:
        if present := await self._find(build):
            return BuiltImage(content=build.content, state="present", image=present)
        images, client = await self._engine()
        try:
            name = await images.built(build, contexts, purpose)
            if self._repository is None:
                return BuiltImage(content=build.content, state="built", image=name)
            self._notify(Note(f"Pushing the image of {purpose}."))
            return BuiltImage(content=build.content, state="pushed", image=await self._push(client, name, build))
        except Blocked as error:
            return BuiltImage(content=build.content, state="failed", error=printable(error))

    async def _engine(self) -> tuple[CaseImages, Docker]:
        """None is needed while the registry holds every image."""
        async with self._opening:
            if self._opened is None:
                engine = await find_engine("an image must be built")
                client = await self._stack.enter_async_context(engine.client())
                self._opened = await self._stack.enter_async_context(CaseImages.opened(self._notify)), client
            return self._opened

    async def _find(self, build: Build) -> str | None:
        if self._repository is None:
            return None
        try:
            return await self._repository.find(build.content, self._login, actions="pull,push")
        except LoginRefused as error:
            raise Blocked(f"{error}: run `docker login {self._repository.host}`") from error

    async def _push(self, client: Docker, name: str, build: Build) -> str:
        repository, login = self._repository, self._login
        assert repository
        auth = {"username": login.username, "password": login.secret} if login else {}
        auth = {"identitytoken": login.secret} if login and login.is_identity_token else auth
        try:
            if (processor := (await client.images.inspect(name)).get("Architecture")) != "amd64":
                self._notify(Note(f"This image runs only on nodes with {processor} processors."))
            await client.images.tag(name, repository.name, tag=build.content)
            await client.images.push(repository.name, tag=build.content, auth=auth)
        except ENGINE_ERRORS as error:
            raise Blocked(f"cannot push {repository.name}:{build.content}: {cause_of(error)}") from error
        if (image := await self._find(build)) is None:
            raise Blocked(f"the engine's push has ended, but {repository.name} has no tag {build.content}")
        return image
