"""Datasets that lie in no skill's folder and perhaps in no usual place, each with the skills that it seems to test."""

import itertools
import os
import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Literal, NamedTuple

from skilltrial.suite import dataset_files, layouts
from skilltrial.suite.evaluator_files import ARM_FOLDER
from skilltrial.suite.files import is_private
from skilltrial.suite.own_outputs import is_own_output
from skilltrial.suite.skills import manifest_of

MAX_FILES_OPENED = 2_000
OF_TESTS = re.compile(r"(?<![a-z])eval|promptfoo|trigger|cases|scenario|test.?prompts|benchmark|-workspace")
AFTER_NAME = re.compile(rf"{dataset_files.AFTER_SKILL_NAME.pattern}(?:-workspace)?$")
NAMED_SKILL = re.compile(
    rb"""(?i)skill(?:s|_?name)?["']?\s*+:\s*+\[?\s*+["']?(?:[\w-]++:)?([\w-]++)|skills/([\w-]++)/SKILL\.md"""
)
# Cases have such names whichever skill they test, also where one is called so.
USUAL_NAME = re.compile(r"(?:task|case|prompt|scenario|test|eval|evaluation|trigger|benchmark|dataset|doc)s?|data")
SKIPPED_FOLDERS = (layouts.OTHER_FOLDERS | {".github"}) - {"workspace", "workspaces"}


class Stray(NamedTuple):
    path: Path
    skills: list[Path]
    # Without a sign of its skill, it goes to the nearest one, so that it is named once.
    sign: Literal["path", "field"] | None


class _Survey:
    def __init__(self, root: Path) -> None:
        self.root, self.readers = root, set[Path]()
        self._skills: dict[str, list[Path]] = defaultdict(list)
        found = itertools.islice(self._candidates(), MAX_FILES_OPENED)
        paths = dict.fromkeys(path for path in found if path.is_dir() or dataset_files.is_plain_dataset(path, root))
        self._above_skills = {above for same in self._skills.values() for skill in same for above in skill.parents}
        self.strays = [self._stray(path) for path in paths if self._skills and not self._is_own_output(path)]

    def _candidates(self) -> Iterator[Path]:
        for parent, children, names in itertools.islice(os.walk(self.root), layouts.MAX_FOLDERS):
            folder = Path(parent)
            if "skill.md" in map(str.lower, names):
                self._skills[folder.name.lower()].append(folder)
                children.clear()
            elif folder != self.root and (layouts.is_case_folder(folder, names) or layouts.WORKSPACE_CASE in names):
                children.clear()
                if not is_own_output(folder):
                    yield folder.parent
            else:
                children[:] = [] if "task.toml" in names else _searched(folder, children)
                place = parent.removeprefix(str(self.root))
                yield from _among_fixtures(folder)
                data_files = (name for name in sorted(names) if name.lower().endswith(layouts.SUFFIXES))
                yield from (folder / name for name in data_files if OF_TESTS.search(f"{place}/{name}".lower()))

    def _is_own_output(self, path: Path) -> bool:
        return any(is_own_output(place) for place in (path, *path.parents) if self.root in place.parents)

    def _stray(self, path: Path) -> Stray:
        found = NAMED_SKILL.findall(dataset_files.contents_of(path, self.root))
        names = {b"".join(groups).decode().lower() for groups in found}
        named = [skill for name in names for skill in _nearest(self._skills.get(name, []), path)]
        if (in_path := self._named_in(path)) and (not named or in_path[0] in named):
            return Stray(path, in_path, "path")
        if named:
            return Stray(path, named, "field")
        return Stray(path, _nearest([skill for same in self._skills.values() for skill in same], path)[:1], None)

    def _named_in(self, path: Path) -> list[Path]:
        for place in itertools.takewhile(lambda place: place not in self._above_skills, (path, *path.parents)):
            name = (place.stem if place.is_file() else place.name).lower()
            same = self._skills.get(name) or self._skills.get(AFTER_NAME.sub("", name, count=1))
            is_beside_evals = place == path.parent.parent and dataset_files.EVALS_FOLDER.fullmatch(path.parent.name)
            # Far above the cases, a folder such as docs/ may have a skill's name by chance.
            is_near = (
                place in (path, path.parent)
                or is_beside_evals
                or OF_TESTS.search(str(place.relative_to(self.root)).lower())
            )
            if same and is_near and not USUAL_NAME.fullmatch(name):
                return _nearest(same, path)
        return []


_last_survey: list[_Survey] = []


def strays_of(subject: Path, root: Path) -> list[Stray]:
    """The subjects of a catalog share one survey. When a subject is read again, the files may have changed."""
    survey = next((last for last in _last_survey if last.root == root and subject not in last.readers), None)
    survey = survey or _Survey(root)
    _last_survey[:] = [survey]
    survey.readers.add(subject)
    return [stray for stray in survey.strays if _within(stray.skills, subject)]


def forget_survey() -> None:
    _last_survey.clear()


def _searched(folder: Path, children: list[str]) -> list[str]:
    """The latest of skill-creator's iterations comes first."""
    names = (name for name in children if name.lower() not in SKIPPED_FOLDERS and not ARM_FOLDER.fullmatch(name))
    return sorted((name for name in names if not is_private(folder / name)), key=lambda name: (-_iteration(name), name))


def _among_fixtures(folder: Path) -> Iterator[Path]:
    """Fixtures are not searched, but a repository's tests may keep each skill's cases in fixtures/SKILL/evals/."""
    if dataset_files.TESTS_FOLDER.fullmatch(folder.name):
        files = (path for path in sorted(folder.glob("fixtures/*/evals/*")) if path.suffix.lower() in layouts.SUFFIXES)
        yield from (path for path in files if not manifest_of(path.parent.parent))


def _iteration(name: str) -> int:
    found = re.fullmatch(r"iteration-([0-9]{1,9})", name)
    return int(found[1]) if found else 0


def _nearest(skills: list[Path], path: Path) -> list[Path]:
    """Hidden folders come last, since they often hold links or copies."""
    nearest = next(filter(None, (_within(skills, above) for above in path.parents)), [])
    return sorted(nearest, key=lambda skill: any(part.startswith(".") for part in skill.parts))


def _within(skills: list[Path], folder: Path) -> list[Path]:
    prefix = os.path.join(folder, "")  # noqa: PTH118 (speed)
    return [skill for skill in skills if f"{skill}{os.sep}".startswith(prefix)]
