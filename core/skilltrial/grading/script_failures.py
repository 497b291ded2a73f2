"""Names a script of the skill that failed when the agent ran it."""

import re

from skilltrial.grading.actions import (
    ANY_SKILLS_FOLDER,
    actions_of,
    command_of,
    running_commands,
)
from skilltrial.model.records import AgentOutput
from skilltrial.model.trajectory import ToolResult
from skilltrial.util.program_output import lines_of

SCRIPT = re.compile(r"[^\s=]{1,400}\.(?:py|sh|bash|[cm]?js|ts|rb|pl|R)|(?:[^\s=]{0,400}/)?scripts/[\w.-]{1,100}")
# The builtin agent, Claude Code and pi each add such a line to a command's own output.
ENDING = re.compile(r"\[(?:exit code -?\d+|timed out)\]|Exit code \d+|Command (?:exited with code|timed out after) .+")
# OpenCode marks no command as failed, and a pipe hides an exit code from any agent.
FAILURE = re.compile(r"\[(?:exit code -?[1-9]\d*|timed out)\]\Z|^Traceback \(most recent call last\):", re.MULTILINE)
TAIL_CHARACTERS, ERROR_CHARACTERS = 4000, 200


def failed_script(output: AgentOutput) -> str | None:
    """The first script whose last run failed, with the last line that it printed."""
    errors: dict[str, str | None] = {}
    has_named_folder = False  # The agent may have entered the folder, or put it in a variable.
    for call, result in actions_of(output):
        command = command_of(call) or ""
        has_named_folder |= bool(ANY_SKILLS_FOLDER.search(command))
        if result and has_named_folder:
            errors |= dict.fromkeys(_scripts_in(command), _error_in(result))
    return next((f"{script}: {error}" for script, error in errors.items() if error), None)


def _scripts_in(command: str) -> list[str]:
    scripts = (next(filter(SCRIPT.fullmatch, words), "") for words in running_commands(command))
    return [path.rpartition("/")[2] for path in scripts if ANY_SKILLS_FOLDER.search(path) or "scripts/" in path]


def _error_in(result: ToolResult) -> str | None:
    tail = result.content[-TAIL_CHARACTERS:]
    if not ((result.extra or {}).get("failed") or FAILURE.search(tail)):
        return None
    lines = [line.strip() for line in lines_of(tail) if line.strip()]
    said = [line for line in lines if not ENDING.fullmatch(line)]
    return (said or lines or ["it printed nothing"])[-1][:ERROR_CHARACTERS]
