"""The life of one token: its clock, its usage, and its fault."""

import asyncio
import contextlib
import secrets
import time
from typing import TYPE_CHECKING, Literal, Protocol

from skilltrial.model.agents import descriptor_of, kind_name
from skilltrial.model.limits import DEFAULT_TRIAL_SECONDS, MAX_QUEUED_SECONDS
from skilltrial.model.records import NO_USAGE, AgentOutput, Choice, Execution, Fault, Usage
from skilltrial.ports import TokenRequest
from skilltrial_gateway import blame
from skilltrial_gateway.attachment_costs import AttachmentCosts
from skilltrial_gateway.call_gate import CallGate
from skilltrial_gateway.circuit_breaker import CircuitBreaker
from skilltrial_gateway.clocks import Stopwatch, pause_detector
from skilltrial_gateway.prompt_cuts import PromptCounts
from skilltrial_gateway.protocols import Dialect
from skilltrial_gateway.rate_limiter import RateLimiter
from skilltrial_gateway.reasoning import ReasoningMemory
from skilltrial_gateway.traffic import Traffic
from skilltrial_gateway.upstream import Forward, ModelResponse, Send, Upstream
from skilltrial_gateway.wallets import Wallets

if TYPE_CHECKING:
    from skilltrial_gateway.user_turns import UserTurns

REPORT_GRACE_SECONDS = 120
DEADLINE_POLL_SECONDS = 10
UNATTENDED_SECONDS = 15 * 60  # an engine that waits for a trial renews its `wait` every 30 s
MAX_CONCURRENT_CALLS = 16  # one trial must not be able to fill a model's queue

Remedy = Literal["retry", "raise-cap", "fix"]


class CallWatcher(Protocol):
    """Reads one trial's model calls as they pass."""

    async def watch(self, dialect: Dialect, body: object, forward: Forward, send: Send) -> ModelResponse:
        """Make the call with `send`. The caller gets what is returned, and the chunks that `forward` is given."""

    def choice(self, report: AgentOutput) -> Choice | None:
        """The skills that the agent chose, if the trial is about that."""


