"""Gathers the files that a skill refers to outside its folder, each for the place where its reference leads.

Paths are text with forward slashes here. A catalog holds many thousands, on which pathlib is several times as slow.
"""

import os
import posixpath
import re
from collections import deque
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from skilltrial.errors import InputError
from skilltrial.model.agents import AGENT_FOLDER, PLUGIN_ROOT, SKILLS_FOLDER
from skilltrial.suite.case_shapes import AnswerKey, Shape, shape_of
from skilltrial.suite.evaluator_files import FOR_PEOPLE, is_document
from skilltrial.suite.files import File, TreeLimits, read_file, read_tree
from skilltrial.suite.own_outputs import is_own_output
from skilltrial.suite.reach import PLUGIN_MANIFEST, Reach, is_within

__all__ = ["PLUGIN_MANIFEST", "References", "find_references"]

LIMITS = TreeLimits(files=2000, bytes=64 * 2**20)
MAX_REFERENCES = 20_000
MAX_SCANNED_BYTES = 2**20
SCRIPT_SUFFIXES = (".sh", ".bash", ".py", ".js", ".mjs", ".cjs", ".ts", ".rb", ".ps1")
PATH = r"(?P<path>[\w./@%+-]{0,300}+)(?P<open>[<{*$\[])?"
UPWARDS = re.compile(rf"\.\./(?<!\.\.\./){PATH}")
FROM_PLUGIN_ROOT = re.compile(rf"\$\{{?{PLUGIN_ROOT}\b\}}?\"?{PATH}")
ANY_PATH = re.compile(r"[\s`(\"'](?:\./)?+(\w[\w/-]{0,200}+(?:\.[\w-]{1,40}+){1,3}+)")
PRIVATE_KEY = re.compile(rb"-----BEGIN [A-Z ]*PRIVATE KEY-----\s*(?:\\n)?[A-Za-z0-9+/]{40}")
NOT_SAFE = "may be a secret or a test"
# An agent would read these by itself, and the arm would then differ by more than a skill that it may load.
AGENT_SETTINGS = re.compile(
    rf"(?:{re.escape(AGENT_FOLDER)}/)?"
    r"(?:(?:CLAUDE|AGENTS)\.(?:md|MD)|AGENTS\.override\.md|settings\.json|opencode\.jsonc?)"
)


@dataclass
class References:
    # These are filed by their paths from the working folder, where AGENT_FOLDER stands for each agent's own.
    files: dict[str, File] = field(default_factory=dict)
    sources: dict[Path, File] = field(default_factory=dict)  # A copy of the skill needs these to give the same files.
    uses_plugin_root: bool = False
    withheld: dict[str, str] = field(default_factory=dict)  # These paths from the skill exist, but are not given.


class Place(NamedTuple):
    source: str
    installed: str

    def joined(self, path: str) -> "Place":
        local = path if path.isascii() else os.fsdecode(path.encode())  # It names the same file under every locale.
        return Place(posixpath.normpath(f"{self.source}/{local}"), posixpath.normpath(f"{self.installed}/{path}"))


def find_references(
    folder: Path, root: Path, installed_as: str, files: Mapping[str, File], answer_key: AnswerKey
) -> References:
    """`files` are those that the agent gets of the skill in `folder`. `root` is the folder that the user has named."""
    skill = Place(folder.as_posix(), f"{SKILLS_FOLDER}/{installed_as}")
    referring = [name for name, (data, _) in files.items() if b"../" in data or PLUGIN_ROOT.encode() in data]
    return _Search(skill, Reach(folder, root), files, answer_key).run(referring) if referring else References()


