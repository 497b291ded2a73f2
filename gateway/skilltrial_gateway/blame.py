"""Decides at a trial's end whether what went wrong was the agent's doing."""

from typing import TYPE_CHECKING, NamedTuple

from skilltrial.model import limits
from skilltrial.model.agents import descriptor_of
from skilltrial.model.records import AgentOutput

if TYPE_CHECKING:
    from skilltrial_gateway.session import Session

HELD_UP_SHARE = 0.1  # An agent that lost more than this share of its time to waiting is not blamed for a timeout.
PAUSE_SECONDS_IN_FAILURE = 3
PAUSE_SECONDS_IN_SUCCESS = 5  # The agent's own commands and connections may time out, and change its answer.
HELD_UP = "HeldUp"
CONTEXT_OVERFLOW = "its context grew too long for the model"


class Excuse(NamedTuple):
    reason: str
    message: str


def is_spoiled_by_pause(seconds: float, has_failed: bool, timeout_seconds: int) -> bool:
    if has_failed:
        return seconds >= min(PAUSE_SECONDS_IN_FAILURE, HELD_UP_SHARE * timeout_seconds)
    return seconds >= PAUSE_SECONDS_IN_SUCCESS


def paused_for(seconds: float) -> Excuse:
    return Excuse(limits.PAUSED, f"the machine was paused for {seconds:.0f} s")


def excuse_for(session: "Session", report: AgentOutput) -> Excuse | None:
    """Why this report must not be scored, if there is a reason."""
    has_failed = report.status != "ok"
    if excuse := _pause(session, has_failed):
        return excuse
    if session.is_out_of_tokens and session.token_request.tokens == limits.DEFAULT_TRIAL_TOKENS:
        message = f"the agent used the default of {limits.DEFAULT_TRIAL_TOKENS:,} tokens: set a limit on tokens"
        return Excuse(limits.OUT_OF_TOKENS, message)
    # A CLI may leave behind a call that only labels its work.
    if session.queue.is_running and (has_failed or not session.runs_cli):
        return Excuse(HELD_UP, "the agent ended while a call waited for its turn or for money")
    if has_failed:
        return _excuse_for_failure(session, report)
    if session.job and session.job.keeps_workspace and not session.workspace:
        return Excuse(limits.WORKSPACE_TOO_LARGE, "what the agent left is too large to hand to the skill's grader")
    return None


def with_cause(session: "Session", report: AgentOutput) -> AgentOutput:
    """The report with the cause of its failure, where the gateway knows that better than the runner."""
    if session.is_out_of_tokens:
        return report.with_changes(status="token-limit", error=f"used its {session.token_request.tokens:,} tokens")
    if report.status == "crashed" and session.has_overflowed:
        return report.with_changes(error=CONTEXT_OVERFLOW)
    if report.status == "blocked":  # Only an adapter may say so, and then it is a fault.
        return report.with_changes(status="crashed")
    return report


def _pause(session: "Session", has_failed: bool) -> Excuse | None:
    timeout = session.token_request.timeout_seconds
    if is_spoiled_by_pause(seconds := session.seconds_paused, has_failed, timeout):
        return paused_for(seconds)
    # An agent could make this claim itself, so this fault does use up a try.
    if is_spoiled_by_pause(seconds := session.seconds_sandbox_paused, has_failed, timeout):
        return Excuse("SandboxPaused", f"the sandbox was paused for {seconds:.0f} s")
    return None


def _excuse_for_failure(session: "Session", report: AgentOutput) -> Excuse | None:
    if session.job is None or session.is_grading:
        return Excuse("GraderFailed", f"the skill's own grader failed: {report.error}")
    agent = descriptor_of(session.job.agent)
    if report.status == "blocked" and agent.grades_itself:
        return Excuse("AdapterBlocked", str(report.error))
    if session.refusal:
        return Excuse("RequestRefused", session.refusal)
    if report.status == "timeout" and (excuse := _excuse_for_timeout(session)):
        return excuse
    if report.seconds is None and session.is_overdue:  # A runner that could run would have reported a timeout.
        return Excuse("SandboxUnresponsive", f"the sandbox did not report in time: {report.error}")
    if report.seconds is None and session.seconds_queued > session.token_request.timeout_seconds:
        return Excuse(HELD_UP, f"the sandbox ended after its calls had waited for long: {report.error}")
    starts_programs = agent.is_cli or (agent.protocol and session.job.mcp_servers)
    if starts_programs and not session.was_called:
        message = f"{session.job.agent} failed before its first call to the model: {report.error}"
        return Excuse("AgentDidNotStart", message)
    return None


def _excuse_for_timeout(session: "Session") -> Excuse | None:
    timeout, silence = session.token_request.timeout_seconds, session.seconds_of_silence
    if session.calls_in_flight and (not session.was_answered or silence > timeout / 2):
        return Excuse("ModelUnavailable", f"the model was silent for {silence:.0f} s of the trial's {timeout} s")
    lost_seconds = session.seconds_wasted + max(session.seconds_queued - limits.MAX_QUEUED_SECONDS, 0)
    if lost_seconds > HELD_UP_SHARE * timeout:
        return Excuse(HELD_UP, "the agent ran out of time while its calls failed or waited")
    if session.seconds_excused > timeout:
        message = f"the model's calls alone took more than the default of {timeout} s: set a time limit"
        return Excuse(limits.MODEL_TOO_SLOW, message)
    return None
