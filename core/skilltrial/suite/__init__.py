"""Reads a skill, or a task with its skills, into a suite."""

from collections.abc import Sequence
from pathlib import Path

from pydantic import ValidationError

from skilltrial.errors import InputError
from skilltrial.model.blessing import FILE_NAME, Blessed
from skilltrial.model.cases import WORKSPACE
from skilltrial.suite import graders
from skilltrial.suite.containers import container_of
from skilltrial.suite.contents import Suite, some_of
from skilltrial.suite.dataset_choice import DatasetChoice
from skilltrial.suite.documents import read_document
from skilltrial.suite.environment import read_environment
from skilltrial.suite.environment_folders import EnvironmentFolder, read_environment_folder
from skilltrial.suite.files import confine
from skilltrial.suite.settings import Settings, as_workdir, read_settings
from skilltrial.suite.skills import child_named
from skilltrial.suite.task_cases import read_task_suite, tasks_in, use_tasks
from skilltrial.suite.task_folders import is_task, read_skills_of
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
    skill, settings = read_skills_of(folder, root), read_settings(evals, root)
    shared = _shared_environment(evals, root, settings)
    suite = Suite(skill, settings, requirements=settings.packages, blessed=_blessed(evals / FILE_NAME, root))
    choice = DatasetChoice(suite, folder, root, datasets)
    suite.skill = choice.without_datasets(skill)
    settings.notes += suite.require_packages_of(suite.skill)
    suite.keep(suite.skill.tree)
    grader = graders.read_custom_grader(evals, root, settings)
    choice.add_cases(grader)
    tasks = tasks_in(evals)
    runs_tasks = tasks and (settings.prefers_tasks or choice.is_guess)
    if shared.needs_build and suite.cases and not runs_tasks:
        container = container_of(suite, shared, root, settings.as_root)
        suite.cases = [case.with_changes(container=container) for case in suite.cases]
    if runs_tasks:
        use_tasks(suite, tasks, folder, root, shared)
    elif tasks:
        settings.notes.append("evals/harbor is not run: set harbor.task_source to native_harbor in evals/config.yml")
    elif settings.grading_mode != "default" and not grader:
        raise InputError(f"{evals}: grading.mode is {settings.grading_mode}, but there is no grader.py or grader.sh")
    suite.problems += choice.notes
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


def _blessed(path: Path, root: Path) -> Blessed | None:
    try:
        return Blessed.model_validate(read_document(confine(path, root))) if path.exists() else None
    except ValidationError as error:
        raise InputError(f"{path}: is not what `skilltrial bless` writes: {explain(error)}") from error
