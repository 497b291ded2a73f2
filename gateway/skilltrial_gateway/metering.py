"""One model call: reserve its worst case, await its turn, send it, meter it, and retry it if it fails in passing."""

import contextlib
import functools
import random
import time
from collections.abc import Callable, Mapping
from typing import NamedTuple

from skilltrial.errors import Blocked, Unavailable
from skilltrial.model.limits import REPLY_CUT, REQUEST_REJECTED, tokens_towards_limit
from skilltrial.model.models import Tokens
from skilltrial_gateway.call_gate import GateClosed
from skilltrial_gateway.conversations import conversation_of
from skilltrial_gateway.exchange import Relay, exchange
from skilltrial_gateway.failures import as_failure, is_transient, note_failure
from skilltrial_gateway.protocols import Dialect
from skilltrial_gateway.quotas import is_rate_limit, stated_delay
from skilltrial_gateway.rate_limiter import Permit
from skilltrial_gateway.reply_limits import reply_limit_of
from skilltrial_gateway.request_policy import ModelRequest, RequestRefused, check_request
from skilltrial_gateway.response_reader import ResponseReader
from skilltrial_gateway.session import Session
from skilltrial_gateway.stop_reasons import Cut, in_place_of, note_cut, note_refusal
from skilltrial_gateway.throttling import note_rate_limit
from skilltrial_gateway.upstream import PAYMENT_REQUIRED, Forward, ModelResponse, Upstream, error_response
from skilltrial_gateway.wallets import Hold

MAX_SENDS = 4
FIRST_BACKOFF_SECONDS = 0.25
MAX_BACKOFF_SECONDS = 120
BYTES_PER_TOKEN = 4  # this estimate serves limits only, and never a reported figure


class Call(NamedTuple):
    """What all the sends of one call share."""

    session: Session
    upstream: Upstream
    forward: Forward
    place: int  # in the model's line


class Answer(NamedTuple):
    """What one send came to."""

    response: ModelResponse
    was_cut: bool = False
    refused_limit: int | None = None  # A lower limit on the reply is worth a try.
    is_void: bool = False  # The call is to be sent again, and this send is no failure of it.
    tokens: int = 0  # what the reply takes from the trial's limit, if the agent gets it


async def complete(
    session: Session, dialect: Dialect, body: object, headers: Mapping[str, str], forward: Forward
) -> ModelResponse:
    """Make the call. A streamed response has no body, because `forward` has been given it."""
    send = functools.partial(_complete, session, dialect, body, headers)
    return await (session.watcher.watch(dialect, body, forward, send) if session.watcher else send(forward))


async def _complete(
    session: Session, dialect: Dialect, body: object, headers: Mapping[str, str], forward: Forward
) -> ModelResponse:
    upstream = session.upstream
    if upstream is None or session.started_at is None:
        return error_response(403, "this trial has no model")
    session.was_called = True
    request_within = functools.partial(check_request, dialect, body, headers, upstream.model.request_settings)
    try:
        with session.calling.running(), session.rate_limiter.place() as place:
            return await _send_within_limit(Call(session, upstream, forward, place), request_within)
    except RequestRefused as refusal:
        session.refuse(str(refusal))
        return error_response(400, str(refusal))
    except Exception as error:  # The agent would otherwise be blamed for the 500 that it gets.
        session.fail("GatewayFailed", f"the gateway failed in a call: {type(error).__name__}")
        raise


async def no_stream(_: bytes) -> None:
    raise AssertionError("calls from this process do not stream")


async def _send_within_limit(call: Call, request_within: Callable[[int], ModelRequest]) -> ModelResponse:
    """Find the limit on the reply's length: lower if the server refuses it, and higher if a default cuts the reply."""
    session, limit = call.session, reply_limit_of(call.upstream)
    tokens = limit.tokens
    may_raise = tokens < limit.highest
    while True:
        request = await session.attachment_costs.added_to(_with_reasoning(session, request_within(tokens)))
        began_at = time.monotonic()
        answer = await _send_with_retries(call, request)
        sent = request.max_output_tokens
        if answer.refused_limit:
            tokens, may_raise = limit.lowered(answer.refused_limit), False
            continue
        was_asked_for = answer.was_cut and request_within(sent + 1).max_output_tokens == sent
        if not answer.was_cut or was_asked_for or not may_raise:
            session.tokens_charged += answer.tokens
            is_fault = answer.was_cut and note_cut(session, limit, Cut(sent, was_asked_for))
            return in_place_of(answer.response, session) if is_fault else answer.response
        limit.is_raised = True
        if answer.response.stream:  # What has been forwarded cannot be taken back, so the trial starts again.
            session.fail_for_good(REPLY_CUT, f"a reply was cut at the default of {sent:,} tokens, which is now raised")
            return answer.response
        tokens, may_raise = limit.highest, False
        session.seconds_wasted += time.monotonic() - began_at


