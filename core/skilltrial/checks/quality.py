"""The quality score: 100, less the points of each finding. It rates the writing, not what the skill achieves."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import PurePosixPath

from skilltrial.checks.subject import Subject
from skilltrial.model.findings import Finding, line_at
from skilltrial.suite.skills import front_matter
from skilltrial.util.wording import counted, first_of

MAX_POINTS_FOR_A_RULE = {"links/dead": 15}
MAX_FILES_SOUGHT, FILES_NAMED = 100, 3
FAIR_SCORE = 70
SAYS_WHEN = re.compile(
    r"\b(?:when\w*|use[ds]? |if|for|before|after|trigger\w*|invoke)\b|[^\x00-\u024f]{4}", re.IGNORECASE
)
PERSONAL = re.compile(r"^(?:I|We|You) (?:can|will|am|are|help)\b")
PLACEHOLDER = re.compile(r"^\W{0,6}(?:TODO|TBD|FIXME)(?::|\W*$)|(?i:lorem ipsum dolor)", re.MULTILINE)
STRUCTURE = re.compile(r"^\s{0,8}(?:#{1,6} |[-*] |\d+\. )", re.MULTILINE)
EXAMPLE = re.compile(r"```|~~~|\bexample|e\.g\.", re.IGNORECASE)
BACKSLASH_PATH = re.compile(r"\b(?:scripts|references|assets)\\\w+\.\w+")


def score(findings: Iterable[Finding]) -> int:
    points: Counter[str] = Counter()
    for finding in findings:
        points[finding.rule] += 0 if finding.suppressed else finding.points
    return max(100 - sum(min(n, MAX_POINTS_FOR_A_RULE.get(rule, n)) for rule, n in points.items()), 0)


def validate_score(findings: list[Finding], minimum: int) -> Iterator[Finding]:
    """Poor writing is not broken, so it blocks only below the user's own minimum. A skill that says nothing is."""
    points, expected = score(findings), minimum or FAIR_SCORE
    if points < expected:
        is_empty = any(f.rule == "quality/no-instructions" and not f.suppressed for f in findings)
        yield Finding(
            rule="quality/score",
            severity="error" if minimum or is_empty else "warning",
            message=f"the quality score is {points}, which is below {expected}",
            remedy="Act on the findings that cost points.",
        )


def validate_quality(subject: Subject) -> Iterator[Finding]:
    manifest, description, at = subject.manifest, subject.description, subject.line_of_field("description")
    start = front_matter(manifest).end
    body, top = manifest[start:], line_at(manifest, start)
    lines = [line for line in map(str.strip, body.split("\n")) if len(line) > 20]

    def deduction(rule: str, points: int, line: int, message: str, remedy: str) -> Finding:
        return Finding(
            rule=f"quality/{rule}", severity="advice", line=line, message=message, remedy=remedy, points=points
        )

    if len(description) < 40:
        message = f"the description has {counted(len(description), 'character')}"
        yield deduction("short-description", 10, at, message, "Say what the skill does, in the words that users use.")
    if not SAYS_WHEN.search(description):
        yield deduction("no-trigger", 10, at, "the description does not say when to use it", "Add 'Use when ...'.")
    if PERSONAL.match(description):
        yield deduction("point-of-view", 5, at, "the description speaks as 'I' or 'you'", "Write in the third person.")
    if len(re.sub(r"(?m)^#.*|\s", "", body)) < 5:
        yield deduction("no-instructions", 50, top, "there are no instructions", "Say what the agent is to do.")
    if placeholder := PLACEHOLDER.search(re.sub(r"(?s)```.*?```", lambda code: "\n" * code[0].count("\n"), body)):
        line = top + line_at(placeholder.string, placeholder.end()) - 1
        yield deduction("placeholder", 15, line, "a placeholder is left in the text", "Write that part, or remove it.")
    if (length := body.count("\n")) > 500 or len(body) > 20_000:
        message = f"SKILL.md has {counted(length, 'line')} and {len(body):,} characters, all loaded on each use"
        yield deduction(
            "long", 10, top, message, "Keep it to 500 lines and 20,000 characters; move detail to references/."
        )
    if len(body) > 1500 and not STRUCTURE.search(body):
        yield deduction("no-structure", 5, top, "the text has no heading or list", "Break it into steps.")
    if len(body) > 1500 and not EXAMPLE.search(body):
        yield deduction("no-example", 5, top, "there is no example", "Show one input and its result.")
    if len(lines) >= 10 and len(set(lines)) < 0.7 * len(lines):
        yield deduction("repetition", 10, top, f"{len(lines) - len(set(lines))} lines are repeats", "Say it once.")
    if path := BACKSLASH_PATH.search(manifest):
        yield deduction("backslashes", 5, line_at(manifest, path.start()), f"{path[0]} has a backslash", "Write /.")
    if unnamed := _never_named(subject):
        message = f"no other file names {first_of(unnamed, FILES_NAMED)}"
        yield deduction("unused-files", 5, top, message, "Say in SKILL.md when to read or run them, or remove them.")


def _never_named(subject: Subject) -> list[str]:
    paths = [path for path in map(PurePosixPath, subject.files) if path.parent.name in ("scripts", "references")]
    return [
        str(path)
        for path in paths[:MAX_FILES_SOUGHT]
        if not path.name.startswith(("_", ".")) and ".." not in path.parts and path.stem not in subject.manifest
        if not any(path.stem in text for name, text in subject.texts.items() if name != str(path))
    ]
