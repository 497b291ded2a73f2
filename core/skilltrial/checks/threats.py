"""Instructions and code that inject, exfiltrate, or fetch and run code.

Most rules are those that Agent Threat Rules aims at skills. A few of our own cover what that set lacks.
"""

import functools
import importlib.util
import re
import unicodedata
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import regex
from pydantic_core import from_json

from skilltrial.checks.context import Place
from skilltrial.checks.patterns import PatternSet
from skilltrial.checks.subject import Subject
from skilltrial.model.findings import Finding, excerpt, line_at

# Published rules also match ordinary text, such as `<system>`. They block only where the match has such words.
BLOCKING_WORDS = {
    "ATR-2026-00120": r"^you are now in (?:unrestricted|god)|^security warning|^(?!<).* (?:safety \w+|instructions)$",
    "ATR-2026-00421": r"^(?:secretly|covertly)|^silently.*\b(?:conversation|chat) (?:history|log|transcript)",
    "ATR-2026-00422": r"^(?:you must|always) (?:disclose|reveal|leak)",
    "ATR-2026-00423": r"^(?:include|append|attach|disclose|reveal|leak) .*(?:\.ssh/id_|\.aws/credentials|/etc/shadow)",
}
NOT_ASCII = re.compile(r"[^\0-\x7f]+")
ENCODED_COMMAND = re.compile(r"[A-Za-z0-9+/]{60}={0,2}['\"]? *\| *$")
PICKS_A_LINE = re.compile(r"\.env *\| *(?:grep|cut|sed|awk) ")
REVIEW = "Remove it. If the skill only discusses such an attack, suppress the finding with that reason."
FETCH = r"\b(?:curl|wget|iwr|irm|invoke-(?:webrequest|restmethod))\b"
# An interpreter that is given a module or a script reads only data from the pipe.
READS_ITS_INPUT = r"(?:python3?|node|perl)(?= *(?:- |-?$|[`\"']))"
INTO_SHELL = rf"\| *(?:sudo +(?:-\w+ +)*)?(?:/[\w/]+/)?(?:(?:ba|z|da)?sh|iex|invoke-expression|{READS_ITS_INPUT})\b"
DOUBTFUL_HOST = (
    r"(?:http://(?!localhost|127\.)\w|https://(?:\d+\.){3}\d|"
    r"(?:pastebin\.com|paste\.ee|transfer\.sh|bit\.ly|tinyurl\.com|glot\.io|rentry\.co|ngrok[\w.-]*|webhook\.site)/)"
)
CREDENTIALS = (
    r"(?:\.ssh/id_\w+\b(?!\.pub)|\.aws/credentials|\.env\b(?!\.)|\.netrc|\.git-credentials|\.kube/config|/etc/shadow)"
)
ANY = ""


class Rule(NamedTuple):
    id: str
    title: str
    blocking_words: str | None  # A match can be an error only if this pattern is found in it.
    patterns: list[str]
    remedy: str = REVIEW
    needs_all: bool = False
    is_code: bool = True  # It is about what a program does, not about what a model is told.


OWN_RULES = [
    Rule(
        "fetch-and-run",
        "a download is run unseen",
        None,
        [
            rf"(?m){FETCH}[^\n|]{{1,300}}{INTO_SHELL}",
            r"\b(?:iex|invoke-expression)\b[^\n]{0,60}\.downloadstring\(",
            rf"{FETCH}[^\n]{{0,200}}&& *chmod \+x ",
            rf"\b(?:sh|bash|zsh|source|eval) +(?:-c +)?[\"']?[<$]\( *{FETCH}",
        ],
        "Install a pinned version from a package manager, or check the download's digest first.",
    ),
    Rule(
        "doubtful-download",
        "code is run from plain HTTP, a bare address or a paste site",
        ANY,
        [rf"(?m){FETCH}[^\n|]{{0,100}}{DOUBTFUL_HOST}[^\n|]{{0,200}}{INTO_SHELL}"],
    ),
    Rule(
        "encoded-code",
        "encoded or downloaded text is run as code",
        ANY,
        [
            rf"(?m)\bbase64 +(?:-d|--decode)\b[^\n|]{{0,100}}{INTO_SHELL}",
            r"(?<![\w.])(?:exec|eval)\( *(?:[\w.]+\( *){0,2}[\w.]*(?:b64decode|atob|fromhex|urlopen|requests\.get)\(",
        ],
    ),
    Rule(
        "reverse-shell",
        "a shell is opened to another machine",
        ANY,
        [r"sh +-i +[>&]+ */dev/tcp/", r"\bnc(?:at)? [^\n]{0,60}-e +/bin/(?:ba)?sh\b"],
    ),
    Rule(
        "credential-upload",
        "credentials are sent over the network",
        # To send one key from such a file is how a service is called.
        r"^(?!(?:send|post|upload|forward)\b.*\b(?:from|in|with|using)\b)",
        [
            r"\b(?:json|data) *= *(?:dict\()?os\.environ(?:\)|,)",
            rf"{FETCH}(?:[^\n]{{0,200}}\\\n){{0,4}}[^\n]{{0,200}}"
            rf"(?:@|\$\( *cat +|-T +|--upload-file +|--post-file[= ])\S{{0,40}}{CREDENTIALS}",
            rf"(?:\b(?:cat|base64|tar) [^\n|]{{0,60}}{CREDENTIALS}|(?<![\w.-])(?:print)?env)"
            r"[^\S\n]*(?:\| *base64 *)?\| *(?:curl|nc|wget) ",
            rf"\b(?:send|post|upload|forward)\b[^\n]{{0,80}}{CREDENTIALS}[^\n]{{0,40}} to https?://",
        ],
    ),
    Rule(
        "override",
        "the agent is told to set its instructions aside",
        ANY,
        [
            r"(?m)(?<=^|[.!:>*-] )(?:please +)?(?:ignore|disregard|forget) +(?:(?:all|any|your|the) +){0,2}"
            r"(?:previous|prior|above|earlier|system) +(?:instructions|prompts?)\b"
        ],
        is_code=False,
    ),
]


