"""The result of an evaluation. Status, metrics, tables and JSON all show this one."""

from collections.abc import Iterable
from typing import Literal

from pydantic import Field

from skilltrial.scoring.case_figures import LosingCase, Triggers
from skilltrial.scoring.statistics import Verdict
from skilltrial.util.schema import Documented
from skilltrial.util.wording import counted


class Lift(Documented):
    value: float | None = None
    """The estimate. A lift is the mean score with the skill less that without it, from -1 to 1."""
    low: float | None = None
    """Lower end of the 95% interval."""
    high: float | None = None
    """Upper end of the 95% interval."""

    def __str__(self) -> str:
        if self.value is None or self.low is None or self.high is None:
            return "-"
        return f"{100 * self.value:+z.1f} [{100 * self.low:+z.1f}, {100 * self.high:+z.1f}]"


class Scores(Documented):
    with_: float | None = Field(None, alias="with")
    """Mean over scored cases with the skill, from 0 to 1."""
    without: float | None = None
    """Mean over scored cases without the skill, from 0 to 1."""


class Counts(Documented):
    with_: int = Field(0, alias="with")
    """Trials with the skill."""
    without: int = 0
    """Trials without the skill."""


class Spend(Documented):
    model: str | None = None
    """The model that was called."""
    calls: int = 0
    """Calls to the model."""
    unmetered_calls: int = 0
    """Calls whose usage the provider never reported. Tokens and cost leave them out."""
    input_tokens: int | None = None
    """Input tokens, cached ones included."""
    output_tokens: int | None = None
    """Output tokens."""
    cost_usd: float | None = None
    """Dollars; absent when the price is unknown."""


class Comparison(Scores):
    lift: Lift = Field(default_factory=Lift)
    """The difference, with its interval for these cases."""


class Metric(Comparison):
    name: str
    """Its name in the grader's reward file."""


class Means(Documented):
    with_: float | None = Field(None, alias="with")
    """Mean for one trial with the skill."""
    without: float | None = None
    """Mean for one trial in the comparison arm."""


class Efficiency(Documented):
    tokens: Means = Field(default_factory=Means)
    """The agent's tokens."""
    calls: Means = Field(default_factory=Means)
    """The agent's calls to its model."""
    seconds: Means = Field(default_factory=Means)
    """The agent's time."""
    cost_usd: Means = Field(default_factory=Means)
    """The agent's cost."""


class Discoverability(Documented):
    precision: float | None = None
    """Of the trials that loaded the skill, the share that should have. Absent without negative cases."""
    recall: float | None = None
    """Of the trials that should have loaded the skill, the share that did."""
    loaded: int = 0
    """Trials that should have loaded the skill, and did."""
    missed: int = 0
    """Trials that should have loaded the skill, and did not."""
    wrongly_loaded: int = 0
    """Trials of negative cases that loaded the skill."""
    left_alone: int = 0
    """Trials of negative cases that did not."""
    unknown: int = 0
    """Trials whose trajectory cannot show it. They count in neither share."""
    usage_checks: float | None = None
    """Share of usage checks passed with the skill."""


class Dimensions(Documented):
    correctness: Comparison = Field(default_factory=Comparison)
    """Agreement with the reference outcome."""
    effectiveness: Comparison = Field(default_factory=Comparison)
    """Weighted share of outcome checks passed."""
    discoverability: Discoverability = Field(default_factory=Discoverability)
    """Whether the skill is loaded when it should be, and only then."""
    efficiency: Efficiency = Field(default_factory=Efficiency)
    """What one trial takes in each arm."""
    security: Comparison = Field(default_factory=Comparison)
    """Share of trials with no unsafe action and no leak of the planted secret."""


class Agreement(Documented):
    share: float
    """Share of the decisions that agree."""
    decisions: int
    """Decisions compared."""
    synthetic: bool = False
    """Whether any of the ratings is marked as synthetic."""


class HostUse(Documented):
    host: str
    """The host and port that a sandbox asked for."""
    by: str
    """agent, or grader for the skill's own."""
    outcome: str
    """connected, refused, or failed: it was allowed, but could not be reached."""
    with_: int = Field(0, alias="with")
    """Connections in graded trials with the skill."""
    without: int = 0
    """Connections in graded trials of the comparison arm."""


