"""Decides what a failed model call means: an overlong context of the agent's, a passing fault, or one to fix."""

import logging
import re

from skilltrial.model.limits import REQUEST_REJECTED
from skilltrial.ports import MODEL_OUTAGE
from skilltrial.store import layout
from skilltrial.util import logs
from skilltrial_gateway.quotas import OUT_OF_CREDIT, RATE_LIMIT_IN_STREAM, TOO_MANY_REQUESTS, is_out_of_credit
from skilltrial_gateway.session import Session
from skilltrial_gateway.stop_reasons import note_refusal
from skilltrial_gateway.upstream import ModelResponse, Upstream, error_response

log = logging.getLogger(__name__)
CONTEXT_OVERFLOW = re.compile(
    rb"context.?(length|window|size|limit)|(prompt|input|conversation) (is )?too long|input token count"
    rb"|too many (input )?tokens|maximum (prompt|model) length",
    re.IGNORECASE,
)
NO_PICTURES = re.compile(rb"image input", re.IGNORECASE)
CONTENT_FILTER = re.compile(rb"content.?(management.?)?(policy|filter)|usage polic", re.IGNORECASE)
# An error within a stream has no status of its own, so its text decides.
STATUS_OF_STREAM_ERROR = {
    OUT_OF_CREDIT: 400,
    RATE_LIMIT_IN_STREAM: TOO_MANY_REQUESTS,
    CONTEXT_OVERFLOW: 400,
    CONTENT_FILTER: 400,
    re.compile(rb"invalid_(prompt|request)", re.IGNORECASE): 400,
    re.compile(rb"authentication.?error", re.IGNORECASE): 401,
}


def is_transient(status: int) -> bool:
    return status in (408, 409, 429) or status >= 500


def as_failure(incomplete: ModelResponse, error: bytes) -> ModelResponse:
    """The failure that a response with status 200 amounts to, when it broke off or stated this error."""
    if not error:
        return error_response(502, f"its reply is broken: {incomplete.body[:200]!r}", may_be_billed=True)
    statuses = (status for pattern, status in STATUS_OF_STREAM_ERROR.items() if pattern.search(error))
    return ModelResponse(next(statuses, 502), error, may_be_billed=True)


def described(upstream: Upstream, failure: ModelResponse) -> str:
    return f"the model {upstream.model.model!r} answered {failure.status}: {_excerpt(failure)}"


def _excerpt(failure: ModelResponse) -> str:
    return " ".join(failure.body[:400].decode(errors="replace").split())


def note_failure(session: Session, upstream: Upstream, response: ModelResponse) -> ModelResponse:
    """Give the session a fault unless the agent's context is too long. Returns what the caller is told."""
    if not session.is_live:
        return response
    if NO_PICTURES.search(response.body):  # Some servers say so with a 404 or a 500, but it is about the request.
        response = response._replace(status=400)
    status = response.status
    logs.about(**layout.log_subject(session.key, session.token_request.account))
    log.warning("a call failed", extra={"model": session.token_request.model, "status": status})
    message = described(upstream, response)

    is_about_request = status in (400, 413, 422) or (status == 404 and session.was_answered)
    if is_out_of_credit(response) or not (is_about_request or is_transient(status)):
        session.fail("ModelRefused", f"{message} (check its key, credit, name and address)", "fix")
        return error_response(403, "the model's provider refused the gateway")
    if is_transient(status):
        session.breaker.record_failure(session.key, may_be_callers_own=status == 500 or response.may_be_billed)
        # The engine repeats a try freely during an outage. A try that has been answered has cost too much for that.
        is_free_to_repeat = session.breaker.open_since is not None and not session.was_answered
        session.fail(MODEL_OUTAGE if is_free_to_repeat else "ModelUnavailable", message)
    elif CONTEXT_OVERFLOW.search(response.body):
        session.has_overflowed = True
    elif CONTENT_FILTER.search(response.body):
        note_refusal(session, _excerpt(response))
    else:  # The agent's program, the gateway and the server disagree about the protocol. The model had no part in it.
        session.fail(REQUEST_REJECTED if session.was_answered else "ModelRefused", message)
    return response
