"""Validates and deduplicates skills in this process."""

import asyncio
import itertools
from collections.abc import Iterable, Iterator

from skilltrial.checks.scanners import Scanner
from skilltrial.checks.stages import StageFailed
from skilltrial.checks.subject import Subject, read_subject
from skilltrial.checks.validation import validate
from skilltrial.errors import printable
from skilltrial.evaluation.catalog import SkillInput
from skilltrial.evaluation.inspection import Inspection, require_passed
from skilltrial.model.findings import OverlapPolicy, SkillReport, ValidationPolicy
from skilltrial.overlap.passages import Guidance
from skilltrial.suite.dataset_files import as_typed
from skilltrial.suite.task_folders import distinct_subjects
from skilltrial.util.threads import in_thread
from skilltrial_local.discovery import LocalSource
from skilltrial_local.options import ValidateOptions

BATCH_BYTES = 64 * 2**20
BYTES_FOR_A_SKILL = 2**15  # A skill takes about this much memory besides its files.


class LocalChecker:
    async def validate(self, subject: Subject, policy: ValidationPolicy) -> SkillReport:
        (report,) = await asyncio.to_thread(validate, [subject], policy)
        return report

    async def deduplicate(self, skills: list[Guidance], policy: OverlapPolicy) -> list[SkillReport]:
        from skilltrial_local.extras import require_dedup_libraries

        await in_thread(require_dedup_libraries)
        from skilltrial.overlap.deduplication import deduplicate_locally  # It loads the embedding model's runtime.

        return await asyncio.to_thread(deduplicate_locally, skills, policy)


async def inspected(source: LocalSource, skills: list[SkillInput], validates: bool, dedup: bool) -> list[SkillInput]:
    """The skills, with those refused that fail a check."""
    validation, overlap = ValidationPolicy(enabled=validates), OverlapPolicy(enabled=dedup)
    inspection = Inspection(LocalChecker(), source, validation, overlap)
    for skill in skills:
        if skill.suite and not skill.is_copy:
            await inspection.add(skill.folder, skill.suite)
    findings, checked = await inspection.finish(), []
    originals = {skill.plan.digest: skill.folder for skill in skills if skill.plan and not skill.is_copy}
    for skill in skills:
        folder = originals[skill.plan.digest] if skill.plan and skill.is_copy else skill.folder
        try:
            require_passed(findings.get(folder, {}), validation, overlap, record="")
            checked.append(skill)
        except StageFailed as failure:
            checked.append(skill.refused(failure.reason, f"{printable(skill.folder)}: {failure}"))
    return checked


def validate_skills(options: ValidateOptions) -> list[SkillReport]:
    policy = options.validation_policy
    subjects = (
        read_subject(folder, root, [as_typed(name, folder) for name in options.datasets])
        for folder, root in distinct_subjects(options.paths)
    )
    commands = [Scanner(command) for command in options.scanners]
    return [report for batch in _in_batches(subjects) for report in validate(batch, policy, commands)]


def _in_batches(subjects: Iterable[Subject]) -> Iterator[list[Subject]]:
    """A large catalog is never in memory at once."""
    size = 0

    def batch_of(subject: Subject) -> int:
        nonlocal size
        for part in subject.parts:
            size += sum(map(len, (*part.files.values(), *part.evaluator_files.values()))) + BYTES_FOR_A_SKILL
        return size // BATCH_BYTES

    return (list(batch) for _, batch in itertools.groupby(subjects, batch_of))
