"""Reads and plans the skills of a source. One broken skill never stops the others."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, Protocol

from skilltrial.errors import InputError, printable
from skilltrial.evaluation.planning import Provenance, make_plan
from skilltrial.model.agents import descriptor_of
from skilltrial.model.design import Design
from skilltrial.model.phases import Problem, Reason
from skilltrial.model.plan import Plan
from skilltrial.suite import Suite
from skilltrial.suite.environment import MAX_COMPANIONS, install_beside
from skilltrial.suite.plugins import plugins_below
from skilltrial.suite.skills import Skill, distinct_skills
from skilltrial.suite.task_folders import read_skills_of

if TYPE_CHECKING:
    from skilltrial.checks.subject import Subject

PROBLEMS_NAMED = 5


class Source(Protocol):
    """Skills on a disk: the user's own folders, or a checkout of what a manifest names."""

    @property
    def datasets(self) -> Sequence[str]:
        """Those that the user has named, instead of each skill's usual one."""

    def suite(self, folder: Path) -> Suite:
        """Raises InputError."""

    def subject(self, folder: Path, suite: Suite) -> "Subject": ...

    def provenance(self, folder: Path) -> Provenance: ...


@dataclass(frozen=True)
class SkillInput:
    """A skill's folder with what was read and planned of it, or with the reason why it cannot be measured."""

    folder: Path
    suite: Suite | None = None
    plan: Plan | None = None
    problem: Problem | None = None
    is_copy: bool = False  # An earlier skill of the catalog has the same plan, and is measured for both.

    @property
    def name(self) -> str:
        return self.suite.skill.name if self.suite else printable(self.folder.absolute().name)

    @property
    def problems(self) -> list[str]:
        """All that its reader should know."""
        if self.plan and (self.problem is None or self.problem.reason is Reason.NOTHING_TO_GRADE):
            return self.plan.problems
        return [self.problem.message] if self.problem else []

    def refused(self, reason: Reason, message: object) -> "SkillInput":
        return replace(self, problem=Problem(reason=reason, message=printable(message)))


@dataclass
class OlderVersions:
    """The skills that a comparison arm may hold."""

    origin: str
    by_name: dict[str, Skill] = field(default_factory=dict)
    plugins: dict[str, Skill] = field(default_factory=dict)  # A plugin may have the name of one of its skills.
    errors: list[str] = field(default_factory=list)

    @classmethod
    def read(cls, path: Path, origin: str, root: Path | None = None) -> "OlderVersions":
        """Links may lead anywhere within `root`, or else within `path`."""
        versions = cls(origin)
        plugins = [(plugin, path) for plugin in plugins_below(path)]
        try:
            skills = distinct_skills([path])
        except InputError:
            if not plugins:
                raise
            skills = []
        for folder, top in (*plugins, *skills):
            try:
                skill = read_skills_of(folder, (root or top).resolve())
                (versions.plugins if skill.plugin else versions.by_name)[skill.name] = skill
            except InputError as error:
                versions.errors.append(str(error).replace(str(root), origin) if root else str(error))
        return versions

    def of(self, skill: Skill, is_alone: bool) -> Skill:
        """One skill and one older version belong together even if the skill has been renamed."""
        name, versions = skill.name, self.plugins if skill.plugin else self.by_name
        if is_alone and len(versions) == 1 and not self.errors:
            return next(iter(versions.values()))
        if name not in versions:
            raise InputError("; ".join([f"{self.origin}: holds no older version of {name}", *self.errors[:1]]))
        return versions[name]


class Installed(NamedTuple):
    """A catalog that both arms get beside the skill."""

    skills: list[Skill]
    errors: list[str]


def read_installed(path: Path, origin: str, root: Path | None = None) -> Installed:
    found = OlderVersions.read(path, origin, root)
    if len(found.by_name) > MAX_COMPANIONS:
        raise InputError(
            f"{origin}: holds {len(found.by_name):,} skills; the limit for a catalog is {MAX_COMPANIONS:,}"
        )
    return Installed(list(found.by_name.values()), found.errors)


def dataset_names(source: Source, skill: SkillInput) -> list[str]:
    """The same however their paths were typed, and empty for the usual dataset."""
    if not source.datasets or skill.suite is None:
        return []
    folder = skill.folder.resolve()
    names = [
        path.relative_to(folder).as_posix() if path.is_relative_to(folder) else path.name
        for path in skill.suite.datasets
    ]
    return [] if names == ["evals/evals.json"] else sorted(map(printable, names))


def read_catalog(source: Source, folders: Iterable[Path]) -> Iterator[SkillInput]:
    for folder in folders:
        try:
            yield SkillInput(folder, source.suite(folder))
        except InputError as error:
            yield SkillInput(folder).refused(Reason.INVALID_INPUT, error)


def plan_catalog(
    source: Source,
    folders: Sequence[Path],
    design: Design,
    older: OlderVersions | None = None,
    beside: Installed | None = None,
) -> Iterator[SkillInput]:
    """One skill at a time, so that a caller need not keep the files of them all."""
    if beside and any(not descriptor_of(agent.name).runs_code for agent in design.agents):
        raise InputError(
            "catalog: chat chooses no skill, and would be sent the whole text of all; use builtin or a CLI"
        )
    digests: set[str] = set()
    for skill in read_catalog(source, folders):
        if skill.suite is None:
            yield skill
            continue
        if beside:
            install_beside(skill.suite, skill.folder.resolve(), beside.skills)
            skill.suite.problems += [f"a skill of the catalog is not installed: {error}" for error in beside.errors]
        try:
            baseline = older.of(skill.suite.skill, is_alone=len(folders) == 1) if older else None
            plan = make_plan(
                skill.suite, design, source.provenance(skill.folder), dataset_names(source, skill), baseline
            )
        except InputError as error:
            yield skill.refused(Reason.INVALID_INPUT, error)
            continue
        if plan.cells:
            yield replace(skill, plan=plan, is_copy=plan.digest in digests)
            digests.add(plan.digest)
        else:
            yield replace(skill, plan=plan, problem=nothing_to_grade(plan))


def nothing_to_grade(plan: Plan) -> Problem:
    message = f"{plan.origin}: nothing to grade: {'; '.join(plan.problems[:PROBLEMS_NAMED])}"
    return Problem(reason=Reason.NOTHING_TO_GRADE, message=printable(message))
