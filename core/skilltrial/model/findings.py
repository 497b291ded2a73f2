"""What a check finds, and the settings that decide what blocks."""

import posixpath
import re
from collections.abc import Sequence
from fnmatch import fnmatchcase
from typing import Literal

from pydantic import Field

from skilltrial.util.schema import Documented, Record
from skilltrial.util.wording import shortened

Severity = Literal["error", "warning", "advice"]
SEVERITIES: tuple[Severity, ...] = ("error", "warning", "advice")
EXCERPT_CHARACTERS = 120
MAX_IN_A_FILE = 20
AFTER_A_SIGN = re.compile(r"(?i)(://[^\s/:@]+:|password[=: ] ?| -p(?=\w))[^\s@]{6,}")
KEY_LIKE = re.compile(r"(?<![\w+=-])(?=[\w+=-]*\d[\w+=-]*\d[\w+=-]*\d)(?=[\w-]*[^\W_]{12})[\w+=-]{20,}", re.ASCII)


class Quote(Documented):
    skill: str
    """The skill that it is from."""
    file: str
    """The file, from that skill's folder."""
    line: int
    """The line, from 1."""
    text: str
    """The passage."""


class Finding(Documented):
    rule: str
    """The rule's id."""
    severity: Severity
    """error: broken or dangerous. warning: probably a mistake or a risk. advice: style."""
    file: str = "SKILL.md"
    """The file, from the skill's folder."""
    line: int = 1
    """The line, from 1."""
    message: str
    """What was found. Secrets are masked."""
    remedy: str
    """What to do about it."""
    points: int = 0
    """What it takes from the quality score."""
    quotes: tuple[Quote, ...] = ()
    """Passages that overlap, in pairs."""
    suppressed: str | None = None
    """The reason for which it does not count."""

    def __str__(self) -> str:
        return f"{self.file}:{self.line}: {self.rule}: {self.message}"


class Suppression(Documented):
    rule: str = Field(min_length=1, max_length=200)
    """A rule's id, or a glob such as scripts/*."""
    file: str = Field("*", max_length=1024)
    """A glob of files, from the skill's folder."""
    line: int | None = Field(None, ge=1)
    """Only this line."""
    skill: str = Field("*", max_length=253)
    """A glob of skills' names."""
    reason: str = Field(pattern=r"\S", max_length=1000)
    """Why the finding is acceptable. It is shown with the finding."""

    def covers(self, skill: str, finding: Finding) -> bool:
        globs = (finding.rule, self.rule), (finding.file, self.file), (skill, self.skill)
        return self.line in (None, finding.line) and all(fnmatchcase(name, glob) for name, glob in globs)


class Policy(Documented):
    fail_on: Literal["error", "warning", "never"] = "error"
    """The least severity that fails a skill. On a cluster, such a skill starts no trial."""
    suppress: list[Suppression] = Field(default_factory=list, max_length=256)
    """Findings that do not count."""
    trust_suppressions: bool = True
    """Whether a skill's own evals/suppressions.yml applies. Turn it off for skills of others."""

    def blocks(self, finding: Finding) -> bool:
        failing = () if self.fail_on == "never" else SEVERITIES[: SEVERITIES.index(self.fail_on) + 1]
        return finding.suppressed is None and finding.severity in failing

    def applied(self, skill: str, findings: list[Finding], own: list[Suppression]) -> list[Finding]:
        """Each finding once, the gravest first, with the reason of any suppression."""
        suppressions = [*self.suppress, *(own if self.trust_suppressions else ())]
        marked = []
        for finding in dict.fromkeys(findings):
            reason = next((s.reason for s in suppressions if s.covers(skill, finding)), None)
            marked.append(finding.with_changes(suppressed=reason) if reason else finding)
        return sorted(marked, key=lambda f: (bool(f.suppressed), SEVERITIES.index(f.severity), f.file, f.line))


class ValidationPolicy(Policy):
    enabled: bool = True
    """Whether skills are validated before any trial."""
    min_quality: int = Field(0, ge=0, le=100)
    """A quality score below this is an error. With 0, one below 70 is a warning."""
    licenses: list[str] = Field(default_factory=list, max_length=64)
    """SPDX ids. If any are given, a skill under another licence, or none, is an error."""


class OverlapPolicy(Policy):
    enabled: bool = False
    """Whether to look for repeated guidance and, in a sweep, for overlap between skills."""
    threshold: float = Field(0.8, ge=0.3, le=1)
    """The similarity from which two passages always count as the same."""
    min_overlap: float = Field(0.3, ge=0.01, le=1)
    """The share of a skill that another must repeat to be named."""


class SkillReport(Record):
    name: str
    path: str
    passed: bool
    incomplete: list[str] = []  # the checks that could not run, and why
    quality: int | None = None
    findings: list[Finding]

    def including(self, members: "Sequence[SkillReport]", policy: Policy, own: list[Suppression]) -> "SkillReport":
        """A task's report with those of its skills. Their files are then named from the task's folder."""
        findings = list(self.findings)
        for member in members:
            place = member.path.removeprefix(self.path).lstrip("/")
            findings += (f.with_changes(file=posixpath.normpath(f"{place}/{f.file}")) for f in member.findings)
        findings = policy.applied(self.name, findings, own)
        incomplete = list(dict.fromkeys(cause for report in (self, *members) for cause in report.incomplete))
        return self.with_changes(
            passed=not incomplete and not any(map(policy.blocks, findings)),
            incomplete=incomplete,
            quality=min((member.quality for member in members if member.quality is not None), default=None),
            findings=findings,
        )


def line_at(text: str, position: int) -> int:
    return text.count("\n", 0, max(position, 0)) + 1


def line_named_in(message: str) -> int:
    return int(found[1]) if (found := re.search(r"\bline (\d+)", message)) else 1


def excerpt(text: str, length: int = EXCERPT_CHARACTERS) -> str:
    """On one line, and with anything like a key masked before it is cut."""
    return shortened(masked(" ".join(text[: 4 * length].split())), length)


def masked(text: str) -> str:
    return KEY_LIKE.sub(lambda match: f"{match[0][:4]}[masked]", AFTER_A_SIGN.sub(r"\1[masked]", text))
