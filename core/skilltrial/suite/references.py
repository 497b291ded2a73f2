"""Gathers the files that a skill refers to outside its folder, each for the place where its reference leads.

A skill is untrusted, and could name any path. So it reaches only into its own plugin or repository, and gets nothing
that is hidden, tests a skill, or looks like a secret.
"""

import os
import posixpath
import re
from collections import deque
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from skilltrial.errors import InputError
from skilltrial.model.agents import AGENT_FOLDER, PLUGIN_ROOT, SHARED_FOLDERS, SKILLS_FOLDER
from skilltrial.suite.case_shapes import AnswerKey, Shape, shape_of
from skilltrial.suite.evaluator_files import ARM_FOLDER, FOR_PEOPLE, TEST_FOLDER, is_document
from skilltrial.suite.files import File, TreeLimits, is_private, read_tree
from skilltrial.suite.own_outputs import is_own_output

PLUGIN_MANIFEST = ".claude-plugin/plugin.json"
LIMITS = TreeLimits(files=2000, bytes=64 * 2**20)
MAX_REFERENCES = 20_000
MAX_SCANNED_BYTES = 2**20
SCRIPT_SUFFIXES = (".sh", ".bash", ".py", ".js", ".mjs", ".cjs", ".ts", ".rb", ".ps1")
PATH = r"(?P<path>[\w./@%+-]{0,300}+)(?P<open>[<{*$\[])?"
UPWARDS = re.compile(rf"(?<!\.)(?=\.\./){PATH}")
FROM_PLUGIN_ROOT = re.compile(rf"\$\{{?{PLUGIN_ROOT}\b\}}?\"?{PATH}")
ANY_PATH = re.compile(r"(?<![\w./@-])(?:\./)?(\w[\w/.-]{0,200}\.\w{1,8})\b")
SECRET_NAME = re.compile(
    r"(?:.*[._-])?(?:secrets?|credentials?|passwords?|tokens?|api[_-]?keys?|service[_-]?account|kubeconfig)"
    r"(?:\.(?:local|prod\w*|dev))?(?:\.(?:json|ya?ml|toml|txt|ini|csv|conf|cfg))?"
    r"|id_(?:rsa|dsa|ecdsa|ed25519)|.*\.(?:env|pem|key|p12|pfx|jks|kdbx|tfstate|tfvars)|.*\.local\.\w+"
)
PRIVATE_KEY = re.compile(rb"-----BEGIN [A-Z ]*PRIVATE KEY-----\s*(?:\\n)?[A-Za-z0-9+/]{40}")
# An agent would read these by itself, and the arm would then differ by more than a skill that it may load.
AGENT_SETTINGS = re.compile(
    rf"(?:{re.escape(AGENT_FOLDER)}/)?(?:CLAUDE\.md|AGENTS\.md|settings\.json|opencode\.jsonc?)"
)


@dataclass
class References:
    # These are filed by their paths from the working folder, where AGENT_FOLDER stands for each agent's own.
    files: dict[str, File] = field(default_factory=dict)
    sources: dict[Path, File] = field(default_factory=dict)  # A copy of the skill needs these to give the same files.
    uses_plugin_root: bool = False
    withheld: dict[str, str] = field(default_factory=dict)  # These paths from the skill exist, but are not given.


class Place(NamedTuple):
    source: Path
    installed: str

    def joined(self, path: str) -> "Place":
        source = Path(os.path.normpath(self.source / os.fsdecode(path.encode())))
        return Place(source, posixpath.normpath(posixpath.join(self.installed, path)))


def find_references(
    folder: Path, root: Path, installed_as: str, files: Mapping[str, File], answer_key: AnswerKey
) -> References:
    """`files` are those that the agent gets of the skill in `folder`. `root` is the folder that the user has named."""
    referring = [name for name, (data, _) in files.items() if b"../" in data or PLUGIN_ROOT.encode() in data]
    if not referring:
        return References()
    return _Search(Place(folder, f"{SKILLS_FOLDER}/{installed_as}"), root, files, answer_key).run(referring)


