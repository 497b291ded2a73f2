"""A skill with its cases, their files and its environment, as read from a folder at one moment."""

from collections.abc import Collection
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from skilltrial.model.blessing import Blessed
from skilltrial.model.cases import Case, Environment
from skilltrial.model.packages import Requirements
from skilltrial.suite.files import File, InputQuota, Tree
from skilltrial.suite.omissions import Omission
from skilltrial.suite.requirements import Manifests, combined
from skilltrial.suite.settings import Settings
from skilltrial.suite.skill_text import SkillText
from skilltrial.suite.skills import Skill
from skilltrial.util.wording import first_of

FILES_NAMED = 5


@dataclass
class Suite:
    skill: Skill
    settings: Settings
    environment: Environment = field(default_factory=Environment)
    requirements: Requirements = field(default_factory=Requirements)
    cases: list[Case] = field(default_factory=list)
    # This holds everything that a sandbox may be given, by digest.
    trees: dict[str, Tree] = field(default_factory=dict)
    contexts: dict[str, Tree] = field(default_factory=dict)  # Images are built from these, which are filed by digest.
    problems: list[str] = field(default_factory=list)
    left_out: list[Omission] = field(default_factory=list)  # Datasets, cases and checks. `problems` names them too.
    blessed: Blessed | None = None
    unfilled_cases: int = 0
    datasets: list[Path] = field(default_factory=list)
    case_sources: set[Path] = field(default_factory=set)  # All files and folders that define its cases and graders.
    named_inputs: set[Path] = field(default_factory=set)  # Cases name these files and folders.
    missing_inputs: list[tuple[Case, str]] = field(default_factory=list)
    quota: InputQuota = field(default_factory=InputQuota)

    @property
    def can_run(self) -> bool:
        return bool(self.cases) and not self.settings.unsupported

    def keep(self, tree: Tree) -> str:
        self.trees[tree.digest] = tree
        return tree.digest

    def require_packages_of(self, skill: Skill) -> list[str]:
        """Both arms get what any installed skill needs. It returns notes on what is not applied."""
        manifests = Manifests(skill.tree.files if self.settings.discovers_packages else {})
        self.requirements = combined([self.requirements, manifests.requirements])
        return manifests.notes

    @cached_property
    def skill_text(self) -> SkillText:
        return SkillText(self.skill)

    def for_both_arms(self, files: dict[str, File], origin: str) -> dict[str, File]:
        """The files without the skill's own text, which only the arm with the skill may have."""
        own = self.skill_text.among(files) if files else set()
        if named := {name for name in own if not name.startswith("input/")} or own:
            self.settings.notes.append(f"{origin}: the baseline does not get the skill's own {some_of(named)}")
        return {name: file for name, file in files.items() if name not in own}


def some_of(names: Collection[str]) -> str:
    return first_of(sorted(names), FILES_NAMED)