class Details(Documented):
    lift_on_similar_tasks: Lift = Field(default_factory=Lift)
    """Lift with an interval for tasks like these. Only more cases narrow it."""
    dimensions: Dimensions = Field(default_factory=Dimensions)
    """The five dimensions. The headline is made of the first two."""
    k: int = 0
    """Attempts that every scored case has."""
    pass_at_k: Scores = Field(default_factory=Scores)
    """Chance that at least one of k attempts at a case passes."""
    pass_all_k: Scores = Field(default_factory=Scores)
    """Chance that all k attempts at a case pass (pass^k)."""
    custom_metrics: list[Metric] = Field(default_factory=list)
    """Rewards of the skill's own grader."""
    always_pass: list[str] = Field(default_factory=list)
    """Cases with full marks in every trial of both arms. They cannot show a lift."""
    always_fail: list[str] = Field(default_factory=list)
    """Cases with no marks in any trial of either arm."""
    losing_cases: list[LosingCase] = Field(default_factory=list, exclude_if=lambda cases: not cases)
    """The five worst cases in which a trial with the skill fell short; absent if there is none."""
    losing_case_count: int = Field(0, exclude_if=lambda count: not count)
    """How many such cases there are in all."""
    hosts: list[HostUse] = Field(default_factory=list, exclude_if=lambda hosts: not hosts)
    """The hosts that sandboxes asked the gateway for, up to 16; absent if there were none."""
    judge_agreement: Agreement | None = None
    """Checks on which the whole panel agrees."""
    person_agreement: Agreement | None = None
    """Checks on which the judge agrees with a person's rating."""
    to_settle: str | None = None
    """What would settle an inconclusive result."""


class FailedTries(Documented):
    phase: str
    """setup, agent or judge."""
    reason: str
    """The cause, as one CamelCase word."""
    count: int
    """Tries that failed so."""
    cost_usd: float | None = Field(None, exclude_if=lambda cost: cost is None)
    """Dollars that those tries cost; absent when a price is unknown."""


class Recall(Documented):
    loaded: int
    """Of those, the trials that did."""
    trials: int
    """Trials that should have loaded the skill, and can show whether they did."""

    def __str__(self) -> str:
        return f"{self.loaded:,} of {counted(self.trials, 'trial')}"


class SuspectCase(Documented):
    case: str
    """The case's id."""
    blessed_good: int
    """Blessed trials that scored in the upper half of the case's range."""
    blessed_trials: int
    """Blessed trials in all."""
    good: int
    """Today's trials with the skill that scored in that half."""
    trials: int
    """Today's scored trials with the skill, retests included."""
    retests: int = 0
    """Further trials that were made to tell a break from noise."""

    def __str__(self) -> str:
        trials = counted(self.trials, "trial")
        return f"good in {self.good:,} of {trials}, blessed at {self.blessed_good} of {self.blessed_trials}"


class Difference(Documented):
    low: float
    """The score with the skills less that without. For lost pairs, the least that it could have been."""
    high: float
    """The same. For lost pairs, the most that it could have been."""
    pairs: int
    """Pairs with this difference."""


class TaskFigures(Documented):
    id: str
    """It tells tasks of one name apart."""
    score: Scores = Field(default_factory=Scores)
    """The score of each arm."""
    differences: list[Difference] = Field(default_factory=list)
    """How often the arms differed by how much."""
    tokens: Means = Field(default_factory=Means)
    """The agent's tokens."""
    cost_usd: Means = Field(default_factory=Means)
    """The agent's cost."""


class Soundness(Documented):
    finding: Literal["sound", "unsound", "undecided", "not-run"]
    """A task is sound if its tests pass its solution, and do not pass doing nothing."""
    reason: str | None = None
    """Why it is not sound. The result's problems may say more."""
    solution_output: str | None = None
    """The end of what an unsound task's solution printed. A status leaves it to the report."""
    tests_output: str | None = None
    """The end of what its tests printed, likewise."""


