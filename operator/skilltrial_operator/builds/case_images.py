"""Gives the cases of a plan their images, from the namespace's own repository."""

import asyncio
import shlex
from collections.abc import Callable, Coroutine, Mapping
from functools import partial

from skilltrial.cluster.installation import Profile, Registry
from skilltrial.cluster.logins import read_login
from skilltrial.cluster.registry import LoginRefused, Repository
from skilltrial.errors import Blocked, Unavailable
from skilltrial.model.containers import Build, distinct_builds
from skilltrial.model.phases import Problem, Reason, Refusal
from skilltrial.model.plan import Plan
from skilltrial.ports import Store
from skilltrial.store.records import write_archives
from skilltrial.suite.files import Tree
from skilltrial.util.batches import in_batches
from skilltrial.util.retry import retry
from skilltrial.util.wording import first_of
from skilltrial_operator.builds.jobs import BuildJobs, Waiting

LOOKUPS_AT_ONCE = 8
NO_REGISTRY = (
    "its cases bring a Dockerfile, and the sandbox profile names no registry for their images. An administrator can set"
    " the profile's `registry`. Or name an image in spec.sandbox.image; with `default` the cases run without theirs"
)


class ImagesAwaited(Exception):
    """The plan can be pinned once `wait` has returned. Until then, there is no use in fetching its source again."""

    def __init__(self, wait: Callable[[Waiting], Coroutine[None, None, object]]) -> None:
        self.wait = wait


class CaseImages:
    def __init__(self, store: Store, jobs: BuildJobs | None) -> None:
        self._store, self._jobs = store, jobs

    async def keep_contexts(self, plan: Plan, contexts: Mapping[str, Tree], profile: Profile) -> None:
        """Stores what Jobs may need, while the source is at hand."""
        if profile.registry and profile.registry.builds:
            await write_archives(self._store, (contexts[build.context] for build in _unpinned(plan)))

    async def pinned(self, plan: Plan, namespace: str, profile: Profile) -> Plan:
        """The plan with the digest of each image. Raises ImagesAwaited, or Refusal if nothing here will build them."""
        if not (builds := _unpinned(plan)):
            return plan
        if (registry := profile.registry) is None:
            raise _not_built(NO_REGISTRY)
        look_up = partial(in_batches, partial(_find, namespace, registry), builds, LOOKUPS_AT_ONCE)
        try:
            found = await look_up()
        except Unavailable as error:
            raise ImagesAwaited(partial(retry, look_up)) from error
        if missing := [build for build, image in zip(builds, found, strict=True) if image is None]:
            if registry.builds:
                raise ImagesAwaited(partial(self._build, missing, namespace, registry))
            raise _not_built(_how_to_push(plan, missing, registry.repository_of(namespace)))
        return plan.with_images({build.content: image for build, image in zip(builds, found, strict=True) if image})

    async def _build(self, builds: list[Build], namespace: str, registry: Registry, waiting: Waiting) -> None:
        """Returns once the registry holds them all. Raises Refusal at the first that fails."""

        async def build_one(build: Build) -> None:
            async def is_pushed() -> bool:
                return await retry(lambda: _find(namespace, registry, build), waiting) is not None

            assert self._jobs, "the chart sets builds up if a profile asks for them"
            await self._jobs.run(build, namespace, registry, is_pushed, waiting)
            if not await is_pushed():
                raise Blocked("its image was pushed, but the login in the profile's `registry.pullSecret` finds none")

        try:
            async with asyncio.TaskGroup() as tasks:
                for build in builds:
                    tasks.create_task(build_one(build))
        except ExceptionGroup as errors:
            first = errors.exceptions[0]
            raise (_not_built(str(first)) if isinstance(first, Blocked) else first) from None


def _unpinned(plan: Plan) -> list[Build]:
    """A regrade keeps the images that its trials ran in."""
    return distinct_builds(container for container in plan.containers if container.image is None)


async def _find(namespace: str, registry: Registry, build: Build) -> str | None:
    repository = Repository.parse(registry.repository_of(namespace))
    login = read_login(registry.login_file, repository.name) if registry.login_file else None
    try:
        return await repository.find(build.content, login)
    except LoginRefused as error:
        raise Blocked(f"{error}; an administrator can put one into the profile's `registry.pullSecret`") from error


def _how_to_push(plan: Plan, missing: list[Build], repository: str) -> str:
    path = (plan.place or "").removeprefix(plan.origin.removesuffix(".git")).lstrip("/") or "."
    source = f"In a copy of {plan.origin}" + (f" at {plan.commit}" if plan.commit else "")
    if plan.origin == "upload":
        path, source = "PATH", "With the PATH that was submitted"
    options = [f"--dataset={name}" for name in plan.datasets]
    if plan.baseline:  # Both arms get the packages of both versions.
        options.append("--baseline=OLDER_VERSION")
    command = ["skilltrial", "build", path, *options, "--push", repository]
    return (
        f"the registry lacks the image {first_of([build.content for build in missing], 1)}. {source}, run"
        f" `{shlex.join(command)}`, and then edit this resource or create it again"
    )


def _not_built(message: str) -> Refusal:
    return Refusal(Problem(reason=Reason.NOT_BUILT, message=message))
