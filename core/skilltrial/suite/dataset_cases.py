"""Adds the cases of a dataset to a suite, with their input files and their grader."""

import posixpath
from pathlib import Path, PurePosixPath

import regex

from skilltrial.errors import InputError
from skilltrial.model.cases import Case, Check, CustomGrader
from skilltrial.suite import graders
from skilltrial.suite.case_fields import WrittenCase
from skilltrial.suite.check_kinds import is_named_by
from skilltrial.suite.contents import Suite, some_of
from skilltrial.suite.datasets import Dataset
from skilltrial.suite.files import File, QuotaExceeded, Tree
from skilltrial.suite.inputs import InputReader, MissingInput
from skilltrial.suite.omissions import NoEquivalent, Omission, shown_path
from skilltrial.suite.reading import SETUP_COMMAND, SETUP_FOLDER, SETUP_SCRIPT, InputEntry, ScriptGrader
from skilltrial.suite.usage import UsageRules
from skilltrial.util.wording import counted

PATTERN_SECONDS = 1.0


def add_cases(suite: Suite, dataset: Dataset, root: Path, grader: tuple[str, Tree] | None, prefix: str) -> None:
    reading, name, mode = dataset.reading, dataset.path.name, suite.settings.grading_mode
    adder = _CaseAdder(suite, dataset, root, prefix)
    suite.left_out += reading.left_out
    for written in _filled_in(suite, dataset):
        entry = written.entry
        try:
            case = adder.case_of(written)
        except QuotaExceeded as error:
            raise InputError(f"{entry.file}: case {written.case.id!r}: files: {error}") from error
        except InputError as error:
            suite.left_out.append(_without_inputs(written, error, reading.folder, root))
            if isinstance(error, MissingInput):
                suite.missing_inputs.append((written.case, error.path))
            continue
        if grader and not case.grader:
            script, files = grader
            described = graders.entry_for(written, suite.skill.name, suite.settings)
            custom = CustomGrader(digest=suite.keep(files), script=script, entry=described)
            case = graders.with_grader(case, custom, counts=mode == "custom_only", alone=mode == "custom_only")
        suite.cases.append(case)
    suite.problems += [f"{name}: {note}" for note in dict.fromkeys(reading.notes)]
    if others := dataset.of_other_skills:
        fate = "names another skill, and is left out" if others == 1 else "name another skill, and are left out"
        suite.problems.append(f"{name}: {counted(others, 'case')} {fate}")
    if reading.unread and not grader:  # A grader is given every field.
        suite.problems.append(
            f"{name}: these fields are not checked or applied: {', '.join(sorted(set(reading.unread)))}"
        )


def _filled_in(suite: Suite, dataset: Dataset) -> list[WrittenCase]:
    name, written = dataset.path.name, [entry for entry in dataset.cases if not entry.is_unfilled]
    if unfilled := len(dataset.cases) - len(written):
        fate = "is not filled in, and is not run" if unfilled == 1 else "are not filled in, and are not run"
        suite.problems.append(f"{name}: {counted(unfilled, 'case')} of the template {fate}")
        suite.unfilled_cases += unfilled
    if drafted := sum(entry.is_generated and entry.fields["generated"] != "template" for entry in written):
        cases_are = counted(drafted, "case", "is")
        suite.problems.append(f"{name}: {cases_are} generated; remove that mark from those you review")
    return written


def _without_inputs(written: WrittenCase, error: InputError, folder: Path, root: Path) -> Omission:
    cause = str(error).removeprefix("files: ")
    path, _, rest = cause.partition(": ")
    cause = f"{shown_path(Path(path), folder, root)} {rest}" if Path(path).is_absolute() else cause
    place = f"{written.entry.where}.files".removeprefix(".")
    return Omission("case", written.entry.file, place, cause, written.case.id)


