"""Sends prompts to one agent that has a list of skills, and gives what it chose."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import NamedTuple

from skilltrial.errors import InputError
from skilltrial.evaluation.planning import MAX_TRIALS, Provenance
from skilltrial.model.agents import AGENTS, kind_name
from skilltrial.model.cases import Environment, PinnedSkill
from skilltrial.model.design import Design
from skilltrial.model.limits import DEFAULT_TRIAL_SECONDS
from skilltrial.model.plan import Plan
from skilltrial.model.records import Choice
from skilltrial.model.studies import StudyStep
from skilltrial.store import layout
from skilltrial.studies.measurer import Measurer
from skilltrial.studies.routing.catalog import ListedSkill, Prompt, tree_of
from skilltrial.suite.files import Tree

CATALOG = "catalog"  # It stands where a plan has its skill's name.
CHOOSING_AGENTS = [name for name, agent in AGENTS.items() if agent.chooses_skills and agent.protocol]


class Setting(NamedTuple):
    skills: Sequence[ListedSkill]
    prompts: Sequence[Prompt]
    attempts: int = 1
    step: str = "routing"


class Routed(NamedTuple):
    """One trial that shows a choice."""

    prompt: Prompt
    attempt: int
    choice: Choice

    @property
    def chosen(self) -> list[str]:
        return self.choice.skills


def chooses_skills(agent: str) -> bool:
    return kind_name(agent) in CHOOSING_AGENTS


def require_choosing_agents(design: Design) -> None:
    for agent in design.agents:
        if not chooses_skills(agent.name):
            others = ", ".join(CHOOSING_AGENTS)
            raise InputError(f"{kind_name(agent.name)} does not show which skill it chooses; these agents do: {others}")


def routing_plan(design: Design, source: Provenance, setting: Setting, calls: int) -> tuple[Plan, Tree]:
    """The plan, and the files of its skills."""
    if (count := len(setting.prompts) * setting.attempts) > MAX_TRIALS:
        raise InputError(f"{source.origin}: attempts: make {count:,} trials; the limit is {MAX_TRIALS:,}")
    tree = tree_of(setting.skills)
    members = [
        PinnedSkill(
            name=skill.name, description=skill.description, digest=tree.digest, manifest_name=skill.manifest_name
        )
        for skill in setting.skills
    ]
    catalog = PinnedSkill(name=CATALOG, description="", digest=tree.digest, members=members, shared_digest=tree.digest)
    seconds = design.limits.timeout_seconds or DEFAULT_TRIAL_SECONDS
    plan = Plan(
        key_version=2,
        skill=catalog,
        design=design.with_changes(judges={}, users={}, until_settled=False, reuse=None),
        environment=Environment(),
        cases=[prompt.case.with_changes(timeout_seconds=seconds) for prompt in setting.prompts],
        pass_threshold=1,
        attempts=setting.attempts,
        step=StudyStep(name=setting.step, calls_to_choose=calls),
        origin=source.origin,
        place=source.place,
        commit=source.commit,
        made_at=datetime.now(UTC),
        problems=[],
        folder=layout.trial_folder(source.tenant, catalog),
    )
    return plan, tree


@dataclass(frozen=True)
class Router:
    measurer: Measurer
    design: Design  # It has one agent.
    source: Provenance
    calls: int

    @property
    def agent(self) -> str:
        return self.design.agents[0].name

    def can_choose(self, skill: ListedSkill) -> bool:
        return kind_name(self.agent) not in skill.manual_in

    async def send(self, settings: Sequence[Setting]) -> list[list[Routed]]:
        """For each setting, its trials in the order of its prompts. Those that failed or were lost are left out."""
        planned = [routing_plan(self.design, self.source, setting, self.calls) for setting in settings]
        runs = await self.measurer.measure([plan for plan, _ in planned], [tree for _, tree in planned])
        routed = []
        for setting, run in zip(settings, runs, strict=True):
            choices = {(pair.cell.case.id, pair.attempt): pair.arms["with"].choice for pair in run.pairs[0]}
            trials = ((prompt, attempt + 1) for prompt in setting.prompts for attempt in range(setting.attempts))
            routed.append([Routed(p, n, choice) for p, n in trials if (choice := choices.get((p.case.id, n)))])
        return routed
