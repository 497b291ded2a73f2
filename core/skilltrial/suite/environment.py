"""What both arms get besides the case: companion skills, files and settings."""

import re
from dataclasses import replace
from pathlib import Path

from skilltrial.errors import InputError
from skilltrial.model.cases import Environment
from skilltrial.suite.contents import Suite
from skilltrial.suite.evaluator_files import is_document
from skilltrial.suite.files import File, Tree, is_private, read_tree
from skilltrial.suite.own_outputs import is_own_output
from skilltrial.suite.skills import Skill, read_skill


def read_environment(suite: Suite, evals: Path, folder: Path, root: Path) -> Environment:
    settings = suite.settings
    # Companions are the skill's neighbours, so they may lie beside a source that is this skill alone.
    reach = root if folder != root else root.parent
    places = dict.fromkeys(_companion(name, folder).resolve() for name in settings.companions)
    by_name = {skill.name: skill for skill in (read_skill(place, reach) for place in places)}
    companions = [_for_both_arms(suite, skill) for name, skill in by_name.items() if name != suite.skill.name]
    for companion in companions:
        suite.keep(companion.tree)
        settings.notes += [f"{companion.name}: {note}" for note in suite.require_packages_of(companion)]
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


def _for_both_arms(suite: Suite, companion: Skill) -> Skill:
    """The companion without the skill's pages and answers. A script that the two share is one that it needs."""
    files, answer_key = companion.tree.files, suite.skill.answer_key
    needed = {name: file for name, file in files.items() if name == "SKILL.md" or not is_document(name)}
    pages = suite.for_both_arms({name: file for name, file in files.items() if name not in needed}, companion.name)
    kept = replace(companion, tree=Tree(needed | pages))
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


def _companion(name: str, folder: Path) -> Path:
    if path := next((base / name for base in (folder.parent, folder) if (base / name).is_dir()), None):
        return path
    raise InputError(f"{folder}: skill_workspace.include: there is no skill {name!r} beside it")
