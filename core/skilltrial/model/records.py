"""What a trial leaves in the store."""

from collections import Counter
from collections.abc import Iterable
from datetime import datetime
from typing import Annotated, Literal, TypeVar

from pydantic import Field

from skilltrial.model.cells import Arm, Trial
from skilltrial.model.models import Price
from skilltrial.model.specs import Agent
from skilltrial.model.trajectory import Trajectory
from skilltrial.util.schema import Record, Schema

T = TypeVar("T")
# Format 1 had no such fields. They are written only when set, so services of that release can read the rest.
OmittedIfNone = Annotated[str | None, Field(exclude_if=lambda value: value is None)]
OmittedIfEmpty = Annotated[list[T], Field(exclude_if=lambda values: not values)]
ConnectionOutcome = Literal["connected", "failed", "refused"]


class Usage(Schema):
    """Model calls as the gateway saw them. Unmetered calls are counted, and never estimated."""

    calls: int = 0
    unmetered_calls: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    cached_tokens: int = 0
    cache_written_tokens: int = 0
    cost_usd: float | None = 0.0  # null when a price is unknown

    def __add__(self, other: "Usage") -> "Usage":
        if not (self.calls and other.calls):
            return self if self.calls else other
        return Usage(
            calls=self.calls + other.calls,
            unmetered_calls=self.unmetered_calls + other.unmetered_calls,
            input_tokens=self.input_tokens + other.input_tokens,
            output_tokens=self.output_tokens + other.output_tokens,
            cached_tokens=self.cached_tokens + other.cached_tokens,
            cache_written_tokens=self.cache_written_tokens + other.cache_written_tokens,
            cost_usd=None if self.cost_usd is None or other.cost_usd is None else self.cost_usd + other.cost_usd,
        )

    @property
    def is_measured(self) -> bool:
        return not self.calls or self.unmetered_calls < self.calls

    @property
    def tokens(self) -> int | None:
        return self.input_tokens + self.output_tokens if self.is_measured else None

    @property
    def dollars(self) -> float | None:
        return round(self.cost_usd, 10) if self.is_measured and self.cost_usd is not None else None


NO_USAGE = Usage()
# What the model that played the user has used, under its name. It is no part of the agent's usage.
UserUsage = Annotated[dict[str, Usage], Field(exclude_if=lambda usage: not usage)]
# A result lists a probe's usage with the judges', under its model's name and this, so that it is not taken for judging.
PROBE_SUFFIX = " (probe)"


class OutputFile(Schema):
    """A file that the agent made or changed. Past the size limit it has neither text nor base64."""

    path: str
    size: int
    text: str | None = None
    base64: str | None = Field(None, alias="base64")


class Decision(Schema):
    """An adapter's own decision on a check."""

    text: str
    passed: bool
    evidence: str


class AgentOutput(Schema):
    """What the agent did, as the runner saw it."""

    status: Literal["ok", "crashed", "timeout", "token-limit", "blocked"]
    error: str | None = Field(None, max_length=10_000)
    answer: str = ""
    trajectory: Trajectory | None = None
    files: list[OutputFile] = []
    seconds: float | None = None
    decisions: list[Decision] = []  # from an adapter
    skill_loaded: bool | None = None  # from an adapter
    rewards: dict[str, Annotated[float, Field(ge=0, le=1)]] = Field({}, max_length=32)  # from a skill's own grader


class TrialLabel(Schema):
    case: str
    agent: Agent
    attempt: int
    arm: Arm

    @classmethod
    def of(cls, trial: Trial) -> "TrialLabel":
        return cls(case=trial.cell.case.id, agent=trial.agent, attempt=trial.attempt, arm=trial.arm)


class Connection(Schema):
    """One tunnel, or one request in plain HTTP, that a sandbox asked the gateway for."""

    host: str  # with its port
    outcome: ConnectionOutcome
    cause: OmittedIfNone = None
    sent_bytes: int = 0
    received_bytes: int = 0


class ConnectionCount(Schema):
    host: str
    by: Literal["agent", "grader"]
    outcome: ConnectionOutcome
    count: int

    @classmethod
    def of(cls, by: Literal["agent", "grader"], connections: Iterable[Connection]) -> "list[ConnectionCount]":
        counts = Counter((connection.host, connection.outcome) for connection in connections)
        return [cls(host=host, by=by, outcome=outcome, count=count) for (host, outcome), count in counts.items()]


