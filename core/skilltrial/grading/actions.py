"""What a trajectory shows of the use of a skill."""

import itertools
import json
import re
import shlex
from collections.abc import Collection

from skilltrial.model.agents import (
    DELEGATING_TOOLS,
    PLUGIN_ROOT,
    SHARED_FOLDERS,
    SKILL_ARGUMENTS,
    SKILL_TOOLS,
    SKILLS_FOLDERS,
    descriptor_of,
)
from skilltrial.model.records import AgentOutput
from skilltrial.model.trajectory import ToolCall, ToolResult
from skilltrial.ports import HOME

READING_TOOLS = frozenset({"read", "glob", "grep", "ls", "list"})
READING_PROGRAMS = frozenset(
    {"cat", "sed", "head", "tail", "less", "nl", "ls", "find", "rg", "grep", "wc", "cd", "pwd"}
)
PRINTING_PROGRAMS = frozenset(
    {"cat", "sed", "head", "tail", "less", "more", "nl", "awk", "bat", "tac", "cut", "tr", "fold", "strings"}
)
FILE_HANDLING_PROGRAMS = frozenset({"cp", "mv", "rm", "ln", "chmod", "touch", "stat", "file", "diff", "tee", "git"})
NOT_RUNNING_PROGRAMS = READING_PROGRAMS | PRINTING_PROGRAMS | FILE_HANDLING_PROGRAMS | {"echo", "printf", "test", "["}
CONTENT_TOOL = re.compile(r"read|view|grep", re.IGNORECASE)
INTERPRETER = re.compile(r"python[\d.]*|node|ruby|perl")
ONLY_NAMES_OR_COUNTS = re.compile(r"-[a-zA-Z]*[lLcq][a-zA-Z]*|--(?:files.*|count.*|quiet)")
UNREADABLE = re.compile(
    r"SKILL\.md\W{0,3}(?: for reading:)? (?:No such file|Permission denied)|No such file.*SKILL\.md"
)
NO_CONTENT = re.compile(
    r"|\S*SKILL\.md(?::\d+)?|\d+|Found \d+ .*|No (?:matches|files) found|\W*(?:no output|exit code \d+)\W*",
    re.IGNORECASE,
)
UNCUT_CHARACTERS = 4000  # No agent shortens a result of this length.
AGENT_FOLDERS = "|".join(sorted(re.escape(folder.removesuffix("/skills")) for folder in SKILLS_FOLDERS))
# A plugin, and the files that a skill refers to, are installed beside the skills.
ANY_SKILLS_FOLDER = re.compile(
    rf"(?:{AGENT_FOLDERS})/(?:skills|(?:plugins|{'|'.join(SHARED_FOLDERS)})\b)|\$\{{?{PLUGIN_ROOT}\}}?"
)
SKILL_FOLDER = re.compile(r"([^/\\\"']+)/SKILL\.md|\bcd\s+\S*skills/([\w.:-]+)")
WRITING_TOOL = re.compile(r"write|edit|patch|todo|plan", re.IGNORECASE)
OPERATORS = frozenset(";&|()\n")


def actions_of(report: AgentOutput) -> list[tuple[ToolCall, ToolResult | None]]:
    return list(report.trajectory.actions()) if report.trajectory else []


def command_of(call: ToolCall) -> str | None:
    command = call.arguments.get("command")
    return command if isinstance(command, str) else None


def with_home_expanded(path: str) -> str:
    return re.sub(r"^(?:~|\$\{?HOME\}?)(?=/|$)", HOME, path)


def simple_commands(script: str, depth: int = 0) -> list[list[str]]:
    """The words of each command in a shell script, including those inside `sh -c`. A pipe starts with '|'."""
    lexer = shlex.shlex(_without_here_documents(script[:20_000]), posix=True, punctuation_chars=";&|()\n<>")
    lexer.whitespace, lexer.whitespace_split, lexer.commenters = " \t\r", True, ""
    commands: list[list[str]] = [[]]
    try:
        for word in lexer:
            if word and set(word) <= OPERATORS:
                commands.append(["|"] if word == "|" else [])
            else:
                commands[-1].append(word)
    except ValueError:  # A quote is not closed. The words before it still count.
        pass
    found = []
    for words in filter(None, commands):
        is_shell = len(words) == 3 and words[0].endswith("sh") and words[1].endswith("c") and depth < 3
        found += simple_commands(words[2], depth + 1) if is_shell else [words]
    return found


def _without_here_documents(script: str) -> str:
    return re.sub(
        r"<<-?\s*+(['\"]?)(\w++)\1([^\n]*+).*?(?:^[ \t]*+\2$|\Z)", r"\3", script, flags=re.DOTALL | re.MULTILINE
    )


def skill_loaded(report: AgentOutput, agent: str, skill_name: str) -> bool | None:
    """True if any step loads the skill, false if the whole trajectory shows that none does, otherwise unknown."""
    kind, trajectory = descriptor_of(agent), report.trajectory
    if kind.grades_itself:
        return report.skill_loaded
    if not kind.chooses_skills or trajectory is None:
        return None
    offered = (trajectory.agent.extra or {}).get("skills", [])
    if not isinstance(offered, list) or skill_name not in offered:
        return False
    # A prompt can call a skill by name, and the agent then puts it in the context without any step.
    if any(skills_invoked(step.message, agent, [skill_name]) for step in trajectory.steps if step.source == "user"):
        return True
    actions = list(trajectory.actions())
    enters_folder = re.compile(rf"\bcd\s+\S*skills/{re.escape(skill_name)}/?[\"']?(?![\w/-])")
    is_in_its_folder = False  # A shell may keep its folder from one step to the next.
    for call, result in actions:
        is_in_its_folder |= bool(enters_folder.search(command_of(call) or ""))
        if _loads(call, result, skill_name, is_in_its_folder):
            return True
    has_gaps = report.status != "ok" or any(call.function_name in DELEGATING_TOOLS for call, _ in actions)
    return None if has_gaps else False


