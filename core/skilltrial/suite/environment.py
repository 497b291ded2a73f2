"""What both arms get besides the case: companion skills, files and settings."""

import os
import re
from dataclasses import replace
from pathlib import Path, PurePosixPath

from skilltrial.errors import InputError
from skilltrial.model.cases import Environment
from skilltrial.suite.contents import Suite, some_of
from skilltrial.suite.evaluator_files import is_document
from skilltrial.suite.files import File, Tree, is_private, read_tree
from skilltrial.suite.own_outputs import is_own_output
from skilltrial.suite.settings import Settings
from skilltrial.suite.skills import Skill, manifest_of, read_skill

WILDCARD = re.compile(r"[*?\[]")
MAX_COMPANIONS = 1000


def read_environment(suite: Suite, evals: Path, folder: Path, root: Path) -> Environment:
    settings = suite.settings
    # Companions are the skill's neighbours, so they may lie beside a source that is this skill alone.
    reach = root if folder != root else root.parent
    by_name = {skill.name: skill for skill in _read_companions(settings, folder, reach)}
    own_names = {part.name for part in suite.skill.parts}
    companions = [_for_both_arms(suite, skill, folder) for name, skill in by_name.items() if name not in own_names]
    for skill in (*(suite.skill.members or ()), *companions):
        settings.notes += [f"{skill.name}: {note}" for note in suite.require_packages_of(skill)]
    for part in suite.skill.parts:
        settings.borrowed |= part.references.sources
    for tree in (tree for skill in (suite.skill, *companions) for tree in skill.trees):
        suite.keep(tree)
    files = suite.for_both_arms(_environment_files(suite, evals, root), "evals/environment")
    files = {name: file for name, file in files.items() if not suite.skill.answer_key.is_dataset(name, file.data)}
    return Environment(
        setup=settings.setup,
        variables=settings.variables,
        mcp_servers=settings.mcp_servers,
        companions=[companion.pinned for companion in companions],
        files_digest=suite.keep(Tree(files)) if files else None,
        workdir=settings.workdir,
    )


def install_beside(suite: Suite, folder: Path, catalog: list[Skill]) -> None:
    """Adds a catalog to the companions. Its skills are only rivals, so their packages are not installed."""
    taken = {*(part.name for part in suite.skill.parts), *(skill.name for skill in suite.environment.companions)}
    others = [skill for skill in catalog if skill.name not in taken]
    copies = suite.skill_text.among({skill.name: skill.tree.files["SKILL.md"] for skill in others})
    if copies:
        suite.problems.append(f"these skills of the catalog are copies of it, and are left out: {some_of(copies)}")
    companions = [_for_both_arms(suite, skill, folder) for skill in others if skill.name not in copies]
    for tree in (tree for skill in companions for tree in skill.trees):
        suite.keep(tree)
    pinned = [*suite.environment.companions, *(skill.pinned for skill in companions)]
    suite.environment = suite.environment.with_changes(companions=pinned)


def _for_both_arms(suite: Suite, companion: Skill, folder: Path) -> Skill:
    """The companion without the skill's pages and answers. A script that the two share is one that it needs."""
    files, answer_key = companion.tree.files, suite.skill.answer_key
    needed = {name: file for name, file in files.items() if name == "SKILL.md" or not is_document(name)}
    pages = suite.for_both_arms({name: file for name, file in files.items() if name not in needed}, companion.name)
    # Neighbours often point to the skill itself, which the baseline must not get that way.
    sources = companion.references.sources
    of_skill = {
        file for path, file in sources.items() if path.is_relative_to(folder) or answer_key.is_revealed_by(file.data)
    }
    outside = {name: file for name, file in companion.references.files.items() if file not in of_skill}
    references = replace(companion.references, files=suite.for_both_arms(outside, companion.name))
    suite.settings.borrowed |= sources
    kept = replace(companion, tree=Tree(needed | pages), references=references)
    return kept.without_evaluator_files(
        name for name, file in kept.tree.files.items() if answer_key.is_revealed_by(file.data)
    )


def _environment_files(suite: Suite, evals: Path, root: Path) -> dict[str, File]:
    """The subfolders of evals/environment, which both arms get. Whatever else lies there is noted."""
    entries = [path for path in sorted(evals.glob("environment/*")) if path.is_symlink() or not is_own_output(path)]
    shared = [path for path in entries if path.is_dir() and not is_private(path)]
    files = {
        f"{path.name}/{name}": file
        for path in shared
        if path.name not in ("skills", "input")
        for name, file in read_tree(path, root, is_private).items()
    }
    known = re.compile(r"Dockerfile|mcp_servers\.toml|skills|.*compose\.ya?ml|\..*")
    left = [p.name for p in entries if (p.name == "input" or not p.is_dir()) and not known.fullmatch(p.name)]
    if left and not suite.contexts:  # A Dockerfile may copy them.
        suite.settings.notes.append(
            f"evals/environment: only subfolders reach the sandbox, so these do not: {', '.join(left)}"
        )
    return files


def _read_companions(settings: Settings, folder: Path, reach: Path) -> list[Skill]:
    """A neighbour that only a glob has found is left out if it cannot be read."""
    skills: dict[Path, Skill] = {}
    entries, settings.companions = settings.companions, []
    for entry in entries:
        is_glob = bool(WILDCARD.search(entry))
        places = _matching(entry, folder, reach) if is_glob else [_companion(entry, folder)]
        if not places:
            settings.notes.append(f"skill_workspace: no other skill beside it matches {entry!r}")
        for place in (place for place in places if place.resolve() not in skills):
            try:
                skills[place.resolve()] = read_skill(place, reach)
                settings.companions.append(os.path.relpath(place, folder.parent))
            except InputError as error:
                if not is_glob:
                    raise
                settings.notes.append(f"skill_workspace: a neighbour is left out: {error}")
    return list(skills.values())


def _matching(pattern: str, folder: Path, reach: Path) -> list[Path]:
    """As a name does, a glob starts from the folder that holds the skill, or else from the skill's own."""
    steps = PurePosixPath(pattern).parts
    first = next(number for number, step in enumerate(steps) if WILDCARD.search(step))
    if ".." in steps[first:] or any("**" in step and step != "**" for step in steps):
        raise InputError(f"{folder}: skill_workspace.include: {pattern!r} is not a valid glob")
    for base in (folder, folder.parent) if steps[0] == ".." else (folder.parent, folder):
        start = Path(os.path.realpath(base.joinpath(*steps[:first])))
        found = sorted(start.glob("/".join(steps[first:]))) if start.is_relative_to(reach) else []
        places = (path.parent if path.name.lower() == "skill.md" else path for path in found)
        if skills := [place for place in places if manifest_of(place) and place.resolve() != folder]:
            if len(skills) > MAX_COMPANIONS:
                raise InputError(
                    f"{folder}: skill_workspace: {len(skills):,} skills match; the limit is {MAX_COMPANIONS}"
                )
            return skills
    return []


def _companion(name: str, folder: Path) -> Path:
    if path := next((base / name for base in (folder.parent, folder) if (base / name).is_dir()), None):
        return path
    raise InputError(f"{folder}: skill_workspace.include: there is no skill {name!r} beside it")
