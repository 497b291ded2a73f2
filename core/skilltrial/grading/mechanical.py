"""Checks that need no model."""

import json
import posixpath
import re
import unicodedata

import regex

from skilltrial.documents.content import Content
from skilltrial.documents.conversion import Converter
from skilltrial.grading.actions import actions_of, with_home_expanded
from skilltrial.grading.products import read_files
from skilltrial.grading.skill_reading import work_steps
from skilltrial.model.cases import Check, ToolRule
from skilltrial.model.records import AgentOutput, OutputFile
from skilltrial.suite.check_kinds import is_named_by
from skilltrial.util.wording import counted

PATTERN_SECONDS = 1.0
QUOTE_CHARACTERS = 200
ABSENT = object()
# The runner lists no more files than this, and none in these folders.
MAX_LISTED_FILES = 5_000
UNLISTED_FOLDERS = frozenset({".venv", "__pycache__", "node_modules", "site-packages", ".cache"})
NUMBER = re.compile(r"-?\d+(?:\.\d+)?(?:[eE][-+]?\d+)?")
COULD_BE_COMPUTED = re.compile(r"\d|\\d|#")  # It would match a number, or an error such as #REF!.
# Curly quotes and typographic hyphens stand for plain ones. Markdown's emphasis and invisible characters are dropped.
PLAIN_TYPOGRAPHY = str.maketrans("\u2018\u2019\u201c\u201d\u2010\u2011", "''\"\"--", "*`\u00ad\u200b")

Decision = tuple[bool | None, str]  # It says whether the check passes, if that can be known, and gives the evidence.


class Ungradable(Exception):
    """The trial cannot be graded this time, through no fault of the agent."""


def grade_answer(check: Check, answer: str) -> Decision:
    return _grade_contents(check, {"the answer": Content.of_text(answer)})


def is_passed_by(check: Check, answer: str) -> bool:
    """A check that cannot be graded is not passed."""
    try:
        return bool(grade_answer(check, answer)[0])
    except Ungradable:
        return False


async def grade_files(check: Check, report: AgentOutput, workdir: str, converter: Converter) -> Decision:
    wanted = posixpath.normpath(with_home_expanded(check.file or "")).removeprefix(f"{workdir}/")
    files = _files_named(wanted, report.files, check)
    if not files and check.passes_untouched:
        return True, f"{check.file} is as it was given, which passes"
    if not files and (len(report.files) >= MAX_LISTED_FILES or UNLISTED_FOLDERS.intersection(wanted.split("/"))):
        return None, f"{check.file} would not be among the files that are kept of a trial"
    if not files:
        return check.negated and check.kind == "file_exists", f"the agent did not make or change {check.file}"
    if check.kind == "file_exists":
        return not check.negated, f"{files[0].path} has {files[0].size} bytes"
    return _grade_contents(check, {read.file.path: read.content for read in await read_files(converter, files)})


def _files_named(wanted: str, files: list[OutputFile], check: Check) -> list[OutputFile]:
    """A pattern such as *.pdf reaches beyond the working folder to find a product, but never to fault scratch files."""
    found = [file for file in files if is_named_by(file.path, wanted)]
    near = [file for file in found if file.path.startswith("/") == wanted.startswith("/")]
    return near if near or (check.negated and check.kind == "file_exists") else found


def _grade_contents(check: Check, contents: dict[str, Content]) -> Decision:
    damaged = [f"{path} is damaged: {content.damage}" for path, content in contents.items() if content.damage]
    if len(damaged) == len(contents):
        return False, damaged[0]
    for content in (content for content in contents.values() if not content.damage):
        if (found := _find(check, content)) is not None:
            return not check.negated, found
    for path, content in contents.items():
        if content.unread:
            return None, f"{path} cannot be searched in full: {content.unread}"
        if content.is_picture:
            return None, f"{path} is a picture, whose words cannot be searched"
        if content.has_uncomputed_formulas and COULD_BE_COMPUTED.search(check.value or ""):
            return None, f"{path} holds formulas without their results"
    return check.negated, f"no match in {check.file or 'the answer'}"


def _find(check: Check, content: Content) -> str | None:
    value, texts = check.value or "", [content.text, *filter(None, [content.decoded])]
    if content.is_laid_out:
        texts.append(" ".join(content.text.split()))
    is_phrase = check.kind != "contains_pattern"
    if is_phrase:
        value = f"(?i){regex.escape(' '.join(value.split()) if content.is_laid_out else value)}"
    for text in texts:
        if (match := _search(value, text)) is not None:
            return match
    # A phrase that must be absent is sought as written, because it may be about that very typography.
    if is_phrase and not check.negated and "\n" not in value:
        return _search(value, " ".join(texts[-1].translate(PLAIN_TYPOGRAPHY).split()))
    return None


def grade_tool_calls(rule: ToolRule, report: AgentOutput, is_usage: bool) -> tuple[bool, str]:
    calls = [call for call, _ in actions_of(report)] if is_usage else [step.call for step in work_steps(report)]
    count = sum(_is_named(call.function_name, rule.name) and _fits(rule, call.arguments) for call in calls)
    called = ", ".join(dict.fromkeys(call.function_name for call in calls))[:QUOTE_CHARACTERS] or "none"
    passes = count >= rule.least and (rule.most is None or count <= rule.most)
    return passes, f"{counted(count, 'call', 'fits')}; tools called: {called}"


def _is_named(called: str, wanted: str | None) -> bool:
    """Whether this is the wanted tool. Agents differ in letter case, and put a server's name before its tools."""
    return wanted is None or called.lower() == wanted.lower() or called.endswith(f"__{wanted}")


def _fits(rule: ToolRule, arguments: object) -> bool:
    if rule.argument is None:  # A pattern is then sought in all the arguments, as JavaScript would write them.
        whole = json.dumps(arguments, ensure_ascii=False, separators=(",", ":")) if rule.pattern else ""
        return _search(rule.pattern or "", whole) is not None
    value = arguments
    for step in re.findall(r"[^.\[\]]+", rule.argument):
        if isinstance(value, list):
            value = {str(index): item for index, item in enumerate(value)}
        value = value.get(step, ABSENT) if isinstance(value, dict) else ABSENT
    if rule.equals is None:
        return isinstance(value, str) and _search(rule.pattern or "", value) is not None
    wanted = json.loads(rule.equals)
    if isinstance(value, float) and isinstance(wanted, str):  # A YAML dataset's 1.5 is read as text.
        return bool(NUMBER.fullmatch(wanted)) and value == float(wanted)
    return bool(value == wanted) and isinstance(value, bool) == isinstance(wanted, bool)


def _search(pattern: str, text: str) -> str | None:
    pattern, text = unicodedata.normalize("NFC", pattern), unicodedata.normalize("NFC", text)
    try:
        match = regex.search(pattern, text, timeout=PATTERN_SECONDS)
    except TimeoutError as error:
        raise Ungradable(f"the pattern {pattern!r} ran for more than {PATTERN_SECONDS:g} s") from error
    return match[0][:QUOTE_CHARACTERS] if match else None
