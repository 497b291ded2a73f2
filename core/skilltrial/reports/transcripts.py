"""What a JSON report and an export hold of one trial's work."""

import itertools
import json

from skilltrial.checks.redaction import redacted
from skilltrial.grading.blinding import shorten
from skilltrial.model.records import AgentOutput, Assessment, Grade
from skilltrial.reports.model import AGENT, SPEAKERS, USER, Transcript
from skilltrial.reports.trial_detail import TrialStep, steps_of
from skilltrial.util.wording import counted

ANSWER_CHARACTERS, STEP_CHARACTERS, MAX_STEPS = 20_000, 3000, 60
HEADINGS = {"user": USER, "reply": AGENT, "message": "Says"}
Headed = tuple[str, str]


def transcript_of(grade: Grade | None, report: AgentOutput, is_conversation: bool) -> Transcript:
    assessment, connections = (grade.assessment, grade.connections) if grade else (Assessment(score=None), [])
    steps = list(map(_headed, steps_of(report, is_conversation)))
    steps += [(f"Writes {file.path[:200]}", file.text or f"({file.size:,} bytes)") for file in report.files]
    if lines := [f"{each.host}: {each.count} {each.outcome}, by the {each.by}" for each in connections]:
        steps.append(("Connections", "\n".join(lines)))
    whole = redacted(  # This comes before any cut, which could leave part of a secret that no rule knows.
        Transcript(
            checks=assessment.checks,
            steps=_without_middle(steps),
            answer=report.answer,
            failure=assessment.agent_failure,
            unsafe=assessment.unsafe,
        )
    )
    steps = [
        (heading, shorten(text.strip(), ANSWER_CHARACTERS if heading in SPEAKERS else STEP_CHARACTERS))
        for heading, text in whole.steps
    ]
    return whole.with_changes(steps=steps, answer=shorten(whole.answer, ANSWER_CHARACTERS))


def _headed(step: TrialStep) -> Headed:
    if step.tool is None:
        return HEADINGS[step.kind], step.text
    return f"Calls {step.tool[:100]}", f"{json.dumps(step.arguments, ensure_ascii=False)}\n\n{step.text}"


def _without_middle(steps: list[Headed]) -> list[Headed]:
    """The messages of a conversation all stay."""
    others = [position for position, (heading, _) in enumerate(steps) if heading not in SPEAKERS]
    dropped = set(others[MAX_STEPS // 2 : -MAX_STEPS // 2])
    kept: list[Headed] = []
    for is_dropped, run in itertools.groupby(enumerate(steps), lambda entry: entry[0] in dropped):
        own = [step for _, step in run]
        kept += [("Left out", f"{counted(len(own), 'step')}, which the store has")] if is_dropped else own
    return kept
