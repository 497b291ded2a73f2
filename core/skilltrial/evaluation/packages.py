"""Gives a plan the packages that its skill needs, or says that it goes without them."""

from pathlib import Path
from typing import Protocol

from skilltrial.errors import Blocked
from skilltrial.model.packages import Installation, Requirements
from skilltrial.model.plan import Plan
from skilltrial.suite import Suite
from skilltrial.util.wording import first_of

PACKAGES_NAMED = 8
MIN_COPY_BYTES = 200
WITHOUT_INSTALLING = (
    "To install only what you list under `packages` in evals/config.yml, set `packages.discover: false`"
)


class Installer(Protocol):
    """Installs packages for one kind of sandbox. A kind that has none runs without them."""

    def lacking(self, requirements: Requirements) -> Requirements:
        """What must be installed. It is nothing where the sandbox already meets the requirements."""

    def find(self, requirements: Requirements) -> Installation | None:
        """An earlier installation. It changes nothing, and needs no network."""

    async def install(self, requirements: Requirements, skill: str) -> Installation:
        """Find or make the installation, once however many commands ask. Raises Blocked with the cause."""

    async def files(self, installation: Installation) -> list[Path]:
        """The installed files, without links."""


def named(entries: list[str]) -> str:
    return first_of(entries, PACKAGES_NAMED)


def not_installed_note(entries: list[str]) -> str:
    if all(entry.startswith("apt:") for entry in entries):
        return f"this sandbox installs no system packages, so it must already have these: {named(entries)}"
    return f"this sandbox installs no packages, so its image must hold these: {named(entries)}"


def with_missing_packages(plan: Plan, entries: list[str]) -> Plan:
    """The plan that goes without these packages, and no others."""
    problems = [problem for problem in plan.problems if problem != not_installed_note(plan.not_installed)]
    problems += [not_installed_note(entries)] if entries else []
    return plan.with_changes(not_installed=entries, problems=problems)


def with_installation(plan: Plan, installation: Installation | None, lacking: Requirements) -> Plan:
    """The plan with this installation, or else with the sandbox as it is. No installation holds system packages."""
    if plan.is_regrade:  # The agents' packages are part of the stored trials' ids.
        return plan.with_changes(design=plan.design.with_changes(grader_packages=installation))
    plan = with_missing_packages(plan, Requirements(apt=lacking.apt).entries)
    return plan.with_changes(environment=plan.environment.with_changes(packages=installation))


async def with_packages(plan: Plan, suite: Suite, installer: Installer) -> Plan:
    """Raises Blocked if they cannot be installed, or would give the baseline a part of the skill."""
    if not plan.uses_default_sandbox or not suite.requirements:
        return plan
    lacking = installer.lacking(suite.requirements)
    if not (wanted := lacking.with_changes(apt=())):
        return with_installation(plan, None, lacking)
    try:
        installation = await installer.install(wanted, suite.skill.name)
    except Blocked as error:
        raise Blocked(f"its packages could not be installed: {error}. {WITHOUT_INSTALLING}") from error
    if copy := _copy_of_skill(suite, await installer.files(installation)):
        raise Blocked(f"a package holds the skill's own {copy}, which the baseline would get. {WITHOUT_INSTALLING}")
    return with_installation(plan, installation, lacking)


def own_files(suite: Suite) -> dict[str, bytes]:
    """The scripts and pages that no package may hold. Short files, such as __init__.py, are alike by chance."""
    files = {name: file.data for name, file in suite.skill.tree.files.items() if len(file.data) > MIN_COPY_BYTES}
    return {name: data for name, data in files.items() if suite.skill_text.has_copy(name, data)}


def _copy_of_skill(suite: Suite, installed: list[Path]) -> str | None:
    """A skill may be published as a package under any name."""
    own = {(Path(name).name, len(data)): name for name, data in own_files(suite).items()}
    names = {name for name, _ in own}
    for path in installed:
        name = own.get((path.name, path.stat().st_size)) if path.name in names else None
        if name and suite.skill_text.has_copy(path.name, path.read_bytes()):
            return name
    return None
