"""Adds the cases of a dataset to a suite, with their input files and their grader."""

from pathlib import Path, PurePosixPath

from skilltrial.errors import InputError
from skilltrial.model.cases import Case, CustomGrader
from skilltrial.suite import graders
from skilltrial.suite.contents import Suite
from skilltrial.suite.datasets import InputEntry, WrittenCase, read_dataset
from skilltrial.suite.files import Tree
from skilltrial.suite.inputs import MissingInput, read_inputs
from skilltrial.suite.usage import UsageRules


def add_cases(
    suite: Suite, dataset: Path, folder: Path, root: Path, grader: tuple[str, Tree] | None, prefix: str
) -> None:
    rules, mode = UsageRules(suite.skill), suite.settings.grading_mode
    written, unread, of_other_skills = read_dataset(dataset, suite.skill.name)
    if unfilled := sum(entry.is_unfilled for entry in written):
        suite.problems.append(f"{dataset.name}: {unfilled} cases of the template are not filled in, and are not run")
        suite.unfilled_cases += unfilled
        written = [entry for entry in written if not entry.is_unfilled]
    if drafted := sum(entry.is_generated and entry.fields["generated"] != "template" for entry in written):
        suite.problems.append(f"{dataset.name}: {drafted} cases are generated; remove that mark from those you review")
    known: dict[tuple[InputEntry, ...] | None, tuple[Tree, Tree]] = {}
    missing = []
    for entry in written:
        try:
            if entry.files not in known:
                given, sources = read_inputs(entry.files, dataset, folder, root, suite.quota, suite.skill.answer_key)
                known[entry.files] = _split_by_arm(suite, given)
                suite.named_inputs.update(sources)
            suite.quota.count(sum(len(tree.files) for tree in known[entry.files]) // 2)  # Each is staged twice.
        except MissingInput as error:
            missing.append(f"case {entry.case.id!r} is not run: files: {error}")
            suite.missing_inputs.append((entry.case, error.path))
            continue
        except InputError as error:
            raise InputError(f"{dataset}: case {entry.case.id!r}: files: {error}") from error
        case = rules.classify(_with_inputs(suite, entry.case, *known[entry.files], prefix))
        if grader:
            custom = _custom_grader(suite, entry, *grader)
            case = graders.with_grader(case, custom, counts=mode == "custom_only", alone=mode == "custom_only")
        suite.cases.append(case)
    if missing and len(missing) == len(written):
        raise InputError(f"{dataset}: {missing[0]}")
    suite.problems += missing
    if of_other_skills:
        suite.problems.append(f"{dataset.name}: {of_other_skills} cases name another skill, and are left out")
    if unread and not grader:  # A grader is given every field.
        suite.problems.append(f"{dataset.name}: these fields are not checked or applied: {', '.join(unread)}")


def _split_by_arm(suite: Suite, inputs: Tree) -> tuple[Tree, Tree]:
    """The inputs of both arms, and those of the arm with the skill."""
    shared = suite.for_both_arms(inputs.files, "a case's files")
    for name in sorted(inputs.files.keys() - shared.keys()):  # A repository's history holds its files too.
        histories = tuple(f"{above}/.git/" for above in PurePosixPath(name).parents)
        shared = {path: file for path, file in shared.items() if not path.startswith(histories)}
    return Tree(shared), Tree({name: file for name, file in inputs.files.items() if name not in shared})


def _with_inputs(suite: Suite, case: Case, shared: Tree, own: Tree, prefix: str) -> Case:
    names, own_names = (sorted(path for path in tree.files if _is_listed(path)) for tree in (shared, own))
    return case.with_changes(
        id=prefix + case.id,
        inputs=names,
        inputs_digest=suite.keep(shared) if names else None,
        skill_inputs=own_names,
        skill_inputs_digest=suite.keep(own) if own_names else None,
    )


def _is_listed(path: str) -> bool:
    """Whether agents and judges are told of this input by name."""
    return path.startswith("input/") and "/.git/" not in path


def _custom_grader(suite: Suite, entry: WrittenCase, script: str, files: Tree) -> CustomGrader:
    described = graders.entry_for(entry, suite.skill.name, suite.settings)
    return CustomGrader(digest=suite.keep(files), script=script, entry=described)
