"""Validates and deduplicates the skills of a catalog before their trials."""

import asyncio
from pathlib import Path
from typing import Protocol

from skilltrial.checks.stages import Stage, StageFailed, StageName
from skilltrial.checks.subject import Subject
from skilltrial.evaluation.catalog import Source
from skilltrial.model.findings import OverlapPolicy, Policy, SkillReport, ValidationPolicy
from skilltrial.overlap.passages import Guidance, SubjectGuidance
from skilltrial.suite import Suite

Findings = dict[StageName, SkillReport]


class Checker(Protocol):
    """It runs in this process on a laptop, and on Ray on a cluster."""

    async def validate(self, subject: Subject, policy: ValidationPolicy) -> SkillReport: ...

    async def deduplicate(self, skills: list[Guidance], policy: OverlapPolicy) -> list[SkillReport]: ...


class Inspection:
    """The checks of one source. Overlap can be told only once all of its skills have been added."""

    def __init__(self, checker: Checker, source: Source, validation: ValidationPolicy, overlap: OverlapPolicy) -> None:
        self._checker, self._source, self._validation, self._overlap = checker, source, validation, overlap
        self._findings: dict[Path, Findings] = {}
        self._guidance: dict[Path, SubjectGuidance] = {}

    async def add(self, folder: Path, suite: Suite, is_ours: bool = True) -> None:
        """A skill of another shard is only compared with."""
        validates, compares = is_ours and self._validation.enabled, self._overlap.enabled
        if not (validates or compares):
            return
        subject = await asyncio.to_thread(self._source.subject, folder, suite)
        if is_ours:
            self._findings[folder] = {}
        if validates:
            self._findings[folder]["validation"] = await self._checker.validate(subject, self._validation)
        if compares:
            self._guidance[folder] = await asyncio.to_thread(SubjectGuidance.of, subject)

    async def finish(self) -> dict[Path, Findings]:
        if self._guidance:
            skills = [skill for guidance in self._guidance.values() for skill in guidance.skills]
            reports = iter(await self._checker.deduplicate(skills, self._overlap) if skills else ())
            for folder, guidance in self._guidance.items():
                report = guidance.report(reports, self._overlap)
                if folder in self._findings:
                    self._findings[folder]["deduplication"] = report
        return self._findings


def require_passed(findings: Findings, validation: Policy, overlap: Policy, record: str) -> list[Stage]:
    """Raises StageFailed if a stage blocks the skill. `record` says where the findings are stored."""
    policies: dict[StageName, Policy] = {"validation": validation, "deduplication": overlap}
    stages = [Stage.of(name, report, policies[name], record) for name, report in findings.items()]
    if any(stage.blocks for stage in stages):
        raise StageFailed(stages)
    return stages
