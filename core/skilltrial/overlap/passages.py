"""The guidance in a skill, as paragraphs and list items. Code, tables and front matter are not compared."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from pydantic import Field

from skilltrial.checks.subject import Subject
from skilltrial.model.findings import Policy, SkillReport, Suppression
from skilltrial.suite.skills import front_matter
from skilltrial.util.schema import Schema

MIN_PASSAGE_LENGTH, MAX_PASSAGE_LENGTH = 80, 500
BOILERPLATE = re.compile(r"(?:^|/)(?:licen[cs]e|notice|changelog|skill-card)[^/]*$", re.IGNORECASE)
FENCE = re.compile(r"\s*(`{3,}(?!.*`)|~{3,})")
ITEM = re.compile(r"\s*(?:[-*+]|\d+[.)]) +")
NOT_PROSE = re.compile(r"\s*(?:#|\||<!--|$)")


class Passage(Schema):
    file: str
    line: int
    text: str


class Guidance(Schema):
    name: str
    path: str
    description: str
    description_line: int = 1
    passages: list[Passage]  # The passages of SKILL.md come first.
    suppressions: list[Suppression] = []
    owner: str = Field("", exclude_if=lambda owner: not owner)  # The path of the task or plugin that brings it.

    @property
    def main(self) -> list[Passage]:
        return [passage for passage in self.passages if passage.file == "SKILL.md"]


class SubjectGuidance(NamedTuple):
    """The guidance of each skill that a subject stands for. The files need not be kept while others are read."""

    skills: list[Guidance]
    task: Subject | None

    @classmethod
    def of(cls, subject: Subject) -> "SubjectGuidance":
        if subject.members is None:
            return cls([guidance_of(subject)], None)
        skills = [guidance_of(skill).with_changes(owner=subject.path) for skill in subject.skills]
        return cls(skills, Subject(name=subject.name, path=subject.path, suppressions=subject.suppressions))

    def report(self, reports: Iterator[SkillReport], policy: Policy) -> SkillReport:
        """Takes the reports on its skills, which come next, and makes one of them."""
        if (task := self.task) is None:
            return next(reports)
        empty = SkillReport(name=task.name, path=task.path, passed=True, findings=[])
        return empty.including([next(reports) for _ in self.skills], policy, task.suppressions)


def guidance_of(subject: Subject) -> Guidance:
    documents = sorted(subject.documents.items(), key=lambda entry: entry[0] != "SKILL.md")
    passages = [
        Passage(file=name, line=line, text=part)
        for name, text in documents
        if not BOILERPLATE.search(name) and not name.startswith("../")
        for line, block in _blocks(text)
        for part in _parts(block)
        if len(part.encode()) >= MIN_PASSAGE_LENGTH and "SPDX-" not in part
    ]
    return Guidance(
        name=subject.name,
        path=subject.path,
        description=subject.description[: 2 * MAX_PASSAGE_LENGTH],
        description_line=subject.line_of_field("description"),
        passages=passages,
        suppressions=subject.suppressions,
    )


def _blocks(text: str) -> Iterator[tuple[int, str]]:
    skipped = text.count("\n", 0, front_matter(text).end)
    fence, start, words = "", 0, list[str]()
    for number, line in enumerate([*text.split("\n"), ""][skipped:], skipped + 1):
        marker, item = FENCE.match(line), ITEM.match(line)
        is_prose = not (fence or marker or NOT_PROSE.match(line) or line == "---")
        begins_passage = item and len(" ".join(words)) >= MIN_PASSAGE_LENGTH  # Short list items stay together.
        if words and (begins_passage or not is_prose):
            yield start, " ".join(words)
            words = []
        if marker and marker[1].startswith(fence):
            fence = "" if fence else marker[1]
        elif is_prose:
            start = start if words else number
            words += line[item.end() if item else 0 :].lstrip("> ").split()


def _parts(block: str) -> Iterator[str]:
    """A long paragraph is cut after sentences, since a small model reads only so far."""
    start = 0
    while len(block) - start > MAX_PASSAGE_LENGTH:
        full_stop = block.rfind(". ", start + MIN_PASSAGE_LENGTH, start + MAX_PASSAGE_LENGTH)
        end = full_stop + 1 if full_stop >= 0 else start + MAX_PASSAGE_LENGTH
        yield block[start:end].strip()
        start = end
    yield block[start:].strip()
