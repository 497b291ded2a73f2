"""What the engine needs of the world. A laptop and a cluster differ only in what stands behind these."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any, Literal, Protocol

from pydantic import Field

from skilltrial.model.agents import SKILLS_FOLDER
from skilltrial.model.agents import Protocol as ModelProtocol
from skilltrial.model.cases import MANIFEST, Case, McpServer, SimulatedUser
from skilltrial.model.hosts import Grants
from skilltrial.model.models import Price
from skilltrial.model.records import (
    NO_USAGE,
    AgentOutput,
    Assessment,
    Connection,
    Execution,
    Fault,
    OmittedIfEmpty,
    OmittedIfNone,
    OutputFile,
    TrialLabel,
    Usage,
    UserUsage,
)
from skilltrial.util.schema import Schema

HOME, ROOT_HOME = "/home/agent", "/root"
PREEMPTED, MODEL_OUTAGE = "Preempted", "ModelOutage"  # faults that say nothing against a trial
Period = Literal["day", "week", "month"]
PERIOD_NAMES: dict[Period, str] = {"day": "%Y-%m-%d", "week": "%G-W%V", "month": "%Y-%m"}
# Sends a request to the gateway with a token. Returns the status, and the body or the whole stream.
ModelCall = Callable[[ModelProtocol, str, dict[str, Any]], Awaitable[tuple[int, bytes]]]


class Store(Protocol):
    """Objects under slash-separated keys. Raises Unavailable or Blocked."""

    async def create(self, key: str, data: bytes) -> bool:
        """Write durably unless the key exists; False if it did."""

    async def replace(self, key: str, data: bytes) -> None:
        """Write whether or not the key exists. Most records are written once, with `create`."""

    async def read(self, key: str) -> bytes | None: ...

    async def keys(self, folder: str) -> list[str]:
        """Every key below `folder`, sorted."""

    async def folders(self, folder: str) -> list[str]:
        """The folders directly in `folder`, each with its whole path, sorted."""


class Archive(Schema):
    digest: str
    folder: str  # where it unpacks, from the working folder


class SkillEntry(Archive):
    name: str
    description: str
    # These three are as in PinnedSkill.
    manifest_name: str = Field(MANIFEST, exclude_if=lambda name: name == MANIFEST)
    referenced_digest: OmittedIfNone = None
    uses_plugin_root: bool = Field(False, exclude_if=lambda uses: not uses)


class Job(Schema):
    """All that a sandbox learns. An agent's holds no check, reference or arm, unless it is an adapter that grades."""

    agent: str
    model: str | None = None
    prompt: str = ""
    is_conversation: bool = Field(False, exclude_if=lambda it_is: not it_is)  # The gateway has the further messages.
    timeout_seconds: int
    workdir: str
    archives: list[Archive] = []
    texts: dict[str, str] = {}  # further files, by absolute path
    inputs: list[str] = []
    setup: list[str] = []
    variables: dict[str, str] = {}
    mcp_servers: list[McpServer] = []
    skills_folder: str = SKILLS_FOLDER
    skills: list[SkillEntry] = []
    request: dict[str, Any] = {}  # for chat, further fields of its request; for an adapter, its task
    keeps_workspace: bool = False
    hosts: Grants = []  # The gateway's proxy leads to these.
    skill_files: OmittedIfEmpty[Archive] = []  # These are installed with the skills.
    # If the subject is a plugin, this is a list in both arms, so that the agent is started alike.
    plugins: list[SkillEntry] | None = Field(None, exclude_if=lambda plugins: plugins is None)
    invokes: bool = Field(False, exclude_if=lambda invokes: not invokes)  # A message's leading /name calls that skill.
    image: OmittedIfNone = None  # The case brings this one, as its container names it.
    as_root: bool = Field(False, exclude_if=lambda as_root: not as_root)  # The whole filesystem is then writable.
    mebibytes: int | None = Field(None, exclude_if=lambda mebibytes: mebibytes is None)  # The case asks for these.
    withheld_names: OmittedIfEmpty[str] = []  # Root removes the image's skills whose names have these SHA-256 digests.
    withheld_files: OmittedIfEmpty[str] = []  # No package may hold a file with one of these digests.
    changes: OmittedIfEmpty[str] = []  # A grader's sandbox applies these: a list of what is gone, and then the parts.
    # A routing trial has this. Its skills all come in `skill_files`, and have no archives of their own.
    calls_to_choose: int | None = Field(None, exclude_if=lambda calls: calls is None)

    @property
    def home(self) -> str:
        return ROOT_HOME if self.as_root else HOME

    @property
    def given_archives(self) -> list[Archive]:
        referenced = [Archive(digest=digest, folder=".") for s in self.skills if (digest := s.referenced_digest)]
        own = [] if self.calls_to_choose else self.skills
        return [*self.archives, *own, *referenced, *self.skill_files, *(self.plugins or ())]

    @property
    def writable_folders(self) -> list[str]:
        """A sandbox mounts an empty folder at each of these."""
        if self.as_root:
            return []
        logs = ["/logs"] if self.setup or self.agent.startswith("grader:") else []
        unpacked = [archive.folder for archive in self.archives if archive.folder.startswith("/")]
        return sorted({self.workdir, HOME, "/tmp", *logs, *unpacked})

    @property
    def lifetime_seconds(self) -> int:
        """Set-up has as long as the agent, and the agent may be given as long again for its model's own time."""
        return self.timeout_seconds * (1 + bool(self.setup) + bool(self.model))


