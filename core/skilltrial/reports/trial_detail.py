"""One trial, whole: what the agent was asked, did and made, and how that was graded. Secrets are removed."""

import asyncio
import base64
from collections.abc import Iterator
from typing import Any, Literal, TypeVar

from skilltrial.evaluation.results import RunResults
from skilltrial.model.cells import Arm, Trial
from skilltrial.model.records import (
    AgentOutput,
    CheckResult,
    ConnectionCount,
    Execution,
    Fault,
    Grade,
    OutputFile,
)
from skilltrial.model.trajectory import Step
from skilltrial.ports import Store
from skilltrial.reports.arms import arm_names
from skilltrial.store.index import RunRef
from skilltrial.store.records import read_record
from skilltrial.util.schema import Schema

# An ungraded trial has run, and waits for its grade. A lost one was given up, before or after its agent ran.
TrialStatus = Literal["graded", "ungraded", "lost", "not-run"]
Document = TypeVar("Document", bound=Schema)


class TrialStep(Schema):
    # A reply is the last thing that the agent says in a turn of a conversation, which the user reads.
    kind: Literal["user", "message", "reply", "tool"]
    text: str = ""  # For a tool, this is its output.
    tool: str | None = None
    arguments: dict[str, Any] | None = None
    failed: bool = False


class ProducedFile(Schema):
    path: str  # It is absolute if the file lies outside the working folder.
    size: int
    is_kept: bool  # The store has no content of a file that passed the limits on size.
    preview: str | None = None  # These two are names of the page's documents.
    download: str | None = None


class TrialDetail(Schema):
    case: str
    attempt: int
    arm: Arm
    arm_name: str
    status: TrialStatus
    prompt: str
    is_conversation: bool = False  # Its steps then hold all the messages, the prompt and the answer included.
    steps: list[TrialStep] = []
    answer: str | None = None  # It is null if the agent has not run.
    files: list[ProducedFile] = []
    score: float | None = None
    checks: list[CheckResult] = []
    skill_loaded: bool | None = None
    failure: str | None = None  # This says how the agent failed, if it did.
    missing_dependency: str | None = None
    failed_script: str | None = None
    unsafe: list[str] = []
    grader_output: str | None = None
    rewards: dict[str, float] = {}
    connections: list[ConnectionCount] = []
    tokens: int | None = None
    seconds: float | None = None
    cost_usd: float | None = None
    loss: Fault | None = None
    failed_tries: list[Fault] = []  # These are read only for a trial without a grade.


async def read_trial(store: Store, run: RunResults, trial: Trial) -> TrialDetail:
    keys = run.ref.trials
    grade, execution = await asyncio.gather(
        read_record(store, keys.grade(trial), Grade), read_record(store, keys.execution(trial), Execution)
    )
    fields: dict[str, object] = {"status": "ungraded" if execution else "not-run"}
    if execution:
        fields |= _work(execution, trial.cell.case.is_conversation)
    if execution and trial.cell.reward and (grader := await read_record(store, keys.reward(trial), Execution)):
        output = "\n".join(filter(None, (grader.report.answer, grader.report.error)))
        fields |= {"grader_output": output, "rewards": grader.report.rewards}
    fields |= _grading(grade) if grade else _faults(run, trial)
    label = {"case": trial.cell.case.id, "attempt": trial.attempt, "arm": trial.arm}
    asked = {"prompt": trial.prompt, "is_conversation": trial.cell.case.is_conversation}
    arm_name = arm_names(run.ref.plan, trial.agent)[trial.arm]
    return _redacted(TrialDetail.model_validate({**label, **asked, **fields, "arm_name": arm_name}))


async def read_files(store: Store, ref: RunRef, trial: Trial, chosen: slice = slice(None)) -> list[OutputFile]:
    """The trial's files with their content, in the order of its detail's. Names and texts lose their secrets."""
    execution = await read_record(store, ref.trials.execution(trial), Execution)
    files = execution.report.files[chosen] if execution else []
    return [_redacted(file.with_changes(base64=None)).with_changes(base64=file.base64) for file in files]


def _redacted(document: Document) -> Document:
    from skilltrial.checks.redaction import redacted  # The operator needs this module's types, and has no scanner.

    return redacted(document)


def bytes_of(file: OutputFile) -> bytes | None:
    """None if its content was not kept."""
    if file.text is not None:
        return file.text.encode()
    try:
        return None if file.base64 is None else base64.b64decode(file.base64, validate=True)
    except ValueError:
        return None


def _work(execution: Execution, is_conversation: bool) -> dict[str, object]:
    output = execution.report
    return {
        "steps": steps_of(output, is_conversation),
        "answer": output.answer,
        "files": [
            ProducedFile(path=file.path, size=file.size, is_kept=file.text is not None or file.base64 is not None)
            for file in output.files
        ],
        "failure": None if output.status == "ok" else ": ".join(filter(None, (output.status, output.error))),
        "connections": ConnectionCount.of("agent", execution.connections),
        "tokens": execution.usage.tokens,
        "seconds": output.seconds,
        "cost_usd": execution.usage.dollars,
    }


def _grading(grade: Grade) -> dict[str, object]:
    found = grade.assessment
    names = ("score", "checks", "skill_loaded", "missing_dependency", "failed_script", "unsafe")
    shared = {name: getattr(found, name) for name in names}
    return shared | {"status": "graded", "failure": found.agent_failure, "connections": grade.connections}


def _faults(run: RunResults, trial: Trial) -> dict[str, object]:
    loss = run.losses.get(trial)
    return {"failed_tries": run.faults.get(trial, [])} | ({"status": "lost", "loss": loss} if loss else {})


def steps_of(output: AgentOutput, is_conversation: bool) -> list[TrialStep]:
    recorded = output.trajectory.steps if output.trajectory else []
    steps = [each for step in recorded for each in _steps_in(step) if is_conversation or each.kind != "user"]
    if not is_conversation:
        return [step for step in steps if (step.kind, step.text) != ("message", output.answer)]
    is_last_of_turn = True
    for position, step in reversed(list(enumerate(steps))):
        if step.kind == "message" and is_last_of_turn:
            steps[position] = step.with_changes(kind="reply")
        if step.kind != "tool":
            is_last_of_turn = step.kind == "user"
    return steps


def _steps_in(step: Step) -> Iterator[TrialStep]:
    if step.source == "user":
        yield TrialStep(kind="user", text=step.message)
    elif step.source == "agent" and step.message.strip():
        yield TrialStep(kind="message", text=step.message)
    results = {result.source_call_id: result for result in step.observation.results} if step.observation else {}
    for call in step.tool_calls or ():
        result = results.get(call.tool_call_id)
        failed = bool(result and result.extra and result.extra.get("failed"))
        text = result.content if result else ""
        yield TrialStep(kind="tool", tool=call.function_name, arguments=call.arguments, text=text, failed=failed)