class Choice(Schema):
    """What the gateway saw of a routing trial."""

    skills: list[str] = []  # The first reply that called for any skill called for these.
    # These are positions among the catalog's skills, in the order of their names.
    unlisted: OmittedIfEmpty[int] = []  # The agent did not tell its model of these.
    shortened: OmittedIfEmpty[int] = []  # It named these, with part of their descriptions or none.
    request_tokens: int | None = None  # The provider counted so many in the first request.


OmittedChoice = Annotated[Choice | None, Field(exclude_if=lambda choice: choice is None)]


class Execution(Record):
    trial: TrialLabel
    report: AgentOutput
    usage: Usage
    user_usage: UserUsage = {}
    price: Price | None
    workspace: str | None = None  # the digest of its archive, kept for the skill's own grader
    # For a trial that ran as root, `workspace` lists the paths that are gone, and these parts hold all that changed.
    changes: OmittedIfEmpty[str] = []
    reused_from: str | None = None
    ran_as: OmittedIfNone = None  # A copy from format 1 names the pair that it ran as, which its planted secret is of.
    paid_by: OmittedIfNone = None  # On a cluster, this is the account of the resource that paid.
    connections: OmittedIfEmpty[Connection] = []
    choice: OmittedChoice = None
    finished_at: datetime


class CheckResult(Schema):
    text: str
    score: float | None  # 1 or 0, except for a reward or a split panel; null if nothing could decide it
    evidence: str
    reason: str | None = None
    usage: bool = False
    votes: list[bool] = []  # one for each judge


class Assessment(Schema):
    """What grading found. A score that does not apply is null."""

    score: float | None
    correctness: float | None = None
    effectiveness: float | None = None
    checks: list[CheckResult] = []
    skill_loaded: bool | None = None
    unsafe: list[str] = []
    metrics: dict[str, float] = {}  # from the skill's own grader
    agent_failure: str | None = None
    missing_dependency: OmittedIfNone = None  # The agent found this missing, in a trial without full marks.
    failed_script: OmittedIfNone = None  # In such a trial, this script of the skill failed, with this error.


class Grade(Record):
    """It repeats the figures of its execution, so that a result needs no transcripts."""

    trial: TrialLabel
    assessment: Assessment
    seconds: float | None
    reused: bool
    agent_usage: Usage
    user_usage: UserUsage = {}  # Whoever paid for the agent has paid for this too.
    judge_usage: dict[str, Usage]
    connections: OmittedIfEmpty[ConnectionCount] = []
    choice: OmittedChoice = None
    agent_paid_by: OmittedIfNone = None
    paid_by: OmittedIfNone = None


class Rating(Record):
    """A person's decisions on one trial, by the text of each check."""

    trial: TrialLabel
    rater: str
    synthetic: bool
    checks: list[CheckResult]


GATEWAY_RESTARTED = "GatewayRestarted"
EVICTED, POD_DELETED = "Evicted", "PodDeleted"  # The cluster, or one of its administrators, took the sandbox away.
TRIES = 3  # A trial is given up after so many failures that were not the agent's.


class Fault(Schema):
    """A failure that is not the agent's. It is never scored."""

    phase: Literal["setup", "agent", "judge", "engine"]
    reason: str
    message: str
    remedy: Literal["retry", "raise-cap", "fix"] = "retry"

    def __str__(self) -> str:
        return f"{self.phase}: {self.message}"


class FailedTry(Record):
    trial: TrialLabel
    fault: Fault
    usage: Usage
    user_usage: UserUsage = {}
    judge_usage: dict[str, Usage] = {}
    connections: OmittedIfEmpty[Connection] = []
    paid_by: OmittedIfNone = None
    finished_at: datetime


class ProbeCost(Record):
    """It is stored before the trial that made the probes goes on, so that a restart during that trial loses none."""

    usage: dict[str, Usage]  # This is filed by model.
    paid_by: OmittedIfNone = None


class Loss(Record):
    """That a trial was given up. Of a trial's losses, the newest stands.

    A provisional one was part of a failure of the whole run, so the next run withdraws it and tries the trial again.
    """

    trial: TrialLabel
    fault: Fault
    status: Literal["final", "provisional", "withdrawn"] = "final"