def _with_reasoning(session: Session, request: ModelRequest) -> ModelRequest:
    """Restored reasoning is billed as input, with no more tokens than it once was as output."""
    restorable = session.metered.output_tokens if session.reasoning else 0
    return request._replace(reasoning=session.reasoning, max_input_tokens=request.max_input_tokens + restorable)


async def _send_with_retries(call: Call, request: ModelRequest) -> Answer:
    session = call.session
    sends = 0
    previous_outage = None
    while True:
        if session.fault and session.is_beyond_repair:
            return Answer(error_response(PAYMENT_REQUIRED if session.refused_under else 403, session.fault.message))
        try:
            answer = await _send_once(call, request)
        except GateClosed:
            return Answer(await _wait_out_stop(session))
        except (Unavailable, Blocked) as error:
            session.fail("GatewayBlocked", str(error), "fix" if isinstance(error, Blocked) else "retry")
            answer = Answer(error_response(503, "the gateway cannot make this call"))
        if answer.is_void:
            continue
        outage = session.breaker.open_since
        if outage is None or outage != previous_outage:
            sends += 1  # all the failures within one outage count as one send
        previous_outage = outage
        may_pass = is_transient(answer.response.status) and not answer.refused_limit
        if not may_pass or sends == MAX_SENDS or not session.is_live:
            return answer
        await session.back_off(_backoff_seconds(sends, stated_delay(answer.response)))
        if not session.is_live:
            return answer


def _backoff_seconds(sends: int, retry_after: float | None) -> float:
    """Exponential backoff with jitter, unless the provider asks for longer."""
    backoff: float = FIRST_BACKOFF_SECONDS * 2 ** (sends - 1) * random.uniform(1, 1.5)
    return min(max(retry_after or 0, backoff), MAX_BACKOFF_SECONDS)


async def _wait_out_stop(session: Session) -> ModelResponse:
    """The caller gets no error that it could fail on. Should it give up by itself, the fault keeps it unscored."""
    if session.is_live:
        session.fail("Stopped", "the evaluation was stopped")
    with session.queue.running():
        await session.ended.wait()
    return error_response(PAYMENT_REQUIRED, "this trial has ended")


async def _send_once(call: Call, request: ModelRequest) -> Answer:
    session, limiter = call.session, call.session.rate_limiter
    hold = Hold(_worst_case_usd(session, request, request.max_output_tokens))
    async with contextlib.AsyncExitStack() as stack:
        stack.enter_context(session.gate.counted())
        stack.callback(hold.settle, 0.0)  # a call that is never sent costs nothing
        with session.queue.running():
            async with session.gate.while_open():
                await session.breaker.await_turn(session.key, session.may_call)
                if not session.may_call():
                    return Answer(_no_more_calls())
                # Money comes before the slot: a call that waits for money must not keep others from the model.
                affordable = await _reserve(session, request, hold)
                if affordable is None:
                    return Answer(_cut_short(session, hold))
                await stack.enter_async_context(limiter.slot())
                permit = await limiter.await_turn(call.place, _estimated_input(request), session.may_call)
        if not (permit and session.may_call()):
            return Answer(_no_more_calls())
        return await _send_now(call, request, permit, hold, affordable)


