"""Runs every check on some skills. `python -m skilltrial.checks.validation` compiles the rules ahead of use."""

import itertools
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from pathlib import Path

from skilltrial.checks import quality
from skilltrial.checks.case_rules import validate_cases
from skilltrial.checks.hidden_text import validate_hidden_text
from skilltrial.checks.licences import validate_licences
from skilltrial.checks.links import installed_paths, validate_links
from skilltrial.checks.personal_data import validate_personal_data
from skilltrial.checks.redaction import redacted
from skilltrial.checks.scanners import Scanner
from skilltrial.checks.scripts import LINTERS, lint, validate_languages
from skilltrial.checks.secrets import validate_secrets
from skilltrial.checks.specification import validate_specification
from skilltrial.checks.subject import Subject
from skilltrial.checks.threats import validate_threats
from skilltrial.errors import Blocked
from skilltrial.model.findings import Finding, SkillReport, ValidationPolicy

VALIDATORS: list[Callable[[Subject], Iterable[Finding]]] = [
    validate_personal_data,
    validate_hidden_text,
    validate_threats,
    validate_languages,
    validate_cases,
    validate_secrets,
]


class SkillFindings:
    """The findings on one skill so far."""

    def __init__(self, subject: Subject) -> None:
        self.subject, self.findings = subject, list(subject.findings)
        self._incomplete: list[str] = []

    def run(self, name: str, validator: Callable[[], Iterable[Finding]]) -> None:
        try:
            self.findings += validator()
        except Blocked as error:
            self._incomplete.append(str(error))
        except TimeoutError:
            self._incomplete.append(f"the check of {name} ran out of time")

    def run_validators(self, policy: ValidationPolicy, installed: set[str]) -> None:
        subject = self.subject
        if subject.is_skill:
            self.run("specification", partial(validate_specification, subject))
            self.run("quality", partial(quality.validate_quality, subject))
            self.run("licences", partial(validate_licences, subject, policy.licenses))
        self.run("links", partial(validate_links, subject, installed))
        for validator in VALIDATORS:
            self.run(validator.__name__.removeprefix("validate_"), partial(validator, subject))

    def report(self, policy: ValidationPolicy) -> SkillReport:
        subject = self.subject
        findings = policy.applied(subject.name, self.findings, subject.suppressions)
        score = quality.score(findings) if subject.is_skill else None
        if subject.is_skill:
            findings += list(quality.validate_score(findings, policy.min_quality))
        findings = [subject.at_true_file(finding) for finding in findings]
        findings = policy.applied(subject.name, findings, subject.suppressions)
        report = SkillReport(
            name=subject.name,
            path=subject.path,
            passed=not self._incomplete and not any(map(policy.blocks, findings)),
            incomplete=self._incomplete,
            quality=score,
            findings=findings,
        )
        return redacted(report)


def validate(
    subjects: Sequence[Subject], policy: ValidationPolicy, scanners: Sequence[Scanner] = ()
) -> list[SkillReport]:
    """One report for each subject, however many skills it stands for."""
    by_subject = [[SkillFindings(part) for part in subject.parts] for subject in subjects]
    all_collected = list(itertools.chain.from_iterable(by_subject))
    parts = [collected.subject for collected in all_collected]
    with ThreadPoolExecutor(2) as programs:  # Linters and scanners run while this thread runs the validators.
        linted = [programs.submit(lint, linter, parts) for linter in LINTERS]
        scanned = [
            [programs.submit(s.scan, Path(part.path).resolve()) for s in scanners if part.members is None]
            for part in parts
        ]
        for subject, together in zip(subjects, by_subject, strict=True):
            installed = installed_paths(subject)
            for collected in together:
                collected.run_validators(policy, installed)
        for index, collected in enumerate(all_collected):
            for future in linted:
                collected.run("scripts", partial(_part_of, future, index))
            for scan in scanned[index]:
                collected.run("a scanner", scan.result)
    return [
        own.report(policy).including([member.report(policy) for member in members], policy, own.subject.suppressions)
        if members
        else own.report(policy)
        for own, *members in by_subject
    ]


def _part_of(batch: Future[list[list[Finding]]], index: int) -> list[Finding]:
    return batch.result()[index]


if __name__ == "__main__":
    validate([Subject(name="any", path=".", files={"SKILL.md": b"any"})], ValidationPolicy())
