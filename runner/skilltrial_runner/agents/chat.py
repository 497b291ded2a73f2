"""The `chat` agent: one completion for each message of the user's, with the skill in the system prompt."""

from skilltrial_runner.conversation import history, user_messages
from skilltrial_runner.gateway import GatewayConnection
from skilltrial_runner.trial import Json, TrialContext, tool_calls_of

SYSTEM_PROMPT = "You are a helpful assistant."


def request(trial: TrialContext) -> Json:
    system = [SYSTEM_PROMPT, *map(trial.skill_text, trial.skills)]
    user = [*(_attachment(name, trial.files[name][0]) for name in trial.job["inputs"]), trial.job["prompt"]]
    messages = [{"role": "system", "content": "\n\n".join(system)}, {"role": "user", "content": "\n\n".join(user)}]
    return {"messages": [*messages, *history(trial)[1:]], **trial.job["request"]}


def take(trial: TrialContext, message: Json) -> None:
    trial.say(message["content"])
    for call in tool_calls_of(message):
        trial.trajectory.call(*call)


def run(trial: TrialContext, gateway: GatewayConnection) -> None:
    for _ in user_messages(trial, gateway):
        take(trial, gateway.complete(trial, request(trial)))


def _attachment(name: str, data: bytes) -> str:
    content = f"[binary, {len(data)} bytes]" if b"\0" in data else data.decode("utf-8-sig", errors="replace")
    return f'<file path="{name}">\n{content}\n</file>'
