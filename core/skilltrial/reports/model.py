"""The one report that every format is made from. `python -m skilltrial.reports.model` prints its JSON Schema."""

import json
from collections.abc import Sequence
from datetime import datetime
from typing import Literal

from pydantic import Field

from skilltrial.evaluation import format_v1
from skilltrial.evaluation.oracle import SoundnessCounts
from skilltrial.evaluation.summary import SkillOutcome, Summary
from skilltrial.model.cells import Arm
from skilltrial.model.design import Design
from skilltrial.model.phases import CapReached, Problem, Reason
from skilltrial.model.records import CheckResult, OmittedIfEmpty, OmittedIfNone
from skilltrial.reports.notices import Notice, NoticeKind
from skilltrial.scoring.case_figures import LosingCase
from skilltrial.scoring.ranking import Ranked
from skilltrial.scoring.results import Result, total_cost
from skilltrial.scoring.statistics import PRACTICAL_MARGIN
from skilltrial.scoring.suite_lift import SuiteLift
from skilltrial.studies.improving.results import Improvement
from skilltrial.studies.routing.results import Routing
from skilltrial.util.program_output import lines_of
from skilltrial.util.schema import Documented
from skilltrial.util.wording import counted

SPEAKERS = USER, AGENT = "User", "Agent"  # These head the messages of a conversation.
PHASE_NOTICES: dict[str, tuple[NoticeKind, str]] = {
    "Failed": ("failed", "It could not be measured."),
    "Capped": ("capped", "It stopped at a money cap."),
    "Unfinished": ("unfinished", "It is not finished."),
}
SHARED = "this is a shared report, without prompts, transcripts, files, commands and paths"


class Frozen(Documented):
    skill_digest: str
    """Of the files that the agent was given."""
    commit: str | None = None
    """The git commit, if the source was a repository."""
    origin: str | None = None
    """Where the skill was read from."""
    place: OmittedIfNone = None
    """Its folder within its project or source. It tells skills of one name apart."""
    plan_digest: str | None = None
    """Of the skill, the cases and the design together."""
    planned_at: datetime | None = None
    """When the plan was made."""
    attempts: int | None = None
    """Pairs for each case and agent; with early stopping, the most."""
    design: Design | None = None
    """Agents, models, judges, limits and image."""


class CaseEntry(Documented):
    id: str
    """As in the dataset."""
    negative: bool = False
    """Whether the skill should stay out of it."""
    prompt: str | None = None
    """Absent from a shared report."""
    reference: str | None = None
    """The expected outcome; absent from a shared report."""


class Transcript(Documented):
    checks: list[CheckResult]
    """Each check's score, with the judge's evidence."""
    steps: list[tuple[str, str]]
    """What the agent said, did and wrote, each under a heading. Long texts lose their middle.

    A conversation also has all its messages here, in order, under the headings User and Agent.
    """
    answer: str
    """The agent's last words."""
    failure: str | None = None
    """Why the trial scored 0, if the agent failed."""
    unsafe: list[str] = Field(default_factory=list)
    """Findings of the security dimension."""


class TrialEntry(Documented):
    case: str
    """The case's id."""
    result: int
    """The index of its agent's result."""
    attempt: int
    """From 1."""
    weight: int = 1
    """The attempts that it counts for within its case: 2 if early stopping skipped the one before."""
    arm: Arm
    """with or without."""
    score: float | None
    """The outcome score, from 0 to 1."""
    skill_loaded: bool | None
    """Null if the trajectory cannot show it."""
    tokens: float | None
    """The agent's tokens."""
    seconds: float | None
    """The agent's time."""
    cost_usd: float | None
    """The agent's cost."""
    transcript: Transcript | None = None
    """Only of as many trials as were asked for, and of none in a shared report."""


class UnscoredTrial(Documented):
    case: str
    """The case's id."""
    result: int
    """The index of its agent's result."""
    attempt: int
    """From 1."""
    arm: Arm
    """with or without."""
    status: Literal["lost", "ungraded"]
    """A lost trial was given up, after failures that were not the agent's. An ungraded one waits for its grade."""
    has_run: bool
    """Whether its agent finished, so that the store has its answer."""
    reason: str | None = None
    """Why it was lost, as one CamelCase word."""
    message: str | None = None
    """Why it was lost, for people; absent from a shared report."""
    transcript: Transcript | None = None
    """As for a graded trial, but without checks."""


class Evaluated(Documented):
    skill: str
    """The skill's name, or the task's."""
    run: OmittedIfNone = None
    """The run's id, which commands take."""
    phase: str
    """Complete, Capped, Failed, or Unfinished: running, or stopped before its end."""
    reason: Reason | None = None
    """Why it is not complete, as one CamelCase word."""
    message: str | None = None
    """Why it is not complete, for people."""
    cap: CapReached | None = Field(None, exclude_if=lambda cap: cap is None)
    """The cap that stopped it, and what had been charged to that."""
    notices: OmittedIfEmpty[Notice] = []
    """Work that failed, was capped, was lost or is unfinished, with its cause and remedy."""
    store: str | None = None
    """Where its records are."""
    frozen: Frozen | None = None
    """What was pinned before the first trial."""
    not_tested: list[str] = Field(default_factory=list)
    """What the results say nothing about."""
    results: list[Result] = Field(default_factory=list)
    """One for each agent."""
    cases: list[CaseEntry] = Field(default_factory=list)
    """The cases of the plan. A sweep's own report has none."""
    trials: list[TrialEntry] = Field(default_factory=list)
    """Every graded trial. A sweep's own report has none."""
    losing_cases: OmittedIfEmpty[list[LosingCase]] = []
    """For each result, all the cases that lost and why, the worst first. A sweep's own report has none."""
    unscored_trials: OmittedIfEmpty[UnscoredTrial] = []
    """Every trial that was lost, or that has run and has no grade yet. A sweep's own report has none."""

    def losing_cases_of(self, result: int) -> list[LosingCase]:
        """A sweep's own report has only the few that the result names."""
        details = self.results[result].details if self.results else None
        return self.losing_cases[result] if self.losing_cases else details.losing_cases if details else []

    def notices_on(self, result: int | None) -> list[Notice]:
        """Those on the whole run, and on the result with this index. Without a run, there is only the message."""
        if self.notices or self.phase == "Complete":
            return [notice for notice in self.notices if notice.result in (None, result)]
        cause, *output = lines_of(self.message or "")
        kind, title = PHASE_NOTICES[self.phase]
        return [Notice(kind=kind, title=title, causes=[cause] if cause else [], output="\n".join(output) or None)]

    @property
    def outcome(self) -> SkillOutcome:
        problem = None
        if self.phase != "Complete":
            reason = self.reason or format_v1.reason_of(self.phase, self.message)
            problem = Problem(reason=reason, message=self.message or "")
        return SkillOutcome(self.skill, self.results, self.frozen.skill_digest if self.frozen else None, problem)


