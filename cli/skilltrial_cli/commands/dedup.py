"""The `dedup` command."""

import sys
from pathlib import Path
from typing import Any

from skilltrial.checks.subject import read_subject
from skilltrial.errors import InputError
from skilltrial.model.findings import OverlapPolicy, SkillReport
from skilltrial.overlap import catalog
from skilltrial.overlap.deduplication import deduplicate
from skilltrial.overlap.embedding import Embedder
from skilltrial.overlap.local_model import LocalModel
from skilltrial.overlap.passages import SubjectGuidance
from skilltrial.suite.task_folders import distinct_subjects, is_task, skill_folders_of
from skilltrial_cli.output.findings import show_findings
from skilltrial_gateway.embedding import RemoteEmbedder
from skilltrial_local.models import models_from
from skilltrial_local.options import ModelOptions, PolicyOptions, SkillOptions


class DedupOptions(SkillOptions, ModelOptions, PolicyOptions):
    NOT_FROM_PROJECT = frozenset({*ModelOptions.model_fields, "datasets", "policy"})
    threshold: float | None
    min_overlap: float | None
    against: Path | None
    save: Path | None


def dedup_command(as_json: bool, advice: bool, sarif: Path | None, **given: Any) -> int:
    options = DedupOptions.of(**given)
    policy = options.read_policy(OverlapPolicy, threshold=options.threshold, min_overlap=options.min_overlap)
    models = models_from(options, list(options.models), [])
    if len(models) > 1:
        raise InputError("--model: name one embedding model")
    embedder: Embedder = RemoteEmbedder(*models.values()) if models else LocalModel()
    saved = catalog.load(options.against, embedder.name) if options.against else []
    subjects, unreadable = [], []
    for folder, root in _skills_and_tasks(options.paths):
        subject = read_subject(folder, root, with_cases=False)
        if subject.findings:
            unreadable.append(
                SkillReport(name=subject.name, path=subject.path, passed=False, findings=subject.findings)
            )
        else:
            subjects.append(SubjectGuidance.of(subject))
    skills = [skill for guidance in subjects for skill in guidance.skills]
    entries = catalog.embed(skills, embedder, _progress)
    if options.save and entries:
        names = {skill.name for skill in skills}
        catalog.save(options.save, [*(e for e in saved if e.guidance.name not in names), *entries], embedder.name)
    of_skills = iter(deduplicate(entries, saved, policy))
    reports = [guidance.report(of_skills, policy) for guidance in subjects]
    return show_findings([*reports, *unreadable], policy, as_json, advice, sarif)


def _skills_and_tasks(paths: tuple[Path, ...]) -> list[tuple[Path, Path]]:
    """Several plugins may be installed together, so their skills are compared like any others."""
    subjects = distinct_subjects(paths)
    found = ((folder, root) for top, root in subjects for folder in ([top] if is_task(top) else skill_folders_of(top)))
    return sorted(set(found))


def _progress(done: int, total: int) -> None:
    if sys.stderr.isatty():
        print(f"\rEmbedding passages: {done:,}/{total:,}", end="\r\x1b[K" if done == total else "", file=sys.stderr)
