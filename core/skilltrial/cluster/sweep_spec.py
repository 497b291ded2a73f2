"""The spec of a SkillSweep. Its docstrings and rules become the CRD."""

from fnmatch import fnmatchcase
from pathlib import PurePosixPath

from pydantic import ConfigDict, Field

from skilltrial.model.specs import BudgetSpec, Controls, Method, Name, SkillSource, rules
from skilltrial.model.studies import RouteSpec
from skilltrial.util.schema import Documented, fingerprint


class Template(Method):
    budget: BudgetSpec = Field(default_factory=BudgetSpec)
    """The budget of each skill, within the sweep's. Can be changed at any time."""


class Shard(Documented):
    model_config = ConfigDict(
        json_schema_extra=rules(("!has(self.count) || self.index < self.count", "index counts from 0, below count"))
    )

    index: int = Field(0, ge=0)
    """This sweep's part, from 0."""
    count: int = Field(1, ge=1, le=1000)
    """Parts in all. Sweeps of one namespace with the same source, globs, template and count share a report."""

    def holds(self, skill_name: str) -> bool:
        """By name, so that a skill keeps its shard as the catalog changes, and its copies share one."""
        return int(fingerprint(skill_name), 16) % self.count == self.index


class SweepSpec(Controls):
    model_config = ConfigDict(
        json_schema_extra=rules(
            ("!has(self.schedule) || !has(self.ttlSecondsAfterFinished)", "a sweep on a schedule never finishes"),
            ("!has(self.schedule) || !has(self.source.upload)", "an upload cannot be swept on a schedule"),
            ("has(self.route) == has(oldSelf.route)", "route cannot be added or removed: make another resource"),
            (
                "!has(self.route) || !(has(self.schedule) || has(self.gate) || self.shard.count > 1)",
                "route takes no schedule, shards or gate: route.new sets its gate",
            ),
        )
    )
    MEASURED = (
        *("source", "baseline", "include", "exclude", "shard", "route"),
        *(f"template.{field}" for field in Method.model_fields),
    )

    source: SkillSource
    """Where the skills are. Every folder with a SKILL.md is one; in a suite of tasks, every task is."""
    baseline: SkillSource | None = None
    """Older versions of the skills, found by name, for the comparison arm. By default that arm has no skill."""
    include: list[Name] = Field(default_factory=list, max_length=256)
    """Globs of the skills to measure, by their folder's name or its path in the source. Default: all."""
    exclude: list[Name] = Field(default_factory=list, max_length=256)
    """Globs of the skills to leave out."""
    template: Template
    """How each skill is measured."""
    route: RouteSpec | None = Field(None, exclude_if=lambda route: route is None)
    """Measure which skill the agents choose for each prompt, instead of lift. The outcome is status.routing."""
    skip_unchanged: bool = True
    """Take a skill's result, or its finished trials, from the store if nothing that is measured has changed."""
    schedule: str | None = Field(None, pattern=r"^\S+( +\S+){4}$", max_length=200)
    """A cron expression, in UTC. The first run starts at once, and each run has the whole of budget.usd."""
    shard: Shard = Field(default_factory=Shard)
    """The part of the skills that this sweep measures, when several clusters share a bucket."""

    def selects(self, path: PurePosixPath) -> bool:
        def matches(globs: list[str]) -> bool:
            names = path.name, str(path), *(str(folder) for folder in path.parents[:-1])
            return any(fnmatchcase(name, glob.removeprefix("./").rstrip("/")) for glob in globs for name in names)

        return (not self.include or matches(self.include)) and not matches(self.exclude)

    @property
    def series(self) -> str:
        """The same for all shards of a sweep."""
        method = self.template.model_dump(exclude={"budget"})
        return fingerprint(
            self.source, self.include, self.exclude, method, self.shard.count, *filter(None, [self.baseline])
        )
