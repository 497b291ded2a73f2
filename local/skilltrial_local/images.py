"""Gives each skill of a command the images that its cases bring, or foresees them."""

import asyncio
import contextlib
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from skilltrial.errors import Blocked
from skilltrial.evaluation.catalog import SkillInput
from skilltrial.model.containers import Build, distinct_builds
from skilltrial.model.phases import Reason
from skilltrial_local.events import OnEvent, ignore
from skilltrial_local.options import SandboxOptions

if TYPE_CHECKING:
    from skilltrial_local.sandboxes.containers.case_images import CaseImages

WITHOUT_IT = "`--image default` runs it without its image"


def builds_of(skill: SkillInput) -> list[Build]:
    return distinct_builds(skill.plan.containers) if skill.plan and not skill.problem else []


async def with_images(skills: Sequence[SkillInput], options: SandboxOptions, on_event: OnEvent) -> list[SkillInput]:
    """A skill whose image cannot be built is not measured, and stops no other."""
    if not any(map(builds_of, skills)):
        return list(skills)
    from skilltrial_local.sandboxes.containers.case_images import CaseImages  # Its client takes long to import.

    brings_dockerfile = any(not build.packages for skill in skills for build in builds_of(skill))
    need = "it brings a Dockerfile" if brings_dockerfile else "its packages need a container"
    try:
        _require_containers(options, need)
        async with CaseImages.opened(on_event, need) as images:
            return await asyncio.gather(*(_built(skill, images) for skill in skills))
    except Blocked as error:
        return [_refused(skill, f"{error}. {WITHOUT_IT}") if builds_of(skill) else skill for skill in skills]


async def with_foreseen_images(skills: Sequence[SkillInput]) -> list[SkillInput]:
    """Nothing is pulled or built. Without an image's bases, none of its stored trials counts."""
    images: dict[str, str] = {}
    if builds := [build for skill in skills for build in builds_of(skill)]:
        from skilltrial_local.sandboxes.containers.case_images import CaseImages

        with contextlib.suppress(Blocked):
            async with CaseImages.opened(ignore) as known:
                for build in builds:
                    if name := await known.foreseen(build):
                        images[build.content] = await known.with_versions(build, name)
    return [replace(s, plan=s.plan.with_images(images)) if s.plan and builds_of(s) else s for s in skills]


def _require_containers(options: SandboxOptions, need: str) -> None:
    if options.sandbox == "bubblewrap":
        raise Blocked(f"{need}, which --sandbox bubblewrap cannot run")
    if options.mounts:
        raise Blocked(f"{need}, and a container is shown no --mount")


async def _built(skill: SkillInput, images: "CaseImages") -> SkillInput:
    if not (skill.plan and skill.suite and (builds := builds_of(skill))):
        return skill
    try:
        names = await asyncio.gather(*(images.built(build, skill.suite.contexts, skill.name) for build in builds))
        by_content = {b.content: await images.with_versions(b, name) for b, name in zip(builds, names, strict=True)}
    except Blocked as error:
        return _refused(skill, error)
    return replace(skill, plan=skill.plan.with_images(by_content))


def _refused(skill: SkillInput, cause: object) -> SkillInput:
    return replace(skill, plan=None).refused(Reason.NOT_BUILT, cause)
