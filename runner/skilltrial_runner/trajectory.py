"""Collects an agent's steps as an ATIF trajectory."""

from typing import Any

Json = dict[str, Any]
MAX_RESULT_CHARACTERS = 100_000


class TrajectoryRecorder:
    def __init__(self, prompt: str) -> None:
        self.steps: list[Json] = [{"step_id": 1, "source": "user", "message": prompt}]
        self._callers: dict[str, Json] = {}

    def say(self, text: str, source: str = "agent") -> Json:
        self.steps.append({"step_id": len(self.steps) + 1, "source": source, "message": str(text)})
        return self.steps[-1]

    def call(self, call_id: str, tool: str, arguments: object) -> None:
        given = arguments if isinstance(arguments, dict) else {"input": arguments}
        step = self._callers[call_id] = self.say("")
        step["tool_calls"] = [{"tool_call_id": str(call_id), "function_name": str(tool), "arguments": given}]

    def observe(self, call_id: str, content: object, failed: bool = False) -> None:
        text = text_of(content)
        if (excess := len(text) - MAX_RESULT_CHARACTERS) > 0:
            half = MAX_RESULT_CHARACTERS // 2
            text = f"{text[:half]}\n[{excess} characters left out]\n{text[-half:]}"
        result = {"source_call_id": str(call_id), "content": text, "extra": {"failed": True} if failed else None}
        self._callers[call_id]["observation"] = {"results": [result]}


def text_of(content: object) -> str:
    """The text of a message or a tool's result, which protocols give as a string or as parts."""
    if isinstance(content, list):
        return "".join(map(text_of, content))
    if isinstance(content, dict):
        return text_of(content.get("text") or content.get("content"))
    return "" if content is None else str(content)