class Budget(Schema):
    account: str  # the folder of the store that records the spend
    usd: float | None
    opening_usd: float = 0.0  # what the results have cost already, perhaps under another account
    period: Period | None = None

    @property
    def current_account(self) -> str:
        return f"{self.account}/{datetime.now(UTC):{PERIOD_NAMES[self.period]}}" if self.period else self.account


class Conversation(Schema):
    """What the gateway needs to be the user. No sandbox is given it."""

    turns: list[str]  # The agent is sent these after its prompt.
    written: list[str]  # These are the prompt and the turns in the case's words, which are the same in both arms.
    user: SimulatedUser | None = None
    user_model: str | None = None


class TokenRequest(Schema):
    """What one token is good for: a trial, or the judging of one."""

    key: str  # for a trial, the key of its execution record
    trial: TrialLabel
    model: str | None
    timeout_seconds: int
    tokens: int
    budgets: list[Budget]  # from the narrowest to the widest
    job: Job | None = None
    conversation: Conversation | None = Field(None, exclude_if=lambda conversation: conversation is None)

    @property
    def models(self) -> list[str]:
        """Its own, and its simulated user's."""
        return [model for model in (self.model, self.conversation.user_model if self.conversation else None) if model]

    @property
    def account(self) -> str | None:
        """The narrowest account that pays for it."""
        return self.budgets[0].account if self.budgets else None


class SandboxExit(Schema):
    """Why a sandbox ended without a report. Without a fault, a started agent is held to have caused it."""

    message: str
    fault: Fault | None = None


class SessionResult(Schema):
    execution: Execution | None = None
    fault: Fault | None = None
    usage: Usage = NO_USAGE
    user_usage: UserUsage = {}
    connections: OmittedIfEmpty[Connection] = []  # Only with a fault: an execution holds its own.
    start_up_seconds: float | None = None
    spent: dict[str, float] = {}  # in all, of each account that it drew on
    refused_under: tuple[str, float | None] | None = None  # the account and the cap that a call did not fit


class Gateway(Protocol):
    """The gateway's control side: the object itself on a laptop, the same object over HTTP on a cluster."""

    async def price(self, model: str) -> Price | None: ...

    async def server(self, model: str) -> str | None:
        """Where the gateway's environment sends the model's calls, if it redirects them."""

    async def set_budget(self, budget: Budget) -> float:
        """Apply the cap at once, and return what has been spent."""

    async def release_budget(self, account: str) -> None:
        """Give back money that was drawn and not spent."""

    async def open(self, grant: TokenRequest) -> str | None:
        """The grant's token, the same while it is open; None if the trial has already been executed.

        Raises Unavailable while calls queue for its model.
        """

    async def wait(self, key: str) -> None:
        """Return once the trial has reported, or is no longer known."""

    async def close(self, key: str, ending: SandboxExit | None) -> SessionResult:
        """Revoke the token. An execution in the outcome is in the store."""


@dataclass(frozen=True)
class Launch:
    key: str
    token: str
    job: Job
    waiting: Callable[[str], None]  # told why the sandbox has yet to start
    placed: Callable[[], None]  # told when it has a place to run


class Sandbox(Protocol):
    placement: str | None  # sandboxes that share it wait for the same nodes; None if they never wait

    async def run(self, launch: Launch) -> SandboxExit:
        """Start the runner in a fresh sandbox, or adopt the one that has this token, and return when it ends."""

    async def remove(self, key: str) -> None:
        """Return when the trial's sandbox, if there is one, is gone."""


class Submission(Schema):
    """All that grading learns of a trial. It does not hold the arm."""

    case: Case
    agent: str
    skill_name: str
    member_names: OmittedIfEmpty[str] = []  # If the skill stands for several, loading any of these counts.
    planted_secret: str
    report: AgentOutput
    # These two are what grading/given.py reads. A judge of version 1 knows neither field.
    inputs: list[OutputFile] = Field([], exclude_if=lambda inputs: not inputs)
    skill_lines: list[str] = Field([], exclude_if=lambda lines: not lines)
    rewards: dict[str, float] = {}
    tokens: list[str] = []  # one for each judge's model, if any check needs them
    judges: list[str] = Field([], exclude_if=lambda judges: not judges)  # the model of each token
    last_error: str | None = None  # what was wrong with the judge's previous reply


class Judgement(Schema):
    assessment: Assessment | None = None
    error: str | None = None
    version: int = Field(1, exclude_if=lambda version: version == 1)  # An operator of format 1 knows no such field.


class Judge(Protocol):
    async def grade(self, submission: Submission) -> Judgement: ...
