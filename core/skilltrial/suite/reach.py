"""Which files outside its folder a skill may be given.

A skill is untrusted, and could name any path. So it reaches only into its own plugin or repository, and gets nothing
that is hidden, tests a skill, or is named like a secret.
"""

import os
import posixpath
import re
from functools import cached_property
from pathlib import Path

from skilltrial.model.agents import SHARED_FOLDERS
from skilltrial.suite.evaluator_files import ARM_FOLDER, TEST_FOLDER
from skilltrial.suite.files import PRIVATE_NAMES

PLUGIN_MANIFEST = ".claude-plugin/plugin.json"
SECRET_NAME = re.compile(
    r"(?:.*[._-])?(?:secrets?|credentials?|passwords?|tokens?|api[_-]?keys?|service[_-]?account|kubeconfig)"
    r"(?:\.(?:local|prod\w*|dev))?(?:\.(?:json|ya?ml|toml|txt|ini|csv|conf|cfg))?"
    r"|id_(?:rsa|dsa|ecdsa|ed25519)|.*\.(?:env|pem|key|p12|pfx|jks|kdbx|tfstate|tfvars)|.*\.local\.\w+"
)


def is_within(path: str, folder: str) -> bool:
    return f"{path}/".startswith(f"{folder.removesuffix('/')}/")


class Reach:
    def __init__(self, skill: Path, root: Path) -> None:
        """`root` is the folder that the user has named. Paths that are text have forward slashes."""
        self._skill, self._root, self._own = skill, root, skill.as_posix()
        self._skills: dict[str, str | None] = {}

    def holds(self, path: str) -> bool:
        return f"{path}/".startswith(self._folders)

    def allows(self, path: Path) -> bool:
        """Both the path and what it links to must be allowed."""
        return all(map(self._allows, {path.as_posix(), Path(os.path.realpath(path)).as_posix()}))

    def skill_around(self, path: str) -> str | None:
        """The folder of another skill that is or holds the path."""
        if is_within(self._own, path) or "/" not in path:
            return None
        if path not in self._skills:
            is_skill = os.path.isfile(f"{path}/SKILL.md")  # noqa: PTH113 (speed)
            self._skills[path] = path if is_skill else self.skill_around(posixpath.dirname(path))
        return self._skills[path]

    @cached_property
    def plugin_root(self) -> str | None:
        """A plugin needs no manifest, if its skills are in the usual folder."""
        root = self._above_with(PLUGIN_MANIFEST) or (self._skills_folder and self._skills_folder.parent)
        return root.as_posix() if root else None

    def _allows(self, path: str) -> bool:
        if is_within(path, self._own) or not self.holds(path):
            return False
        while not is_within(self._own, path):  # The folders that hold the skill itself may have any name.
            above, name = posixpath.split(path)
            is_hidden = name in PRIVATE_NAMES or (name.startswith(".") and name != ".claude-plugin")
            is_named_so = any(kind.fullmatch(name.lower()) for kind in (TEST_FOLDER, ARM_FOLDER, SECRET_NAME))
            if is_hidden or (is_named_so and self.skill_around(path) != path):  # A skill may be called rag-eval.
                return False
            path = above
        return True

    @cached_property
    def _above(self) -> list[Path]:
        """The folders that could be its plugin or repository. A home, and an agent's folder in it, are neither."""
        home = Path(os.path.realpath(os.path.expanduser("~")))  # noqa: PTH111 (a pod's user has no home)
        return [
            folder
            for folder in (self._skill, *self._skill.parents)
            if not is_within(home.as_posix(), folder.as_posix())
            if not (folder.name.startswith(".") and folder.parent == home)
        ]

    def _above_with(self, name: str) -> Path | None:
        return next((folder for folder in self._above if os.path.exists(f"{folder}/{name}")), None)  # noqa: PTH110

    @cached_property
    def _skills_folder(self) -> Path | None:
        return next((folder for folder in self._above[1:3] if folder.name == "skills"), None)

    @cached_property
    def _folders(self) -> tuple[str, ...]:
        whole = (self._root, self._above_with(".git"), self._above_with(PLUGIN_MANIFEST), self._skills_folder)
        folders = [folder.as_posix().removesuffix("/") for folder in whole if folder]
        if (skills := self._skills_folder) and skills.parent in self._above:
            # Nothing shows that the rest of the folder around belongs to the skills.
            folders += [f"{skills.parent.as_posix()}/{name}" for name in SHARED_FOLDERS]
        return tuple(f"{folder}/" for folder in folders)