class Report(Documented):
    format: Literal[1] = 1
    """The version of this schema."""
    caveats: list[str] = Field(default_factory=list)
    """What a reader should know first."""
    is_shared: bool = Field(False, exclude_if=lambda is_shared: not is_shared)
    """Whether prompts, transcripts, commands and paths have been left out."""
    missing: list[str] = Field(default_factory=list)
    """The caveats that keep a gate from being decided, although no one evaluation is at fault."""
    cost_usd: float | None
    """What measuring cost; null if a price is unknown."""
    ranking: list[Ranked]
    """Empty for a single skill, and for tasks."""
    suites: list[SuiteLift] = Field(default_factory=list, exclude_if=lambda suites: not suites)
    """For several tasks, the lift over them all, for each agent and model."""
    soundness: SoundnessCounts | None = Field(None, exclude_if=lambda counts: counts is None)
    """What the oracle has found, if it ran."""
    evaluations: list[Evaluated]
    """One for each skill and plan."""
    routings: OmittedIfEmpty[Routing] = []
    """What `route` has found, the newest for each catalog and set of agents."""
    improvements: OmittedIfEmpty[Improvement] = []
    """What `improve` has found, the newest for each skill."""
    gate_failures: list[str] | None = None
    """Empty if the gate passed. Null if it is undecided, or none was set."""
    gate_gaps: list[str] = Field(default_factory=list)
    """What leaves the gate undecided, and would settle it."""

    @classmethod
    def of(cls, evaluations: list[Evaluated], missing: list[str], is_shared: bool = False) -> "Report":
        summary = Summary([evaluation.outcome for evaluation in evaluations], missing)
        caveats, results = [], summary.results
        if any(result.synthetic for result in results):
            caveats.append("these figures come from a scripted model or synthetic ratings")
        if unfinished := sum(evaluation.phase not in ("Complete", "Failed") for evaluation in evaluations):
            verb = "is" if unfinished == 1 else "are"
            caveats.append(f"{unfinished:,} of {counted(len(evaluations), 'evaluation')} {verb} unfinished")
        return cls(
            caveats=[*caveats, *missing, *([SHARED] if is_shared else [])],
            is_shared=is_shared,
            missing=missing,
            cost_usd=total_cost(result.cost_usd for result in results if not result.is_unrun_task),
            ranking=summary.ranking,
            suites=summary.suites,
            soundness=summary.soundness,
            evaluations=evaluations,
        )

    @property
    def studies(self) -> list[Routing | Improvement]:
        return [*self.routings, *self.improvements]

    def with_studies(self, studies: Sequence[Routing | Improvement]) -> "Report":
        return self.with_changes(
            routings=[study for study in studies if isinstance(study, Routing)],
            improvements=[study for study in studies if isinstance(study, Improvement)],
        )

    @property
    def summary(self) -> Summary:
        return Summary([evaluation.outcome for evaluation in self.evaluations], self.missing)

    @property
    def results(self) -> list[Result]:
        return [result for evaluation in self.evaluations for result in evaluation.results]

    @property
    def is_of_oracle_alone(self) -> bool:
        return {bool(result.soundness) for result in self.results} == {True}

    @property
    def has_overview(self) -> bool:
        """Whether it begins with tables of its skills or tasks, which lead to each one's details."""
        return bool(self.ranking or self.suites or (self.soundness and len(self.evaluations) > 1))


def why_unearned(result: Result) -> str | None:
    """Why the skill does not earn its place. Too few trials are no such reason, nor are failures of all of them."""
    if result.task:
        return None
    if result.verdict == "harms":
        return "it makes the agent worse"
    if result.verdict in (None, "helps") or result.lift.high is None or result.caveat:
        return None
    lift, is_dearer = result.lift.value or 0, (result.cost_increase.low or 0) > 0
    adds_little = result.lift.high < PRACTICAL_MARGIN
    if lift <= -PRACTICAL_MARGIN and (adds_little or is_dearer):
        return f"it scored {-100 * lift:.0f} points lower, though that is not yet proof of harm"
    if adds_little:
        return f"it adds less than {100 * PRACTICAL_MARGIN:g} points"
    return "it costs more, and has shown no gain" if is_dearer and lift <= 0 else None


def schema() -> str:
    document = Report.model_json_schema(mode="serialization")
    return json.dumps({"$schema": "https://json-schema.org/draft/2020-12/schema", **document}, indent=1) + "\n"


if __name__ == "__main__":
    print(schema(), end="")