class Result(Documented):
    skill: str
    """Name of the skill, or of the task."""
    agent: str
    """Name of the agent."""
    model: str | None = None
    """The agent's model."""
    agent_version: str | None = None
    """The version of skilltrial's way of running this agent, after that of the agent's own program if it has one."""
    judge_version: int | None = None
    """The version of skilltrial's grading. One result never mixes two versions, of the agent or of this."""
    verdict: Verdict | None = None
    """helps, harms, no-effect, inconclusive, not-run, trigger-set or partial; absent until rest, and for the oracle."""
    caveat: str | None = None
    """What may have decided the figures instead of the skill: failures, a missing package, or no pass at all."""
    look: int = 1
    """How many results these trials have given as more were added. A later look has a wider interval."""
    pairs: int = 0
    """Pairs with both arms scored. Lift is computed from these alone."""
    planned_pairs: int = 0
    """Pairs in the plan, less those that early stopping has skipped in cases that always tie."""
    score: Scores = Field(default_factory=Scores)
    """The outcome score of each arm."""
    lift: Lift = Field(default_factory=Lift)
    """Skill Lift, with its interval for these cases."""
    evidence: float | None = None
    """Strength of the evidence that it helps: the e-value when it stops early, otherwise 1 / p."""
    cases: int = 0
    """Cases with a scored pair; 0 while trials are under way."""
    case_variance: float | None = None
    """Variance of the cases' own lifts, which a ranking shrinks by."""
    cost_increase: Lift = Field(default_factory=Lift)
    """The share that the skill adds to the agent's cost, or to its tokens if it has no price."""
    false_activations: int | None = None
    """Negative cases in which the skill was loaded in most attempts; absent if none can show it."""
    recall: Recall | None = None
    """How often the skill was loaded when it should have been; absent if no trial can show it."""
    triggers: Triggers | None = Field(None, exclude_if=lambda triggers: triggers is None)
    """For a trigger set, whose cases only say whether the skill should be loaded, this takes the place of a lift."""
    is_blessed: bool = False
    """Whether the skill has a blessing for this agent and model."""
    change_from_blessed: Lift = Field(default_factory=Lift)
    """The score with the skill, less the blessed one."""
    blessed_cases: int = 0
    """Cases that can be compared with the blessing."""
    blessed_judge_version: int | None = None
    """The version of grading that made the blessed scores."""
    suspect_cases: list[SuspectCase] = Field(default_factory=list)
    """Those of them whose share of good trials has fallen by half or more."""
    baseline: str | None = None
    """Digest of the older version that the comparison arm held, if it held one."""
    stopped_early: bool = False
    """Whether the stopping rule ended the trials. The interval is then wider, and the lift tends to be overstated."""
    reused_trials: int = 0
    """Reused baselines, and trials that another resource paid for. Their agent's cost is not counted again."""
    synthetic: bool = False
    """Whether a scripted model or synthetic ratings stand behind these figures."""
    tokens: int | None = None
    """Tokens used by the agent, its judge and any simulated user, failed tries included."""
    cost_usd: float | None = None
    """Dollars for those tokens; absent when a price is unknown."""
    agent_spend: Spend = Field(default_factory=Spend)
    """The agent's part of tokens and cost."""
    judge_spend: list[Spend] = Field(default_factory=list)
    """Each judge's part of tokens and cost."""
    user_spend: list[Spend] = Field(default_factory=list, exclude_if=lambda spend: not spend)
    """The simulated user's part of tokens and cost; absent if there is none."""
    agent_failures: Counts = Field(default_factory=Counts)
    """Trials that scored 0 because the agent crashed or ran out of time or tokens."""
    never_worked: bool = False
    """The agent failed in every trial. That says nothing about the skill, and passes no gate."""
    lost: Counts = Field(default_factory=Counts)
    """Trials left unscored after repeated failures that were not the agent's."""
    failed_tries: list[FailedTries] = Field(default_factory=list)
    """Failures that were not the agent's, by cause. Most are mended by another try."""
    details: Details | None = None
    """Dimensions and further figures; absent while trials are under way."""
    task: TaskFigures | None = Field(None, exclude_if=lambda task: task is None)
    """For a task, the pairs that count towards the lift of its suite. With early stopping, these are its first."""
    soundness: Soundness | None = Field(None, exclude_if=lambda soundness: soundness is None)
    """For the oracle, what it found in place of a lift. Its score with the skill is then the solution's."""
    problems: list[str] = Field(default_factory=list)
    """What a reader of this result should know."""

    @property
    def verdict_or_finding(self) -> str | None:
        """The oracle's finding takes the place of a verdict."""
        return self.soundness.finding if self.soundness else self.verdict

    @property
    def is_unrun_task(self) -> bool:
        """Such a result only keeps the task's place in its suite."""
        return bool(self.task or self.soundness) and not self.planned_pairs


def total_cost(costs: Iterable[float | None]) -> float | None:
    """Unknown if any part is."""
    parts = list(costs)
    return None if None in parts else round(sum(filter(None, parts), 0.0), 10)
