"""The Chat Completions call in which most translations end, whichever protocol the agent speaks.

litellm's bridges make that call themselves, and its hooks show neither a whole stream nor a failed reply. So this
module wraps `litellm.acompletion`, and `aresponses` behind it. Other callers in the process are not affected.
"""

import contextlib
from collections.abc import Iterator
from contextvars import ContextVar
from typing import Any

from skilltrial_gateway.litellm_setup import litellm
from skilltrial_gateway.protocols import RESPONSES, Json, ResponseState
from skilltrial_gateway.provider_needs import ProviderNeeds
from skilltrial_gateway.reasoning import ReasoningMemory, joined_details
from skilltrial_gateway.request_policy import LENGTH_FIELDS

_current: ContextVar["ChatCall | None"] = ContextVar("chat_call", default=None)
_litellms_own, _litellms_own_responses = litellm.acompletion, litellm.aresponses


class ChatCall:
    def __init__(self, needs: ProviderNeeds, reasoning: ReasoningMemory, reply_limit: dict[str, int]) -> None:
        """`reply_limit` is the one argument that limits the reply, as the provider spells it."""
        self._needs, self._reasoning, self._reply_limit = needs, reasoning, reply_limit
        self._stream: Any = None
        self.is_sending = False
        self.bridged_response: Any = None  # litellm sends some calls on through Responses.

    async def send(self, arguments: Json) -> Any:
        messages = self._reasoning.restored(list(map(plain, arguments["messages"])))
        arguments = {name: value for name, value in arguments.items() if name not in LENGTH_FIELDS}
        arguments = self._needs.met_in(arguments | self._reply_limit | {"messages": messages})
        if arguments.get("stream"):
            self._stream = await _litellms_own(**arguments)
            return self._stream
        if self._needs.must_stream(arguments):
            chunks = await _all_chunks(arguments)
            reply = litellm.stream_chunk_builder(chunks)
            self._keep_reasoning(reply, chunks)
        else:
            reply = await _whole_reply(arguments)
            _restore_refusal(reply, self.bridged_response)
            self._keep_reasoning(reply, [])
        return reply

    def follow_stream(self, event: Any) -> None:
        """Is called before each event is passed on, so that the agent's next call cannot come first."""
        if self._stream is not None and getattr(self._stream, "sent_last_chunk", False):
            _restore_refusal(event, getattr(self.bridged_response, "completed_response", None))
            chunks, self._stream = list(self._stream.chunks), None
            self._keep_reasoning(litellm.stream_chunk_builder(chunks), chunks)

    def _keep_reasoning(self, reply: Any, chunks: list[Any]) -> None:
        deltas = (choice.delta for chunk in chunks for choice in chunk.choices)
        details = joined_details(part for delta in deltas for part in getattr(delta, "reasoning_details", None) or ())
        for choice in reply.choices if reply else ():
            self._reasoning.keep(plain(choice.message) | ({"reasoning_details": details} if details else {}))


@contextlib.contextmanager
def made_by(call: ChatCall) -> Iterator[None]:
    token = _current.set(call)
    try:
        yield
    finally:
        _current.reset(token)


def plain(value: Any) -> Json:
    """litellm gives a dict or a pydantic model, depending on the provider."""
    if isinstance(value, dict):
        return value
    return dict(value.model_dump(mode="json", exclude_none=True, warnings=False))


def _restore_refusal(reply: Any, original: Any) -> None:
    """litellm turns a refusal of Responses into an ordinary message."""
    state = ResponseState()
    RESPONSES.read(plain(original or {}), state)
    if state.refusal:
        for choice in getattr(reply, "choices", ()):
            choice.finish_reason = "content_filter"


async def _all_chunks(arguments: Json) -> list[Any]:
    stream = await _litellms_own(**arguments | {"stream": True, "stream_options": {"include_usage": True}})
    try:
        return [chunk async for chunk in stream]
    except Exception as error:  # This kind says that the call may have been billed.
        raise litellm.APIConnectionError(f"the reply broke off: {error}", "", arguments["model"]) from error


async def _whole_reply(arguments: Json) -> Any:
    """litellm takes a tool call that Gemini failed to write for an error of the server. It is a reply, and billed."""
    details: list[Json] = []
    try:
        return await _litellms_own(**arguments | {"logger_fn": details.append})
    except litellm.InternalServerError as error:
        if "finished with MALFORMED_" not in str(error) or not (usage := details[-1].get("combined_usage_object")):
            raise
        return litellm.ModelResponse(choices=[{"message": {"content": ""}, "finish_reason": "stop"}], usage=usage)


async def _acompletion(*positional: Any, **arguments: Any) -> Any:
    if (call := _current.get()) is None or call.is_sending:
        return await _litellms_own(*positional, **arguments)
    call.is_sending = True
    try:
        return await call.send(arguments)
    finally:
        call.is_sending = False


async def _aresponses(*positional: Any, **arguments: Any) -> Any:
    response = await _litellms_own_responses(*positional, **arguments)
    if (call := _current.get()) and call.is_sending:
        call.bridged_response = response
    return response


litellm.acompletion, litellm.aresponses = _acompletion, _aresponses
