"""The `builtin` agent: a small tool loop that is shown skills' descriptions and loads the ones it wants."""

import time
from collections import deque
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

from skilltrial_runner import shell
from skilltrial_runner.agents.viewing import Viewer, has_picture
from skilltrial_runner.conversation import SILENCE, user_messages
from skilltrial_runner.gateway import GatewayConnection
from skilltrial_runner.trial import AgentFailure, Json, TrialContext, tool_calls_of

MAX_OUTPUT_BYTES = 30_000
MAX_COMMAND_SECONDS = 300
MAX_EQUAL_TURNS = 5
WAITING_SECONDS = 1  # A turn whose tools take so long may be waiting for something.

SYSTEM_PROMPT = """\
You complete the user's task in the folder {workspace}, using the tools. {questions} \
When you are done, reply with your answer and call no tool.

Skills are instructions for particular kinds of task. If one fits the task, load it before you begin.

Skills:
{skills}

Input files:
{inputs}"""
ALONE, IN_CONVERSATION = "Nobody can answer questions.", "The user reads your reply, and can answer a question in it."


class Tool(NamedTuple):
    description: str
    parameters: Json
    use: Callable[[Json], str]  # It may raise OSError or ValueError, which the model is told of.


def load_skill(trial: TrialContext, name: str) -> str:
    for skill in trial.skills:
        if skill["name"] == name:
            return f"The skill's files are in {Path.cwd() / skill['folder']}\n\n{trial.skill_text(skill)}"
    raise ValueError(f"there is no skill named {name!r}")


def bash(trial: TrialContext, command: str) -> str:
    latest = time.monotonic() + MAX_COMMAND_SECONDS
    finished = shell.run(command, "", {}, lambda: min(trial.deadline(), latest), MAX_OUTPUT_BYTES)
    ending = "timed out" if finished.code is None else f"exit code {finished.code}"
    return f"{finished.stdout}{finished.stderr}\n[{ending}]"


def write_file(path: str, content: str) -> str:
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    return f"wrote {Path(path).write_bytes(content.encode(errors='replace'))} bytes"


def _of_strings(description: str, function: Callable[..., str], *names: str) -> Tool:
    def use(given: Json) -> str:
        if not all(isinstance(given.get(name), str) for name in names):
            raise ValueError(f"this tool takes the strings {', '.join(names)}")
        return function(*(given[name] for name in names))

    properties = {name: {"type": "string"} for name in names}
    return Tool(description, {"type": "object", "properties": properties, "required": names}, use)


def _tools(trial: TrialContext) -> dict[str, Tool]:
    tools = {
        "load_skill": _of_strings("Read the instructions of a skill.", partial(load_skill, trial), "name"),
        "bash": _of_strings(
            "Run a shell command in the workspace, and see its output.", partial(bash, trial), "command"
        ),
        "write_file": _of_strings("Create or replace a text file.", write_file, "path", "content"),
    }
    for described in trial.job["mcpServers"]:
        from skilltrial_runner.mcp import McpClient

        try:
            server = McpClient(described["command"], trial)
            for tool in server.tools():
                offered = Tool(tool.get("description", ""), tool["inputSchema"], partial(server.call, tool["name"]))
                tools[f"mcp__{described['name']}__{tool['name']}"] = offered
        except (OSError, ValueError, KeyError) as error:
            raise AgentFailure(f"the MCP server {described['name']} did not start: {error}") from error
    return tools


def _declared(tools: dict[str, Tool]) -> list[Json]:
    return [
        {"type": "function", "function": {"name": name, "description": tool.description, "parameters": tool.parameters}}
        for name, tool in tools.items()
    ]


def run(trial: TrialContext, gateway: GatewayConnection) -> None:
    system = SYSTEM_PROMPT.format(
        workspace=Path.cwd(),
        questions=IN_CONVERSATION if trial.is_conversation else ALONE,
        skills="\n".join(f"- {skill['name']}: {skill['description']}" for skill in trial.skills) or "(none)",
        inputs="\n".join(f"- {name}" for name in trial.job["inputs"]) or "(none)",
    )
    messages: list[Json] = [{"role": "system", "content": system}]
    tools, viewer = _tools(trial), Viewer()
    for message in user_messages(trial, gateway):
        skill, content = trial.invoked_by(message)
        if skill:
            content = f"{load_skill(trial, skill)}\n\n{content}"
            trial.note_invocation("load_skill", skill)
        messages.append({"role": "user", "content": content})
        _work_until_reply(trial, gateway, messages, tools, viewer)


def _work_until_reply(
    trial: TrialContext, gateway: GatewayConnection, messages: list[Json], tools: dict[str, Tool], viewer: Viewer
) -> None:
    turns: deque[object] = deque(maxlen=MAX_EQUAL_TURNS)
    while True:
        # It comes only with a picture, so that all other trials stay comparable with stored ones.
        if "view_picture" not in tools and has_picture(trial):
            tools["view_picture"] = _of_strings("Look at a PNG, JPEG, GIF or WebP file.", viewer.view, "path")
        message = viewer.complete(trial, gateway, {"messages": messages, "tools": _declared(tools)})
        calls = tool_calls_of(message)
        if message["content"] or not calls:
            trial.say(message["content"])
        if not calls:
            messages.append(message if message["content"].strip() else {"role": "assistant", "content": SILENCE})
            return
        messages.append(message)
        began_at, turn = time.monotonic(), []
        for written, (call_id, name, arguments) in zip(message["tool_calls"], calls, strict=True):
            if not isinstance(arguments, dict):  # Servers parse the calls in a history, and refuse a broken one.
                written["function"] = {"name": name, "arguments": "{}"}
            trial.trajectory.call(call_id, name, arguments)
            output, failed = _use(tools, name, arguments)
            trial.trajectory.observe(call_id, output, failed)
            messages.append({"role": "tool", "tool_call_id": call_id, "content": output})
            turn.append((name, arguments, output))
        turns.append(turn if time.monotonic() - began_at < WAITING_SECONDS else None)
        # A weak model may go on like this until a default limit, which would cost much and leave the trial unscored.
        if turns.count(turn) == MAX_EQUAL_TURNS:
            raise AgentFailure(f"it made the same call, with the same result, {MAX_EQUAL_TURNS} times in a row")


def _use(tools: dict[str, Tool], name: str, arguments: object) -> tuple[str, bool]:
    """A model's mistake is told to the model, which may correct it."""
    if name not in tools or not isinstance(arguments, dict):
        return f"error: call one of {', '.join(tools)}, with a JSON object", True
    try:
        return tools[name].use(arguments), False
    except (OSError, ValueError) as error:
        return f"error: {error}", True
