"""A skill, or a task or plugin with its skills, as the checks see it.

It is plain data, so that a cluster can check it away from any credential.
"""

import json
import operator
import os
import posixpath
import re
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

from pydantic import ConfigDict, Field, TypeAdapter, ValidationError

from skilltrial.errors import InputError, printable
from skilltrial.model.cases import Case
from skilltrial.model.findings import Finding, Severity, Suppression, excerpt, line_at, line_named_in
from skilltrial.suite import Suite, read_suite
from skilltrial.suite.build_contexts import SKILLS
from skilltrial.suite.documents import MAX_BYTES, read_document
from skilltrial.suite.files import InputQuota, confine, is_private, read_tree
from skilltrial.suite.omissions import Omission
from skilltrial.suite.references import PLUGIN_MANIFEST
from skilltrial.suite.skills import Skill, child_named, front_matter, is_hidden, manifest_of
from skilltrial.suite.task_folders import is_task, read_skills_of, skill_folders_of
from skilltrial.util.schema import Schema, explain

ALWAYS_TEXT = (".md", ".txt", ".sh", ".py", ".js", ".ps1", ".bat")
FILE_NAME = re.compile(rb"[\w-]+(?:\.[\w-]+)*")
OWN_DATASETS = ("evals", "dataset")
MAX_OMISSIONS = 1000
SUPPRESSIONS = TypeAdapter(list[Suppression], config=ConfigDict(defer_build=True))


class Subject(Schema):
    model_config = ConfigDict(ser_json_bytes="base64", val_json_bytes="base64")

    name: str
    path: str
    folder_name: str | None = None  # It is None if the source has no folder.
    manifest_name: str = Field("SKILL.md", exclude_if=lambda name: name == "SKILL.md")  # It is spelled so on disk.
    is_nested: bool = Field(False, exclude_if=operator.not_)  # It lies in the folder of another skill.
    is_before_trials: bool = Field(False, exclude_if=operator.not_)  # It is checked in order to be measured.
    description: str = ""
    files: dict[str, bytes] = {}  # An agent is given these. Those that lie outside its folder start with ../
    evaluator_files: dict[str, bytes] = {}
    dataset: str = "evals/evals.json"
    dataset_text: str = ""
    cases: list[Case] | None = None  # It is None if the cases cannot be read.
    unfilled_cases: int = 0
    suppressions: list[Suppression] = []
    findings: list[Finding] = []  # These arose while the skill was read.
    # It stands for these skills, whose paths start from its own. Its `files` are then those that lie beside them.
    members: "list[Subject] | None" = Field(None, exclude_if=lambda members: members is None)

    @cached_property
    def skills(self) -> "list[Subject]":
        """The skills that an agent finds installed, each with its whole path."""
        if self.members is None:
            return [self]
        return [member.with_changes(path=posixpath.join(self.path, member.path)) for member in self.members]

    @property
    def parts(self) -> "list[Subject]":
        """Itself, and then any members."""
        return [self] if self.members is None else [self, *self.skills]

    @cached_property
    def texts(self) -> dict[str, str]:
        """A stray NUL does not keep a script from running, nor a model from reading a file."""
        return {
            name: _text(data)
            for name, data in self.files.items()
            if b"\0" not in data[:8000] or data.startswith(b"#!") or name.lower().endswith(ALWAYS_TEXT)
        }

    @cached_property
    def documents(self) -> dict[str, str]:
        return {name: text for name, text in self.texts.items() if name.lower().endswith((".md", ".markdown"))}

    @property
    def is_skill(self) -> bool:
        """Whether it is a single skill that could be read."""
        return "SKILL.md" in self.files

    @property
    def severity_of_flaw(self) -> Severity:
        """That of something broken which does not keep the skill from being measured."""
        return "warning" if self.is_before_trials else "error"

    @property
    def manifest(self) -> str:
        return self.texts.get("SKILL.md", "")

    @cached_property
    def fields(self) -> dict[str, object]:
        return front_matter(self.manifest).fields

    def at_true_file(self, finding: Finding) -> Finding:
        is_misnamed = finding.file == "SKILL.md" != self.manifest_name
        return finding.with_changes(file=self.manifest_name) if is_misnamed else finding

    def line_of_field(self, key: str) -> int:
        return line_at(self.manifest, self.manifest.lower().find(f"\n{key}:") + 1)

    def line_in_dataset(self, *texts: str) -> int:
        """The line of the first of these texts that the dataset holds."""
        spellings = (spelling for text in texts for spelling in (json.dumps(text[:60])[1:-1], text[:60]))
        found = (self.dataset_text.find(spelling) for spelling in spellings)
        return line_at(self.dataset_text, next((position for position in found if position >= 0), 0))


