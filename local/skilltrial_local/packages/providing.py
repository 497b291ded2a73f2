"""Gives each skill of a command its packages, or foresees what it will be given."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from skilltrial.errors import Blocked
from skilltrial.evaluation.catalog import SkillInput
from skilltrial.evaluation.package_images import with_package_image
from skilltrial.evaluation.packages import named, with_installation, with_packages
from skilltrial.model.packages import Installation, Requirements
from skilltrial.model.phases import Reason
from skilltrial.model.plan import Plan
from skilltrial.suite import Suite
from skilltrial.suite.needs import Software, missing_from
from skilltrial_local.events import OnEvent
from skilltrial_local.options import EngineOptions
from skilltrial_local.packages import cache
from skilltrial_local.packages.installer import BubblewrapInstaller
from skilltrial_local.packages.programs import will_be_in_image
from skilltrial_local.packages.system import SystemSoftware, modules_in
from skilltrial_local.sandboxes.choice import uses_containers
from skilltrial_local.sandboxes.settings import image_folder

MODULES_OF_USUAL_IMAGE = {"pip", "pkg_resources", "setuptools", "wheel"}


def installer_for(options: EngineOptions, on_event: OnEvent) -> BubblewrapInstaller | None:
    """An image brings a Python and a Node.js of its own, which this machine's packages do not fit."""
    return None if uses_containers(options) or image_folder(options) else BubblewrapInstaller(options, on_event)


def with_image_for_packages(skill: SkillInput, options: EngineOptions) -> SkillInput:
    """The skill in an image that has its packages, unless bubblewrap is to serve it."""
    if not (skill.plan and skill.suite) or skill.problem:
        return skill
    if skill.plan.is_regrade or _needs_image(skill.suite.requirements, options):
        return replace(skill, plan=with_package_image(skill.plan, skill.suite))
    return skill


def _needs_image(requirements: Requirements, options: EngineOptions) -> bool:
    if not requirements or image_folder(options):
        return False
    if uses_containers(options):
        return True
    if options.sandbox or options.image or options.mounts:  # The user has said what to run in.
        return False
    system = SystemSoftware(options)
    return bool(system.lacking_of_debian(requirements.apt) or (requirements.npm and not system.program("npm")))


async def provided(skill: SkillInput, installer: BubblewrapInstaller | None) -> SkillInput:
    """A skill whose packages cannot be installed is not measured, and stops no other."""
    if not (installer and skill.plan and skill.suite) or skill.problem:
        return skill
    try:
        return replace(skill, plan=await with_packages(skill.plan, skill.suite, installer))
    except Blocked as error:
        return replace(skill, plan=None).refused(Reason.NOT_INSTALLED, error)


def foreseen(skill: SkillInput, installer: BubblewrapInstaller | None) -> SkillInput:
    """The skill as `provided` would give it, with notes on what will be installed, and what will still be missing."""
    if not ((plan := skill.plan) and (suite := skill.suite)):
        return skill
    if installer and plan.uses_default_sandbox:
        plan, notes = _in_bubblewrap(plan, suite, installer)
    else:
        notes = list(_notes_on_image(plan, suite))
    return replace(skill, plan=plan.with_changes(problems=[*plan.problems, *notes]) if notes else plan)


def _in_bubblewrap(plan: Plan, suite: Suite, installer: BubblewrapInstaller) -> tuple[Plan, list[str]]:
    lacking, system, notes = installer.lacking(suite.requirements), installer.system, []
    wanted = lacking.with_changes(apt=())
    found = installer.find(wanted) if wanted else None
    folder = cache.folder_of(found.id) if found else None
    software = Software(system.modules, lambda name: system.program(name) is not None, wanted)
    if folder:
        software = Software(
            system.modules | modules_in(folder.glob("python/lib/*/site-packages")),
            lambda name: bool(system.program(name) or any(folder.glob(f"*/bin/{name}"))),
            wanted,
        )
    elif wanted:
        notes.append(f"`run` installs these for both arms: {named(wanted.entries)}")
        found = Installation(id=cache.id_of(wanted), versions=[])  # No stored trial is known to have its versions.
    return with_installation(plan, found, lacking), [*notes, *_notes_on_missing(suite, software)]


def _notes_on_image(plan: Plan, suite: Suite) -> Iterator[str]:
    """Nothing is known of an image that the user or the skill has chosen."""
    build = next((container.build for container in plan.containers if container.build.packages), None)
    if build:
        yield f"both arms run in a container that has these: {named(suite.requirements.entries)}"
    if (build or plan.uses_default_sandbox) and plan.design.image in (None, "default"):
        has_program = partial(will_be_in_image, requirements=suite.requirements)
        yield from _notes_on_missing(suite, Software(MODULES_OF_USUAL_IMAGE, has_program, suite.requirements))


def _notes_on_missing(suite: Suite, software: Software) -> Iterator[str]:
    missing = missing_from(suite.skill.tree.files, software)
    for manager, names in (("pip", missing.python), ("npm", missing.node)):
        if names:
            yield f"it imports {named(names)}, which nothing provides: list packages.{manager} in evals/config.yml"
    if missing.programs:
        yield f"it runs {named(missing.programs)}, which the sandbox lacks: list packages.apt in evals/config.yml"
