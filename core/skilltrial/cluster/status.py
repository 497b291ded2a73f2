"""The statuses of both resources. They hold counts and results, never anything per trial."""

from typing import Literal

from pydantic import Field

from skilltrial.checks.stages import Stage
from skilltrial.evaluation import format_v1
from skilltrial.evaluation.oracle import SoundnessCounts
from skilltrial.evaluation.outcomes import SkillOutcome
from skilltrial.model.phases import Phase, Problem, Reason
from skilltrial.scoring.ranking import Ranked
from skilltrial.scoring.results import Result
from skilltrial.scoring.suite_lift import SuiteLift
from skilltrial.studies.improving.results import ImprovementFigures
from skilltrial.studies.routing.results import AgentRouting
from skilltrial.util.schema import Documented


class Condition(Documented):
    type: str
    """Planned, Validated, Deduplicated, Complete, Degraded, Failed, Suspended, BudgetExhausted or GatePassed."""
    status: Literal["True", "False", "Unknown"]
    """Whether the condition holds."""
    reason: str
    """The cause, as one CamelCase word."""
    message: str = ""
    """The cause, for people."""
    observed_generation: int
    """The generation of the spec that this describes."""
    last_transition_time: str = Field(json_schema_extra={"format": "date-time"})
    """When the status last changed."""


class TrialCounts(Documented):
    queued: int = 0
    """Waiting for a slot or for money."""
    running: int = 0
    """Holding a slot."""
    waiting: int = 0
    """Of those, the ones that wait for a node, a quota, a queue or a service. Their clocks have not started."""
    judging: int = 0
    """Executed, and not yet graded."""
    graded: int = 0
    """Finished and scored."""
    stored: int = 0
    """Of those, the ones that came from the store with their grades, and cost this resource nothing."""
    lost: int = 0
    """Given up after repeated failures that were not the agent's."""


class SkillStatus(Documented):
    name: str
    """Name from SKILL.md."""
    digest: str
    """Digest of the files that the agent is given."""
    commit: str | None = None
    """The git commit that the ref was pinned to."""


class Summary(Documented):
    progress: str | None = None
    """Trials finished, out of those planned; for a sweep, skills."""
    lift: str | None = None
    """Lift and its 95% interval in points, for each agent; for a sweep, only that of a suite of tasks."""
    verdict: str | None = None
    """Verdict for each agent; for a sweep, their counts, or that of its suite of tasks."""
    cost: str | None = None
    """Dollars spent."""


class Observed(Documented):
    spec: str
    """Digest of the fields that say what is measured."""
    settings: str | None = None
    """Digest of the models, profile, sources and budget that the administrator had given it when it was last tried."""
    rerun: str | None = None
    """The last value of the annotation skilltrial.dev/rerun that was acted on."""
    retry: str | None = None
    """The last value of the annotation skilltrial.dev/retry that was acted on."""


class Status(Documented):
    observed_generation: int = 0
    """The generation of the spec that this status describes."""
    run: int = Field(0, exclude_if=lambda run: not run)
    """The number of the current run, from 1. An edit of what is measured begins the next, and so does a schedule."""
    observed: Observed | None = None
    """What the current run was asked for. A sweep's evaluation has none."""
    carried_usd: float | None = None
    """Dollars of budget.usd that went to earlier runs, which failed with nothing graded and were replaced unasked."""
    phase: Phase = "Pending"
    """Pending, Running, Suspended, Capped (stopped at a money cap), Complete or Failed."""
    message: str | None = None
    """Why it is waiting or has stopped."""
    conditions: list[Condition] = Field(
        default_factory=list,
        json_schema_extra={"x-kubernetes-list-type": "map", "x-kubernetes-list-map-keys": ["type"]},
    )
    """Standard conditions."""
    trials: TrialCounts = Field(default_factory=TrialCounts)
    """Trials by state."""
    cost_usd: float | None = None
    """Dollars spent on all agents, judges and simulated users; absent when a price is unknown."""
    problems: list[str] = Field(default_factory=list)
    """What is left out, and why."""
    summary: Summary = Field(default_factory=Summary)
    """The columns of kubectl get."""
    viewer: str | None = None
    """Its results and transcripts in the browser, if the chart serves the viewer."""

    def condition(self, kind: str) -> Condition | None:
        return next((condition for condition in self.conditions if condition.type == kind), None)


