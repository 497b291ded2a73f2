"""The files that an image is built from. No skill is among them, so no image can give one to the baseline."""

import re
from pathlib import Path, PurePosixPath

from skilltrial.suite.documents import read_text
from skilltrial.suite.files import File, Tree, TreeLimits, confine, is_private, read_tree
from skilltrial.suite.skill_text import SkillText

LIMITS = TreeLimits(files=100_000, bytes=2 * 2**30)
SKILLS = "skills"
# This file stands in for the skills. The runner finds it wherever the Dockerfile copied them, and puts them there.
SKILLS_MARK = ".skilltrial-skills"
WILDCARDS = {"**/": "(?:.*/)?", "**": ".*", "*": "[^/]*", "?": "[^/]"}


class IgnoreRules:
    """A .dockerignore. Docker's engine leaves it to its clients."""

    def __init__(self, text: str) -> None:
        lines = [line.strip() for line in text.split("\n") if line.strip() and not line.startswith("#")]
        self._rules = [(_as_pattern(line.removeprefix("!").strip()), not line.startswith("!")) for line in lines]

    def ignores(self, name: str, is_folder: bool) -> bool:
        if is_folder and not all(is_ignored for _, is_ignored in self._rules):
            return False  # An exception may name one of its files.
        return next((is_ignored for pattern, is_ignored in reversed(self._rules) if pattern.fullmatch(name)), False)


def read_context(folder: Path, root: Path, dockerfile: str, skill_text: SkillText) -> tuple[Tree, list[str]]:
    """The context with this Dockerfile, and the names of the further copies of a skill that it goes without."""
    folder, ignore_file = confine(folder, root), folder / ".dockerignore"
    rules = IgnoreRules(read_text(confine(ignore_file, root)) if ignore_file.exists() else "")

    def is_left_out(path: Path) -> bool:
        if path.parent == folder and path.name in (SKILLS, ignore_file.name):
            return True
        if folder in path.parents and rules.ignores(path.relative_to(folder).as_posix(), path.is_dir()):
            return True
        return is_private(path) and path.name != ".git" and path.name not in dockerfile

    files = read_tree(folder, root, is_left_out, keeps_own_outputs=True, limits=LIMITS)
    copies = sorted(skill_text.among(files))
    kept = {name: file for name, file in files.items() if name not in copies}
    kept |= {"Dockerfile": File(dockerfile.encode(), False), f"{SKILLS}/{SKILLS_MARK}": File(b"", False)}
    return Tree(kept), copies


def _as_pattern(rule: str) -> re.Pattern[str]:
    """A rule on a folder holds for all that is in it."""
    parts = re.findall(r"\*\*/?|\[\^?\w[\w-]*\]|.", PurePosixPath(rule.lstrip("/")).as_posix())
    return re.compile("".join(WILDCARDS.get(part) or _literal_or_class(part) for part in parts) + "(?:/.*)?")


def _literal_or_class(part: str) -> str:
    ranges = re.findall(r"(\w)-(\w)", part)
    return part if len(part) > 1 and "--" not in part and all(a <= b for a, b in ranges) else re.escape(part)
