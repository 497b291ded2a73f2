"""Continues a probe as an agent would: with the model's own message, and the result of each tool that it called."""

import json
from collections import defaultdict

from skilltrial.engine.probe_requests import TOOL, Manner
from skilltrial_gateway.protocols import DIALECTS, MALFORMED, Json, events_in

RESULT = "An umbrella."
ARGUMENTS = {"locker": "123"}
CALL_ID = "call00001"  # Mistral takes only nine letters and digits.
FUNCTION = {"name": TOOL, "arguments": json.dumps(ARGUMENTS)}
# These stand in for the message of a model that called no tool.
MADE_UP: dict[str, list[Json]] = {
    "chat": [
        {"role": "assistant", "content": "", "tool_calls": [{"id": CALL_ID, "type": "function", "function": FUNCTION}]}
    ],
    "messages": [{"type": "tool_use", "id": CALL_ID, "name": TOOL, "input": ARGUMENTS}],
    "responses": [{"type": "function_call", "call_id": CALL_ID, **FUNCTION}],
}


def second_turn(manner: Manner, request: Json, reply: bytes) -> tuple[Json, bool]:
    """The next request, and whether the model called a tool."""
    read, answer = {
        "chat": (_chat_message, _answer_chat),
        "messages": (_content_blocks, _answer_messages),
        "responses": (_output_items, _answer_responses),
    }[manner.protocol]
    try:
        own = answer(read(events_in(reply) if manner.streams else [json.loads(reply)]))
    except MALFORMED:  # A call that is cut or garbled is the model's mistake.
        own = []
    field = DIALECTS[manner.protocol].history_field
    return request | {field: [*request[field], *(own or answer(MADE_UP[manner.protocol]))]}, bool(own)


def _chat_message(events: list[Json]) -> list[Json]:
    message: Json = {}
    calls: dict[int, Json] = defaultdict(dict)
    for choice in (choice for event in events for choice in event.get("choices") or ()):
        part = dict(choice.get("message") or choice.get("delta") or {})
        for position, call in enumerate(part.pop("tool_calls", None) or ()):
            _merge(calls[call.pop("index", position)], call)
        _merge(message, part)
    for call in calls.values():
        json.loads(call["function"]["arguments"])
    return [{"role": "assistant", "content": ""} | message | {"tool_calls": list(calls.values())}]


def _content_blocks(events: list[Json]) -> list[Json]:
    blocks: dict[int, Json] = {}
    for event in events:
        if event["type"] == "content_block_start":
            blocks[event["index"]] = event["content_block"]
        elif event["type"] == "content_block_delta":
            _merge(blocks[event["index"]], event["delta"])
    for block in blocks.values():
        if arguments := block.pop("partial_json", None):
            block["input"] = json.loads(arguments)
    return [block for block in blocks.values() if block.get("text") != ""]


def _output_items(events: list[Json]) -> list[Json]:
    """Nothing is stored at the provider, so an item cannot go back by its id, nor reasoning without its content."""
    items = [event["item"] for event in events if event["type"] == "response.output_item.done"]
    whole = (item for item in items if item["type"] != "reasoning" or item.get("encrypted_content"))
    return [{name: value for name, value in item.items() if name not in ("id", "status")} for item in whole]


def _merge(whole: Json, part: Json) -> None:
    """A stream repeats what names a thing, and sends the rest of it in pieces."""
    for name, value in part.items():
        if isinstance(value, dict):
            _merge(whole.setdefault(name, {}), value)
        elif name in ("role", "type", "id", "name") and whole.get(name):
            continue
        elif isinstance(value, str | list) and name in whole:
            whole[name] += value
        elif value is not None:
            whole[name] = value


def _answer_chat(messages: list[Json]) -> list[Json]:
    results = [{"role": "tool", "tool_call_id": call["id"], "content": RESULT} for call in messages[0]["tool_calls"]]
    return [*messages, *results] if results else []


def _answer_messages(blocks: list[Json]) -> list[Json]:
    calls = [block for block in blocks if block["type"] == "tool_use"]
    results = [{"type": "tool_result", "tool_use_id": call["id"], "content": RESULT} for call in calls]
    return [{"role": "assistant", "content": blocks}, {"role": "user", "content": results}] if results else []


def _answer_responses(items: list[Json]) -> list[Json]:
    calls = [item for item in items if item["type"] == "function_call"]
    results = [{"type": "function_call_output", "call_id": call["call_id"], "output": RESULT} for call in calls]
    return [*items, *results] if results else []