class _CaseAdder:
    def __init__(self, suite: Suite, dataset: Dataset, root: Path, prefix: str) -> None:
        self._suite, self._reading, self._root, self._prefix = suite, dataset.reading, root, prefix
        self._rules = UsageRules(suite.skill)
        self._trees: dict[tuple[Path, tuple[InputEntry, ...] | None], tuple[Tree, Tree]] = {}
        self._tests: dict[tuple[InputEntry, ...], Tree] = {}

    def case_of(self, written: WrittenCase) -> Case:
        suite, entry = self._suite, written.entry
        key = (entry.file.parent, written.files)
        if key not in self._trees:
            given, sources = self._reader(entry.file).read(written.files)
            self._trees[key] = _split_by_arm(suite, given)
            suite.named_inputs.update(sources)
        shared, own = self._trees[key]
        suite.quota.count((len(shared.files) + len(own.files)) // 2)  # Each is staged twice.
        case, left_out = self._with_inputs(written, shared, own), written.left_out
        if entry.files is not None:
            case, left_out = self._seeing_inputs(case, written, shared)
        case = self._rules.classify(case)
        if entry.grader:
            reward = graders.REWARD.with_changes(weight=entry.grader.weight)
            case = case.with_changes(grader=self._grader(entry.grader, entry.file), checks=[*case.checks, reward])
        if SETUP_SCRIPT in shared.files and SETUP_COMMAND not in suite.settings.setup:
            suite.settings.setup.append(SETUP_COMMAND)
        if entry.checks and (tools := {c.tool.name for c in case.checks if c.tool and c.tool.name and not c.usage}):
            self._reading.notes.append(f"other agents may have other names for the tools {some_of(tools)}")
        suite.left_out += [each._replace(case=case.id) for each in left_out]
        return case

    def _reader(self, file: Path, for_grader: bool = False) -> InputReader:
        suite = self._suite
        return InputReader(file, self._reading, self._root, suite.quota, suite.skill.answer_key, for_grader)

    def _with_inputs(self, written: WrittenCase, shared: Tree, own: Tree) -> Case:
        is_placed = any(entry.place is not None for entry in written.files or ())
        names, own_names = (_listed(tree, is_placed) for tree in (shared, own))
        if not (shared.files or own.files or self._prefix):
            return written.case
        return written.case.with_changes(
            id=self._prefix + written.case.id,
            inputs=names,
            inputs_digest=self._suite.keep(shared) if names or SETUP_SCRIPT in shared.files else None,
            skill_inputs=own_names,
            skill_inputs_digest=self._suite.keep(own) if own_names else None,
            non_text_inputs=[name for name in names if not _is_text(shared.files[name].data)],
        )

    def _seeing_inputs(self, case: Case, written: WrittenCase, inputs: Tree) -> tuple[Case, list[Omission]]:
        """Other tools check the whole working folder, while the runner reports only what an agent made or changed."""
        checks, left_out = [], list(written.left_out)
        for check in case.checks:
            try:
                checks.append(_seeing(check, inputs) if check.file and not check.passes_untouched else check)
            except NoEquivalent as error:
                left_out.append(Omission.of("check", error, written.entry.file, written.entry.where))
        if SETUP_SCRIPT in inputs.files and any(check.file and check.kind != "file_exists" for check in checks):
            self._reading.notes.append("a check fails on a file that set-up made and that the agent has not changed")
        return case.with_changes(checks=checks), left_out

    def _grader(self, grader: ScriptGrader, file: Path) -> CustomGrader:
        if grader.files not in self._tests:
            tests, sources = self._reader(file, for_grader=True).read(grader.files)
            self._tests[grader.files] = Tree(tests.files | {"grader.py": File(grader.source.encode(), False)})
            self._suite.case_sources.update(sources)
        return CustomGrader(
            digest=self._suite.keep(self._tests[grader.files]), script="grader.py", entry=grader.settings
        )


def _seeing(check: Check, inputs: Tree) -> Check:
    wanted = posixpath.normpath(check.file or "")
    texts = [file.data.decode(errors="replace") for name, file in inputs.files.items() if is_named_by(name, wanted)]
    if not texts:
        return check
    if check.kind == "file_exists":
        raise NoEquivalent("", "a check that an input is kept or removed")
    pattern = check.value or "" if check.kind == "contains_pattern" else f"(?i){regex.escape(check.value or '')}"
    try:
        is_found = any(regex.search(pattern, text, timeout=PATTERN_SECONDS) for text in texts)
    except TimeoutError:
        return check
    if is_found and check.negated and len(texts) > 1:
        raise NoEquivalent("", "a check that text is removed from several inputs")
    return check.with_changes(passes_untouched=is_found != check.negated)


def _split_by_arm(suite: Suite, inputs: Tree) -> tuple[Tree, Tree]:
    """The inputs of both arms, and those of the arm with the skill."""
    shared = suite.for_both_arms(inputs.files, "a case's files")
    for name in sorted(inputs.files.keys() - shared.keys()):  # A repository's history holds its files too.
        histories = tuple(f"{above}/.git/".removeprefix("./") for above in PurePosixPath(name).parents)
        shared = {path: file for path, file in shared.items() if not path.startswith(histories)}
    return Tree(shared), Tree({name: file for name, file in inputs.files.items() if name not in shared})


def _listed(inputs: Tree, is_placed: bool) -> list[str]:
    """The inputs that agents and judges are told of by name."""
    names = (path for path in inputs.files if "/.git/" not in f"/{path}" and not path.startswith(f"{SETUP_FOLDER}/"))
    return sorted(path for path in names if is_placed or path.startswith("input/"))


def _is_text(data: bytes) -> bool:
    try:
        return "\0" not in data.decode()
    except UnicodeDecodeError:
        return False
