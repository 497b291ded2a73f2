"""One descriptor for each kind of agent. Names, help texts, the image and the reading of trajectories derive from them.

The image's build imports this module, so it may import the standard library only.
"""

import hashlib
from typing import Literal, NamedTuple

Protocol = Literal["chat", "messages", "responses"]
AGENT_FOLDER = ".agents"
SKILLS_FOLDER = f"{AGENT_FOLDER}/skills"
PLUGIN_ROOT = "CLAUDE_PLUGIN_ROOT"
# Skills commonly keep what they share in these, beside their own folder `skills`.
SHARED_FOLDERS = (
    *("references", "reference", "shared", "_shared", "common", "docs", "knowledge", "prompts"),
    *("scripts", "lib", "templates", "assets", "resources"),
)
# Raise it when the judge is prompted, or a check decided, differently. Stored trials are then graded again.
JUDGE_VERSION = 2
USER_VERSION = 1  # Raise it when a simulated user is prompted differently. Their trials then run again.


class NodeScript(NamedTuple):
    """What a CLI needs if it is a script for Node.js, and not a native program."""

    least_node: str  # The package's `engines` gives this version.
    # A bundle holds most of its dependencies, and loads only these. The rest are left out. None keeps them all.
    loads: tuple[str, ...] | None = None


class CliPackage(NamedTuple):
    """The npm package that an agent CLI comes in."""

    name: str
    version: str  # The image and `doctor --install` get this one.
    program: str
    # If the package's command is only a launcher, the native program is bin/PROGRAM in this folder of a package for
    # the platform. The value is a glob. The program expects the rest of that folder around it.
    native_folder: str | None = None
    bundled_ripgrep: str | None = None  # The other agents may use this copy too. The path is within `native_folder`.
    needs_ripgrep: bool = False
    script: NodeScript | None = None


class AgentDescriptor(NamedTuple):
    protocol: Protocol | None = None  # A user's program has none, because it may speak any.
    # Raise it when the runner prompts or starts this agent differently. Stored trials then run again.
    version: int = 1
    cli: CliPackage | None = None
    takes_script: bool = False  # Its name is followed by a colon and a shell script.
    is_selectable: bool = True  # Users may name it.
    runs_code: bool = True
    shows_actions: bool = True  # Its trajectory holds its tool calls.
    chooses_skills: bool = True  # It decides whether to load a skill, so activation can be measured.
    grades_itself: bool = False
    converses: bool = True  # It can be sent a further message once it has answered.
    runs_solution: bool = False  # It has no model, and runs the task's own solution in the arm with the skill.
    mcp_transports: tuple[str, ...] = ("stdio", "http", "sse")
    skills_folder: str = SKILLS_FOLDER
    skill_tools: tuple[str, ...] = ()  # A call of one of these loads a skill.
    skill_argument: str = "name"  # This argument of such a call names the skill. The agent refuses any other.
    # A prompt invokes a skill if its name follows a match of this pattern. The trajectory then shows no step for it.
    invocation_prefix: str | None = None
    invocation_sign: str | None = None  # skilltrial invokes a skill by putting this and its name before a message.
    loads_plugins: bool = False  # Other agents get a plugin's skills and MCP servers.
    delegating_tools: tuple[str, ...] = ()  # These start sub-agents whose steps the trajectory lacks.
    variable_prefixes: tuple[str, ...] = ()  # Variables that begin so configure the agent, and no skill may set them.

    @property
    def is_cli(self) -> bool:
        return self.cli is not None

    @property
    def offers_tools(self) -> bool:
        """Whether its model is known to need tools. A user's program may do without."""
        return self.protocol is not None and self.runs_code


