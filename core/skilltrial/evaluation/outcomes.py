"""What came of one skill or task, whether it was measured or not."""

from collections.abc import Sequence
from dataclasses import dataclass

from skilltrial.model.agents import descriptor_of
from skilltrial.model.phases import Problem, Reason
from skilltrial.model.specs import Agent
from skilltrial.scoring.ranking import falls_short
from skilltrial.scoring.results import Result, Soundness, TaskFigures

NO_AGENT = "-"
# These stop a skill through no fault of its own, and the same command may go on with it.
RESUMABLE = (Reason.UNFINISHED, Reason.CAPPED, Reason.SWEEP_STOPPED)


@dataclass(frozen=True)
class SkillOutcome:
    skill: str
    results: Sequence[Result] = ()
    digest: str | None = None
    problem: Problem | None = None  # This says why it has no complete result.

    @property
    def reason(self) -> Reason | None:
        return self.problem.reason if self.problem else None

    @property
    def skill_results(self) -> list[Result]:
        """Those that a ranking takes: neither a task's nor the oracle's."""
        return [result for result in self.results if not (result.task or result.soundness)]

    @property
    def is_of_oracle_alone(self) -> bool:
        return bool(self.results) and all(result.soundness for result in self.results)

    def falls_short(self, evidence: float) -> bool:
        """Whether it helps on less evidence than this, and could go on."""
        return self.problem is None and any(falls_short(result, evidence) for result in self.skill_results)


def not_run(skill: str, agent: Agent | None, problems: list[str], task_id: str | None = None) -> Result:
    """The result of a skill, or of the task with this id, that has no trials."""
    name, model = (agent.name, agent.model) if agent else (NO_AGENT, None)
    result = Result(skill=skill, agent=name, model=model, problems=problems)
    if agent and descriptor_of(agent.name).runs_solution:
        return result.with_changes(soundness=Soundness(finding="not-run"))
    return result.with_changes(verdict="not-run", task=TaskFigures(id=task_id) if task_id else None)
