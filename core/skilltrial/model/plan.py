"""A plan pins everything that is measured, and lists the pairs of trials."""

import hashlib
from collections import Counter
from collections.abc import Iterator, Mapping
from datetime import datetime
from functools import cached_property
from typing import Literal, Self

from pydantic import Field

from skilltrial.model import keys, keys_v1
from skilltrial.model.agents import descriptor_of
from skilltrial.model.blessing import Blessed
from skilltrial.model.cases import Case, Environment, PinnedSkill
from skilltrial.model.cells import Arm, Cell, Trial, arms_of, gradable
from skilltrial.model.classes import ClassificationCost
from skilltrial.model.containers import Container
from skilltrial.model.design import Design, Sampling
from skilltrial.model.invocation import Messages, messages_with, messages_without
from skilltrial.model.partial import Partial
from skilltrial.model.specs import Agent
from skilltrial.model.studies import StudyStep
from skilltrial.util.schema import Record

# A change to these fields leaves a plan's digest as it is, and a change to those of the second set its cells.
NOT_IN_DIGEST = frozenset(
    {"origin", "place", "commit", "made_at", "problems", "not_installed", "checks_key", "folder", "executed_in"}
    | {"evidence", "classification_costs"}
)
NOT_IN_CELLS = NOT_IN_DIGEST | {"samplings", "digest_v1"}