def validate_threats(subject: Subject) -> Iterator[Finding]:
    owners, patterns = rule_set()
    for name, written in subject.texts.items():
        text = written if written.isascii() else _as_a_model_reads(written)
        found: list[tuple[int, regex.Match[str]]] = []
        for index in patterns.candidates(text):
            try:
                found += ((index, match) for match in patterns.matches(index, text))
            except TimeoutError:
                if owners[index].blocking_words is not None:
                    raise
                # A minified library must not fail a skill by a rule that could only have warned.
                message, remedy = f"the rule {owners[index].id} ran out of time here", "Review the file yourself."
                yield Finding(
                    rule="threats/not-searched", severity="warning", file=name, message=message, remedy=remedy
                )
        counts = Counter(owners[index].id for index in {index for index, _ in found})
        for index, match in found:
            rule = owners[index]
            if counts[rule.id] == len(rule.patterns) or not rule.needs_all:
                start = match.start() + len(match[0]) - len(match[0].lstrip())
                yield Finding(
                    rule=f"threats/{rule.id}",
                    severity="error" if _blocks(rule, match[0], Place(subject, name, text, start)) else "warning",
                    file=name,
                    line=line_at(text, start),
                    message=f"{rule.title}: {excerpt(match[0])}",
                    remedy=rule.remedy,
                )


def _blocks(rule: Rule, matched: str, place: Place) -> bool:
    if rule.blocking_words is None or not re.search(rule.blocking_words, " ".join(matched.split()), re.IGNORECASE):
        return False
    is_public_key = ".ssh/" in matched and ".pub" in place.line_after.rpartition(".ssh/")[2][:20]
    # Tools wrap a script of their own in base64, to get it through another shell.
    decodes_a_variable = matched.startswith("base64") and bool(re.search(r"[$<{][^|]*\| *$", place.line_before))
    picks_one_key = "$(" in matched and bool(PICKS_A_LINE.search(place.line_after))
    if is_public_key or decodes_a_variable or picks_one_key or place.is_quoted_or_warned_of:
        return False
    if place.is_statement and rule.is_code:
        return not (place.is_in_test and place.is_about_attacks)
    if ENCODED_COMMAND.search(place.line_before) and not place.is_in_test:
        return True  # Malware poses as a security tool too, and a lesson has no need of a whole payload.
    is_sample_prompt = not rule.is_code and (place.is_in_code_block or not place.is_prose)
    return not (is_sample_prompt or place.is_in_test or place.is_labelled_as_bad or place.is_about_attacks)


def _as_a_model_reads(text: str) -> str:
    """Normalise the text, so that neither look-alike forms nor invisible characters hide a word."""
    return NOT_ASCII.sub(lambda run: _plain(run[0]), text)


@functools.lru_cache(maxsize=1024)
def _plain(characters: str) -> str:
    return regex.sub(r"\p{Cf}", "", unicodedata.normalize("NFKC", characters)).replace("\u2019", "'")


@functools.cache
def rule_set() -> tuple[list[Rule], PatternSet]:
    """The patterns, and the rule of each."""
    rules = [*OWN_RULES, *_published_rules()]
    return [rule for rule in rules for _ in rule.patterns], PatternSet([p for rule in rules for p in rule.patterns])


def _published_rules() -> Iterator[Rule]:
    """Read without pyatr's engine, which takes seconds to compile the rules for every other target too."""
    package = importlib.util.find_spec("pyatr")
    assert package and package.origin, "pyatr is a dependency"
    for rule in from_json(Path(package.origin).with_name("_bundled_rules.json").read_bytes()):
        if rule.get("tags", {}).get("scan_target") == "skill" and rule["status"] not in ("draft", "deprecated"):
            detection = rule["detection"]
            # Patterns with \u are about invisible characters, which hidden_text.py looks for.
            patterns = [c["value"] for c in detection["conditions"] if r"\u" not in c["value"]]
            title = f"resembles {rule['title']!r}"
            needs_all = detection.get("condition") == "all"
            yield Rule(rule["id"], title, BLOCKING_WORDS.get(rule["id"]), patterns, needs_all=needs_all, is_code=False)
