"""Reads a skill, or a task with its skills, into a suite."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from pydantic import ValidationError

from skilltrial.errors import InputError
from skilltrial.model.blessing import FILE_NAME, Blessed
from skilltrial.model.cases import WORKSPACE
from skilltrial.suite import graders
from skilltrial.suite.case_shapes import AnswerKey
from skilltrial.suite.containers import container_of
from skilltrial.suite.contents import Suite, some_of
from skilltrial.suite.dataset_cases import add_cases
from skilltrial.suite.dataset_files import find_datasets
from skilltrial.suite.documents import MAX_BYTES, read_document
from skilltrial.suite.environment import read_environment
from skilltrial.suite.environment_folders import EnvironmentFolder, read_environment_folder
from skilltrial.suite.files import confine, read_file
from skilltrial.suite.settings import Settings, as_workdir, read_settings
from skilltrial.suite.skills import Skill, child_named, read_skill
from skilltrial.suite.task_cases import read_task_suite, tasks_in, use_tasks
from skilltrial.suite.task_folders import is_task
from skilltrial.util.schema import explain

__all__ = ["Suite", "read_suite"]


def read_suite(folder: Path, root: Path, datasets: Sequence[str | Path] = ()) -> Suite:
    """Read the skill in `folder`. Links and paths may lead anywhere within `root`.

    A dataset is a name within the skill, or a Path that the user has chosen and that may lie anywhere.
    """
    root = root.resolve()
    folder = confine(folder, root)
    if is_task(folder):
        return read_task_suite(folder, root)
    evals = confine(child_named(folder, "evals") or folder / "evals", root)
    skill, settings = read_skill(folder, root), read_settings(evals, root)
    shared = _shared_environment(evals, root, settings)
    paths, others = find_datasets(folder, root, datasets)
    sources = [path if path in datasets else confine(path, root) for path in paths]
    suite = Suite(_without_datasets(skill, sources), settings, requirements=settings.packages)
    settings.notes += suite.require_packages_of(suite.skill)
    suite.keep(suite.skill.tree)
    suite.datasets, suite.blessed = paths, _blessed(evals / FILE_NAME, root)
    grader = graders.read_custom_grader(evals, root, settings)
    for path, dataset in zip(paths, sources, strict=True):
        add_cases(suite, dataset, folder, root, grader, f"{path.stem}/" if len(paths) > 1 else "")
    tasks = tasks_in(evals)
    runs_tasks = tasks and (settings.prefers_tasks or not paths)
    if shared.needs_build and suite.cases and not runs_tasks:
        container = container_of(suite, shared, root, settings.as_root)
        suite.cases = [case.with_changes(container=container) for case in suite.cases]
    if runs_tasks:
        use_tasks(suite, tasks, folder, root, shared)
    elif tasks:
        settings.notes.append("evals/harbor is not run: set harbor.task_source to native_harbor in evals/config.yml")
    elif settings.grading_mode != "default" and not grader:
        raise InputError(f"{evals}: grading.mode is {settings.grading_mode}, but there is no grader.py or grader.sh")
    if others:
        suite.problems.append(f"other datasets are run only when named: {', '.join(others)}")
    if left_out := suite.skill.evaluator_files:
        suite.problems.append(f"these test the skill, so the agent does not get them: {some_of(left_out)}")
    suite.environment = read_environment(suite, evals, folder, root)
    suite.problems += dict.fromkeys([*suite.skill.notes, *settings.notes])
    return suite


def _shared_environment(evals: Path, root: Path, settings: Settings) -> EnvironmentFolder:
    shared = read_environment_folder(evals / "environment", evals.parent, root)
    settings.unsupported += shared.unsupported
    settings.notes += shared.notes
    if shared.workdir not in (None, "/") and settings.workdir == WORKSPACE:
        settings.workdir = as_workdir(str(shared.workdir), f"{evals / 'environment/Dockerfile'}: WORKDIR")
    if shared.dockerfile and not shared.needs_build:
        settings.images += shared.dockerfile.bases
    return shared


def _without_datasets(skill: Skill, datasets: list[Path]) -> Skill:
    """A dataset in use is left out even if it looks like the skill's own data."""
    in_use = {read_file(path, MAX_BYTES).data for path in datasets}
    if not in_use <= skill.answer_key.datasets:
        skill = replace(skill, answer_key=AnswerKey([*in_use, *skill.answer_key.datasets]))
    return skill.without_evaluator_files(name for name, file in skill.tree.files.items() if file.data in in_use)


def _blessed(path: Path, root: Path) -> Blessed | None:
    try:
        return Blessed.model_validate(read_document(confine(path, root))) if path.exists() else None
    except ValidationError as error:
        raise InputError(f"{path}: is not what `skilltrial bless` writes: {explain(error)}") from error