class Session:
    def __init__(
        self,
        token_request: TokenRequest,
        upstream: Upstream | None,
        rate_limiter: RateLimiter,
        breaker: CircuitBreaker,
        attachment_costs: AttachmentCosts,
        wallets: Wallets,
        gate: CallGate,
        token_suffix: str,
    ) -> None:
        self.token_request = token_request
        self.key = token_request.key
        self.job = token_request.job  # a judge has none
        self.token = f"trial-{secrets.token_urlsafe(24)}{token_suffix}"

        # These are shared with other sessions.
        self.upstream = upstream
        self.price = upstream.price if upstream else None
        self.rate_limiter = rate_limiter
        self.breaker = breaker
        self.attachment_costs = attachment_costs
        self.wallets = wallets
        self.gate = gate

        # The clock runs from the agent's start. A judge has no set-up, and starts at once.
        self._opened_at = time.monotonic()
        self.started_at = None if self.job else self._opened_at
        self._set_up_deadline: float | None = None
        self._attended_at = self._opened_at
        self._open_waits = 0
        self.queue = Stopwatch()  # runs while a call waits within the gateway
        self.calling = Stopwatch()  # runs while a call is with the gateway or the model
        self.seconds_wasted = 0.0  # on calls that had to be sent again
        self.seconds_sandbox_paused = 0.0  # as the runner says
        self._pauses_count_from = pause_detector().now()

        self.call_slots = asyncio.Semaphore(MAX_CONCURRENT_CALLS)
        self.bytes_received = 0  # by the requests that are under way
        self.calls_in_flight: dict[object, float] = {}  # when the model was last heard from in each
        self.calls_ended = asyncio.Event()
        self.was_called = False
        self.was_answered = False
        self.replies: dict[str, asyncio.Task[ModelResponse]] = {}  # a judge's, by their idempotency keys
        self.reasoning = ReasoningMemory()
        self.prompt_counts = PromptCounts()
        self.watcher: CallWatcher | None = None  # Watched trials and routing trials have one.
        self.metered = NO_USAGE
        self.tokens_charged = 0  # unlike `metered`, this includes estimates for calls that stated no usage
        self.is_out_of_tokens = False
        self.has_overflowed = False  # the last call was too long for the model's context
        self.refusal: str | None = None  # why the gateway itself turned down the last call

        self.user_turns: UserTurns | None = None
        self.traffic = Traffic()
        self.workspace: str | None = None  # the digest of its archive
        self.changes: dict[int, str] = {}  # the digest of each part, by its number
        self.fault: Fault | None = None
        self._failed_at = 0.0
        self.is_beyond_repair = False
        self.broken_conversations: set[int] = set()  # their last call failed
        self.refused_under: tuple[str, float | None] | None = None  # the account and the cap that a call did not fit
        self.execution: Execution | None = None
        self.concluding = asyncio.Lock()  # is held while a report is on its way to the store
        self.ended = asyncio.Event()

    # The token's lifetime.

    @property
    def is_live(self) -> bool:
        if self.ended.is_set():
            return False
        if self.started_at is not None and time.monotonic() < self.started_at + self.token_request.timeout_seconds:
            return True  # Every call asks several times, and is spared adding up the credits.
        if (deadline := self._deadline) is None:
            return not self.is_abandoned  # a pod may wait for hours, as long as its engine waits too
        return time.monotonic() < deadline

    @property
    def is_abandoned(self) -> bool:
        """Whether no engine is going to close the session. For one that has started, time counts from its deadline."""
        if self._open_waits or self.calls_in_flight or self.concluding.locked():
            return False
        return time.monotonic() >= max(self._attended_at, self._deadline or 0) + UNATTENDED_SECONDS

    @property
    def is_busy(self) -> bool:
        """Whether it is storing a report, or has a sandbox at work for an engine that may yet ask for it."""
        has_sandbox = self.job is not None and self._deadline is not None
        is_attended = self._open_waits > 0 or time.monotonic() < self._attended_at + UNATTENDED_SECONDS
        return self.concluding.locked() or (has_sandbox and self.is_live and is_attended)

    @property
    def start_up_seconds(self) -> float | None:
        if self.job is None or self.started_at is None:
            return None
        return self.started_at - self._opened_at

    @property
    def _deadline(self) -> float | None:
        if self.started_at is None:
            return self._set_up_deadline
        return self.started_at + self.token_request.timeout_seconds + self.seconds_credited + REPORT_GRACE_SECONDS

    def begin_set_up(self, seconds: float) -> None:
        self._set_up_deadline = self._set_up_deadline or time.monotonic() + seconds + REPORT_GRACE_SECONDS

    def start(self) -> None:
        if self.started_at is None:
            self.started_at = time.monotonic()
            self._pauses_count_from = pause_detector().now()

    def attend(self) -> None:
        """Note that an engine still wants this session."""
        self._attended_at = time.monotonic()

    async def until_over(self) -> None:
        while self.is_live:
            await self._await_end(DEADLINE_POLL_SECONDS)

    async def _await_end(self, seconds: float) -> None:
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                await self.ended.wait()

    async def attend_while_live(self) -> None:
        self._open_waits += 1
        try:
            await self.until_over()
        finally:
            self._open_waits -= 1
            self.attend()

    # Time that is not the agent's.

    @property
    def seconds_queued(self) -> float:
        return self.queue.seconds

    @property
    def seconds_excused(self) -> float:
        """Under a limit that nobody chose, the model's own time is not the agent's."""
        is_default = self.token_request.timeout_seconds == DEFAULT_TRIAL_SECONDS
        return max(self.calling.seconds - self.queue.seconds, 0) if is_default else 0

    @property
    def seconds_credited(self) -> float:
        """Time in the queue is given back to the agent, and excused time up to as much again as its timeout."""
        queued = min(self.seconds_queued, MAX_QUEUED_SECONDS)
        return queued + min(self.seconds_excused, self.token_request.timeout_seconds)

    @property
    def is_overdue(self) -> bool:
        """Whether the agent's time is up."""
        return self._deadline is not None and time.monotonic() > self._deadline - REPORT_GRACE_SECONDS

    @property
    def seconds_paused(self) -> float:
        """The longest pause of this process since the agent started, or else since the session opened."""
        return pause_detector().longest_since(self._pauses_count_from)

    @property
    def seconds_of_silence(self) -> float:
        """For how long the model has said nothing in a call that is in flight."""
        now = time.monotonic()
        return now - min(self.calls_in_flight.values(), default=now)

    async def back_off(self, seconds: float) -> None:
        """Wait before a retry, but no longer than the session lasts."""
        self.seconds_wasted += seconds
        await self._await_end(seconds)

    # Calls and their usage.

    def may_call(self) -> bool:
        """An agent counts as out of tokens only once it has asked for a call beyond its limit."""
        if self.tokens_charged >= self.token_request.tokens:
            self.is_out_of_tokens = True
        return self.is_live and not self.is_out_of_tokens

    @property
    def usage(self) -> Usage:
        """The usage so far. Calls in flight count as unmetered."""
        return self.metered + self.unmetered(len(self.calls_in_flight))

    @property
    def user_usage(self) -> dict[str, Usage]:
        return self.user_turns.usage if self.user_turns else {}

    def unmetered(self, calls: int) -> Usage:
        return Usage(calls=calls, unmetered_calls=calls, cost_usd=0.0 if self.price else None)

    def answered(self, sent_at: float) -> None:
        """A call that was sent after a failure mends it: the agent has tried again. One sent beside it does not."""
        self.was_answered = True
        self.has_overflowed, self.refusal = False, None
        self.breaker.record_success(sent_at)
        is_mendable = not (self.is_beyond_repair or self.broken_conversations)
        if is_mendable and self._failed_at < sent_at and self.is_live:
            self.fault = None

    # Whose failure it is.

    def fail(self, reason: str, message: str, remedy: Remedy = "retry") -> None:
        """Note a failure that is not the agent's. The agent's next answered call mends one that calls for a retry."""
        if self.fault and (self.fault.remedy != "retry" or (self.is_beyond_repair and remedy == "retry")):
            return
        timeout = self.token_request.timeout_seconds
        if remedy == "retry" and blame.is_spoiled_by_pause(seconds := self.seconds_paused, True, timeout):
            # A pause breaks connections and outlasts deadlines, so it shows as many other faults.
            reason, message = blame.paused_for(seconds)
        self.fault = Fault(phase=self._phase, reason=reason, message=message, remedy=remedy)
        self._failed_at = time.monotonic()
        self.is_beyond_repair = remedy != "retry"

    def fail_for_good(self, reason: str, message: str) -> None:
        """Note a failure that no later call of this try can mend. The try gets no further calls."""
        self.fail(reason, message)
        self.is_beyond_repair = True

    def refuse(self, cause: str) -> None:
        """Note that the gateway itself has turned down a call. A user's own program may cope with that."""
        self.refusal = f"the gateway refused a request: {cause}"
        if self.runs_cli or not self.was_answered:
            self.fail("RequestRefused", self.refusal)

    def scorable(self, report: AgentOutput) -> AgentOutput | None:
        """The report as it is to be stored, or None if what happened was not the agent's doing."""
        if not self.fault and (excuse := blame.excuse_for(self, report)):
            self.fail(*excuse)
        if self.fault:
            return None
        if report.seconds is not None:
            own_seconds = max(report.seconds - self.seconds_queued, 0)
            report = report.with_changes(seconds=round(own_seconds, 3))
        return blame.with_cause(self, report)

    @property
    def runs_cli(self) -> bool:
        return self.job is not None and descriptor_of(self.job.agent).is_cli

    @property
    def is_grading(self) -> bool:
        return self.job is None or kind_name(self.job.agent) == "grader"

    @property
    def _phase(self) -> Literal["setup", "agent", "judge"]:
        if self.is_grading:
            return "judge"
        return "setup" if self.started_at is None else "agent"
