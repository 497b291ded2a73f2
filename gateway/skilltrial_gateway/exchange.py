"""One send to a model: its response is read, handed on and paid for."""

import contextlib
import re
import time
from collections.abc import Awaitable

from skilltrial.errors import Blocked
from skilltrial.model.records import Usage
from skilltrial_gateway.failures import as_failure
from skilltrial_gateway.quotas import TOO_MANY_REQUESTS
from skilltrial_gateway.response_reader import ResponseReader
from skilltrial_gateway.session import Session
from skilltrial_gateway.upstream import Forward, ModelResponse
from skilltrial_gateway.wallets import Hold

CONTENT_EVENT = re.compile(rb'"delta":')  # In all three protocols, a stream's content comes in such fields.


class Relay:
    """Holds back a stream's opening, or all of it. What has been forwarded rules out sending the call again."""

    def __init__(self, forward: Forward, holds_all: bool) -> None:
        self._forward, self._holds_all = forward, holds_all
        self._held: list[bytes] = []
        self.has_content = False

    async def pass_on(self, chunk: bytes) -> None:
        self._held.append(chunk)
        self.has_content = self.has_content or CONTENT_EVENT.search(chunk) is not None
        if self.has_content and not self._holds_all:
            await self.flush()

    async def flush(self) -> None:
        held, self._held = self._held, []
        if held:
            await self._forward(b"".join(held))


async def exchange(
    session: Session, sending: Awaitable[ModelResponse], reader: ResponseReader, hold: Hold, relay: Relay
) -> ModelResponse:
    may_be_billed = True
    session.calls_in_flight[reader] = time.monotonic()
    session.calls_ended.clear()
    try:
        response = await sending
        if response.stream:
            async with contextlib.aclosing(response.stream):
                async for chunk in response.stream:
                    reader.read_chunk(chunk)
                    session.calls_in_flight[reader] = time.monotonic()
                    await relay.pass_on(chunk)
            reader.read_chunk(b"\n")  # the last line may lack its end
        elif response.status == 200:
            reader.read_body(response.body)
        # OpenAI's Responses and OpenRouter may answer 200 first, and state a rate limit then.
        error = b"" if relay.has_content else reader.state.error
        if error and as_failure(response, error).status == TOO_MANY_REQUESTS:
            response = ModelResponse(TOO_MANY_REQUESTS, error)
        may_be_billed = response.status == 200 or response.may_be_billed
        return response
    except Blocked:
        may_be_billed = False
        raise
    finally:
        _meter(session, reader, may_be_billed, hold)
        del session.calls_in_flight[reader]
        if not session.calls_in_flight:
            session.calls_ended.set()


def _meter(session: Session, reader: ResponseReader, may_be_billed: bool, hold: Hold) -> None:
    """A call that may have been billed, and did not say how much, costs its whole reservation."""
    if tokens := reader.tokens:
        usage = Usage(
            calls=1,
            input_tokens=tokens.input,
            output_tokens=tokens.output,
            cached_tokens=tokens.cached,
            cache_written_tokens=tokens.cache_written + tokens.cache_written_for_an_hour,
            cost_usd=session.price.cost(tokens) if session.price else None,
        )
    elif may_be_billed:
        usage = session.unmetered(calls=1)
    else:
        hold.settle(0.0)
        return
    session.wallets.charge(session.token_request, hold, usage)
    session.metered += usage
