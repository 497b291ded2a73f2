"""One trial as an agent sees it, and the report that it ends in."""

import contextlib
import json
import os
import re
import time
from collections.abc import Callable
from typing import Any

from skilltrial_runner.shell import Finished
from skilltrial_runner.trajectory import TrajectoryRecorder, text_of

Json = dict[str, Any]
Files = dict[str, tuple[bytes, bool]]  # Each path has its content, and whether it is executable.


class AgentFailure(Exception):
    def __init__(self, message: str, status: str = "crashed") -> None:
        super().__init__(message)
        self.status = status


def exit_failure(finished: Finished) -> AgentFailure:
    return AgentFailure(f"exit code {finished.code}: {finished.stderr.strip()[-1000:]}")


class CannotStart(Exception):
    def __init__(self, reason: str, message: str) -> None:
        super().__init__(message)
        self.reason = reason


class TrialContext:
    def __init__(self, job: Json, ask_credit: Callable[[], float]) -> None:
        """`ask_credit` gives the seconds of waiting that the gateway has so far given back to the agent."""
        self.job, self._ask_credit, self._credit = job, ask_credit, 0.0
        self.kind, _, self.script = job["agent"].partition(":")
        self.is_conversation = bool(job.get("isConversation"))
        self.files: Files = {}
        self.installed: Files = {}  # These are the files that only its arm has.
        self.image_listing: dict[str, tuple[int, int]] | None = None  # A trial as root found these files.
        self.started = time.monotonic()
        self.ended: float | None = None
        self.version = "1"
        # No agent finds a skill whose SKILL.md is spelled otherwise.
        self.skills: list[Json] = [skill for skill in job["skills"] if not skill.get("manifestName")]
        self.settings: Json = {"skills": [skill["name"] for skill in self.skills]}
        self.trajectory = TrajectoryRecorder(job["prompt"])
        self.answer = ""
        self.extra_fields: Json = {}  # An adapter or a grader adds these to the report.
        self.failure: AgentFailure | None = None

    def deadline(self) -> float:
        """When the agent's time is up. The gateway's credit is added, and asked for only once that matters."""
        due: float = self.started + self.job["timeoutSeconds"]
        if time.monotonic() >= due + self._credit:
            self._credit = self._ask_credit()
        return due + self._credit

    def seconds_left(self) -> float:
        if (left := self.deadline() - time.monotonic()) <= 0:
            raise self.out_of_time()
        return left

    def out_of_time(self) -> AgentFailure:
        return AgentFailure(f"no answer within {self.job['timeoutSeconds']} s", "timeout")

    def say(self, text: str) -> None:
        """The agent's last words are its answer. Some models end with an empty message after a tool call."""
        self.answer = text if text.strip() else self.answer
        self.trajectory.say(text)

    def hear(self, message: str) -> None:
        """The user has written again, so what the agent said before is no longer its answer."""
        self.answer = ""
        self.trajectory.say(message, source="user")

    def invoked_by(self, message: str) -> tuple[str | None, str]:
        """The skill that a message calls by its leading /name, and the rest of the message."""
        for name in (skill["name"] for skill in self.skills) if self.job.get("invokes") else ():
            if found := re.match(rf"/{re.escape(name)}(?![\w-])\s*", message):
                return name, message[found.end() :]
        return None, message

    def note_invocation(self, tool: str, name: str) -> None:
        """The agent's program loads an invoked skill without a step, so this records one."""
        self.trajectory.call(call := f"invocation-{len(self.trajectory.steps)}", tool, {"name": name})
        self.trajectory.observe(call, "The user has invoked it.")

    def skill_text(self, skill: Json) -> str:
        return self.files[f"{skill['folder']}/SKILL.md"][0].decode("utf-8-sig").replace("\r\n", "\n")

    def report(self, produced: list[Json]) -> bytes:
        agent = {"name": self.kind, "version": self.version, "model_name": self.job["model"], "extra": self.settings}
        return encode(
            {
                "status": self.failure.status if self.failure else "ok",
                "error": str(self.failure)[:2000] if self.failure else None,
                "answer": self.answer,
                "trajectory": {"session_id": os.urandom(8).hex(), "agent": agent, "steps": self.trajectory.steps},
                "files": produced,
                "seconds": round((self.ended or time.monotonic()) - self.started, 3),
                **self.extra_fields,
            }
        )


def encode(document: Json) -> bytes:
    return json.dumps(document, ensure_ascii=False).encode(errors="replace")


def message_of(status: int, body: bytes) -> Json:
    """The assistant's message in a Chat Completions reply, with its content as text."""
    if status != 200:
        raise AgentFailure(f"the model answered {status}: {body[:500].decode(errors='replace')}")
    message: Json = json.loads(body)["choices"][0]["message"]
    return {key: value for key, value in message.items() if value is not None} | {
        "content": text_of(message.get("content"))
    }


def tool_calls_of(message: Json) -> list[tuple[str, str, object]]:
    """Each call's id, tool and arguments. Arguments that are not JSON stay text."""
    calls = []
    for call in message.get("tool_calls") or ():
        function = call.get("function") or {}
        arguments = function.get("arguments")
        with contextlib.suppress(ValueError, TypeError):
            arguments = json.loads(arguments or "{}")
        calls.append((str(call.get("id")), str(function.get("name")), arguments))
    return calls