async def _send_now(call: Call, request: ModelRequest, permit: Permit, hold: Hold, affordable: int) -> Answer:
    session, limiter = call.session, call.session.rate_limiter
    allowed = limiter.reply_allowance.tokens_for(request)
    is_spared = allowed < affordable
    max_tokens = min(allowed, affordable)
    sent = request._replace(max_output_tokens=max_tokens)
    reader, relay = ResponseReader(request.dialect), Relay(call.forward, holds_all=is_spared)
    sent_at = time.monotonic()
    response = await exchange(session, call.upstream.send(request, max_tokens), reader, hold, relay)

    tokens = _tokens_for_limits(reader, request) if response.status == 200 else Tokens(0, 0)
    limiter.count_tokens(tokens.input + tokens.output - permit.tokens)
    if response.status != 200 or not reader.state.is_complete:
        session.seconds_wasted += time.monotonic() - sent_at
        if is_rate_limit(response):
            needs_lower_limit = note_rate_limit(session, call.upstream, sent, permit, response)
            return Answer(response, refused_limit=max_tokens) if needs_lower_limit else Answer(response, is_void=True)
        answer = _after_failure(call, sent if is_spared else request, response, reader.state.error)
    elif reader.tokens and (cause := session.prompt_counts.cut_in(call.upstream.model, request, tokens.input)):
        session.fail("PromptCut", cause, "fix")
        answer = Answer(response if response.stream else error_response(403, cause))
    elif reader.state.hit_length_limit and is_spared:
        session.seconds_wasted += time.monotonic() - sent_at
        limiter.reply_allowance.note_reply(allowed)
        return Answer(response, is_void=True)
    elif reader.state.hit_length_limit and affordable < request.max_output_tokens:
        answer = Answer(_cut_short(session, hold))
    else:
        limiter.note_answer(tokens.output)
        answer = _after_answer(session, request, response, reader, sent_at)
    if response.status == 200:
        await relay.flush()
    return answer


def _after_answer(
    session: Session, request: ModelRequest, response: ModelResponse, reader: ResponseReader, sent_at: float
) -> Answer:
    if reader.tokens:
        session.attachment_costs.note_bill(request, reader.tokens.input)
    if session.broken_conversations:
        session.broken_conversations -= {conversation_of(request)}
    session.answered(sent_at)
    if reader.state.refusal:
        note_refusal(session, reader.state.refusal)
        return Answer(in_place_of(response, session))
    tokens = tokens_towards_limit(_tokens_for_limits(reader, request))
    return Answer(response, reader.state.hit_length_limit, tokens=tokens)


def _after_failure(call: Call, request: ModelRequest, response: ModelResponse, error: bytes) -> Answer:
    session = call.session
    failure = response if response.status != 200 else as_failure(response, error)
    if not reply_limit_of(call.upstream).is_refused(request, failure):
        failure = note_failure(session, call.upstream, failure)
    elif response.stream:
        session.fail(REQUEST_REJECTED, f"the model refused a reply of {request.max_output_tokens:,} tokens")
    else:
        return Answer(failure, refused_limit=request.max_output_tokens)
    if session.fault and (conversation := conversation_of(request)) is not None:
        session.broken_conversations.add(conversation)
    return Answer(ModelResponse(200) if response.stream else failure)  # what has been forwarded cannot be taken back


def _worst_case_usd(session: Session, request: ModelRequest, output_tokens: int) -> float:
    return session.price.worst_case(request.max_input_tokens, output_tokens) if session.price else 0.0


async def _reserve(session: Session, request: ModelRequest, hold: Hold) -> int | None:
    """Hold money, and return the output tokens that it covers. The last of a cap buys a shorter response."""
    wallets = [await session.wallets.of(budget) for budget in session.token_request.budgets]
    if session.price is None:  # without a price, no cap can be shown to cover the call
        hold.tightest = next((wallet for wallet in wallets if wallet.cap is not None), None)
        return None if hold.tightest else request.max_output_tokens
    wanted = hold.amount
    if not await hold.take(wallets, minimum=_worst_case_usd(session, request, request.min_output_tokens)):
        return None
    if hold.amount >= wanted:
        return request.max_output_tokens
    input_usd = _worst_case_usd(session, request, output_tokens=0)
    return int(request.max_output_tokens * (hold.amount - input_usd) / (wanted - input_usd))


def _estimated_input(request: ModelRequest) -> int:
    return request.max_input_tokens // BYTES_PER_TOKEN


def _tokens_for_limits(reader: ResponseReader, request: ModelRequest) -> Tokens:
    """Limits on tokens must hold even where the provider states no usage."""
    return reader.tokens or Tokens(_estimated_input(request), reader.content_bytes // BYTES_PER_TOKEN)


def _no_more_calls() -> ModelResponse:
    return error_response(PAYMENT_REQUIRED, "this trial has ended, or has used its tokens")


def _cut_short(session: Session, hold: Hold) -> ModelResponse:
    assert hold.tightest, "a call is cut short only by a cap"
    message = "the money cap does not cover this call"
    session.refused_under = hold.tightest.account, hold.tightest.cap
    session.fail("BudgetExhausted", message, "raise-cap")
    return error_response(PAYMENT_REQUIRED, message)
