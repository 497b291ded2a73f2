"""Takes the reading of a skill out of an agent's steps. It is no part of the work, and would tell a judge the arm."""

import json
import re
import shlex
from collections.abc import Collection, Iterator
from typing import NamedTuple

from skilltrial.grading.actions import (
    ANY_SKILLS_FOLDER,
    READING_PROGRAMS,
    READING_TOOLS,
    actions_of,
    command_of,
)
from skilltrial.model.agents import SKILL_TOOLS
from skilltrial.model.records import AgentOutput
from skilltrial.model.trajectory import ToolCall

MAX_COMMAND_CHARACTERS = 20_000
QUOTED = r"""'[^']*+'|"(?:[^"\\]|\\.)*+"|\\."""
# This matches one pipeline and the operator after it. A here-document ends the splitting.
PIPELINE = re.compile(rf"((?:{QUOTED}|<<.*+|[<>]&|\|(?!\|)|[^;&|\n])++)[;&|\n]*+", re.DOTALL)
SHELL = re.compile(r"\s*\S*sh\s+-\w*c\s")
HARMLESS_REDIRECTION = re.compile(r"\d?>\s*(?:/dev/null|&\d)")
FILLERS = frozenset({"cd", "pwd", "echo", "true"})
TAKES_A_PATTERN = frozenset({"sed", "grep", "rg"})
INSTALLED_TEXT = re.compile(rf"(?:{ANY_SKILLS_FOLDER.pattern})/[\w./*-]{{1,200}}\.md\b")
LINE_NUMBER = re.compile(r"\A\s*(?:\S+:)??\d+[:\t→-]")


class WorkStep(NamedTuple):
    call: ToolCall
    output: str
    reads_skill: bool = False  # It read a skill too, so its output may hold some of the skill's text.


def work_steps(report: AgentOutput, skill_lines: Collection[str] = ()) -> Iterator[WorkStep]:
    """The steps that did more than load or read a skill, each without that reading and without `skill_lines`."""
    unwanted = frozenset(skill_lines)
    for call, result in actions_of(report):
        output, command = result.content if result else "", command_of(call)
        if call.function_name in SKILL_TOOLS:
            continue
        if command is None:
            is_reading = call.function_name.lower() in READING_TOOLS
            if not (is_reading and ANY_SKILLS_FOLDER.search(json.dumps(call.arguments))):
                yield WorkStep(call, output)
        elif (rest := _without_reading(command)) == command and not INSTALLED_TEXT.search(command):
            yield WorkStep(call, output)
        elif rest:  # Any program may print a skill's text, and not only those that are known to read.
            kept = [line for line in output.split("\n") if unwanted.isdisjoint(forms_of(line))]
            changed = call if rest == command else call.model_copy(update={"arguments": {"command": rest}})
            yield WorkStep(changed, "\n".join(kept).strip("\n"), reads_skill=True)


def forms_of(line: str) -> set[str]:
    """What a line of output may have been in its file, before a program numbered it."""
    return {line.strip(), LINE_NUMBER.sub("", line[:MAX_COMMAND_CHARACTERS]).strip()} - {""}


def _without_reading(command: str) -> str:
    """The command itself if it reads no skill, and nothing if that is all it does."""
    if not ANY_SKILLS_FOLDER.search(command) and "SKILL.md" not in command:
        return command
    is_wrapped = SHELL.match(command) and len(wrapper := _words(command)) == 3
    script = wrapper[2] if is_wrapped else command
    kept, has_read, has_worked, is_in_skill = [], False, False, False
    for pipeline in PIPELINE.finditer(script[:MAX_COMMAND_CHARACTERS]):
        text = HARMLESS_REDIRECTION.sub("", pipeline[1])
        words = _words(text)
        if words[:1] == ["cd"]:
            is_in_skill = _is_of_skill(words[-1], is_in_skill)
        if ">" not in text and (not text.strip() or (words and words[0] in FILLERS and "|" not in words)):
            kept.append(pipeline[0])
            continue
        files = [] if ">" in text else _files_read(words)
        of_skill = {file for file in files if _is_of_skill(file, is_in_skill)}
        if not of_skill:
            kept.append(pipeline[0])
        elif of_skill != set(files):
            rest = " ".join(word if word == "|" else shlex.quote(word) for word in words if word not in of_skill)
            kept.append(f" {rest}{pipeline[0].removeprefix(pipeline[1])}")
        has_read |= bool(of_skill)
        has_worked |= not of_skill or of_skill != set(files)
    if not has_read:
        return command
    return ("".join(kept) + script[MAX_COMMAND_CHARACTERS:]).strip(" \n;&|") if has_worked else ""


def _words(text: str) -> list[str]:
    lexer = shlex.shlex(text[:MAX_COMMAND_CHARACTERS], posix=True, punctuation_chars="|")
    lexer.whitespace_split, lexer.commenters = True, ""
    try:
        return list(lexer)
    except ValueError:  # A quote is not closed.
        return []


def _files_read(words: list[str]) -> list[str]:
    """What a pipeline reads, if each of its programs only reads."""
    programs = [word.rpartition("/")[2] for before, word in zip(["|", *words], words, strict=False) if before == "|"]
    if not programs or not all(program in READING_PROGRAMS or program == "sort" for program in programs):
        return []
    arguments = words[1 : words.index("|")] if "|" in words else words[1:]
    operands = [word for word in arguments if not word.startswith("-") and not word.isdecimal()]
    if programs[0] == "find":
        return operands[:1]
    return (operands[1:] if programs[0] in TAKES_A_PATTERN and "--files" not in words else operands) or ["."]


def _is_of_skill(path: str, is_in_skill: bool) -> bool:
    if ANY_SKILLS_FOLDER.search(path) or path.removeprefix("./") == "SKILL.md":
        return True
    return is_in_skill and not path.startswith(("/", "~", "$", "../.."))