def skills_invoked(prompt: str, agent: str, names: Collection[str]) -> list[str]:
    prefix = descriptor_of(agent).invocation_prefix
    named = (name for name in names if name in prompt) if prefix else ()
    return sorted(name for name in named if re.search(rf"{prefix}{re.escape(name)}(?![\w-])", prompt))


def skills_called(call: ToolCall, names: Collection[str]) -> list[str]:
    """The skills that a call asks for, by a tool for skills or by their SKILL.md. It need not have been run."""
    arguments = json.dumps(call.arguments, ensure_ascii=False)
    if call.function_name in SKILL_TOOLS:
        called = [str(call.arguments.get(SKILL_ARGUMENTS[call.function_name])).strip().removeprefix("/")]
    elif "SKILL.md" in arguments and not WRITING_TOOL.search(call.function_name):
        folders = (by_path or entered for by_path, entered in SKILL_FOLDER.findall(arguments[:20_000]))
        called = [folder if folder in names else folder.rpartition(" ")[2] for folder in folders]
    else:
        called = []
    return [name for name in called if name in names]


def _loads(call: ToolCall, result: ToolResult | None, name: str, is_in_its_folder: bool) -> bool:
    if result is None:
        return False
    failed = bool(result.extra and result.extra.get("failed"))
    if call.function_name in SKILL_TOOLS or "subagent_type" in call.arguments:
        # Claude Code knows the parts of a plugin as PLUGIN:NAME.
        called = [str(call.arguments.get(key)) for key in ("skill", "name", "subagent_type")]
        is_named = call.function_name in SKILL_TOOLS and name in called[:2]
        return not failed and (is_named or any(each.startswith(f"{name}:") for each in called))
    arguments, command = json.dumps(call.arguments, ensure_ascii=False), command_of(call)
    if not (ANY_SKILLS_FOLDER.search(arguments) or "SKILL.md" in arguments or is_in_its_folder):
        return False
    front_matter = re.compile(rf"\bname:\s*[\"']?{re.escape(name)}(?![\w-])")
    if front_matter.search(result.content) and not front_matter.search(command or arguments):
        return True
    # A part of the file need not hold its front matter. Then the step must be one that shows the file's content.
    path = re.compile(rf"(?<![\w-]){re.escape(name)}/SKILL\.md" + (r"|^(?:\./)?SKILL\.md$" if is_in_its_folder else ""))
    if command is None:
        is_reading = CONTENT_TOOL.search(call.function_name) and path.search(arguments)
        return bool(is_reading) and not failed and _has_content(result.content)
    pipelines = _pipelines(command)
    if (failed and len(pipelines) == 1) or UNREADABLE.search(result.content):
        return False
    return any(_shows_file(pipeline, path, result.content) for pipeline in pipelines)


def _pipelines(command: str) -> list[list[list[str]]]:
    pipelines: list[list[list[str]]] = []
    for words in simple_commands(command):
        if words[0] == "|" and pipelines:
            pipelines[-1].append(words[1:])
        else:
            pipelines.append([words])
    return pipelines


def _shows_file(pipeline: list[list[str]], path: re.Pattern[str], output: str) -> bool:
    """Whether a program prints the file's content, and that reaches the agent."""
    for position, words in enumerate(pipeline):
        if any(map(path.search, words)) and _prints_content(words):
            if all(_program(each) == "cat" for each in pipeline[position:]) and len(output) < UNCUT_CHARACTERS:
                return "description:" in output  # Otherwise it failed in silence, and the output is another command's.
            passes_on = (_program(later) == "tee" or _prints_content(later) for later in pipeline[position + 1 :])
            return all(passes_on) and _has_content(output)
    return False


def _prints_content(words: list[str]) -> bool:
    program = _program(words)
    if any(word in (">", ">>") and before != "2" for before, word in itertools.pairwise(words)):
        return False
    if program in ("grep", "egrep", "rg"):
        return not any(ONLY_NAMES_OR_COUNTS.fullmatch(word) for word in words)
    if INTERPRETER.fullmatch(program):
        return any("read" in word.lower() for word in words)
    return program in PRINTING_PROGRAMS and not (program == "sed" and "-i" in words)


def _has_content(output: str) -> bool:
    return not all(NO_CONTENT.fullmatch(line.strip()) for line in output.splitlines())


def ran_script(report: AgentOutput, script: str) -> bool:
    name = script.rpartition("/")[2] or script  # The agent may have changed folder.
    named = re.compile(rf"(?<![\w-]){re.escape(name)}(?![\w-])", re.ASCII)
    commands = (words for call, _ in actions_of(report) for words in running_commands(command_of(call) or ""))
    return any(named.search(word) for words in commands for word in words)


def running_commands(script: str) -> list[list[str]]:
    """The commands that may run a file which they name, and not just read or move it."""
    return [words for words in simple_commands(script) if _program(words) not in NOT_RUNNING_PROGRAMS]


def _program(words: list[str]) -> str:
    return next((word.rpartition("/")[2] for word in words if word != "|"), "")
