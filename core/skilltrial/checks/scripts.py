"""Lint and security checks of a skill's scripts: Ruff with its Bandit rules, and ShellCheck. Neither runs them."""

import json
import os
import re
import shutil
import subprocess
import sysconfig
import tempfile
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from skilltrial.checks.context import TEST_FILE
from skilltrial.checks.subject import Subject
from skilltrial.errors import Blocked
from skilltrial.model.findings import Finding, Severity, excerpt
from skilltrial.util.wording import counted

TIMEOUT_SECONDS = 300
# These Bandit rules flag what nearly every script does, such as asserting or starting a program.
IGNORED_BANDIT_RULES = "S101,S104,S108,S110,S112,S113,S310,S311,S603,S606,S607"
SHELLCHECK_SYNTAX_ERROR = 1072
SHELLCHECK_DANGEROUS_RM = (2114, 2115)  # Such an `rm` deletes a system folder, or would if a variable were empty.
TEMPLATE = re.compile(r"\A.*(?:(?i:template)|\.(?:j2|jinja2?|tmpl|tpl|in)$)|^# %%", re.MULTILINE)
BLANK = re.compile(r"[ =]<[A-Za-z][\w -]*>|\{\{ ?\w+ ?\}\}")
DIRECTIVE = re.compile(r"#\s*shellcheck\b")
Json = dict[str, Any]


class LintMessage(NamedTuple):
    file: str
    line: int
    code: str  # It is "syntax" if the file does not parse.
    severity: Severity
    message: str
    remedy: str


class Linter(NamedTuple):
    language: str
    program: str
    arguments: list[str]
    suffix: str
    shebang: re.Pattern[str]
    read_messages: Callable[[Any], Iterator[LintMessage]]


def _ruff_messages(output: list[Json]) -> Iterator[LintMessage]:
    for item in output:
        code = "syntax" if item["code"] in (None, "invalid-syntax") else item["code"]
        severity: Severity = "advice" if code == "F821" else "warning"  # Fragments of code use names from elsewhere.
        remedy = f"See {item['url']}" if item["url"] else "Correct the syntax."
        yield LintMessage(item["filename"], item["location"]["row"], code, severity, item["message"], remedy)


def _shellcheck_messages(output: Json) -> Iterator[LintMessage]:
    for item in output["comments"]:
        code = "syntax" if item["code"] == SHELLCHECK_SYNTAX_ERROR else f"SC{item['code']}"
        is_grave = item["level"] == "error" or item["code"] in SHELLCHECK_DANGEROUS_RM
        severity: Severity = "warning" if is_grave else "advice"
        remedy = f"See https://www.shellcheck.net/wiki/SC{item['code']}"
        yield LintMessage(item["file"], item["line"], code, severity, item["message"], remedy)


LINTERS = [
    Linter(
        "python",
        "ruff",
        [
            *("check", "--isolated", "--no-cache", "--ignore-noqa", "--target-version=py314", "--output-format=json"),
            *("--select=E9,F63,F7,F82,S", f"--ignore={IGNORED_BANDIT_RULES}"),
        ],
        ".py",
        re.compile(r"#!.*\bpython"),
        _ruff_messages,
    ),
    Linter(
        "shell",
        "shellcheck",
        ["--shell=bash", "--severity=warning", "--exclude=SC1107", "--format=json1"],
        ".sh",
        re.compile(r"#!.*\b(?:ba)?sh\b"),
        _shellcheck_messages,
    ),
]


def validate_languages(subject: Subject) -> Iterator[Finding]:
    if unread := [name for name in subject.texts if name.endswith((".js", ".mjs", ".ts", ".ps1", ".rb"))]:
        where = "is in a language that is" if len(unread) == 1 else "are in languages that are"
        message = f"{counted(len(unread), 'script')} {where} searched for threats, but not linted"
        remedy = "Add a linter that writes SARIF, with --scanner."
        yield Finding(rule="scripts/not-linted", severity="advice", file=unread[0], message=message, remedy=remedy)


def lint(linter: Linter, subjects: Sequence[Subject]) -> list[list[Finding]]:
    """The findings of each subject, from one run of the program. Raises Blocked if it cannot run."""
    scripts = [
        (index, name, text)
        for index, subject in enumerate(subjects)
        for name, text in subject.texts.items()
        if (name.endswith(linter.suffix) or linter.shebang.match(text)) and not re.match(r"#!.*\b(?:zsh|fish)", text)
    ]
    findings: list[list[Finding]] = [[] for _ in subjects]
    if not scripts:
        return findings
    for remark in _run(linter, [text for _, _, text in scripts]):
        index, name, text = scripts[int(Path(remark.file).stem)]
        is_broken = remark.code == "syntax" and _is_meant_to_run(name, text, remark.line)
        is_broken = is_broken and (linter.language != "shell" or not _bash_parses(text))
        rule = f"scripts/{linter.language}-{remark.code}"
        if remark.code != "syntax" or not any(f.rule == rule and f.file == name for f in findings[index]):
            place, severity = {"file": name, "line": remark.line}, "error" if is_broken else remark.severity
            message = excerpt(remark.message, 200)
            findings[index].append(
                Finding(rule=rule, severity=severity, message=message, remedy=remark.remedy, **place)
            )
    return findings


def _is_meant_to_run(name: str, text: str, faulty_line: int) -> bool:
    """A template, or a sheet of commands with blanks to fill in, is not."""
    has_blank = any(map(BLANK.search, text.split("\n")[max(faulty_line - 2, 0) : faulty_line]))
    return name.startswith("scripts/") and not (
        has_blank or TEMPLATE.search(f"{name}\n{text}") or TEST_FILE.search(name)
    )


def _bash_parses(text: str) -> bool:
    """ShellCheck gives up on some scripts that work. With -n, Bash only reads a script."""
    line = ["bash", "-n", "-O", "extglob"]
    try:
        done = subprocess.run(line, input=text.encode(), env={}, capture_output=True, timeout=10, check=False)
    except (OSError, subprocess.TimeoutExpired):
        return False
    return done.returncode == 0


def _run(linter: Linter, texts: list[str]) -> list[LintMessage]:
    """Lint copies of the scripts, so that no setting, link or comment of the skill affects the linter."""
    folders = [sysconfig.get_path("scripts"), os.environ.get("PATH", "")]
    if (program := shutil.which(linter.program, path=os.pathsep.join(folders))) is None:
        raise Blocked(f"{linter.program} is not installed: add it with the system's package manager")
    with tempfile.TemporaryDirectory() as scratch:
        # Debian's ShellCheck has no flag for this slow analysis, and only remarks on the setting, as SC1107.
        Path(scratch, ".shellcheckrc").write_text("extended-analysis=false\n")
        names = [f"{number}{linter.suffix}" for number in range(len(texts))]
        for name, text in zip(names, texts, strict=True):
            Path(scratch, name).write_text(DIRECTIVE.sub("#", text), encoding="utf-8")
        try:
            line = [program, *linter.arguments, *names]
            done = subprocess.run(line, cwd=scratch, env={}, capture_output=True, timeout=TIMEOUT_SECONDS, check=False)
            return list(linter.read_messages(json.loads(done.stdout)))
        except (OSError, subprocess.TimeoutExpired, ValueError) as error:
            raise Blocked(f"{linter.program} failed: {excerpt(str(error))}") from error
