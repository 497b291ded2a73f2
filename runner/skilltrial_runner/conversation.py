"""The user's messages. All but the first come from the gateway, each once the agent has answered the one before."""

import itertools
from collections.abc import Iterator

from skilltrial_runner.gateway import GatewayConnection
from skilltrial_runner.trial import Json, TrialContext

SILENCE = "(no reply)"  # Some providers refuse an empty message in a history.


def user_messages(trial: TrialContext, gateway: GatewayConnection) -> Iterator[str]:
    yield trial.job["prompt"]
    for number in itertools.count(1) if trial.is_conversation else ():
        if (message := gateway.next_turn(trial, number)) is None:
            return
        trial.hear(message)
        yield message


def history(trial: TrialContext) -> list[Json]:
    """The messages so far, as Chat Completions has them, without tool calls."""
    messages: list[Json] = []
    for step in trial.trajectory.steps:
        if step["source"] == "user":
            messages += [{"role": "user", "content": step["message"]}, {"role": "assistant", "content": SILENCE}]
        elif step["message"].strip():
            messages[-1]["content"] = step["message"]
    return messages[:-1]
