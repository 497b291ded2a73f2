"""Decides what a reply that stopped early means: one that a limit cut, or that the provider refused."""

from typing import NamedTuple

from skilltrial.model import limits
from skilltrial_gateway.reply_limits import ReplyLimit
from skilltrial_gateway.session import Session
from skilltrial_gateway.upstream import ModelResponse, error_response

UNUSABLE_REPLY = 424  # A judge that is told 400 or 422 asks again without its pictures.
MAX_PROBE_TOKENS = 1024  # A CLI asks for so short a reply only to test or label something.


class Cut(NamedTuple):
    """A reply that reached the limit on its length."""

    tokens: int  # the limit that was sent
    was_asked_for: bool  # The caller's own request set that limit.


def note_cut(session: Session, limit: ReplyLimit, cut: Cut) -> bool:
    """Give the session a fault unless the user set the limit that cut the reply. Returns whether it did."""
    message = f"a reply was cut at {cut.tokens:,} tokens"
    if session.job is None:  # A judge's draft must not be taken for its decision, whoever set the limit.
        session.fail(limits.REPLY_TOO_LONG, message)
    elif limit.is_users and cut.tokens == limit.usual:
        return False
    elif not cut.was_asked_for:
        advice = "set the model's limit on output tokens to have such replies scored"
        session.fail_for_good(limits.REPLY_TOO_LONG, f"{message}, the most that it could be given: {advice}")
    elif session.runs_cli and cut.tokens > MAX_PROBE_TOKENS:
        # A CLI that goes on after its own limit mends this fault with its next call.
        session.fail(limits.REPLY_TOO_LONG, f"{message}, which is {session.job.agent}'s own limit")
    else:
        return False
    return True


def note_refusal(session: Session, cause: str) -> None:
    message = f"the model's provider refused or filtered the content: {cause}"
    if session.job is None:
        session.fail(limits.CONTENT_REFUSED, message)
    else:
        session.fail_for_good(limits.CONTENT_REFUSED, message)


def in_place_of(response: ModelResponse, session: Session) -> ModelResponse:
    """A judge is told of the fault, because it would otherwise grade with the reply. An agent's try is lost anyway."""
    if session.job or response.stream or not session.fault:
        return response
    return error_response(UNUSABLE_REPLY, session.fault.message)
