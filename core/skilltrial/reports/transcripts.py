"""What a report shows of one trial's work."""

import itertools
import json
from collections.abc import Iterator

from skilltrial.checks.redaction import redacted
from skilltrial.grading.blinding import shorten
from skilltrial.model.records import AgentOutput, Grade
from skilltrial.model.trajectory import Step
from skilltrial.reports.model import AGENT, SPEAKERS, USER, Transcript

ANSWER_CHARACTERS, STEP_CHARACTERS, MAX_STEPS = 20_000, 3000, 60
SAYS = "Says"
Headed = tuple[str, str]


def transcript_of(grade: Grade, report: AgentOutput, is_conversation: bool) -> Transcript:
    steps = _conversation(report) if is_conversation else _work(report)
    steps += [(f"Writes {file.path[:200]}", file.text or f"({file.size:,} bytes)") for file in report.files]
    if lines := [f"{each.host}: {each.count} {each.outcome}, by the {each.by}" for each in grade.connections]:
        steps.append(("Connections", "\n".join(lines)))
    whole = redacted(  # before any cut, which could leave part of a secret that no rule knows
        Transcript(
            checks=grade.assessment.checks,
            steps=_without_middle(steps),
            answer=report.answer,
            failure=grade.assessment.agent_failure,
            unsafe=grade.assessment.unsafe,
        )
    )
    steps = [
        (heading, shorten(text.strip(), ANSWER_CHARACTERS if heading in SPEAKERS else STEP_CHARACTERS))
        for heading, text in whole.steps
    ]
    return whole.with_changes(steps=steps, answer=shorten(whole.answer, ANSWER_CHARACTERS))


def _work(report: AgentOutput) -> list[Headed]:
    steps = report.trajectory.steps if report.trajectory else []
    return [each for step in steps for each in _actions(step) if each != (SAYS, report.answer)]


def _conversation(report: AgentOutput) -> list[Headed]:
    """The last thing that the agent says in each turn is its reply, which the user reads."""
    steps: list[Headed] = []
    for step in report.trajectory.steps if report.trajectory else ():
        steps += [(USER, step.message)] if step.source == "user" else _actions(step)
    said = [(position, heading) for position, (heading, _) in enumerate(steps) if heading in (USER, SAYS)]
    for (position, heading), (_, following) in itertools.pairwise([*said, (len(steps), USER)]):
        if (heading, following) == (SAYS, USER):
            steps[position] = AGENT, steps[position][1]
    return steps


def _actions(step: Step) -> Iterator[Headed]:
    if step.source == "agent" and step.message.strip():
        yield SAYS, step.message
    outputs = {result.source_call_id: result.content for result in step.observation.results} if step.observation else {}
    for call in step.tool_calls or ():
        arguments = json.dumps(call.arguments, ensure_ascii=False)
        yield f"Calls {call.function_name[:100]}", f"{arguments}\n\n{outputs.get(call.tool_call_id, '')}"


def _without_middle(steps: list[Headed]) -> list[Headed]:
    """The messages of a conversation all stay."""
    others = [position for position, (heading, _) in enumerate(steps) if heading not in SPEAKERS]
    dropped = set(others[MAX_STEPS // 2 : -MAX_STEPS // 2])
    kept: list[Headed] = []
    for is_dropped, run in itertools.groupby(enumerate(steps), lambda entry: entry[0] in dropped):
        own = [step for _, step in run]
        kept += [("Left out", f"{len(own)} steps, which the store has")] if is_dropped else own
    return kept
