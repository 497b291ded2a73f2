"""Validation and deduplication as stages before the trials."""

from typing import Literal

from pydantic import Field

from skilltrial.model.findings import Finding, Policy, SkillReport
from skilltrial.model.phases import Problem, Reason, Refusal
from skilltrial.util.schema import Documented, Record
from skilltrial.util.wording import counted

StageName = Literal["validation", "deduplication"]
FINDINGS_SHOWN = 4


class Checked(Record):
    reports: dict[StageName, SkillReport]


class Stage(Documented):
    name: StageName
    """validation or deduplication. Passing either is no evidence that the skill helps."""
    passed: bool
    """Whether it ran to its end, and found no error and nothing that blocks."""
    blocks: bool = False
    """Whether it keeps the trials from starting."""
    errors: int = 0
    """Findings of this severity that are not suppressed."""
    warnings: int = 0
    """Findings of this severity that are not suppressed."""
    quality: int | None = None
    """The quality score, out of 100."""
    findings: list[Finding] = Field(default_factory=list)
    """The gravest findings."""
    incomplete: list[str] = Field(default_factory=list)
    """The checks that could not run."""
    record: str
    """Where all the findings are stored."""

    @classmethod
    def of(cls, name: StageName, report: SkillReport, policy: Policy, record: str) -> "Stage":
        grave = [finding for finding in report.findings if not finding.suppressed and finding.severity != "advice"]
        errors = sum(finding.severity == "error" for finding in grave)
        shown = [f.with_changes(quotes=(), file=f.file[-200:], message=f.message[:300]) for f in grave[:FINDINGS_SHOWN]]
        return cls(
            name=name,
            passed=report.passed and not errors,
            blocks=not report.passed and policy.fail_on != "never",
            errors=errors,
            warnings=len(grave) - errors,
            quality=report.quality,
            findings=shown,
            incomplete=report.incomplete[:FINDINGS_SHOWN],
            record=record,
        )

    def __str__(self) -> str:
        counts = f"{counted(self.errors, 'error')}, {counted(self.warnings, 'warning')}"
        return counts if self.passed else f"{counts}; {next(iter([*self.incomplete, *self.findings]))}"


class StageFailed(Refusal):
    def __init__(self, stages: list[Stage]) -> None:
        failed = next(stage for stage in stages if stage.blocks)
        reason = Reason.VALIDATION_FAILED if failed.name == "validation" else Reason.DEDUPLICATION_FAILED
        super().__init__(Problem(reason=reason, message=f"{failed.name} failed with {failed}"))
        self.stages = stages