AGENTS = {
    "chat": AgentDescriptor("chat", version=1, runs_code=False, chooses_skills=False, mcp_transports=()),
    "builtin": AgentDescriptor(
        "chat", version=1, mcp_transports=("stdio",), skill_tools=("load_skill",), invocation_sign="/"
    ),
    "claude-code": AgentDescriptor(
        "messages",
        version=1,
        cli=CliPackage("@anthropic-ai/claude-code", "2.1.358", program="claude"),
        skills_folder=".claude/skills",
        skill_tools=("Skill",),
        skill_argument="skill",
        invocation_prefix=r"\A/",
        invocation_sign="/",
        loads_plugins=True,
        variable_prefixes=("CLAUDE_",),
    ),
    "codex": AgentDescriptor(
        "responses",
        version=1,
        cli=CliPackage(
            "@openai/codex", "0.177.4", program="codex", native_folder="vendor/*", bundled_ripgrep="codex-path/rg"
        ),
        mcp_transports=("stdio", "http"),
        invocation_prefix=r"(?<!\w)\$",
        invocation_sign="$",
        delegating_tools=("spawn_agent", "collab_tool_call"),
        variable_prefixes=("CODEX_",),
    ),
    "opencode": AgentDescriptor(
        "chat",
        version=1,
        cli=CliPackage("opencode-ai", "1.19.5", program="opencode", needs_ripgrep=True),
        skill_tools=("skill",),
        invocation_sign="/",
        delegating_tools=("task",),
        variable_prefixes=("OPENCODE_",),
    ),
    "pi": AgentDescriptor(
        "chat",
        version=1,
        cli=CliPackage(
            "@earendil-works/pi-coding-agent",
            "1.12.0",
            program="pi",
            script=NodeScript("22.19", loads=("@silvia-odwyer/photon-node", "jiti", "quickjs-wasi")),
        ),
        mcp_transports=("stdio", "http"),
        skill_tools=("skill",),  # It has no such tool, but the runner records an invocation under this name.
        invocation_sign="/",
        # PI_ alone would refuse a skill's PI_HOST, whichever agent runs.
        variable_prefixes=("PI_CODING_AGENT", "PI_PACKAGE_DIR", "PI_EXPERIMENTAL", "PI_STARTUP_BENCHMARK"),
    ),
    "oracle": AgentDescriptor(
        version=1, shows_actions=False, chooses_skills=False, converses=False, runs_solution=True
    ),
    "command": AgentDescriptor(version=1, takes_script=True, shows_actions=False, chooses_skills=False),
    "adapter": AgentDescriptor(version=1, takes_script=True, shows_actions=False, grades_itself=True, converses=False),
    # The runner starts a skill's own grader as it starts an agent.
    "grader": AgentDescriptor(takes_script=True, is_selectable=False, shows_actions=False, chooses_skills=False),
}
CLI_PACKAGES = {name: agent.cli for name, agent in AGENTS.items() if agent.cli}
# Checks are classed once for all agents, and equal steps must be graded equally. So these hold every agent's names.
SKILL_ARGUMENTS = {tool: agent.skill_argument for agent in AGENTS.values() for tool in agent.skill_tools}
SKILL_TOOLS = frozenset(SKILL_ARGUMENTS)
DELEGATING_TOOLS = frozenset(tool for agent in AGENTS.values() for tool in agent.delegating_tools)
SKILLS_FOLDERS = frozenset(agent.skills_folder for agent in AGENTS.values())
VARIABLE_PREFIXES = tuple(prefix for agent in AGENTS.values() for prefix in agent.variable_prefixes)

_PLAIN = [name for name, agent in AGENTS.items() if agent.is_selectable and not agent.takes_script]
_WITH_SCRIPT = [name for name, agent in AGENTS.items() if agent.is_selectable and agent.takes_script]
_SPELLINGS = [*_PLAIN, *(f"{name}:SHELL" for name in _WITH_SCRIPT)]
AGENT_NAMES = f"{', '.join(_SPELLINGS[:-1])} or {_SPELLINGS[-1]}"
AGENT_PATTERN = rf"^({'|'.join(_PLAIN)}|({'|'.join(_WITH_SCRIPT)}):\s*\S[\s\S]*)$"


def kind_name(agent: str) -> str:
    return agent.partition(":")[0]


def public_name(agent: str) -> str:
    """The agent's name without the text of its script, which may be private."""
    return f"{kind_name(agent)}-{hashlib.sha256(agent.encode()).hexdigest()[:6]}" if ":" in agent else agent


def descriptor_of(agent: str) -> AgentDescriptor:
    return AGENTS[kind_name(agent)]
