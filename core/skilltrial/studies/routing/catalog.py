"""What routing needs of a catalog: what agents choose its skills by, and the prompts that test the choice."""

import itertools
from collections.abc import Collection, Iterable, Sequence

from skilltrial.errors import InputError, printable
from skilltrial.evaluation.catalog import SkillInput
from skilltrial.model.cases import MANIFEST, Case, PinnedSkill
from skilltrial.suite import Suite
from skilltrial.suite.contents import some_of
from skilltrial.suite.files import File, Tree
from skilltrial.suite.skills import FRONT_MATTER_AS_SAVED, Skill
from skilltrial.util.schema import Schema, fingerprint

MAX_SKILLS = 5000
CODEX_SETTINGS = "agents/openai.yaml"
NO_INSTRUCTIONS = "\n\nThe instructions are left out.\n"


class ListedSkill(Schema):
    """No agent reads further before it chooses. So an edit of a skill's instructions repeats no routing trial."""

    name: str
    description: str
    files: dict[str, str]
    manifest_name: str = MANIFEST
    manual_in: list[str] = []

    @classmethod
    def of(cls, pinned: PinnedSkill, tree: Tree) -> "ListedSkill":
        texts = {n: tree.files[n].data.decode(errors="replace") for n in (MANIFEST, CODEX_SETTINGS) if n in tree.files}
        manifest = texts.pop(MANIFEST)
        # Without a description, Claude Code shows its model the start of the instructions.
        if pinned.description and (front_matter := FRONT_MATTER_AS_SAVED.match(manifest)):
            manifest = front_matter[0] + NO_INSTRUCTIONS
        shared = pinned.model_dump(include={"name", "description", "manifest_name", "manual_in"})
        return cls.model_validate(shared | {"files": {pinned.manifest_name: manifest, **texts}})


class Prompt(Schema):
    """Skills that have the very same case share one."""

    case: Case
    wanted: list[str] = []  # Choosing any of these is right.
    unwanted: list[str] = []  # It is a negative case of these.

    def reaches_its_skill(self, chosen: Collection[str]) -> bool:
        return not set(self.wanted).isdisjoint(chosen)

    def is_taken_by(self, skill: str, chosen: Collection[str]) -> bool:
        return bool(self.wanted) and skill in chosen and not self.reaches_its_skill(chosen)

    def is_misdirected_to(self, skill: str, chosen: Collection[str]) -> bool:
        return self.is_taken_by(skill, chosen) or (skill in chosen and skill in self.unwanted)


class Catalog(Schema):
    skills: list[ListedSkill] = []  # These are in the order of their names.
    prompts: list[Prompt] = []
    problems: list[str] = []

    @property
    def skills_as_written(self) -> list[ListedSkill]:
        """For a study's id. `manual_in` follows from a skill's files, and grows when skilltrial gets a new agent."""
        return [skill.with_changes(manual_in=[]) if skill.manual_in else skill for skill in self.skills]

    def with_skill(self, skill: ListedSkill) -> list[ListedSkill]:
        others = (each for each in self.skills if each.name != skill.name)
        return sorted([skill, *others], key=lambda each: each.name)


class CatalogReader:
    """It takes one skill at a time, so that the files of a large catalog are never all in memory."""

    def __init__(self) -> None:
        self.inputs: dict[str, Tree] = {}  # The prompts come with these files, which are filed by digest.
        self._skills: dict[str, ListedSkill] = {}
        self._prompts: dict[str, Prompt] = {}
        self._ids: set[str] = set()
        self._problems: list[str] = []
        self._namesakes: list[str] = []

    def read(self, skills: Iterable[SkillInput]) -> Catalog:
        together = []
        for skill in skills:
            if skill.suite is None:
                self._problems.append(f"not installed: {skill.problems[0]}")
            elif skill.suite.skill.members is not None:
                together.append(
                    (skill.name, [_listed(part) for part in skill.suite.skill.parts], bool(skill.suite.cases))
                )
            elif self._add_skill(_listed(skill.suite.skill), printable(skill.folder.name)):
                self._add_prompts(skill.suite)
        for name, members, has_cases in together:
            self._skills = {member.name: member for member in members} | self._skills
            if has_cases:
                self._problems.append(f"the cases of {name} are not sent: they do not say which of its skills is meant")
        if self._namesakes:
            self._problems.append(f"these have the name of another skill, and are left out: {some_of(self._namesakes)}")
        listed = [self._skills[name] for name in sorted(self._skills)]
        return Catalog(skills=listed, prompts=list(self._prompts.values()), problems=self._problems)

    def _add_skill(self, skill: ListedSkill, folder: str) -> bool:
        if len(self._skills) == MAX_SKILLS:
            raise InputError(f"the catalog has more than {MAX_SKILLS:,} skills, which is the limit")
        if self._skills.setdefault(skill.name, skill) != skill:
            self._namesakes.append(folder)
        return self._skills[skill.name] == skill

    def _add_prompts(self, suite: Suite) -> None:
        name = suite.skill.name
        for case in (case for case in suite.cases if case.should_load is not None):
            if case.inputs_digest:
                self.inputs[case.inputs_digest] = suite.trees[case.inputs_digest]
            sent = case.model_dump(include={"prompt", "inputs", "inputs_digest"})
            if (prompt := self._prompts.get(key := fingerprint(sent))) is None:
                labels = {"id": self._unused_id(f"{name}/{case.id}"), "should_load": True}
                prompt = Prompt(case=Case.model_validate(sent | labels))
            field = "wanted" if case.should_load else "unwanted"
            if name not in (*prompt.wanted, *prompt.unwanted):
                self._prompts[key] = prompt.with_changes(**{field: [*getattr(prompt, field), name]})

    def _unused_id(self, wanted: str) -> str:
        """Two copies of a skill are listed as one, and each may have its own case of that id."""
        numbered = (f"{wanted}#{number}" for number in itertools.count(2))
        unused = next(name for name in itertools.chain([wanted], numbered) if name not in self._ids)
        self._ids.add(unused)
        return unused


def _listed(skill: Skill) -> ListedSkill:
    return ListedSkill.of(skill.pinned, skill.tree)


def tree_of(skills: Sequence[ListedSkill]) -> Tree:
    texts = {f"{skill.name}/{path}": text for skill in skills for path, text in skill.files.items()}
    return Tree({path: File(text.encode(), executable=False) for path, text in texts.items()})
