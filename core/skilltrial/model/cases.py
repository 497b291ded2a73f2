"""The one model of cases, and of the environment that a skill asks for."""

from typing import Any, Literal

from pydantic import Field

from skilltrial.model.containers import Container
from skilltrial.model.packages import Installation
from skilltrial.util.schema import Schema

WORKSPACE = "/workspace"
TESTS = "/tests"
MANIFEST = "SKILL.md"
DEFAULT_USER_TURNS = 5

CheckKind = Literal[
    "prose",
    "reference",
    "contains_phrase",
    "contains_pattern",
    "file_exists",
    "tool_call",
    "skill_loaded",
    "script_run",
    "grader",
]


class ToolRule(Schema):
    """How many calls there must be of a tool, counting those whose argument fits if one is named."""

    name: str | None = None
    least: int = 1
    most: int | None = None
    argument: str | None = None  # such as a.b[0]
    equals: str | None = None  # as JSON
    pattern: str | None = None


class Check(Schema):
    text: str
    kind: CheckKind = "prose"
    id: str | None = None
    value: str | None = None
    file: str | None = None  # a file that the agent must have produced, read instead of its answer
    tool: ToolRule | None = None
    negated: bool = False
    weight: float = 1.0
    # Its file is an input that passes it already, so the agent need not change that file.
    passes_untouched: bool = Field(False, exclude_if=lambda passes: not passes)
    usage: bool | None = None  # only a user of the skill can pass it, so it never counts towards lift
    is_guess: bool = Field(False, exclude=True)  # Its class is the reader's guess, and not its author's word.
    awaits_class: bool = Field(False, exclude_if=lambda awaits: not awaits)  # A model has yet to class it.
    skill_files: tuple[str, ...] = Field((), exclude_if=lambda paths: not paths)  # Until then, those that it names.

    @property
    def is_judged(self) -> bool:
        return self.kind in ("prose", "reference") and not self.usage


class CustomGrader(Schema):
    digest: str  # of the files that become /tests
    script: str
    entry: dict[str, Any]
    timeout_seconds: int = 600
    folder: str = Field(TESTS, exclude_if=lambda folder: folder == TESTS)  # The files are here too.


class Solution(Schema):
    """A task's reference solution. Only the oracle is given it."""

    digest: str
    folder: str
    variables: dict[str, str] = {}


class SimulatedUser(Schema):
    """A person whom a model plays. The agent learns of them only what they say."""

    goal: str | None = None  # Without one, the goal is what the prompt asks for.
    facts: list[str] = []  # Each is given only when the agent asks for it.
    persona: str | None = None
    max_turns: int = DEFAULT_USER_TURNS  # They send at most so many messages, besides those that the case writes out.


class Case(Schema):
    id: str
    prompt: str
    turns: list[str] = Field([], exclude_if=lambda turns: not turns)  # Each is sent once the agent has answered.
    user: SimulatedUser | None = Field(None, exclude_if=lambda user: user is None)  # They take over after the turns.
    reference: str | None = None
    checks: list[Check] = []
    bucket: str = "untagged"
    should_load: bool | None = None
    inputs: list[str] = []
    inputs_digest: str | None = None
    # The case names these too, but they are the skill's own text, so the baseline does not get them.
    skill_inputs: list[str] = Field([], exclude_if=lambda paths: not paths)
    skill_inputs_digest: str | None = Field(None, exclude_if=lambda digest: digest is None)
    # These inputs are not UTF-8 text, so an agent that runs no code cannot be shown them.
    non_text_inputs: list[str] = Field([], exclude_if=lambda paths: not paths)
    tools: list[dict[str, Any]] = []  # offered to the chat agent, and never run
    tool_choice: str | dict[str, Any] | None = None
    timeout_seconds: int | None = None
    workdir: str | None = None
    grader: CustomGrader | None = None
    container: Container | None = Field(None, exclude_if=lambda container: container is None)
    solution: Solution | None = Field(None, exclude_if=lambda solution: solution is None)
    # The key of the case as it was read, if classing its checks has changed what that key is made of.
    question: str | None = Field(None, exclude_if=lambda question: question is None)

    @property
    def negative(self) -> bool:
        return self.should_load is False

    @property
    def is_conversation(self) -> bool:
        return bool(self.turns or self.user)

    @property
    def written_messages(self) -> list[str]:
        return [self.prompt, *self.turns]


class McpServer(Schema):
    name: str
    transport: Literal["stdio", "http", "sse"]
    command: list[str] = []
    url: str | None = None


class Plugin(Schema):
    """What a plugin holds besides its skills."""

    commands: list[str] = []
    mcp_servers: list[McpServer] = []  # Their commands still hold ${CLAUDE_PLUGIN_ROOT}.
    other_parts: list[str] = []  # These kinds of part, such as hooks, are only for an agent that loads plugins.


class PinnedSkill(Schema):
    name: str
    description: str
    digest: str
    # It stands for these skills, which are measured together, and for the files that lie beside them.
    members: "list[PinnedSkill] | None" = Field(None, exclude_if=lambda members: members is None)
    shared_digest: str | None = Field(None, exclude_if=lambda digest: digest is None)
    own_folder: str | None = Field(None, exclude_if=lambda folder: folder is None)  # It is installed under this name.
    plugin: Plugin | None = Field(None, exclude_if=lambda plugin: plugin is None)  # Its archive is then the plugin.
    # Its archive always has a SKILL.md, but that file is installed under the name that its author gave it.
    manifest_name: str = Field(MANIFEST, exclude_if=lambda name: name == MANIFEST)
    referenced_digest: str | None = Field(None, exclude_if=lambda digest: digest is None)  # These lie outside it.
    uses_plugin_root: bool = Field(False, exclude_if=lambda uses: not uses)
    manual_in: list[str] = Field([], exclude_if=lambda agents: not agents)  # In these agents, a user must invoke it.

    @property
    def parts(self) -> "list[PinnedSkill]":
        """The skills that an agent finds installed."""
        return [self] if self.members is None else self.members

    @property
    def names(self) -> list[str]:
        """Those by which a message may call it, or a part of it."""
        return [*(part.name for part in self.parts), *([*self.plugin.commands, self.name] if self.plugin else ())]


class Environment(Schema):
    """What both arms get besides the case."""

    setup: list[str] = []
    variables: dict[str, str] = {}
    mcp_servers: list[McpServer] = []
    companions: list[PinnedSkill] = []
    files_digest: str | None = None
    workdir: str = WORKSPACE
    packages: Installation | None = Field(None, exclude_if=lambda packages: packages is None)
