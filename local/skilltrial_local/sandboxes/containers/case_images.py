"""Builds the images that cases bring, each once for its content and its bases."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Mapping

from skilltrial.errors import Blocked
from skilltrial.model.containers import Build
from skilltrial.suite.dockerfiles import Dockerfile
from skilltrial.suite.files import Tree
from skilltrial.util.schema import fingerprint
from skilltrial.util.threads import in_thread
from skilltrial_local.events import OnEvent
from skilltrial_local.sandboxes.containers.build_network import CERTIFICATES, users_network
from skilltrial_local.sandboxes.containers.building import REPOSITORY, Builder, Image, Recipe
from skilltrial_local.sandboxes.containers.engine import find_engine

BUILDS_AT_ONCE = 3
WITHOUT_SKILLS = "The skills are left out of every image, and installed for each trial, so no step can use their files."


class CaseImages:
    def __init__(self, builder: Builder) -> None:
        self._builder = builder
        self._slots = asyncio.Semaphore(BUILDS_AT_ONCE)
        self._builds: dict[str, asyncio.Task[str]] = {}
        self._pulls: dict[str, asyncio.Task[Image]] = {}

    @classmethod
    @contextlib.asynccontextmanager
    async def opened(cls, on_event: OnEvent) -> AsyncIterator["CaseImages"]:
        """Raises Blocked if there is no engine."""
        async with (await find_engine("it brings a Dockerfile")).client() as client:
            images = cls(Builder(client, on_event))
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
            self._builds[build.content] = asyncio.create_task(self._build(build, contexts[build.context], purpose))
        return await asyncio.shield(self._builds[build.content])

    async def foreseen(self, build: Build) -> str | None:
        """The name that `built` would give, if its bases are at hand."""
        bases = [base for name in build.bases if (base := await self._builder.find(name))]
        return _name(build, bases) if len(bases) == len(build.bases) else None

    async def _build(self, build: Build, context: Tree, purpose: str) -> str:
        async with self._slots:
            name = _name(build, [await self._pulled(base) for base in build.bases])
            if await self._builder.find(name):
                return name
            try:
                async with asyncio.timeout(build.timeout_seconds):
                    await self._builder.built(await in_thread(_recipe, build, context, purpose), name)
            except TimeoutError as error:
                raise Blocked(f"the image of {purpose} was not built within {build.timeout_seconds} s") from error
            except Blocked as error:
                raise Blocked(f"{error}\n{WITHOUT_SKILLS}" if "skills/" in str(error)[-1000:] else error) from error
            return name

    def _pulled(self, name: str) -> asyncio.Task[Image]:
        if name not in self._pulls:
            self._pulls[name] = asyncio.create_task(self._builder.pulled(name))
        return self._pulls[name]


def _name(build: Build, bases: list[Image]) -> str:
    return f"{REPOSITORY}:{fingerprint(build.content, [base.id for base in bases])}"


def _recipe(build: Build, context: Tree, purpose: str) -> Recipe:
    arguments, certificates = users_network()
    lines = [f"ARG {name}" for name in arguments if not name.lower().endswith("_proxy")]  # Builders know those.
    network_files = {CERTIFICATES.name: certificates} if certificates else {}
    lines += [f"COPY {name} {CERTIFICATES}" for name in network_files]
    dockerfile = Dockerfile(context.files["Dockerfile"].data.decode()).portable_text(after_each_from=lines)
    files = {name: file.data for name, file in context.files.items()} | {"Dockerfile": dockerfile.encode()}
    executables = frozenset(name for name, file in context.files.items() if file.executable)
    return Recipe(purpose, files, arguments | build.arguments, network_files, executables)