def read_subject(
    folder: Path, root: Path, datasets: Sequence[str | Path] = (), with_cases: bool = True, suite: Suite | None = None
) -> Subject:
    """What cannot be read becomes a finding. A `suite` has been read already, for the trials that will follow."""
    root, real = root.resolve(), folder.resolve()
    subject = Subject(name=printable(real.name), path=printable(folder), folder_name=printable(folder.absolute().name))
    subject = subject.with_changes(is_before_trials=suite is not None)
    findings: list[Finding] = []
    if with_cases and suite is None:
        try:
            suite = read_suite(folder, root, datasets)
        except InputError as error:
            findings.append(_unreadable("cases/invalid", error, real, "Mend the dataset or the setting that is named."))
    try:
        skill = suite.skill if suite else read_skills_of(real, root)
    except InputError as error:
        return subject.with_changes(findings=[_unreadable("spec/unreadable", error, real)])
    subject = _with_files(subject.with_changes(findings=findings), skill, real, root, with_cases)
    # A task is a single case with tests of its own, so the rules for datasets do not apply.
    return _with_cases(subject, suite, real) if suite and not is_task(real) else subject


def _with_files(subject: Subject, skill: Skill, folder: Path, root: Path, with_cases: bool) -> Subject:
    files = {name: file.data for name, file in skill.tree.files.items()}
    known: dict[str, object] = {"name": skill.name, "description": skill.description}
    if skill.members is not None:
        home = f"environment/{SKILLS}/" if is_task(folder) else ""
        files = {home + name: file.data for name, file in skill.shared_files.files.items()}
        places = [folder / member.place for member in skill.members if member.place] or skill_folders_of(folder)
        known["members"] = [
            _with_files(_member_at(place, folder, subject), member, place.resolve(), root, with_cases)
            for member, place in zip(skill.members, places, strict=True)
        ]
    else:
        files |= _referenced_files(skill, folder)
        known["manifest_name"] = skill.manifest_name
        known["is_nested"] = any(manifest_of(above) for above in folder.parents if above.is_relative_to(root))
    try:
        known["suppressions"] = _suppressions(folder, root)
        if with_cases:
            mentioned, unmentioned = _left_out(skill, root)
            files |= mentioned
            known["evaluator_files"] = _evaluator_files(folder, root) | unmentioned
    except InputError as error:
        known["findings"] = [*subject.findings, _unreadable("cases/unreadable", error, folder)]
    return subject.with_changes(files=files, **known)


def _referenced_files(skill: Skill, folder: Path) -> dict[str, bytes]:
    given = set(skill.referenced_files.files.values())
    sources = skill.references.sources.items()
    return {_path_from(folder, path): file.data for path, file in sources if file in given}


def _path_from(folder: Path, path: Path) -> str:
    return printable(Path(os.path.relpath(path, folder)).as_posix())


def _member_at(folder: Path, top: Path, whole: Subject) -> Subject:
    name, path = printable(folder.name), printable(folder.relative_to(top).as_posix())
    return Subject(name=name, path=path, folder_name=name, is_before_trials=whole.is_before_trials)


def _with_cases(subject: Subject, suite: Suite, folder: Path) -> Subject:
    subject = subject.with_changes(cases=suite.cases, unfilled_cases=suite.unfilled_cases)
    if suite.datasets:  # The dataset may lie outside the skill's folder.
        dataset = _path_from(folder, suite.datasets[0])
        subject = subject.with_changes(dataset=dataset, dataset_text=_text(suite.datasets[0].read_bytes()))
    omitted = (_omitted(omission, subject, suite, folder) for omission in suite.left_out[:MAX_OMISSIONS])
    return subject.with_changes(findings=[*subject.findings, *omitted])


