"""What no sandbox may find among this machine's files: the skills under test, their answers, and local secrets."""

import contextlib
import re
from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path

from skilltrial.errors import InputError
from skilltrial.suite import read_suite
from skilltrial.suite.case_shapes import AnswerKeys, is_data
from skilltrial.suite.dataset_files import as_typed
from skilltrial.suite.evaluator_files import is_document
from skilltrial.suite.files import PROJECT_FILE, read_file
from skilltrial.suite.own_outputs import is_own_output
from skilltrial.suite.skill_text import Manifest, SkillText
from skilltrial.suite.skills import MAX_MANIFEST_BYTES, Skill, is_hidden, manifest_of
from skilltrial.suite.task_folders import distinct_subjects, read_skills_of, skill_folders_of
from skilltrial.util.schema import fingerprint

RULES = 2  # What they decided about a folder is cached under this number.
MAX_READ_BYTES = 16 * 2**20
VARIABLES_FILE = re.compile(r"\.envrc|(?:.*\.env|\.env[._-].*)(?<!example)(?<!sample)(?<!template)(?<!dist)")
DEPENDENCY_FOLDERS = frozenset({"node_modules", "site-packages", "dist-packages"})
PACKAGE_FILES = ("__init__.py", "package.json", "pyproject.toml")
PACKED_SKILL_SUFFIXES = (".skill", ".zip", ".tar", ".tar.gz", ".tgz")


class Withheld:
    def __init__(self, paths: Sequence[Path], datasets: Sequence[str]) -> None:
        """`paths` hold the skills under test. They are read only once there is something to compare them with."""
        self._roots, self._datasets = dict(distinct_subjects(paths)), datasets

    @property
    def folders(self) -> list[Path]:
        return list(self._roots)

    @cached_property
    def digest(self) -> str:
        keys = [sorted(data.hex() for data in skill.answer_key.datasets) for skill in self._skills]
        return fingerprint(RULES, [tree.digest for skill in self._skills for tree in skill.trees], keys)

    def parts_of_copy(self, manifest: Path) -> list[Path]:
        """What to mask if this SKILL.md is that of a skill under test, in any version."""
        found = _read_manifest(manifest)
        originals = [folder for folder, tested in self._manifests.items() if found and found.is_same_skill(tested)]
        if not originals:
            return []
        folder = manifest.parent
        if not any((folder / name).exists() for name in PACKAGE_FILES):
            return [folder]
        # The skill lies among a package's code, which both arms may need.
        pages = [path.relative_to(original) for original in originals for path in original.rglob("*.md")]
        parts = [manifest, folder / "references", *map(folder.joinpath, pages), *filter(is_hidden, folder.iterdir())]
        return [path for path in parts if path.exists() and path.name != ".venv"]

    def holds(self, path: Path) -> bool:
        """Whether this file has variables, settings or an output of skilltrial, or a skill's text or answers."""
        is_local = path.name == PROJECT_FILE or VARIABLES_FILE.fullmatch(path.name)
        if is_local or path.name.lower() in self._packed_names or is_own_output(path):
            return True
        try:
            data = read_file(path, MAX_READ_BYTES).data
        except InputError:
            return False
        if not DEPENDENCY_FOLDERS.isdisjoint(path.parts):  # A skill may have copied a library's code.
            return is_document(path.name) and self._text.has_copy(path.name, data)
        if is_document(path.name) or is_data(path.name, data) or path.name.startswith("."):
            return self._text.is_in(path.name, data) or self._answer_keys.any_is_revealed_by(data)
        return self._text.has_copy(path.name, data)

    @cached_property
    def _manifests(self) -> dict[Path, Manifest]:
        folders = [folder for subject in self._roots for folder in skill_folders_of(subject)]
        read = {folder: _read_manifest(manifest) for folder in folders if (manifest := manifest_of(folder))}
        return {folder: manifest for folder, manifest in read.items() if manifest}

    @cached_property
    def _packed_names(self) -> frozenset[str]:
        names = (manifest.name for manifest in self._manifests.values())
        return frozenset(name + suffix for name in names for suffix in PACKED_SKILL_SUFFIXES)

    @cached_property
    def _skills(self) -> list[Skill]:
        return list(self._read_skills())

    @cached_property
    def _text(self) -> SkillText:
        return SkillText(*self._skills)

    @cached_property
    def _answer_keys(self) -> AnswerKeys:
        return AnswerKeys(skill.answer_key for skill in self._skills)

    def _read_skills(self) -> Iterator[Skill]:
        for folder, root in self._roots.items():
            try:
                yield read_suite(folder, root, [as_typed(name, folder) for name in self._datasets]).skill
            except InputError:  # An older version needs no cases, and planning reports any other fault.
                with contextlib.suppress(InputError):
                    yield read_skills_of(folder, root.resolve())


def _read_manifest(path: Path) -> Manifest | None:
    try:
        return Manifest.read(path.absolute().parent.name, read_file(path, MAX_MANIFEST_BYTES).data)
    except InputError:
        return None
