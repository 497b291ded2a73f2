"""What the Python API returns, and the commands print."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from pydantic import Field

from skilltrial.errors import printable
from skilltrial.evaluation.catalog import SkillInput
from skilltrial.evaluation.gate import GateDecision
from skilltrial.evaluation.oracle import ORACLE, SoundnessCounts
from skilltrial.evaluation.outcomes import NO_AGENT, SkillOutcome, not_run
from skilltrial.evaluation.results import RunResults
from skilltrial.evaluation.summary import Summary
from skilltrial.model.phases import Problem, Reason
from skilltrial.model.specs import Agent, Gate
from skilltrial.scoring.case_figures import CaseScores, LosingCase
from skilltrial.scoring.ranking import Ranked
from skilltrial.scoring.results import Result
from skilltrial.scoring.suite_lift import SuiteLift
from skilltrial.suite.task_folders import is_task
from skilltrial.util.schema import Documented, fingerprint

__all__ = [
    "CAP_ADVICE",
    "CasesOfResult",
    "Evaluation",
    "TrialCounts",
    "annotated",
    "cases_of",
    "evaluation_of",
    "not_run",
    "unrun_task",
    "with_cap_advice",
]
CAP_ADVICE = "; raise --max-cost and run again to go on"


@dataclass(frozen=True)
class TrialCounts:
    stored: int = 0  # These came from the store with their grades.
    regraded: int = 0  # These came from the store, and were graded now.
    ran: int = 0


class CasesOfResult(Documented):
    skill: str
    agent: str
    model: str | None
    run: str
    """The id that `show`, `compare` and `report` take."""
    scores: list[CaseScores]
    baseline: str | None = Field(None, exclude_if=lambda baseline: baseline is None)
    """The digest of the older version that the comparison arm held, if it held one."""
    losing: list[LosingCase]
    """The worst comes first."""


@dataclass(frozen=True)
class Evaluation:
    results: list[Result]  # There is one for each skill, agent and model, with the fields of `--json`.
    ranking: list[Ranked]
    gate: GateDecision | None  # It is None if no gate was set.
    problems: list[Problem]  # These say why skills have no complete result.
    trials: TrialCounts = field(default_factory=TrialCounts)
    changes: dict[str, list[str]] = field(default_factory=dict)  # By skill, what kept stored trials from being used.
    wider_results: list[Result] = field(default_factory=list)  # These stored results rest on more pairs.
    held_usd: float = 0.0  # This much of the cap is held for calls that never settled.
    added_usd: float = 0.0  # This call has charged so much to its cap, beyond what its stored trials had cost.
    notes: list[str] = field(default_factory=list)
    suites: list[SuiteLift] = field(default_factory=list)  # Several tasks have one for each agent and model.
    soundness: SoundnessCounts | None = None  # It is None unless the oracle was among the agents.
    cases: list[CasesOfResult] = field(default_factory=list)  # Each result that has a run has one, except the oracle's.
    is_partial: bool = False  # Its cases or its arm were chosen, so it has no verdict, ranking or gate.


def evaluation_of(
    results: list[Result], summary: Summary, gate: Gate | None, also_gated: Sequence[SkillOutcome] = ()
) -> Evaluation:
    gated = Summary([*summary.outcomes, *also_gated], summary.missing)
    problems = list(dict.fromkeys(outcome.problem for outcome in summary.outcomes if outcome.problem))
    if {result.agent for result in results} == {ORACLE.name, NO_AGENT}:
        results = [result if result.soundness else not_run(result.skill, ORACLE, result.problems) for result in results]
    soundness = summary.soundness or SoundnessCounts.of(results)
    decision = gated.decide(gate) if gate else None
    return Evaluation(results, summary.ranking, decision, problems, suites=summary.suites, soundness=soundness)


def annotated(run: RunResults, problems: list[str] | None = None) -> list[Result]:
    """The run's results, each with all that its reader should know. By default, `problems` are those of its plan."""
    before = run.ref.plan.problems if problems is None else problems
    after = [run.problem.message] if run.problem else []
    return [result.with_changes(problems=[*before, *result.problems, *after]) for result in run.results]


def cases_of(run: RunResults) -> list[CasesOfResult]:
    return [
        CasesOfResult(
            skill=result.skill,
            agent=agent.name,
            model=agent.model,
            run=run.ref.id,
            scores=run.case_scores(agent),
            baseline=result.baseline,
            losing=run.losing_cases(agent),
        )
        for agent, result in zip(run.agents, run.results, strict=True)
        if not result.soundness
    ]


def unrun_task(skill: SkillInput, agents: Sequence[Agent | None]) -> list[Result]:
    """The results of a task that has no run, which its suite counts as left out. A skill has none."""
    if not is_task(skill.folder):
        return []
    task_id = fingerprint(printable(skill.folder.resolve()))
    return [not_run(skill.name, agent, skill.problems, task_id) for agent in agents if agent]


def with_cap_advice(run: RunResults, held_usd: float) -> RunResults:
    if run.problem is None or run.problem.reason is not Reason.CAPPED:
        return run
    message = run.problem.message + CAP_ADVICE
    if held_usd:
        message += f". ${held_usd:,.4f} of the cap is held for calls that never settled: --release-held frees it"
    return replace(run, problem=run.problem.with_changes(message=message))