class _Search:
    def __init__(self, skill: Place, root: Path, files: Mapping[str, File], answer_key: AnswerKey) -> None:
        self._skill, self._root, self._own, self._answer_key = skill, root, files, answer_key
        self._found, self._size = References(), 0
        self._seen: set[Place] = set()
        self._unread: deque[tuple[Place, File]] = deque()

    def run(self, referring: list[str]) -> References:
        self._unread += [(self._skill.joined(name), self._own[name]) for name in referring]
        while self._unread:
            place, file = self._unread.popleft()
            for target in self._targets(place, file):
                if target not in self._seen and len(self._seen) < MAX_REFERENCES:
                    self._seen.add(target)
                    self._take(target, place.source)
        return self._found

    def _targets(self, place: Place, file: File) -> Iterator[Place]:
        name, here = place.source.name, place.joined("..")
        is_script = name.endswith(SCRIPT_SUFFIXES) or file.data.startswith(b"#!")
        if not (is_script or is_document(name)) or FOR_PEOPLE.fullmatch(name.lower()):
            return
        text, is_own = file.data[:MAX_SCANNED_BYTES].decode(errors="replace"), self._is_own(place.source)
        for path in dict.fromkeys(map(_path_in, UPWARDS.finditer(text))):
            # An agent may take a path in any of a skill's files to start from the skill's folder.
            yield from (base.joined(path) for base in (here, self._skill)[: 1 + is_own])
        if (paths := dict.fromkeys(map(_path_in, FROM_PLUGIN_ROOT.finditer(text)))) and (root := self._plugin_root):
            self._found.uses_plugin_root = True
            self._found.sources.setdefault(root / PLUGIN_MANIFEST, File(b"{}", False))  # It marks the root in a copy.
            yield from (Place(root, AGENT_FOLDER).joined(path.lstrip("/")) for path in paths)
        if not is_own:  # A script imports from its folder, and a page names the files beside it.
            yield from [here] if is_script else map(here.joined, dict.fromkeys(ANY_PATH.findall(text)))

    def _take(self, target: Place, referrer: Path) -> None:
        source, skill = target.source, self._skill
        if skill.source.is_relative_to(source) or f"{target.installed}/".startswith(f"{skill.installed}/"):
            return
        if self._is_own(source):  # The path leaves the skill's folder, and comes back by another name.
            inner = source.relative_to(skill.source).as_posix()
            names = (name for name in self._own if f"{name}/".startswith(f"{inner}/") and name != "SKILL.md")
            self._found.files |= {target.installed + name.removeprefix(inner): self._own[name] for name in names}
        elif self._is_within_reach(source) and os.path.exists(source):  # noqa: PTH110 (a name may be too long)
            # Skills that point to each other would otherwise bring in the whole catalog.
            is_third_skill = not self._is_own(referrer) and self._skill_around(source) not in (
                None,
                self._skill_around(referrer),
            )
            if not is_third_skill:
                self._read(target)

    def _read(self, target: Place) -> None:
        real = target.source.resolve()
        if target.installed.startswith("../"):
            return self._withhold(target, "would lie above the agent's working folder")
        if self._is_barred(target.source) or self._is_barred(real) or is_own_output(real):
            return self._withhold(target, "may be a secret or a test")
        try:
            files = read_tree(real, Path(real.anchor), lambda path: self._is_left_out(path, real), limits=LIMITS)
        except InputError as error:
            return self._withhold(target, f"cannot be read: {str(error).partition(': ')[2]}")
        self._size += sum(len(file.data) for file in files.values())
        if len(self._found.files) + len(files) > LIMITS.files or self._size > LIMITS.bytes:
            return self._withhold(target, f"would pass the limit of {LIMITS.files:,} files or {LIMITS.bytes:,} bytes")
        for name, file in files.items():
            self._add(target.joined(name), file)
        return None

    def _add(self, place: Place, file: File) -> None:
        name, data = place.source.name, file.data
        if AGENT_SETTINGS.fullmatch(place.installed):
            self._withhold(place, "would configure the agent")
        elif PRIVATE_KEY.search(data) or self._answer_key.is_revealed_by(data) or shape_of(name, data) is Shape.CASES:
            self._withhold(place, "may be a secret or a test")
        elif place.installed not in self._found.files:
            self._found.files[place.installed] = self._found.sources[place.source] = file
            self._unread.append((place, file))

    def _withhold(self, place: Place, reason: str) -> None:
        self._found.withheld[Path(os.path.relpath(place.source, self._skill.source)).as_posix()] = reason

    def _is_own(self, path: Path) -> bool:
        return path.is_relative_to(self._skill.source)

    def _is_left_out(self, path: Path, top: Path) -> bool:
        """Of a folder that is referred to, the skills within it are left out too."""
        if top.is_relative_to(path):
            return False
        real = path.resolve()
        return self._is_barred(path) or self._is_barred(real) or path.name == "node_modules" or _is_skill(path)

    def _is_barred(self, path: Path) -> bool:
        steps = [step.lower() for step in Path(os.path.relpath(path, self._skill.source)).parts if step != ".."]
        is_test = any(TEST_FOLDER.fullmatch(step) or ARM_FOLDER.fullmatch(step) for step in steps[:-1]) or (
            path.is_dir() and bool(TEST_FOLDER.fullmatch(path.name.lower()))
        )
        is_hidden = any(step.startswith(".") and step != ".claude-plugin" for step in steps) or is_private(path)
        is_secret = any(map(SECRET_NAME.fullmatch, steps))
        return is_test or is_hidden or is_secret or self._is_own(path) or not self._is_within_reach(path)

    def _is_within_reach(self, path: Path) -> bool:
        return any(map(path.is_relative_to, self._reach))

    def _skill_around(self, path: Path) -> Path | None:
        folders = (above for above in (path, *path.parents) if not self._skill.source.is_relative_to(above))
        return next(filter(_is_skill, folders), None)

    @cached_property
    def _above(self) -> list[Path]:
        """The folders that could be its plugin or repository. A home, and an agent's folder in it, are neither."""
        home = Path(os.path.realpath(os.path.expanduser("~")))  # noqa: PTH111 (a pod's user has no home)
        return [
            folder
            for folder in (self._skill.source, *self._skill.source.parents)
            if not home.is_relative_to(folder) and not (folder.parent == home and folder.name.startswith("."))
        ]

    @cached_property
    def _skills_folder(self) -> Path | None:
        return next((folder for folder in self._above[1:3] if folder.name == "skills"), None)

    @cached_property
    def _plugin_root(self) -> Path | None:
        """A plugin needs no manifest, if its skills are in the usual folder."""
        return self._above_with(PLUGIN_MANIFEST) or (self._skills_folder and self._skills_folder.parent)

    def _above_with(self, name: str) -> Path | None:
        return next((folder for folder in self._above if (folder / name).exists()), None)

    @cached_property
    def _reach(self) -> list[Path]:
        repository, plugin, usual = self._above_with(".git"), self._above_with(PLUGIN_MANIFEST), []
        if skills := self._skills_folder:  # Nothing shows that the rest of the folder around belongs to the skills.
            usual = [skills, *(skills.parent / name for name in SHARED_FOLDERS if skills.parent in self._above)]
        return [folder for folder in (self._root, repository, plugin, *usual) if folder]


def _path_in(reference: re.Match[str]) -> str:
    """A path with a placeholder or a wildcard stands for the folder before it."""
    path = reference["path"].replace("%20", " ")
    return posixpath.dirname(path) if reference["open"] else re.sub(r"(?<=\w)\.+$", "", path)


def _is_skill(folder: Path) -> bool:
    return os.path.isfile(folder / "SKILL.md")  # noqa: PTH113 (a name may be too long)