def _unreadable(rule: str, error: InputError, folder: Path, remedy: str = "Mend that file.") -> Finding:
    """The error as a finding, at the file and line that it names."""
    place, _, cause = printable(error).replace(f"{folder}/", "").partition(": ")
    line = line_named_in(cause)
    if Path(place).is_absolute() or not (folder / place).is_file():
        file = next(
            (name for name in ("task.toml", "task.md", PLUGIN_MANIFEST) if (folder / name).is_file()), "SKILL.md"
        )
        cause = f"{place}: {cause}"
    else:
        file = place
        # The quoted text may be a case's id.
        if line == 1 and (quoted := re.findall(r"'([^']+)'", cause)) and (folder / file).stat().st_size <= MAX_BYTES:
            text = _text((folder / file).read_bytes())
            line = line_at(text, text.rfind(f'"{quoted[-1]}"'))
    severity: Severity = "warning" if cause.endswith("has no equivalent") else "error"
    return Finding(rule=rule, severity=severity, file=file, line=line, message=excerpt(cause, 400), remedy=remedy)


def _omitted(omission: Omission, subject: Subject, suite: Suite, folder: Path) -> Finding:
    """Only a faulty case of the skill's own dataset is broken. Another tool's file may be right for that tool."""
    file = _path_from(folder, omission.file)
    is_broken = omission.kind == "case" and omission.is_fault and omission.file.stem.lower() in OWN_DATASETS
    lacks_file = omission.kind == "case" and any(case.id == omission.case for case, _ in suite.missing_inputs)
    what = "what looks like cases" if omission.kind == "dataset" else f"case {omission.case!r}"
    what = f"a check of {what}" if omission.kind == "check" else what
    spellings = (*re.findall(r"'([^']+)'", omission.cause), f'"{omission.case}"', f": {omission.case}")
    return Finding(
        rule="cases/missing-file" if lacks_file else "cases/invalid" if is_broken else "cases/left-out",
        severity=subject.severity_of_flaw if is_broken else "warning",
        file=file,
        line=subject.line_in_dataset(*spellings) if file == subject.dataset else line_named_in(omission.place),
        message=excerpt(": ".join(filter(None, (f"{what} is not run", omission.place, omission.cause))), 400),
        remedy="Mend it, or take it out." if omission.is_fault else "Write it in a form that skilltrial reads.",
    )


def _suppressions(folder: Path, root: Path) -> list[Suppression]:
    evals = child_named(folder, "evals")
    path = evals and (child_named(evals, "suppressions.yml") or child_named(evals, "suppressions.yaml"))
    try:
        return SUPPRESSIONS.validate_python(read_document(confine(path, root)) or []) if path else []
    except ValidationError as error:
        raise InputError(f"{path}: must list rules, each with a reason: {explain(error)}") from error


def _left_out(skill: Skill, root: Path) -> tuple[dict[str, bytes], dict[str, bytes]]:
    """The files that were left out as outputs or as tests: those that the skill mentions, and the others.

    A harmful file could pose as either, and whoever installs the skill would still get it. So one that the skill
    mentions is checked like its other files. The others are searched for secrets, as the evaluator's files are.
    """
    if not skill.own_outputs and not skill.evaluator_files:
        return {}, {}
    words = {word for file in skill.tree.files.values() for word in FILE_NAME.findall(file.data)}
    mentioned: dict[str, bytes] = {}
    others: dict[str, bytes] = {}

    def is_mentioned(place: str) -> bool:
        return words.issuperset(FILE_NAME.findall(place.rpartition("/")[2].encode()))

    for place, file in skill.evaluator_files.items():
        (mentioned if is_mentioned(place) else others)[place] = file.data
    quota = InputQuota()
    for place, path in skill.own_outputs.items():
        if is_mentioned(place) or (path.is_file() and path.stat().st_size <= MAX_BYTES):
            files = quota.take(read_tree(path, root, is_hidden, keeps_own_outputs=True))
            contents = {f"{place}/{name}".rstrip("/"): file.data for name, file in files.items()}
            (mentioned if is_mentioned(place) else others).update(contents)
    return mentioned, others


def _evaluator_files(folder: Path, root: Path) -> dict[str, bytes]:
    def is_left_out(path: Path) -> bool:
        if path.parent == folder and path.name.startswith(".env") and path.is_file():
            return False
        return is_private(path) or (path.name == "results" and path.parent.parent == folder)

    return {
        f"{child.name}/{name}".rstrip("/"): file.data
        for child in sorted(folder.iterdir())
        if is_hidden(child) and not is_left_out(child)
        for name, file in read_tree(child, root, is_left_out, keeps_own_outputs=True, broken_links=[]).items()
    }


def _text(data: bytes) -> str:
    return data.replace(b"\0", b"").decode("utf-8-sig", "replace").replace("\r\n", "\n").replace("\r", "\n")
