"""Gives each skill of a command its packages, or foresees what it will be given."""

from dataclasses import replace

from skilltrial.errors import Blocked
from skilltrial.evaluation.catalog import SkillInput
from skilltrial.evaluation.packages import named, with_installation, with_packages
from skilltrial.model.packages import Installation
from skilltrial.model.phases import Reason
from skilltrial.suite.needs import Software, missing_from
from skilltrial_local.events import OnEvent
from skilltrial_local.options import EngineOptions
from skilltrial_local.packages import cache
from skilltrial_local.packages.installer import BubblewrapInstaller
from skilltrial_local.packages.system import modules_in
from skilltrial_local.sandboxes.choice import uses_containers
from skilltrial_local.sandboxes.settings import image_folder


def installer_for(options: EngineOptions, on_event: OnEvent) -> BubblewrapInstaller | None:
    """An image brings a Python and a Node.js of its own, which this machine's packages do not fit."""
    return None if uses_containers(options) or image_folder(options) else BubblewrapInstaller(options, on_event)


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
    if not (installer and skill.plan and skill.suite and skill.plan.uses_default_sandbox):
        return skill
    lacking, system, notes = installer.lacking(skill.suite.requirements), installer.system, []
    found = installer.find(lacking) if lacking else None
    folder = cache.folder_of(found.id) if found else None
    software = Software(system.modules, lambda name: system.program(name) is not None, lacking)
    if folder:
        software = Software(
            system.modules | modules_in(folder.glob("python/lib/*/site-packages")),
            lambda name: bool(system.program(name) or any(folder.glob(f"*/bin/{name}"))),
            lacking,
        )
    elif lacking:
        notes.append(f"`run` installs these for both arms: {named(lacking.entries)}")
        found = Installation(id=cache.id_of(lacking), versions=[])  # No stored trial is known to have its versions.
    missing = missing_from(skill.suite.skill.tree.files, software)
    for manager, names in (("pip", missing.python), ("npm", missing.node)):
        if names:
            notes.append(
                f"it imports {named(names)}, which nothing provides: list packages.{manager} in evals/config.yml"
            )
    if missing.programs:
        notes.append(f"it runs {named(missing.programs)}, which the sandbox does not find")
    plan = with_installation(skill.plan, found)
    return replace(skill, plan=plan.with_changes(problems=[*plan.problems, *notes]))
