"""Ends a routing trial as soon as its model has chosen a skill. It reads the calls, so it works for any agent."""

import contextlib
import html
import json
import re
import time
from collections.abc import Awaitable, Callable
from typing import Any

from skilltrial.grading.actions import skills_called, skills_invoked
from skilltrial.model.records import AgentOutput, Choice
from skilltrial.model.trajectory import AgentDescription, Step, ToolCall, Trajectory
from skilltrial.ports import Job
from skilltrial.util.json_values import strings_in
from skilltrial_gateway.live_steps import LiveStep, steps_of_reply
from skilltrial_gateway.protocols import MALFORMED, Dialect
from skilltrial_gateway.session import Session
from skilltrial_gateway.upstream import PAYMENT_REQUIRED, Forward, ModelResponse, Send, error_response

WORD = re.compile(r"[\w-]+")
NOT_A_LETTER = re.compile(r"[\W_]+")


class ChoiceWatcher:
    def __init__(self, session: Session, job: Job, conclude: Callable[[AgentOutput], Awaitable[None]]) -> None:
        self._session, self._job, self._conclude = session, job, conclude
        self._names = {skill.name for skill in job.skills}
        self._steps = [Step(step_id=1, source="user", message=job.prompt)]
        self._calls = 0
        self._choice: Choice | None = None

    def choice(self, report: AgentOutput) -> Choice | None:
        """An agent that failed before it chose might yet have done so."""
        return self._choice if report.status == "ok" else None

    async def watch(self, dialect: Dialect, body: Any, forward: Forward, send: Send) -> ModelResponse:
        """A reply is held back until it has been read, or the agent would make its next call meanwhile."""
        chunks: list[bytes] = []

        async def hold(chunk: bytes) -> None:
            chunks.append(chunk)

        before = self._session.metered.input_tokens
        response, steps = await send(hold), None
        if response.status == 200 and body.get("tools"):  # A call without tools, as for a title, chooses nothing.
            with contextlib.suppress(*MALFORMED):
                steps = list(steps_of_reply(dialect, response.body, b"".join(chunks)))
        if steps is not None:
            self._choice = self._choice or self._first_request(body, self._session.metered.input_tokens - before)
            if self._is_decided_by(steps, self._choice):
                await self._conclude(self._report())
                return error_response(PAYMENT_REQUIRED, "this trial has ended")
        for chunk in chunks:
            await forward(chunk)
        return response

    def _first_request(self, body: object, tokens: int) -> Choice:
        """Agents escape and wrap descriptions in their own ways, so only the letters are compared."""
        job = self._job
        text = "\n".join(strings_in(body)).replace(job.prompt, "")
        letters = _letters(text)
        cut = [(at, skill) for at, skill in enumerate(job.skills) if _letters(skill.description) not in letters]
        words = set(WORD.findall(text)) if cut else set()
        unlisted = [at for at, skill in cut if not _is_named(skill.name, text, words)]
        return Choice(
            skills=skills_invoked(job.prompt, job.agent, self._names),
            unlisted=unlisted,
            shortened=sorted({at for at, _ in cut}.difference(unlisted)),
            request_tokens=tokens or None,
        )

    def _is_decided_by(self, steps: list[LiveStep], so_far: Choice) -> bool:
        calls = [_tool_call(step) for step in steps if step.kind == "call"]
        message = "".join(step.text for step in steps if step.kind == "message")
        self._steps.append(Step(step_id=len(self._steps) + 1, source="agent", message=message, tool_calls=calls))
        self._calls += 1
        called = (name for call in calls for name in skills_called(call, self._names))
        self._choice = so_far.with_changes(skills=list(dict.fromkeys([*so_far.skills, *called])))
        return bool(self._choice.skills) or self._calls >= (self._job.calls_to_choose or 0)

    def _report(self) -> AgentOutput:
        agent = AgentDescription(name=self._job.agent, version="1", model_name=self._job.model)
        trajectory = Trajectory(session_id="routing", agent=agent, steps=self._steps)
        seconds = time.monotonic() - (self._session.started_at or 0)
        return AgentOutput(status="ok", trajectory=trajectory, seconds=seconds)


def _tool_call(step: LiveStep) -> ToolCall:
    arguments: object = step.text
    with contextlib.suppress(ValueError, RecursionError):
        arguments = json.loads(step.text)
    given = arguments if isinstance(arguments, dict) else {"input": step.text}
    return ToolCall(tool_call_id=str(step.call_id), function_name=str(step.tool), arguments=given)


def _is_named(name: str, text: str, words: set[str]) -> bool:
    """A list that has `edit-pdf` does not name `pdf`. An invalid name may have several words."""
    return words.issuperset(WORD.findall(name)) and name in text


def _letters(text: str) -> str:
    return NOT_A_LETTER.sub("", html.unescape(text))
