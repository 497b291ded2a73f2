"""The three model protocols: what a request may hold, and how a response states its usage and its end."""

import json
import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from operator import itemgetter
from typing import Any, NamedTuple, TypeGuard

from skilltrial.model.agents import Protocol
from skilltrial.model.models import Tokens

Json = dict[str, Any]
# Reading a document that breaks its protocol raises one of these.
MALFORMED = (ValueError, LookupError, TypeError, AttributeError, RecursionError)
# Compatible servers and litellm add reasons of their own to those of the protocols.
LENGTH_REASONS = ("length", "model_length", "max_tokens", "max_output_tokens", "model_context_window_exceeded")
REFUSAL_REASONS = ("content_filter", "refusal", "sensitive")
FAILURE_REASONS = ("error", "abort", "network_error", "insufficient_system_resource")


@dataclass
class ResponseState:
    """What a response has shown so far."""

    usage: Json | None = None
    is_complete: bool = False
    hit_length_limit: bool = False
    refusal: str | None = None  # the sign that the provider refused or filtered the content
    error: bytes = b""  # the error with which the provider gave up


class Dialect(NamedTuple):
    """What the gateway knows of one protocol."""

    name: Protocol
    path: str
    history_field: str
    length_field: str
    # Any other field of a request could redirect the call, multiply its cost or turn on a provider's own tools.
    fields: frozenset[str]
    client_tools: re.Pattern[str]  # matches the types of tool that the agent itself runs
    read: Callable[[Json, ResponseState], None]  # takes a whole body, or one event of a stream
    tokens: Callable[[Json], Tokens]  # takes the usage that `read` found
    parts: Callable[[Json], object]  # takes a whole body, and gives a list of objects unless that is malformed


def is_list_of_objects(value: object) -> TypeGuard[list[Json]]:
    return isinstance(value, list) and all(isinstance(item, dict) for item in value)


def events_in(stream: bytes) -> list[Json]:
    """The documents in a whole stream of server-sent events."""
    data = (line.removeprefix(b"data:").strip() for line in stream.splitlines() if line.startswith(b"data:"))
    return [json.loads(event) for event in data if event != b"[DONE]"]


def _read_stop_reason(reason: str | None, state: ResponseState) -> None:
    state.is_complete = reason not in FAILURE_REASONS
    state.hit_length_limit |= reason in LENGTH_REASONS
    if reason in REFUSAL_REASONS:
        state.refusal = reason


def _read_chat(document: Json, state: ResponseState) -> None:
    state.usage = document.get("usage") or state.usage
    for choice in document.get("choices") or ():
        reason = choice.get("finish_reason")
        has_whole_message = isinstance(choice.get("message"), dict)
        if has_whole_message or reason:
            _read_stop_reason(reason, state)
        message = choice["message"] if has_whole_message else choice.get("delta") or {}
        # litellm moves the field when it translates.
        if message.get("refusal") or (message.get("provider_specific_fields") or {}).get("refusal"):
            state.refusal = "refusal"


def _chat_parts(document: Json) -> object:
    message = document["choices"][0]["message"]
    return [message, *(call["function"] for call in message.get("tool_calls") or ())]


def _read_messages(document: Json, state: ResponseState) -> None:
    message = document.get("message") or document
    # A stream states its input first and its output last, so the counts are merged.
    if counts := {key: count for key, count in (message.get("usage") or {}).items() if count}:
        state.usage = (state.usage or {}) | counts
    if reason := (document.get("delta") or message).get("stop_reason"):
        _read_stop_reason(reason, state)


def _read_responses(document: Json, state: ResponseState) -> None:
    response = document.get("response") or document
    state.usage = response.get("usage") or state.usage
    status = response.get("status")
    if document.get("type") == "response.completed" or status in ("completed", "incomplete"):
        reason = (response.get("incomplete_details") or {}).get("reason")
        _read_stop_reason(reason, state)
        state.hit_length_limit = status == "incomplete" and not state.refusal
        messages = [item for item in response.get("output") or () if item.get("type") == "message"]
        if any(part.get("type") == "refusal" for message in messages for part in message.get("content") or ()):
            state.refusal = "refusal"


def _openai_tokens(usage: Json, input_name: str, output_name: str) -> Tokens:
    details = usage.get(f"{input_name}_details") or {}
    # Some servers count reasoning only in the total.
    output_by_total = (usage.get("total_tokens") or 0) - usage[input_name]
    return Tokens(
        input=usage[input_name],
        output=max(usage[output_name], output_by_total),
        cached=details.get("cached_tokens") or 0,
        cache_written=details.get("cache_write_tokens") or usage.get("cache_creation_input_tokens") or 0,
    )


def _anthropic_tokens(usage: Json) -> Tokens:
    """In this protocol alone, `input_tokens` leaves out what was read from the cache or written to it."""
    cached = usage.get("cache_read_input_tokens", 0)
    written = usage.get("cache_creation_input_tokens", 0)
    written_for_an_hour = usage.get("cache_creation", {}).get("ephemeral_1h_input_tokens") or 0
    return Tokens(
        input=usage.get("input_tokens", 0) + cached + written,
        output=usage.get("output_tokens", 0),
        cached=cached,
        cache_written=written - written_for_an_hour,
        cache_written_for_an_hour=written_for_an_hour,
    )


COMMON_FIELDS = frozenset({"tools", "tool_choice", "temperature", "top_p", "stream"})
OPENAI_FIELDS = COMMON_FIELDS | {"parallel_tool_calls", "prompt_cache_key"}
CHAT_FIELDS = {"response_format", "stop", "seed", "frequency_penalty", "presence_penalty", "reasoning_effort"}
MESSAGES_FIELDS = {
    "system",
    "top_k",
    "stop_sequences",
    "thinking",
    "context_management",
    "output_config",
    "cache_control",
}
CHAT = Dialect(
    name="chat",
    path="/chat/completions",
    history_field="messages",
    length_field="max_tokens",
    fields=OPENAI_FIELDS | CHAT_FIELDS,
    client_tools=re.compile("function"),
    read=_read_chat,
    tokens=partial(_openai_tokens, input_name="prompt_tokens", output_name="completion_tokens"),
    parts=_chat_parts,
)
MESSAGES = Dialect(
    name="messages",
    path="/messages",
    history_field="messages",
    length_field="max_tokens",
    fields=COMMON_FIELDS | MESSAGES_FIELDS,
    client_tools=re.compile(r"|custom|(bash|text_editor|memory|computer)_\d+"),  # a custom tool may state no type
    read=_read_messages,
    tokens=_anthropic_tokens,
    parts=itemgetter("content"),
)
RESPONSES = Dialect(
    name="responses",
    path="/responses",
    history_field="input",
    length_field="max_output_tokens",
    fields=OPENAI_FIELDS | {"instructions", "reasoning", "text", "include", "store"},
    client_tools=re.compile("function|custom|namespace|local_shell|apply_patch"),
    read=_read_responses,
    tokens=partial(_openai_tokens, input_name="input_tokens", output_name="output_tokens"),
    parts=itemgetter("output"),
)
DIALECTS = {dialect.name: dialect for dialect in (CHAT, MESSAGES, RESPONSES)}
