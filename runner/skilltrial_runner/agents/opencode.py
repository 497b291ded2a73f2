"""OpenCode."""

import json
from pathlib import Path

from skilltrial_runner.conversation import user_messages
from skilltrial_runner.gateway import GatewayConnection
from skilltrial_runner.programs import CALL_TIMEOUT_MILLISECONDS, Executables, run_cli
from skilltrial_runner.trial import AgentFailure, Json, TrialContext

# Without ripgrep, OpenCode would fail to load a skill and still exit with 0.
EXECUTABLES = Executables("opencode", helpers=("rg",))
SWITCHES = ("AUTOUPDATE", "MODELS_FETCH", "LSP_DOWNLOAD", "DEFAULT_PLUGINS")
TIMEOUTS = dict.fromkeys(("headerTimeout", "chunkTimeout"), CALL_TIMEOUT_MILLISECONDS)
# OpenCode requires both limits. The gateway lowers the second to the model's.
LIMITS = {"context": 128_000, "output": 32_000}


def run(trial: TrialContext, gateway: GatewayConnection) -> None:
    model = trial.job["model"]
    provider = {
        "npm": "@ai-sdk/openai-compatible",
        "options": {"baseURL": f"{gateway.url}/v1", "apiKey": gateway.token, **TIMEOUTS},
        "models": {model: {"limit": LIMITS}},
    }
    config = {
        "autoupdate": False,
        "share": "disabled",
        "enabled_providers": ["gateway"],
        "provider": {"gateway": provider},
        "permission": {"skill": {"customize-opencode": "deny"}},  # This is its one built-in skill.
        "mcp": {
            server["name"]: {"type": "remote", "url": server["url"]}
            if server["url"]
            else {"type": "local", "command": server["command"]}
            for server in trial.job["mcpServers"]
        },
    }
    environment = {f"OPENCODE_DISABLE_{name}": "1" for name in SWITCHES} | {
        "OPENCODE_CONFIG_CONTENT": json.dumps(config)
    }
    # Without a title, OpenCode spends a call on making one up.
    arguments = ["run", "--format", "json", "--model", f"gateway/{model}", "--auto", "--pure", "--title", "trial"]

    if trial.job.get("hosts"):
        _mark_plugins_as_installed()
    resume: list[str] = []
    for message in user_messages(trial, gateway):
        skill, text = trial.invoked_by(message)
        if skill:
            trial.note_invocation("skill", skill)
        command = [EXECUTABLES.main, *arguments, *resume, *(["--command", skill] if skill else [])]
        session = _take_turn(trial, command, text, environment, gateway.token)
        resume = ["--session", session] if session else ["--continue"]


def _take_turn(trial: TrialContext, command: list[str], message: str, environment: dict[str, str], token: str) -> str:
    """Returns the id of the session."""
    errors: list[Json] = []
    session = ""

    def on_event(event: Json) -> None:
        nonlocal session
        session = session or event.get("sessionID", "")
        if event["type"] == "text":
            trial.say(event["part"]["text"])
        elif event["type"] == "tool_use":
            call, state = event["part"]["callID"], event["part"]["state"]
            trial.trajectory.call(call, event["part"]["tool"], state["input"])
            trial.trajectory.observe(call, state.get("output") or state.get("error"), state["status"] != "completed")
        elif event["type"] == "error":
            errors.append(event["error"])
            trial.failure = AgentFailure(json.dumps(event["error"])[:1000])
        elif event["type"] == "step_finish" and event["part"]["reason"] == "stop" and _only_overflows(errors):
            trial.failure = None

    try:
        run_cli(trial, command, message, environment, token, on_event)
    except AgentFailure as failure:
        if trial.failure or failure.status == "timeout" or not (errors and _only_overflows(errors)):
            raise
    return session


def _mark_plugins_as_installed() -> None:
    """OpenCode would otherwise fetch its library for plugins through the proxy. It has no switch for that."""
    folder = Path.home() / ".config/opencode"
    (folder / "node_modules").mkdir(parents=True, exist_ok=True)
    lock = {"packages": {"": {"dependencies": {"@opencode-ai/plugin": "*"}}}}
    (folder / "package-lock.json").write_text(json.dumps(lock))


def _only_overflows(errors: list[Json]) -> bool:
    """OpenCode compacts its context and goes on after an overflow, yet exits with 1."""
    return all(error["name"] == "ContextOverflowError" for error in errors)
