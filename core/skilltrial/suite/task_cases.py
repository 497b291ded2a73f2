"""A task as a case: one of a skill's `evals/harbor/`, or one that stands alone and brings its skills."""

import math
from pathlib import Path

from skilltrial.errors import InputError
from skilltrial.model.cases import Case, CustomGrader, Environment, Solution
from skilltrial.model.containers import DEFAULT_BUILD_SECONDS, IMAGE_WORKDIR, Container
from skilltrial.suite import graders
from skilltrial.suite.containers import container_of, settable
from skilltrial.suite.contents import Suite
from skilltrial.suite.documents import errors_prefixed_with
from skilltrial.suite.environment_folders import EnvironmentFolder
from skilltrial.suite.files import Tree, is_private, read_tree
from skilltrial.suite.settings import Settings, as_workdir
from skilltrial.suite.task_files import CANARY, Task, read_task
from skilltrial.suite.task_folders import read_task_skills

HARBOR_WORKDIR = "/app"
DEFAULT_GRADER_SECONDS = 600


def read_task_suite(folder: Path, root: Path) -> Suite:
    suite = Suite(read_task_skills(folder, root), Settings(grading_mode="custom_only"))
    settings = suite.settings
    for tree in (suite.skill.tree, suite.skill.shared_files, *(member.tree for member in suite.skill.parts)):
        suite.keep(tree)
    task = read_task(folder, folder, root, settings)
    task.prompt = CANARY.sub("", task.prompt)
    if task.environment.dockerfile is None:
        raise InputError(f"{folder}: has no environment/Dockerfile, and names no image")
    case = _case(suite, task, task.environment, root)
    assert case.grader
    suite.cases = [graders.with_grader(case, case.grader, counts=True, alone=True)]
    suite.environment = Environment(setup=settings.setup, mcp_servers=settings.mcp_servers)
    suite.problems += dict.fromkeys([*suite.skill.notes, *settings.notes])
    return suite


def tasks_in(evals: Path) -> list[Path]:
    return sorted({path.parent for name in ("task.toml", "task.md") for path in evals.glob(f"harbor/*/{name}")})


def use_tasks(suite: Suite, folders: list[Path], skill: Path, root: Path, shared: EnvironmentFolder) -> None:
    """Tasks replace the dataset's cases. A case with a task's id lends it its checks and files."""
    described, suite.cases = {case.id: case for case in suite.cases}, []
    tasks = [read_task(folder, skill, root, suite.settings) for folder in folders]
    has_builds = shared.needs_build or any(task.environment.needs_build for task in tasks)
    for task in tasks:
        if any(task.name == case.id for case in suite.cases):
            raise InputError(f"{task.folder}: the id {task.name!r} names more than one task")
        environment = task.environment if task.environment.dockerfile else shared
        if environment.dockerfile and not has_builds:
            suite.settings.images += environment.dockerfile.bases
        own = _case(suite, task, environment if has_builds and environment.dockerfile else None, root)
        changes = {key: getattr(own, key) for key in ("prompt", "timeout_seconds", "workdir", "container", "solution")}
        case = described.pop(task.name, own).with_changes(**changes)
        is_alone = suite.settings.grading_mode == "custom_only"
        assert own.grader
        suite.cases.append(graders.with_grader(case, own.grader, counts=True, alone=is_alone))
    suite.problems += [f"case {name!r} is not run: it has no task in evals/harbor" for name in described]


def workdir_without_image(case: Case) -> str | None:
    return HARBOR_WORKDIR if case.workdir == IMAGE_WORKDIR else case.workdir


def _case(suite: Suite, task: Task, environment: EnvironmentFolder | None, root: Path) -> Case:
    """`environment` is the one that its image is built from, if it has one."""
    settings = suite.settings
    settings.unsupported += task.environment.unsupported
    settings.notes += task.environment.notes
    timeout = task.agent_seconds and math.ceil(task.agent_seconds * settings.timeout_multiplier)
    return Case(
        id=task.name,
        prompt=task.prompt,
        should_load=True,
        timeout_seconds=min(timeout, 86_400) if timeout else None,
        workdir=_workdir(task, environment),
        grader=_grader(suite, task, root),
        container=environment and _container(suite, task, environment, root),
        solution=_solution(suite, task, root),
    )


def _workdir(task: Task, environment: EnvironmentFolder | None) -> str:
    stated = task.environment.workdir or (environment and environment.workdir)
    if environment and stated in (None, "/"):
        return IMAGE_WORKDIR
    if stated in (None, "/"):
        return HARBOR_WORKDIR
    return as_workdir(str(stated), f"{task.folder / 'environment/Dockerfile'}: WORKDIR")


def _container(suite: Suite, task: Task, environment: EnvironmentFolder, root: Path) -> Container:
    container = container_of(suite, environment, root, as_root=True)
    # A task's own limit was set on its author's machine, with a warm cache and no other build beside it.
    seconds = max(math.ceil(task.build_seconds or 0), DEFAULT_BUILD_SECONDS)
    return container.with_changes(
        build=container.build.with_changes(timeout_seconds=seconds),
        variables=container.variables | settable(task.environment.variables),
        grader_variables=settable(task.grader_variables),
        mebibytes=task.mebibytes,
    )


def _grader(suite: Suite, task: Task, root: Path) -> CustomGrader:
    folder = task.subfolder("verifier", "tests")
    tests = _files(suite, folder, root) if folder else Tree({})
    script = next((name for name in ("test.sh", "grader.py") if name in tests.files), None)
    if folder is None or script is None:
        raise InputError(f"{task.folder}: has neither tests/test.sh nor tests/grader.py")
    return CustomGrader(
        digest=suite.keep(tests),
        script=script,
        entry={"id": task.name, "question": task.prompt},
        timeout_seconds=math.ceil(task.grader_seconds or DEFAULT_GRADER_SECONDS),
        folder=f"/{folder.name}",
    )


def _solution(suite: Suite, task: Task, root: Path) -> Solution | None:
    folder = task.subfolder("oracle", "solution")
    if folder is None or not (folder / "solve.sh").is_file():
        return None
    digest = suite.keep(_files(suite, folder, root))
    return Solution(digest=digest, folder=f"/{folder.name}", variables=settable(task.solution_variables))


def _files(suite: Suite, folder: Path, root: Path) -> Tree:
    files = read_tree(folder, root, is_private)
    with errors_prefixed_with(folder.parent):
        return Tree(suite.quota.take(files))
