"""`evals/config.yml` and `mcp_servers.toml`: how a skill asks to be run."""

import re
import shlex
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath
from typing import cast

from skilltrial.errors import InputError
from skilltrial.model.agents import VARIABLE_PREFIXES
from skilltrial.model.cases import WORKSPACE, McpServer
from skilltrial.model.packages import Requirements
from skilltrial.suite.documents import errors_prefixed_with, read_document
from skilltrial.suite.fields import Fields
from skilltrial.suite.files import File, confine
from skilltrial.suite.hosts import read_hosts
from skilltrial.suite.requirements import read_listed
from skilltrial.suite.skills import child_named
from skilltrial.suite.variables import variables_in, with_variables

GRADING_MODES = ("default", "default_plus_custom", "custom_only", "aces_default", "aces_plus_custom")
# These settings tune another tool's image builds and scheduling, and change nothing that is measured.
IGNORED_SETTINGS = (
    "custom_dockerfile_mode",
    "base_image_mode",
    "n_concurrent",
    "max_agents",
    "agent_runtime_preflight",
)
RESERVED_PREFIXES = ("OPENAI_", "ANTHROPIC_", "SKILLTRIAL_", "LD_", *VARIABLE_PREFIXES)
RESERVED_VARIABLE = re.compile(rf"(?:{'|'.join(RESERVED_PREFIXES)}).*|HOME|PATH")
SYSTEM_FOLDERS = (
    "/bin",
    "/dev",
    "/etc",
    "/lib",
    "/logs",
    "/opt/skilltrial",
    "/proc",
    "/run",
    "/sys",
    "/tests",
    "/usr/bin",
)


@dataclass
class Settings:
    attempts: int | None = None
    timeout_multiplier: float = 1.0
    pass_threshold: float = 1.0
    prefers_tasks: bool = False
    grading_mode: str = "default"
    workdir: str = WORKSPACE
    setup: list[str] = field(default_factory=list)
    variables: dict[str, str] = field(default_factory=dict)
    hosts: list[str] = field(default_factory=list)  # The skill only asks for these.
    companions: list[str] = field(default_factory=list)  # Reading the environment replaces each glob by its skills.
    borrowed: dict[Path, File] = field(default_factory=dict)  # The skill and its companions refer to these.
    mcp_servers: list[McpServer] = field(default_factory=list)
    packages: Requirements = field(default_factory=Requirements)
    discovers_packages: bool = True  # The manifests among the skill's files are read too.
    as_root: bool = False  # Its cases run as root, in the image of its Dockerfile.
    images: list[str] = field(default_factory=list)  # These are only named, and need no build.
    unsupported: list[str] = field(default_factory=list)  # A run without these would measure something else.
    notes: list[str] = field(default_factory=list)


def read_settings(evals: Path, root: Path) -> Settings:
    settings = Settings()
    if config := child_named(evals, "config.yml") or child_named(evals, "config.yaml"):
        document = read_document(confine(config, root))
        with errors_prefixed_with(config):
            _read_config(Fields(document or {}), settings)
    if (servers := evals / "environment/mcp_servers.toml").exists():
        document = read_document(confine(servers, root))
        with errors_prefixed_with(servers):
            # Another tool's [mcpServers.NAME] has another form, so here the spelling matters.
            tables = {name.lower(): table for name, table in cast(dict[str, object], document).items()}
            settings.mcp_servers += read_mcp_servers(Fields({"mcp_servers": tables.pop("mcp_servers", None)}), settings)
        if unread := list(tables):
            settings.notes.append(f"mcp_servers.toml: only [[mcp_servers]] is read, not {', '.join(unread)}")
    return settings


def _read_config(config: Fields, settings: Settings) -> None:
    config.choice("schema_version", "1")
    harbor, workspace, grading = (config.child(key) for key in ("harbor", "skill_workspace", "grading"))
    settings.attempts = harbor.whole_number("n_attempts", 1, 10_000)
    settings.timeout_multiplier = harbor.number("timeout_multiplier", 0.001, 100) or 1.0
    if (threshold := harbor.number("pass_threshold", 0, 1)) is not None:
        settings.pass_threshold = threshold
    settings.prefers_tasks = harbor.choice("task_source", "auto", "evals_json", "native_harbor") == "native_harbor"
    if workdir := harbor.text("agent_workdir"):
        settings.workdir = as_workdir(workdir, harbor.place("agent_workdir"))
    settings.hosts = read_hosts(config)
    settings.setup = harbor.texts("pre_agent_setup", "setup_commands")
    settings.variables = _variables(harbor, "runtime_env") | _variables(harbor, "passthrough_env")
    if workspace.choice("mode", "isolated", "group") == "group":
        settings.companions = workspace.texts("include") or ["*"]
    mode = grading.choice("mode", *GRADING_MODES)
    settings.grading_mode = {"aces_default": "default", "aces_plus_custom": "default_plus_custom"}.get(mode, mode)
    packages = config.child("packages")
    settings.packages, settings.discovers_packages = read_listed(packages), packages.flag("discover") is not False
    if harbor.flag("stop_on_pass"):
        settings.notes.append("config: harbor.stop_on_pass is not applied: stopping at a pass would bias the lift")
    sandbox = config.child("sandbox")
    settings.as_root = bool(sandbox.flag("root"))
    parts = (config, harbor, workspace, grading, packages, sandbox)
    if unread := [part.place(key) for part in parts for key in part.unread(*IGNORED_SETTINGS)]:
        settings.notes.append(f"config: these settings are not applied: {', '.join(unread)}")


def _variables(harbor: Fields, key: str) -> dict[str, str]:
    variables = variables_in(harbor, key)
    for name, value in variables.items():
        if not may_set(name, value):
            raise InputError(f"{harbor.place(key)}: a skill may not set {name!r}")
    return variables


def may_set(name: str, value: str) -> bool:
    """Whether a skill or a task may give its trials this variable."""
    is_name = re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII)
    return bool(is_name) and not RESERVED_VARIABLE.fullmatch(name) and "\0" not in value


def as_workdir(path: str, where: str) -> str:
    workdir = PurePosixPath("/", path.lstrip("/"))
    overlaps = any(
        workdir.is_relative_to(folder) or PurePosixPath(folder).is_relative_to(workdir) for folder in SYSTEM_FOLDERS
    )
    if overlaps or not re.fullmatch(r"(/\w[\w.-]*)+", str(workdir), re.ASCII):
        raise InputError(f"{where}: {path!r} cannot be the agent's working folder; use one such as /app")
    return str(workdir)


def read_mcp_servers(table: Fields, settings: Settings) -> list[McpServer]:
    entries = [Fields(*item) for item in table.items("mcp_servers")]
    servers = list(map(_mcp_server, entries))
    if unread := sorted({key for entry in entries for key in entry.unread("transport", "description")}):
        settings.notes.append(f"these settings of MCP servers are not applied: {', '.join(unread)}")
    return servers


def _mcp_server(fields: Fields) -> McpServer:
    name = fields.required_text("name")
    if not re.fullmatch(r"[\w-]{1,40}", name, re.ASCII):
        raise InputError(f"{fields.place('name')}: must be up to 40 letters, digits, hyphens or underscores")
    if url := fields.text("url"):
        is_sse = fields.choice("transport", "sse", "http", "streamable-http") == "sse"
        return McpServer(name=name, transport="sse" if is_sse else "http", url=url)
    try:
        command = shlex.split(fields.required_text("command"))
    except ValueError as error:
        raise InputError(f"{fields.place('command')}: {error}") from error
    return McpServer(name=name, transport="stdio", command=with_variables(fields, [*command, *fields.texts("args")]))