class _Search:
    def __init__(self, skill: Place, reach: Reach, files: Mapping[str, File], answer_key: AnswerKey) -> None:
        self._skill, self._reach, self._own, self._answer_key = skill, reach, files, answer_key
        self._found, self._size = References(), 0
        self._seen: set[Place] = set()
        self._listings: dict[str, set[str]] = {}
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
        name, here = posixpath.basename(place.source), place.joined("..")
        is_script = name.endswith(SCRIPT_SUFFIXES) or file.data.startswith(b"#!")
        if not (is_script or is_document(name)) or FOR_PEOPLE.fullmatch(name.lower()):
            return
        data, is_own = file.data[:MAX_SCANNED_BYTES], is_within(place.source, self._skill.source)
        upwards, from_root = _leaving_paths(data)
        # An agent may take a path in any of a skill's files to start from the skill's folder.
        for base in dict.fromkeys((here, self._skill) if is_own else (here,)):
            yield from map(base.joined, upwards)
        if from_root and (root := self._reach.plugin_root):
            self._found.uses_plugin_root = True
            self._found.sources.setdefault(Path(root, PLUGIN_MANIFEST), File(b"{}", False))  # It marks a copy's root.
            yield from map(Place(root, AGENT_FOLDER).joined, from_root)
        if not is_own:  # A script imports from its folder, and a page names the files beside it.
            yield from [here] if is_script else map(here.joined, self._beside(here.source, _named_files(data)))

    def _beside(self, folder: str, paths: tuple[str, ...]) -> Iterator[str]:
        """Most of what looks like a file in a page is an example, and one listing rules those out."""
        if folder not in self._listings:
            _, folders, files = next(os.walk(folder), ("", [], []))  # A folder that cannot be listed is empty.
            self._listings[folder] = {*folders, *files}
        return (path for path in paths if path.partition("/")[0] in self._listings[folder] or not path.isascii())

    def _take(self, target: Place, referrer: str) -> None:
        source, skill, reach = target.source, self._skill, self._reach
        if is_within(skill.source, source) or is_within(target.installed, skill.installed):
            return
        if is_within(source, skill.source):  # The path leaves the skill's folder, and comes back by another name.
            inner = source.removeprefix(f"{skill.source}/")
            names = (name for name in self._own if is_within(name, inner) and name != "SKILL.md")
            self._found.files |= {target.installed + name.removeprefix(inner): self._own[name] for name in names}
        elif reach.holds(source) and os.path.exists(source):  # noqa: PTH110 (speed)
            # Skills that point to each other would otherwise bring in the whole catalog.
            is_own = is_within(referrer, skill.source)
            if (is_own or reach.skill_around(source) in (None, reach.skill_around(referrer))) and (
                reason := self._read(target)
            ):
                self._withhold(target, reason)

    def _read(self, target: Place) -> str | None:
        """Returns why the file or folder is not given, if it is not."""
        if target.installed.startswith("../"):
            return "would lie above the agent's working folder"
        path = Path(target.source)
        if not self._reach.allows(path) or is_own_output(path):
            return NOT_SAFE
        try:
            files = self._files_in(path.resolve()) if path.is_dir() else {"": read_file(path, LIMITS.bytes)}
        except InputError as error:
            return f"cannot be read: {str(error).partition(': ')[2]}"
        self._size += sum(len(file.data) for file in files.values())
        if len(self._found.files) + len(files) > LIMITS.files or self._size > LIMITS.bytes:
            return f"would pass the limit of {LIMITS.files:,} files or {LIMITS.bytes:,} bytes"
        for name, file in files.items():
            self._add(target.joined(name), file)
        return None

    def _files_in(self, top: Path) -> dict[str, File]:
        """Without the skills that lie within the folder."""

        def is_left_out(path: Path) -> bool:
            if top.is_relative_to(path):
                return False
            return not self._reach.allows(path) or path.name == "node_modules" or (path / "SKILL.md").is_file()

        return read_tree(top, Path(top.anchor), is_left_out, limits=LIMITS)

    def _add(self, place: Place, file: File) -> None:
        name, data = posixpath.basename(place.source), file.data
        if AGENT_SETTINGS.fullmatch(place.installed):
            self._withhold(place, "would configure the agent")
        elif PRIVATE_KEY.search(data) or self._answer_key.is_revealed_by(data) or _holds_cases(name, data):
            self._withhold(place, NOT_SAFE)
        elif place.installed not in self._found.files:
            self._found.files[place.installed] = self._found.sources[Path(place.source)] = file
            self._unread.append((place, file))

    def _withhold(self, place: Place, reason: str) -> None:
        self._found.withheld[posixpath.relpath(place.source, self._skill.source)] = reason


@lru_cache(maxsize=128)
def _holds_cases(name: str, data: bytes) -> bool:
    return shape_of(name, data) is Shape.CASES


@lru_cache(maxsize=128)
def _leaving_paths(data: bytes) -> tuple[list[str], list[str]]:
    """The paths that lead upwards, and those that start from the plugin's root."""
    text = data.decode(errors="replace")
    upwards = {f"../{_path_in(found)}" for found in UPWARDS.finditer(text)}
    from_root = set(map(_path_in, FROM_PLUGIN_ROOT.finditer(text))) if PLUGIN_ROOT in text else ()
    return sorted(upwards), sorted(from_root)


@lru_cache(maxsize=128)  # Many skills of a catalog refer to the same pages.
def _named_files(data: bytes) -> tuple[str, ...]:
    words = dict.fromkeys(word for word in data.decode(errors="replace").split() if "." in word)
    return tuple(dict.fromkeys(ANY_PATH.findall(f" {' '.join(words)}")))


def _path_in(reference: re.Match[str]) -> str:
    """A path with a placeholder or a wildcard stands for the folder before it. A full stop may follow any other."""
    path = reference["path"].replace("%20", " ")
    return posixpath.dirname(path) if reference["open"] else path if path.endswith("..") else path.removesuffix(".")
