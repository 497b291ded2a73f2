"""pi. It has no tool for skills: its model is shown their paths, and reads them."""

import json
import re
from pathlib import Path

from skilltrial_runner.conversation import user_messages
from skilltrial_runner.gateway import GatewayConnection
from skilltrial_runner.programs import CALL_TIMEOUT_MILLISECONDS, Executables, run_cli
from skilltrial_runner.trajectory import text_of
from skilltrial_runner.trial import AgentFailure, Json, TrialContext

EXECUTABLES = Executables("pi")
# Its settings and sessions lie here, so that what a task writes to ~/.pi is output and does not configure this run.
STATE_FOLDER = ".local/state/pi"
# It keeps a tool's long result in a temporary file.
OWN_FILES = (f"~/{re.escape(STATE_FOLDER)}", r"/tmp/pi-[a-z]+-[0-9a-f]{16}\.\w+", "/tmp/node-compile-cache")
ARGUMENTS = [
    *("--mode", "json", "--session-id", "trial"),  # A later turn continues the session of that id.
    "--offline",  # It would look for updates and new models, and download fd and ripgrep.
    "--no-approve",  # A project's .pi folder may hold extensions and further skills.
]
SETTINGS = {
    "defaultProvider": "gateway",
    "enableAnalytics": False,
    "cacheWarming": "off",
    "httpIdleTimeoutMs": CALL_TIMEOUT_MILLISECONDS,
    "retry": {"maxRetries": 1},
}
# It would take the model for one that sees no pictures and writes half as much. The gateway lowers the limit.
MODEL = {"input": ["text", "image"], "maxTokens": 32_000}
INVOKED_SKILL = re.compile(r'<skill name="([^"]+)" location=')


def run(trial: TrialContext, gateway: GatewayConnection) -> None:
    folder = Path.home() / STATE_FOLDER
    folder.mkdir(parents=True, exist_ok=True)
    trial.settings["config"] = config = _config(trial, gateway)
    for name, content in config.items():
        (folder / name).write_text(json.dumps(content))
    # It passes over the skills of a project that it does not trust, unless their folder is named.
    skills = ["--no-skills", "--skill", trial.job["skillsFolder"]]
    command = [EXECUTABLES.main, *ARGUMENTS, "--agent-dir", str(folder), *skills]
    environment = {"GATEWAY_TOKEN": gateway.token}
    for message in user_messages(trial, gateway):
        skill, text = trial.invoked_by(message)
        sent = f"/skill:{skill} {text}" if skill else message
        run_cli(trial, command, sent, environment, gateway.token, lambda event: _take_event(trial, event))


def _config(trial: TrialContext, gateway: GatewayConnection) -> dict[str, Json]:
    provider = {
        "baseUrl": f"{gateway.url}/v1",
        "api": "openai-completions",
        "apiKey": "$GATEWAY_TOKEN",
        "models": [{"id": trial.job["model"], **MODEL}],
    }
    servers = {
        server["name"]: {"url": server["url"]}
        if server["url"]
        else {"command": server["command"][0], "args": server["command"][1:]}
        for server in trial.job["mcpServers"]
    }
    return {
        "settings.json": SETTINGS | {"defaultModel": trial.job["model"]},  # `--model` would read it as a pattern.
        "models.json": {"providers": {"gateway": provider}},
        # By default the model reaches a server's tools only from scripts, and a check on a tool's call would fail.
        "mcp.json": {"mcpServers": {name: server | {"exposure": "direct"} for name, server in servers.items()}},
    }


def _take_event(trial: TrialContext, event: Json) -> None:
    if event["type"] == "tool_execution_start":
        trial.trajectory.call(event["toolCallId"], event["toolName"], event["args"])
    elif event["type"] == "tool_execution_end":
        trial.trajectory.observe(event["toolCallId"], event["result"]["content"], event["isError"])
    elif event["type"] == "message_end":
        _take_message(trial, event["message"])


def _take_message(trial: TrialContext, message: Json) -> None:
    if message["role"] == "user":
        # It puts an invoked skill's text before the message. If it could not load the skill, it says nothing.
        if invoked := INVOKED_SKILL.match(text_of(message["content"])):
            trial.note_invocation("skill", invoked[1])
    elif message["role"] == "assistant":
        # It exits with 0 after an API error. It may also recover from one, by a retry or by compacting its context.
        if message["stopReason"] in ("error", "aborted"):
            trial.failure = AgentFailure(message.get("errorMessage") or message["stopReason"])
            return
        trial.failure = None
        if text := text_of([block for block in message["content"] if block["type"] == "text"]):
            trial.say(text)
