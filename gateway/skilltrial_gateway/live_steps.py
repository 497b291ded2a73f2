"""Reads an agent's steps out of its model calls while they pass, so that any agent can be watched in the same way."""

import contextlib
import json
from collections import defaultdict
from collections.abc import Awaitable, Callable, Iterator
from typing import Any, Literal, NamedTuple

from skilltrial.model.records import AgentOutput
from skilltrial_gateway.protocols import MALFORMED, Dialect, Json, events_in
from skilltrial_gateway.upstream import Forward, ModelResponse, Send


class LiveStep(NamedTuple):
    kind: Literal["message", "call", "result"]
    text: str  # For a call, this is its arguments, which are usually JSON.
    tool: str | None = None
    call_id: str | None = None


class StepWatcher:
    """It watches one trial. A call or a reply that it cannot read passes like any other."""

    def __init__(self, on_step: Callable[[LiveStep], Awaitable[None]]) -> None:
        self._on_step = on_step
        self._unanswered: dict[str | None, str | None] = {}  # These are the tools that were called, by the call's id.

    def choice(self, report: AgentOutput) -> None:
        return None

    async def watch(self, dialect: Dialect, body: Any, forward: Forward, send: Send) -> ModelResponse:
        chunks: list[bytes] = []

        async def keep_and_forward(chunk: bytes) -> None:
            chunks.append(chunk)
            await forward(chunk)

        await self._announce(self._new_results(dialect, body))
        response = await send(keep_and_forward)
        if response.status == 200:
            await self._announce(steps_of_reply(dialect, response.body, b"".join(chunks)))
        return response

    def _new_results(self, dialect: Dialect, body: Json) -> Iterator[LiveStep]:
        """Some servers use one id in every turn, so the last result with an id is the one that is new."""
        for call_id, content in dict(_results_in(body[dialect.history_field])).items():
            if call_id in self._unanswered:
                yield LiveStep("result", _text_of(content), self._unanswered.pop(call_id), call_id)

    async def _announce(self, steps: Iterator[LiveStep]) -> None:
        readable = []
        with contextlib.suppress(*MALFORMED):
            for step in steps:
                if step.kind == "call":
                    self._unanswered[step.call_id] = step.tool
                if step.kind != "message" or step.text.strip():
                    readable.append(step)
        for step in readable:
            await self._on_step(step)


def _results_in(history: list[Json]) -> Iterator[tuple[str, object]]:
    for item in history:
        if item.get("role") == "tool":
            yield item["tool_call_id"], item.get("content")
        elif str(item.get("type")).endswith("_call_output"):
            yield item.get("call_id") or item["id"], item.get("output")
        elif isinstance(blocks := item.get("content"), list):
            yield from ((b["tool_use_id"], b.get("content")) for b in blocks if b.get("type") == "tool_result")


def steps_of_reply(dialect: Dialect, body: bytes, stream: bytes) -> Iterator[LiveStep]:
    read = {"chat": _chat_steps, "messages": _messages_steps, "responses": _responses_steps}[dialect.name]
    yield from read(events_in(stream) if stream else [json.loads(body)])


def _chat_steps(documents: list[Json]) -> Iterator[LiveStep]:
    parts = [c.get("message") or c.get("delta") or {} for document in documents for c in document.get("choices") or ()]
    yield LiveStep("message", "".join(_text_of(part.get("content")) for part in parts))
    calls: dict[int, list[Json]] = defaultdict(list)
    for part in parts:
        for position, piece in enumerate(part.get("tool_calls") or ()):
            calls[piece.get("index", position)].append(piece)
    for first, *rest in calls.values():
        arguments = "".join(_as_text(piece["function"].get("arguments") or "") for piece in (first, *rest))
        yield LiveStep("call", arguments, str(first["function"]["name"]), first.get("id"))


def _messages_steps(documents: list[Json]) -> Iterator[LiveStep]:
    blocks: dict[int, Json] = dict(enumerate(documents[0].get("content") or ()))
    pieces: dict[int, list[str]] = defaultdict(list)
    for event in documents:
        if event.get("type") == "content_block_start":
            blocks[event["index"]] = event["content_block"]
        elif event.get("type") == "content_block_delta":
            pieces[event["index"]].append(event["delta"].get("text") or event["delta"].get("partial_json") or "")
    for index, block in blocks.items():
        if block["type"] == "text":
            yield LiveStep("message", "".join([block["text"], *pieces[index]]))
        elif block["type"] == "tool_use":
            yield LiveStep("call", "".join(pieces[index]) or _as_text(block["input"]), str(block["name"]), block["id"])


def _responses_steps(documents: list[Json]) -> Iterator[LiveStep]:
    streamed = [event["item"] for event in documents if event.get("type") == "response.output_item.done"]
    for item in streamed or documents[0]["output"]:
        if item["type"] == "message":
            yield LiveStep("message", _text_of(item["content"]))
        elif item["type"].endswith("_call"):
            arguments = next((item[key] for key in ("arguments", "input", "action", "operation") if key in item), "")
            tool = str(item.get("name") or item["type"].removesuffix("_call"))
            yield LiveStep("call", _as_text(arguments), tool, item.get("call_id"))


def _as_text(arguments: object) -> str:
    return arguments if isinstance(arguments, str) else json.dumps(arguments, ensure_ascii=False)


def _text_of(content: object) -> str:
    """Pictures and reasoning have none."""
    if isinstance(content, list):
        return "".join(str(part.get("text") or "") for part in content)
    return str(content or "")
