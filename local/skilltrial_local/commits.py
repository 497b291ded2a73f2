"""Finds the git commit that holds a skill just as it is.

`git status` would run the filters and monitors that a repository's own settings name, so files are compared here.
"""

import contextlib
import hashlib
import os
import subprocess
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

from skilltrial.evaluation.catalog import SkillInput
from skilltrial_local.discovery import repository_of

GIT_SECONDS = 10
SHA1_DIGITS = 40


def with_commits(skills: list[SkillInput]) -> list[SkillInput]:
    """A skill with edits that are not committed gets none."""
    by_repository: dict[Path | None, list[SkillInput]] = defaultdict(list)
    for skill in skills:
        if skill.plan:
            by_repository[repository_of(skill.folder.resolve())].append(skill)
    commits: dict[Path, str] = {}
    for repository, own in by_repository.items():
        with contextlib.suppress(OSError, subprocess.SubprocessError):  # There may be no git, or no commit yet.
            commits |= _commits_in(repository, own) if repository else {}
    return [
        replace(skill, plan=skill.plan.with_changes(commit=commits[skill.folder]))
        if skill.plan and skill.folder in commits
        else skill
        for skill in skills
    ]


def _commits_in(repository: Path, skills: list[SkillInput]) -> dict[Path, str]:
    by_folder = {skill.folder.resolve(): skill for skill in skills}
    top = Path(os.path.commonpath(list(by_folder)))
    commit = _git(repository, "rev-parse", "--verify", "HEAD").strip()
    committed: dict[Path, dict[Path, str]] = {folder: {} for folder in by_folder}
    for line in filter(None, _git(top, "ls-tree", "-r", "-z", commit).split("\0")):
        about, _, name = line.partition("\t")
        for folder in committed.keys() & (top / name).parents:
            committed[folder][top / name] = about.split()[-1]
    return {skill.folder: commit for folder, skill in by_folder.items() if _is_as(skill, folder, committed[folder])}


def _is_as(skill: SkillInput, folder: Path, blobs: dict[Path, str]) -> bool:
    assert skill.suite
    given = (folder / name for name in skill.suite.skill.tree.files)
    has_new_files = any(path not in blobs and path.exists() for path in given)
    return bool(blobs) and not has_new_files and all(_has_id(path, blob) for path, blob in blobs.items())


def _has_id(path: Path, blob: str) -> bool:
    if not (path.is_symlink() or path.is_file()):
        return False
    data = os.fsencode(path.readlink()) if path.is_symlink() else path.read_bytes()
    algorithm = "sha1" if len(blob) == SHA1_DIGITS else "sha256"
    return hashlib.new(algorithm, b"blob %d\0%s" % (len(data), data), usedforsecurity=False).hexdigest() == blob


def _git(folder: Path, *arguments: str) -> str:
    """It fetches nothing, and gets none of the user's keys."""
    environment = {name: os.environ[name] for name in ("PATH", "HOME", "SYSTEMROOT") if name in os.environ}
    environment |= {"GIT_NO_LAZY_FETCH": "1", "GIT_ALLOW_PROTOCOL": "none"}
    command = ["git", "-c", "core.fsmonitor=false", "-C", str(folder), *arguments]
    done = subprocess.run(command, env=environment, capture_output=True, check=True, timeout=GIT_SECONDS)
    return os.fsdecode(done.stdout)
