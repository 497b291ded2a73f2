"""What the user and the agent said to each other in a trial that was a conversation."""

from typing import Literal, NamedTuple

from skilltrial.grading.reasoning import without_reasoning
from skilltrial.model.cases import Case
from skilltrial.model.records import AgentOutput


class Message(NamedTuple):
    speaker: Literal["user", "agent"]
    text: str


def messages_before_answer(case: Case, report: AgentOutput) -> list[Message]:
    """From the prompt to the user's last message. It is empty unless the case is a conversation.

    The user's written turns are in the case's words, because the baseline's may differ and would tell the arm. Of the
    agent there is the message that ended each turn, which is all that the user read.
    """
    if not (report.trajectory and case.is_conversation):
        return []
    written = iter(case.written_messages)
    messages: list[Message] = []
    reply = ""
    for step in report.trajectory.steps:
        if step.source == "user":
            if messages:
                messages.append(Message("agent", without_reasoning(reply, case)))
            messages.append(Message("user", next(written, step.message)))
            reply = ""
        elif step.source == "agent" and step.message.strip():
            reply = step.message
    return messages