class EvaluationStatus(Status):
    skill: SkillStatus | None = None
    """The skill as it was pinned."""
    results: list[Result] = Field(default_factory=list)
    """One result for each agent."""
    checks: list[Stage] = Field(default_factory=list)
    """What validation and deduplication found."""
    improvement: ImprovementFigures | None = Field(None, exclude_if=lambda improvement: improvement is None)
    """With spec.improve, the patch and its evidence."""
    unchanged: bool = False
    """It found these results in the store, and ran no trial."""
    changes: list[str] = Field(default_factory=list)
    """What has changed since the skill's last run, and so kept stored trials from being used."""
    store: str | None = None
    """Where its plan and results are. They outlive this resource, and `skilltrial report` takes this address."""
    trial_store: str | None = None
    """Where the records of its trials are. Evaluations of one namespace and version of a skill share this folder."""

    def outcome(self, name: str) -> SkillOutcome:
        """`name` stands for a skill that was never read."""
        problem = None if self.phase == "Complete" else Problem(reason=self._reason(), message=self.message or "")
        if self.skill is None:
            return SkillOutcome(name, problem=problem)
        return SkillOutcome(self.skill.name, self.results, self.skill.digest, problem)

    def _reason(self) -> Reason:
        failed = self.condition("Failed") if self.phase == "Failed" else None
        in_words = format_v1.reason_of(self.phase, self.message)
        if failed and failed.reason in list(Reason) and in_words is not Reason.NOTHING_TO_GRADE:
            return Reason(failed.reason)
        return in_words


class SkillCounts(Documented):
    total: int = 0
    """Skills of this sweep, or of its shard."""
    unfinished: int = 0
    """Queued, running, suspended or stopped at a cap."""
    measured: int = 0
    """Complete."""
    unchanged: int = 0
    """Skipped, because the store holds their result."""
    failed: int = 0
    """With nothing to grade, unreadable, blocked by a check, or stopped by a failure."""


class VerdictCounts(Documented):
    helps: int = 0
    """Results with this verdict."""
    confirmed: int = 0
    """Of those, the ones that stand with false discoveries held to 5%."""
    harms: int = 0
    """Results with this verdict."""
    no_effect: int = 0
    """Results with this verdict."""
    inconclusive: int = 0
    """Results with this verdict."""


class SweepStatus(Status):
    start_time: str | None = Field(None, json_schema_extra={"format": "date-time"})
    """When the current run began."""
    next_run_time: str | None = Field(None, json_schema_extra={"format": "date-time"})
    """When the next run is due. It waits for the current one to stop."""
    commit: str | None = None
    """The git commit that this run is pinned to."""
    skills: SkillCounts = Field(default_factory=SkillCounts)
    """Skills by state."""
    verdicts: VerdictCounts = Field(default_factory=VerdictCounts)
    """Verdicts of single skills or tasks in the report."""
    top: list[Ranked] = Field(default_factory=list)
    """The head of the report's ranking."""
    suites: list[SuiteLift] = Field(default_factory=list, exclude_if=lambda suites: not suites)
    """For a source of tasks, the report's lift over them all, for each agent."""
    soundness: SoundnessCounts | None = None
    """What the oracle has found, if it is among the agents."""
    routing: list[AgentRouting] = Field(default_factory=list, exclude_if=lambda routing: not routing)
    """With spec.route, each agent's figures. `skilltrial report` has those of each skill."""
    shards_reported: int = 0
    """Shards whose results the report holds."""
    report: str | None = None
    """The ranked report over all shards, beside report.md and report.json. It is written whenever the run stops."""
