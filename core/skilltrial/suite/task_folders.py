"""Finds the tasks of a suite such as SkillsBench. Each task, with all of its skills, is one subject."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from skilltrial.errors import InputError
from skilltrial.suite.build_contexts import SKILLS
from skilltrial.suite.files import File, Tree, is_private, read_tree
from skilltrial.suite.skills import Skill, as_name, distinct_skills, is_hidden, manifest_of, read_skill


def is_task(folder: Path) -> bool:
    """Harbor's form, or BenchFlow's."""
    is_described = (folder / "task.toml").is_file() or (
        (folder / "task.md").is_file() and (folder / "environment").is_dir()
    )
    return is_described and manifest_of(folder) is None


def distinct_subjects(paths: Iterable[Path]) -> list[tuple[Path, Path]]:
    """What `run` measures, each with the folder that it was found from.

    These are the tasks below a path, unless it also holds a skill that belongs to no task.
    """
    found: dict[Path, tuple[Path, Path]] = {}
    of_skills = []
    for path in paths:
        if tasks := _only_tasks(path):
            found |= {task.resolve(): (task, path) for task in tasks}
        else:
            of_skills.append(path)
    return sorted([*found.values(), *distinct_skills(of_skills)])


def skill_folders_of(subject: Path) -> list[Path]:
    if not is_task(subject):
        return [subject]
    return [folder for folder in sorted((subject / "environment" / SKILLS).glob("*")) if manifest_of(folder)]


def read_task_skills(task: Path, root: Path) -> Skill:
    """The task's skills as one, under its name. The tree has a folder for each, and whatever lies beside those."""
    folders, home = skill_folders_of(task), task / "environment" / SKILLS
    members: list[Skill] = []
    for folder in folders:
        # A task refers to a skill's scripts by its folder, so that is where it is installed.
        member = read_skill(folder, root).installed_as(as_name(folder.name))
        if any(other.name.lower() == member.name.lower() for other in members):
            raise InputError(f"{folder}: the task has two skills named {member.name!r}")
        members.append(member)
    files: dict[str, File] = {}
    if folders:
        files = read_tree(home, root, lambda path: is_private(path) or path in folders)
    files |= {f"{member.folder}/{name}": file for member in members for name, file in member.tree.files.items()}
    notes = [f"{member.name}: {note}" for member in members for note in member.notes]
    description = ", ".join(member.name for member in members)
    return Skill(as_name(task.name), description, Tree(files), notes, members=tuple(members))


def _only_tasks(top: Path) -> list[Path]:
    tasks = []
    for folder in _tasks_and_skills(top):
        if not is_task(folder):
            return []
        tasks.append(folder)
    return tasks


def _tasks_and_skills(top: Path) -> Iterator[Path]:
    for parent, children, files in os.walk(top):
        folder = Path(parent)
        children[:] = sorted(name for name in children if name != "node_modules" and not is_hidden(folder / name))
        if any(name.lower() == "skill.md" for name in files) or is_task(folder):
            children.clear()
            yield folder
        links = (folder / name for name in children if (folder / name).is_symlink())
        yield from (link for link in links if manifest_of(link) or is_task(link))
