"""A cell is one case under one agent. A trial is one attempt at a cell, in one arm."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

from skilltrial.model import keys_v1
from skilltrial.model.agents import descriptor_of
from skilltrial.model.cases import Case, Check
from skilltrial.model.design import Design
from skilltrial.model.invocation import Messages
from skilltrial.model.specs import Agent
from skilltrial.util.schema import fingerprint

Arm = Literal["with", "without"]
ARMS: tuple[Arm, ...] = ("with", "without")
RETEST_OFFSET = 100_000  # Retests are numbered from above any attempt that a plan can have.


@dataclass(frozen=True, slots=True, eq=False)
class Cell:
    case: Case  # It has only the checks that can be graded for this agent.
    whole_case: Case
    agent: Agent
    needs_judge: bool
    id: str  # It changes with anything that both arms see.
    arms: Mapping[Arm, str]  # The start of each arm's trial ids. One arm alone measures only whether the skill loads.
    grader: str  # It changes with anything that grades the cell.
    reward: str | None  # It changes with anything that the skill's own grader sees.
    messages: Mapping[Arm, Messages] | None = None  # In format 1, both arms were sent the case's own words.

    @property
    def is_paired(self) -> bool:
        return len(self.arms) == len(ARMS)

    @property
    def question(self) -> str:
        return question_of(self.whole_case)


@dataclass(frozen=True, slots=True)
class Trial:
    cell: Cell
    attempt: int
    arm: Arm

    @property
    def agent(self) -> Agent:
        return self.cell.agent

    @property
    def messages(self) -> Messages:
        return self.cell.messages[self.arm] if self.cell.messages else Messages(self.cell.case.written_messages)

    @property
    def prompt(self) -> str:
        return self.messages.texts[0]

    @property
    def is_retest(self) -> bool:
        """Whether it only tests a case for a regression. It then has no partner, and no part in the lift."""
        return self.attempt > RETEST_OFFSET

    @property
    def inputs(self) -> list[str]:
        return sorted([*self.cell.case.inputs, *(self.cell.case.skill_inputs if self.arm == "with" else ())])

    @property
    def pair(self) -> str:
        return f"{self.cell.id}-{self.attempt}"

    @property
    def id(self) -> str:
        return f"{self.cell.arms[self.arm]}-{self.attempt}-{self.arm}"


def question_of(case: Case) -> str:
    """The same for as long as the case is not edited, whatever classes its checks are given."""
    if case.question:
        return case.question
    return keys_v1.question(case) + (f"-{fingerprint(case.turns, case.user)[:8]}" if case.is_conversation else "")


def can_grade(check: Check, agent: Agent, design: Design) -> bool:
    descriptor = descriptor_of(agent.name)
    if check.awaits_class:
        return bool(design.judges)
    if check.usage or descriptor.grades_itself:
        return True
    if check.is_judged:
        return bool(design.judges)
    if check.tool:
        return descriptor.shows_actions
    return descriptor.runs_code or check.file is None


def gradable(case: Case, agent: Agent, design: Design) -> Case:
    """The case with only the checks that can be graded for this agent."""
    checks = [check for check in case.checks if can_grade(check, agent, design)]
    return case if len(checks) == len(case.checks) else case.with_changes(checks=checks)


def arms_of(case: Case, agent: Agent) -> tuple[Arm, ...]:
    """The arms that a case runs in, given the checks that can be graded."""
    descriptor = descriptor_of(agent.name)
    if (descriptor.runs_solution and case.solution is None) or (case.is_conversation and not descriptor.converses):
        return ()
    if case.non_text_inputs and not descriptor.runs_code:
        return ()
    if any(not check.usage for check in case.checks):
        return ARMS
    shows_loading = case.should_load is not None and descriptor.chooses_skills
    return ("with",) if shows_loading else ()
