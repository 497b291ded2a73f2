"""Claude Code."""

import json
from pathlib import Path

from skilltrial_runner.conversation import user_messages
from skilltrial_runner.gateway import GatewayConnection
from skilltrial_runner.programs import CALL_TIMEOUT_MILLISECONDS, Executables, run_cli
from skilltrial_runner.trial import AgentFailure, Json, TrialContext

EXECUTABLES = Executables("claude")
SWITCHES = (
    "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC",
    "DISABLE_TELEMETRY",
    "DISABLE_ERROR_REPORTING",
    "DISABLE_AUTOUPDATER",
    "CLAUDE_CODE_DISABLE_BUNDLED_SKILLS",
)
TIMEOUTS = ("API_TIMEOUT_MS", "CLAUDE_STREAM_FIRST_BYTE_TIMEOUT_MS", "CLAUDE_STREAM_IDLE_TIMEOUT_MS")
SETTINGS = {"skillOverrides": {"plugin-authoring": "off"}}  # The switches leave this one built-in skill on.


def run(trial: TrialContext, gateway: GatewayConnection) -> None:
    servers = {
        server["name"]: {"type": server["transport"], "url": server["url"]}
        if server["url"]
        else {"command": server["command"][0], "args": server["command"][1:]}
        for server in trial.job["mcpServers"]
    }
    # WebFetch would first ask Anthropic about each host, which no grant covers.
    settings: Json = SETTINGS | ({"skipWebFetchPreflight": True} if trial.job.get("hosts") else {})
    # It would read every page in its folder of rules by itself, and not only once a skill sends it there.
    if rules := [str(Path.cwd() / path) for path in trial.installed if path.startswith(".claude/rules/")]:
        settings["claudeMdExcludes"] = rules
    plugins = trial.job.get("plugins")
    trial.settings["skills"] += [plugin["name"] for plugin in plugins or ()]
    arguments = [
        *("--print", "--model", trial.job["model"], "--output-format", "stream-json", "--verbose"),
        *("--dangerously-skip-permissions", "--settings", json.dumps(settings)),
        *(f"--plugin-dir={Path.cwd() / plugin['folder']}" for plugin in plugins or ()),
        *(["--strict-mcp-config"] if plugins is None else []),  # It would keep out a plugin's servers too.
        *("--mcp-config", json.dumps({"mcpServers": servers})),
        *("--disallowedTools", "WebSearch"),  # Web search runs at the provider, outside the sandbox.
    ]
    environment = dict.fromkeys(SWITCHES, "1") | {
        **dict.fromkeys(TIMEOUTS, str(CALL_TIMEOUT_MILLISECONDS)),
        "API_FORCE_IDLE_TIMEOUT": "0",
        "ANTHROPIC_BASE_URL": gateway.url,
        "ANTHROPIC_API_KEY": gateway.token,
        "CLAUDE_CODE_MAX_RETRIES": "2",  # The gateway retries too, and the default goes on for three minutes.
    }
    resume: list[str] = []

    def on_event(event: Json) -> None:
        if event["type"] in ("assistant", "user"):
            for block in event["message"]["content"]:
                _take_block(trial, block, from_agent=event["type"] == "assistant")
        elif event["type"] == "result":
            resume[:] = ["--resume", event["session_id"]]
            trial.answer = event.get("result") or ""
            # The event's subtype is "success" even after an API error.
            failure = AgentFailure(f"{event.get('api_error_status') or event['subtype']}: {trial.answer}")
            trial.failure = failure if event.get("is_error") else None

    for message in user_messages(trial, gateway):
        run_cli(trial, [EXECUTABLES.main, *resume, *arguments], message, environment, gateway.token, on_event)


def _take_block(trial: TrialContext, block: Json, from_agent: bool) -> None:
    if block["type"] == "text" and from_agent:
        trial.say(block["text"])
    elif block["type"] == "tool_use":
        trial.trajectory.call(block["id"], block["name"], block["input"])
    elif block["type"] == "tool_result":
        trial.trajectory.observe(block["tool_use_id"], block.get("content"), bool(block.get("is_error")))
