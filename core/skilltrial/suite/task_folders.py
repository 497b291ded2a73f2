"""Finds the tasks of a suite such as SkillsBench. Each task, with all of its skills, is one subject.

So is a plugin or a Tessl tile that has cases of its own.
"""

import contextlib
import os
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path

from skilltrial.errors import InputError
from skilltrial.suite.build_contexts import SKILLS
from skilltrial.suite.dataset_files import find_datasets, likely_datasets
from skilltrial.suite.files import File, Tree, is_private, read_tree
from skilltrial.suite.own_outputs import is_exported_case
from skilltrial.suite.plugins import has_own_cases, is_plugin, member_folders, plugins_below, read_plugin
from skilltrial.suite.references import References
from skilltrial.suite.skills import Skill, as_name, distinct_skills, is_hidden, manifest_of, read_skill
from skilltrial.suite.stray_datasets import forget_survey
from skilltrial.suite.tiles import tile_skills, tiles_in


def is_task(folder: Path) -> bool:
    """Harbor's form, or BenchFlow's."""
    is_described = (folder / "task.toml").is_file() or (
        (folder / "task.md").is_file() and (folder / "environment").is_dir()
    )
    return is_described and manifest_of(folder) is None


def distinct_subjects(paths: Iterable[Path]) -> list[tuple[Path, Path]]:
    """What `run` measures, each with the folder that it was found from.

    These are the tasks below a path, unless it also holds a skill that belongs to no task. Otherwise they are its
    skills, and the plugins that have cases. Such a plugin stands for those of its skills that have none of their own.
    """
    forget_survey()  # A new reading begins here, and a long-lived process may have surveyed older files.
    found: dict[Path, tuple[Path, Path]] = {}
    of_skills = []
    for path in paths:
        if tasks := _only_tasks(path):
            found |= {task.resolve(): (task, path) for task in tasks}
            continue
        plugins = [*filter(has_own_cases, plugins_below(path)), *tiles_in(path)]
        found |= {plugin.resolve(): (plugin, path) for plugin in plugins}
        if not plugins or any(map(manifest_of, _tasks_and_skills(path))):
            of_skills.append(path)
    members = {folder for plugin, _ in found.values() if not is_task(plugin) for folder in skill_folders_of(plugin)}
    skills = [
        (folder, top) for folder, top in distinct_skills(of_skills) if folder not in members or _has_cases(folder, top)
    ]
    return sorted([*found.values(), *skills])


def read_skills_of(subject: Path, root: Path) -> Skill:
    """A skill, or all that a task or a plugin installs."""
    if is_task(subject) or tile_skills(subject):
        return read_task_skills(subject, root)
    return (read_plugin if is_plugin(subject) else read_skill)(subject, root)


def skill_folders_of(subject: Path) -> list[Path]:
    if skills := tile_skills(subject):
        return skills
    if is_plugin(subject):
        with contextlib.suppress(InputError):  # Reading the plugin reports it.
            return member_folders(subject, subject.resolve())
        return []
    if not is_task(subject):
        return [subject]
    return [folder for folder in sorted((subject / "environment" / SKILLS).glob("*")) if manifest_of(folder)]


def read_task_skills(task: Path, root: Path) -> Skill:
    """The task's skills as one, under its name. The tree has a folder for each, and whatever lies beside those."""
    folders, home = skill_folders_of(task), task / "environment" / SKILLS
    members: list[Skill] = []
    for folder in folders:
        # A task refers to a skill's scripts by its folder, so that is where it is installed.
        # What its skills share lies beside them, and the rest of the task holds its solution.
        member = replace(read_skill(folder, root, as_name(folder.name)), references=References())
        if any(other.name.lower() == member.name.lower() for other in members):
            raise InputError(f"{folder}: the task has two skills named {member.name!r}")
        members.append(member)
    files: dict[str, File] = {}
    if folders and is_task(task):
        files = read_tree(home, root, lambda path: is_private(path) or path in folders)
    files |= {f"{member.folder}/{name}": file for member in members for name, file in member.tree.files.items()}
    notes = [f"{member.name}: {note}" for member in members for note in member.notes]
    description = ", ".join(member.name for member in members)
    return Skill(as_name(task.name), description, Tree(files), notes, members=tuple(members))


def _has_cases(skill: Path, top: Path) -> bool:
    folder, root = skill.resolve(), top.resolve()
    try:
        is_usual = any(find_datasets(folder, root, ())) or (folder / "evals").is_dir()
        return is_usual or bool(likely_datasets(read_skill(folder, root), folder, root, depth=0))
    except InputError:  # Reading it as a subject reports that.
        return True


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
        children[:] = [name for name in children if not is_exported_case(folder / name)]
        if any(name.lower() == "skill.md" for name in files) or is_task(folder):
            children.clear()
            yield folder
        links = (folder / name for name in children if (folder / name).is_symlink())
        yield from (link for link in links if manifest_of(link) or is_task(link))