class Plan(Record):
    format: Literal[1, 2] = 2  # type: ignore[assignment]
    key_version: Literal[1, 2] = 1  # A plan of format 1 has version 1, and so has a regrade of its trials.
    skill: PinnedSkill
    baseline: PinnedSkill | None = None
    design: Design
    environment: Environment
    cases: list[Case]
    datasets: list[str] = []  # These are named only if they are not the usual one.
    pass_threshold: float
    blessed: Blessed | None = None

    attempts: int
    most_pairs: int | None = None  # With early stopping, this limits the pairs of each agent.
    samplings: list[Sampling] = []  # Where the store held more than was asked for, these replace the two above.
    samples: dict[str, int] = {}  # By cell, how often fresh trials have been asked for.
    reuses_baselines: bool = False
    partial: Partial | None = Field(None, exclude_if=lambda partial: partial is None)  # A user chose its cases or arm.
    step: StudyStep | None = Field(None, exclude_if=lambda step: step is None)  # A study has made it.

    # Where the plan comes from and where its records are. None of this is part of its digest.
    origin: str
    place: str | None = None  # It tells two skills of one name apart, however their paths were typed.
    commit: str | None = None
    made_at: datetime
    problems: list[str]
    not_installed: list[str] = Field([], exclude_if=lambda entries: not entries)  # The skill asks for these packages.
    checks_key: str | None = None  # This is the key of the findings that let the skill through.
    folder: str | None = None  # This folder holds its trials. In format 1, they lie beside the plan.
    executed_in: str | None = None  # A regrade of format 1 has its executions in this other folder.
    evidence: float | None = None  # The run that it continues had raised the evidence for `helps` to this.
    classification_costs: list[ClassificationCost] = []  # These calls gave its checks their classes.
    digest_v1: str | None = None  # A plan of format 1 gets this when it is read.

    def with_changes(self, **changes: object) -> Self:
        """The cells and the digest take a pass over every case, so the copy keeps them if they still hold."""
        plan = super().with_changes(**changes)
        for name, unrelated in (("cells", NOT_IN_CELLS), ("digest", NOT_IN_DIGEST)):
            if name in vars(self) and unrelated.issuperset(changes):
                plan.__dict__[name] = vars(self)[name]
        return plan

    @cached_property
    def digest(self) -> str:
        if self.digest_v1:
            return self.digest_v1
        facts = {
            "skill": [self.skill.name, self.skill.digest],
            "series": [[agent.name, agent.model, self.series(agent)] for agent in self.design.agents],
            "samplings": [_sampling_facts(self.sampling(agent)) for agent in self.design.agents],
            "grading": [[cell.case.id, cell.grader, cell.case.should_load] for cell in self.cells],
            "datasets": self.datasets,
            "pass threshold": self.pass_threshold,
            "blessed": self.blessed and [[b.agent, b.model, b.judges, b.scores] for b in self.blessed.blessings],
            "synthetic": self.design.synthetic,
            "regrade": self.is_regrade,
            "partial": self.partial is not None,
        }
        return keys.key_of(facts)

    @property
    def calls_to_choose(self) -> int | None:
        """It is set if its trials only show which skill of a catalog an agent chooses."""
        return self.step.calls_to_choose if self.step else None

    @cached_property
    def is_task(self) -> bool:
        """Whether it is of one task of a suite, which brings its skills and is graded by its own tests alone."""
        checks = [check.kind for case in self.cases for check in case.checks]
        brings_skills = self.skill.members is not None and self.skill.plugin is None
        return brings_skills and len(self.cases) == 1 and checks == ["grader"]

    @property
    def is_regrade(self) -> bool:
        return self.design.reuse == "all"

    @cached_property
    def case_positions(self) -> Mapping[str, int]:
        return {case.id: position for position, case in enumerate(self.cases)}

    @cached_property
    def needs_judge(self) -> bool:
        return any(cell.needs_judge for cell in self.cells)

    @cached_property
    def declares_tools(self) -> bool:
        return any(case.tools for case in self.cases)

    @cached_property
    def runs_code(self) -> bool:
        """Whether an agent does, or the skill's own grader."""
        agents = [] if self.is_regrade else self.design.agents
        return any(descriptor_of(agent.name).runs_code for agent in agents) or any(case.grader for case in self.cases)

    @property
    def containers(self) -> list[Container]:
        """Those that its cases bring, if any code runs in them."""
        return [case.container for case in self.cases if case.container] if self.runs_code else []

    @property
    def uses_default_sandbox(self) -> bool:
        return self.runs_code and any(case.container is None for case in self.cases)

    def with_images(self, images: Mapping[str, str]) -> "Plan":
        """The plan whose cases run in these images, which are filed by the content of their builds."""
        cases = [
            case.with_changes(container=own.with_changes(image=images[own.build.content]))
            if (own := case.container) and own.build.content in images
            else case
            for case in self.cases
        ]
        return self.with_changes(cases=cases)

    @property
    def models_in_use(self) -> list[str]:
        agents = [] if self.is_regrade else [agent.model for agent in self.design.agents]
        judges = self.design.judges if self.needs_judge else {}
        return [name for name in dict.fromkeys([*agents, *judges, self.classifier, self.user_model]) if name]

    @cached_property
    def user_model(self) -> str | None:
        """The model that plays the user in some of the trials that it may run."""
        is_needed = self.design.users and not self.is_regrade and any(cell.case.user for cell in self.cells)
        return self.design.user_model if is_needed else None

    @property
    def classifier(self) -> str | None:
        """The model that must class some of its checks before any trial runs."""
        awaits_classes = any(check.awaits_class for case in self.cases for check in case.checks)
        return next(iter(self.design.judges), None) if awaits_classes else None

    @cached_property
    def cells(self) -> list[Cell]:
        design, cells = self.design, []
        surroundings = {agent: self._surroundings(agent) for agent in design.agents}
        occurrences: Counter[str] = Counter()
        for whole_case in self.cases:
            for agent in design.agents:
                case = gradable(whole_case, agent, design)
                if not self._arms_of(case, agent):
                    continue
                if self.key_version == 1:
                    cells.append(self._cell_v1(case, whole_case, agent))
                    continue
                task = {**keys.task_facts(case, agent), **keys.conversation_facts(case, design)}
                cell_id = keys.key_of({"surroundings": surroundings[agent], **task})
                occurrences[cell_id] += 1
                if occurrences[cell_id] > 1:  # Two cases that ask the same thing still get trials of their own.
                    cell_id = keys.key_of({"cell": cell_id, "occurrence": occurrences[cell_id]})
                cells.append(self._cell(cell_id, case, whole_case, agent))
        return cells

    def runs_as_format_1(self, agent: Agent) -> bool:
        """Whether that format's trials of the agent can stand for this plan's. It gave no packages, hosts or builds."""
        gives_more = self.environment.packages or self.design.hosts or self.containers
        return self.design.agent_version(agent) == 1 and not (gives_more and descriptor_of(agent.name).runs_code)

    def may_lack_packages(self, agent: Agent) -> bool:
        """Whoever names an image answers for what it holds."""
        runs_code = descriptor_of(agent.name).runs_code or any(case.grader for case in self.cases)
        return bool(self.not_installed) and runs_code and not self.design.image and self.uses_default_sandbox

    def installed_in(self, arm: Arm) -> PinnedSkill | None:
        return self.skill if arm == "with" else self.baseline

    def cells_of(self, agent: Agent) -> list[Cell]:
        return self.cells if len(self.design.agents) == 1 else [cell for cell in self.cells if cell.agent == agent]

    def series(self, agent: Agent) -> str:
        """The same for all plans that draw on the same trials for this agent, however many of them."""
        return keys.key_of({"arms": sorted(key for cell in self.cells_of(agent) for key in cell.arms.values())})

    def sampling(self, agent: Agent) -> Sampling:
        pinned = next((sampling for sampling in self.samplings if sampling.agent == agent), None)
        pools_cases = self.key_version == 1 and self.most_pairs is not None
        return pinned or Sampling(
            agent=agent, attempts=self.attempts, max_pairs=self.most_pairs, pools_cases=pools_cases
        )

    @cached_property
    def stops_early(self) -> bool:
        return any(self.sampling(agent).stops_early for agent in self.design.agents)

    @cached_property
    def trials_by_cell(self) -> Mapping[Cell, int]:
        if self.stops_early or self.samplings:
            return Counter(trial.cell for pair in self.pairs() for trial in pair)
        return {cell: self.attempts * len(cell.arms) for cell in self.cells}

    @property
    def trial_count(self) -> int:
        return sum(self.trials_by_cell.values())

    def pairs(self) -> Iterator[list[Trial]]:
        yield from self.asked_pairs([self.sampling(agent) for agent in self.design.agents])
        for sampling in self.samplings:
            for cell in self.cells_of(sampling.agent) if sampling.extra_attempts else ():
                for attempt in sampling.extra_attempts.get(cell.case.id, ()):
                    yield [Trial(cell, attempt, arm) for arm in cell.arms]

    def asked_pairs(self, asked: list[Sampling]) -> Iterator[list[Trial]]:
        """Rounds that each visit every cell once. The order is shuffled, so stopping early favours no case or arm."""
        samplings = {sampling.agent: sampling for sampling in asked}
        stops_early = any(sampling.stops_early for sampling in asked)
        listed: Counter[Agent] = Counter()
        cells, attempt = [cell for cell in self.cells if cell.agent in samplings], 1
        while cells:
            # Each cell draws its own lot, so that adding or dropping one leaves the order of the others.
            lots = {cell: _lot(self.skill.digest, attempt, cell.case.id, cell.agent.name) for cell in cells}
            for cell in sorted(cells, key=lots.__getitem__):
                if stops_early and cell.is_paired:
                    if listed[cell.agent] == samplings[cell.agent].max_pairs:
                        continue
                    listed[cell.agent] += 1
                arms = cell.arms if lots[cell][-1] % 2 else reversed(list(cell.arms))
                yield [Trial(cell, attempt, arm) for arm in arms]
            attempt += 1
            cells = [cell for cell in cells if _has_round(cell, attempt, samplings[cell.agent], listed)]

    def _surroundings(self, agent: Agent) -> str:
        return keys.key_of({**keys.agent_facts(self.design, agent), **keys.environment_facts(self.environment, agent)})

    def _cell(self, cell_id: str, case: Case, whole_case: Case, agent: Agent) -> Cell:
        sample, needs_judge = self.samples.get(cell_id, 0), _needs_judge(case, agent)
        messages = self._messages(case, agent)
        arms = {}
        for arm in self._arms_of(case, agent):
            own = {
                "rerun": self.partial and self.partial.rerun_of(cell_id, arm),
                "step": self.step and [self.step.name, self.step.calls_to_choose],
                "files": arm == "with" and case.skill_inputs_digest,
                "installation": keys.installation_facts(self.installed_in(arm), agent),
                **keys.message_facts(case, messages[arm]),
            }
            arms[arm] = keys.arm_key(
                cell_id, self.installed_in(arm), sample, self.reuses_baselines and arm == "without", own
            )
        reward = keys.reward_key(case, self.design, self.environment)
        grader = keys.grader_key(case, self.design, needs_judge, reward)
        return Cell(case, whole_case, agent, needs_judge, cell_id, arms, grader, reward, messages)

    def _arms_of(self, case: Case, agent: Agent) -> list[Arm]:
        return [arm for arm in arms_of(case, agent) if self.partial is None or self.partial.arm in (None, arm)]

    def _messages(self, case: Case, agent: Agent) -> dict[Arm, Messages]:
        if self.calls_to_choose:  # No skill is called on the agent's behalf.
            return {"with": Messages([case.prompt])}
        return {
            "with": messages_with(case, self.skill, agent.name),
            "without": messages_without(case, self.skill, self.baseline, agent.name),
        }

    def _cell_v1(self, case: Case, whole_case: Case, agent: Agent) -> Cell:
        needs_judge = _needs_judge(case, agent)
        grader = keys_v1.grader_key(case, self.design, needs_judge)
        own_grader = None
        if descriptor_of(agent.name).grades_itself:
            own_grader = keys_v1.grader_key(case, self.design.with_changes(judge_version=1), needs_judge)
        cell_id = keys_v1.cell_id(case, agent, self.design, self.environment, self.baseline, own_grader)
        # An arm that gets what that format never gave has an id that none of its trials has.
        arms = {
            arm: f"{cell_id}-new" if self._is_beyond_format_1(case, agent, arm) else cell_id
            for arm in arms_of(case, agent)
        }
        return Cell(case, whole_case, agent, needs_judge, cell_id, arms, grader, keys_v1.reward_key(case))

    def _is_beyond_format_1(self, case: Case, agent: Agent, arm: Arm) -> bool:
        skills = (self.installed_in(arm), *self.environment.companions)
        is_manual = any(part.manual_in for part in skills[0].parts) if skills[0] else False
        invokes = is_manual and self._messages(case, agent)[arm].invokes
        return case.is_conversation or invokes or any(keys.installation_facts(skill, agent) for skill in skills)


def _needs_judge(case: Case, agent: Agent) -> bool:
    return not descriptor_of(agent.name).grades_itself and any(check.is_judged for check in case.checks)


def _has_round(cell: Cell, attempt: int, sampling: Sampling, listed: Mapping[Agent, int]) -> bool:
    if attempt > sampling.attempts:
        return False
    # With early stopping, a case that only tests loading is run once.
    return sampling.max_pairs is None or (cell.is_paired and listed[cell.agent] < sampling.max_pairs)


def _sampling_facts(sampling: Sampling) -> list[object]:
    facts: list[object] = [sampling.attempts, sampling.max_pairs, sampling.min_pairs, sampling.look]
    facts += [sampling.extra_attempts, *(["pools cases"] if sampling.pools_cases else [])]
    return [*facts, sampling.margin] if sampling.margin else facts


def _lot(*parts: object) -> bytes:
    return hashlib.blake2s(repr(parts).encode(), digest_size=8).digest()
