"""Builds the images that cases bring, each once for its content and its bases."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Mapping

from skilltrial.errors import Blocked
from skilltrial.evaluation.packages import WITHOUT_INSTALLING
from skilltrial.model.containers import Build
from skilltrial.model.packages import Requirements
from skilltrial.suite.dockerfiles import Dockerfile, declarations
from skilltrial.suite.files import Tree
from skilltrial.util.schema import fingerprint
from skilltrial.util.threads import in_thread
from skilltrial_local.events import OnEvent
from skilltrial_local.sandboxes.containers.build_network import CERTIFICATES, users_network
from skilltrial_local.sandboxes.containers.building import REPOSITORY, Builder, Image, Recipe
from skilltrial_local.sandboxes.containers.engine import ContainerEngine, find_engine
from skilltrial_local.sandboxes.containers.package_steps import downloaded, versions_in

BUILDS_AT_ONCE = 3
WITHOUT_SKILLS = "The skills are left out of every image, and installed for each trial, so no step can use their files."


class CaseImages:
    def __init__(self, builder: Builder, engine: ContainerEngine) -> None:
        self._builder, self._engine = builder, engine
        self._slots = asyncio.Semaphore(BUILDS_AT_ONCE)
        self._builds: dict[str, asyncio.Task[str]] = {}
        self._pulls: dict[str, asyncio.Task[Image]] = {}

    @classmethod
    @contextlib.asynccontextmanager
    async def opened(cls, on_event: OnEvent, need: str = "it brings a Dockerfile") -> AsyncIterator["CaseImages"]:
        """Raises Blocked, with the `need` for one, if there is no engine."""
        engine = await find_engine(need)
        async with engine.client() as client:
            images = cls(Builder(client, on_event), engine)
            try:
                yield images
            finally:
                tasks = [*images._builds.values(), *images._pulls.values()]
                for task in tasks:
                    task.cancel()
                await asyncio.gather(*tasks, return_exceptions=True)

    async def built(self, build: Build, contexts: Mapping[str, Tree], purpose: str) -> str:
        """The image's name in the engine. Raises Blocked."""
        if build.content not in self._builds:
            self._builds[build.content] = asyncio.create_task(self._build(build, contexts.get(build.context), purpose))
        return await asyncio.shield(self._builds[build.content])

    async def foreseen(self, build: Build) -> str | None:
        """The name that `built` would give, if its bases are at hand."""
        bases = [base for name in build.bases if (base := await self._builder.find(name))]
        return _name(build, bases) if len(bases) == len(build.bases) else None

    async def with_versions(self, build: Build, name: str) -> str:
        """The name, as `Container.image` has it. One list of packages gives other versions when it is built again."""
        if build.packages and (image := await self._builder.find(name)):
            return f"{name}@{fingerprint(name, await versions_in(self._engine, image))}"
        return name

    async def _build(self, build: Build, context: Tree | None, purpose: str) -> str:
        async with self._slots:
            bases = [await self._pulled(base) for base in build.bases]
            if await self._builder.find(name := _name(build, bases)):
                return name
            if context is None:
                raise Blocked("the image that its trials ran in is gone, so they need `skilltrial run`")
            try:
                async with asyncio.timeout(build.timeout_seconds):
                    recipe = await in_thread(_recipe, build, context, purpose)
                    if build.packages:
                        await self._install(build.packages, bases, recipe, name)
                    else:
                        await self._builder.built(recipe, name)
            except TimeoutError as error:
                raise Blocked(f"the image of {purpose} was not built within {build.timeout_seconds} s") from error
            except Blocked as error:
                raise Blocked(f"{error}\n{WITHOUT_SKILLS}" if "skills/" in str(error)[-1000:] else error) from error
            return name

    async def _install(self, packages: Requirements, bases: list[Image], recipe: Recipe, name: str) -> None:
        """What cannot be had with a login, such as a package that has no wheel, is tried without it."""
        downloads = await downloaded(self._engine, packages, bases)
        archives = {f"{manager}/fetched.tar": data for manager, data in downloads.items() if isinstance(data, bytes)}
        try:
            await self._builder.built(recipe._replace(unnamed_files={**recipe.unnamed_files, **archives}), name)
        except Blocked as error:
            causes = [cause for cause in downloads.values() if isinstance(cause, str)]
            notes = [f"\nWith your login, which allows only packages that need no build, {cause}" for cause in causes]
            raise Blocked("".join([str(error), *notes, f"\n{WITHOUT_INSTALLING}"])) from error

    def _pulled(self, name: str) -> asyncio.Task[Image]:
        if name not in self._pulls:
            self._pulls[name] = asyncio.create_task(self._builder.pulled(name))
        return self._pulls[name]


def _name(build: Build, bases: list[Image]) -> str:
    return f"{REPOSITORY}:{fingerprint(build.content, [base.id for base in bases])}"


def _recipe(build: Build, context: Tree, purpose: str) -> Recipe:
    arguments, certificates = users_network()
    lines = declarations(arguments)
    network_files = {CERTIFICATES.name: certificates} if certificates else {}
    lines += [f"COPY {name} {CERTIFICATES}" for name in network_files]
    dockerfile = Dockerfile(context.files["Dockerfile"].data.decode()).portable_text(after_each_from=lines)
    files = {name: file.data for name, file in context.files.items()} | {"Dockerfile": dockerfile.encode()}
    executables = frozenset(name for name, file in context.files.items() if file.executable)
    return Recipe(purpose, files, arguments | build.arguments, network_files, executables)
