"""Codex. As its users get it, the model sees a skill's name and path but not its description."""

import json
from pathlib import Path

from skilltrial_runner.conversation import user_messages
from skilltrial_runner.gateway import GatewayConnection
from skilltrial_runner.programs import CALL_TIMEOUT_MILLISECONDS, Executables, run_cli
from skilltrial_runner.trial import AgentFailure, Json, TrialContext

EXECUTABLES = Executables("codex")
ARGUMENTS = [
    *("exec", "--json", "--skip-git-repo-check", "--dangerously-bypass-approvals-and-sandbox"),
    *("--disable", "unbounded_connection_retries"),
    *("--disable", "plugins"),  # Plugins are fetched from outside, and bring skills of their own.
]


def run(trial: TrialContext, gateway: GatewayConnection) -> None:
    settings: Json = {
        "model": trial.job["model"],
        "model_provider": "gateway",
        "model_providers.gateway.name": "gateway",
        "model_providers.gateway.base_url": f"{gateway.url}/v1",
        "model_providers.gateway.env_key": "GATEWAY_TOKEN",
        "model_providers.gateway.wire_api": "responses",
        "model_providers.gateway.request_max_retries": 1,
        "model_providers.gateway.stream_max_retries": 1,
        "model_providers.gateway.stream_idle_timeout_ms": CALL_TIMEOUT_MILLISECONDS,
        "check_for_update_on_startup": False,
        "analytics.enabled": False,
        "feedback.enabled": False,
        "web_search": "disabled",  # Web search runs at the provider, outside the sandbox.
        "skills.bundled.enabled": False,
    }
    for server in trial.job["mcpServers"]:
        given = (
            {"url": server["url"]}
            if server["url"]
            else {"command": server["command"][0], "args": server["command"][1:]}
        )
        settings |= {f"mcp_servers.{server['name']}.{key}": value for key, value in given.items()}
    trial.settings["config"] = settings
    home = Path.home() / ".codex"
    home.mkdir(exist_ok=True)
    (home / "config.toml").write_text(
        "".join(f"{k} = {json.dumps(v, ensure_ascii=False)}\n" for k, v in settings.items())
    )
    resume: list[str] = []

    def on_event(event: Json) -> None:
        if event["type"] == "thread.started":
            resume[:] = ["resume", event["thread_id"]]
        elif event["type"] == "turn.failed":
            trial.failure = AgentFailure(event["error"]["message"])
        elif event["type"] == "item.completed":
            _take_item(trial, event["item"])

    environment = {"GATEWAY_TOKEN": gateway.token}
    for message in user_messages(trial, gateway):
        run_cli(trial, [EXECUTABLES.main, *ARGUMENTS, *resume, "-"], message, environment, gateway.token, on_event)


def _take_item(trial: TrialContext, item: Json) -> None:
    kind = item["type"]
    if kind == "agent_message":
        trial.say(item["text"])
        return
    if kind in ("reasoning", "error"):  # An error item is only a warning, such as that the model's name is unknown.
        return
    if kind == "command_execution":
        tool, arguments, output = "exec_command", {"command": item["command"]}, item["aggregated_output"]
    elif kind == "mcp_tool_call":
        tool, arguments, output = f"mcp__{item['server']}__{item['tool']}", item["arguments"], item["result"]
    else:
        tool, arguments, output = kind, {key: item[key] for key in item.keys() - {"id", "type", "status"}}, ""
    # Codex numbers its items anew in each turn.
    call = f"{item['id']}-{len(trial.trajectory.steps)}" if trial.is_conversation else item["id"]
    trial.trajectory.call(call, tool, arguments)
    trial.trajectory.observe(call, output, item.get("status") == "failed")
