"""Chooses and reads the datasets of a suite, keeps their files from the agent, and names those that are not run."""

import itertools
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from skilltrial.errors import InputError
from skilltrial.suite import dataset_files, layouts
from skilltrial.suite.case_shapes import AnswerKey
from skilltrial.suite.contents import Suite
from skilltrial.suite.dataset_cases import add_cases
from skilltrial.suite.datasets import Dataset, owners_of, read_dataset
from skilltrial.suite.documents import MAX_BYTES
from skilltrial.suite.files import Tree, confine, read_file
from skilltrial.suite.omissions import Omission, describe, shown_path
from skilltrial.suite.reading import Reading
from skilltrial.suite.skills import Skill
from skilltrial.suite.stray_datasets import Stray, strays_of
from skilltrial.util.wording import first_of

MAX_TRIED = 200
MAX_PARSED_FOR_ALL = 3
MAX_NAMED, MAX_NAMED_IN_FOLDER = 30, 5
NO_CASES = ("readme", "grader", "hooks", "requirements")
UNREAD_SUFFIXES = (".md", ".txt", ".toml", ".xml", ".py", ".js", ".mjs", ".ts")


class DatasetChoice:
    """Making one reads the datasets. Their cases are added later, once the skill is without their files."""

    def __init__(self, suite: Suite, folder: Path, root: Path, chosen: Sequence[str | Path]) -> None:
        self._suite, self._folder, self._root = suite, folder, root
        paths, others = dataset_files.find_datasets(folder, root, chosen)
        likely = dataset_files.likely_datasets(suite.skill, folder, root, 0 if paths else 2, known=paths)
        self.is_guess = not paths  # No dataset was named or lies in a usual place.
        self.datasets = [self._read_named(path, is_anywhere=path in chosen) for path in paths]
        self._ownerless: list[Path] = []  # These do not say which skill they test.
        strays = strays_of(folder, root)
        if not paths:
            self.datasets = self._first_with_cases(likely)
            if not any(map(_expects_something, self.datasets)):  # A skill's own data may hold prompts too.
                self.datasets = self._shared() or self._first_stray(strays, likely) or self.datasets
        used = {path for dataset in self.datasets for path in (dataset.path, *dataset.reading.sources)}
        used |= {omission.file for omission in suite.left_out}
        if strays:  # A folder of cases is in use if one of its files is.
            used |= {above for path in used for above in path.parents}
        own = dict.fromkeys([*others, *likely, *(stray.path for stray in strays if stray.sign)])
        self._others = [path for path in own if path not in used and dataset_files.looks_like_cases(path, root)]
        ownerless = dict.fromkeys([*self._ownerless, *(stray.path for stray in strays if not stray.sign)])
        self._ownerless = [path for path in ownerless if path not in used and path not in own]
        suite.datasets = [file for dataset in self.datasets for file in _files_of(dataset)]
        if self.is_guess and self.datasets:  # A manifest above the skill may have named their folder.
            suite.case_sources.update(dataset_files.plugin_manifests(folder, root))
        suite.case_sources.update(path for dataset in self.datasets for path in dataset.reading.sources)

    @property
    def notes(self) -> list[str]:
        notes = [f"other datasets are run only when named: {self._listed(self._others)}"] if self._others else []
        if len(self._ownerless) == 1:
            notes.append(f"{self._listed(self._ownerless)} does not say which skill it tests; name it with --dataset")
        elif self._ownerless:
            notes.append(f"{self._listed(self._ownerless)} do not say which skill they test; name one with --dataset")
        if not (self._suite.cases or self._suite.left_out or self._others) and (unread := self._prose_or_code()):
            notes.append(f"cases that are prose or code are not read: {self._listed(unread)}")
        if self.datasets and (self._folder / "evals/hooks.py").is_file():
            notes.append("evals/hooks.py is not run, so the cases lack its set-up, its placeholders and its checks")
        return notes

    def add_cases(self, grader: tuple[str, Tree] | None) -> None:
        suite = self._suite
        for dataset in self.datasets:
            add_cases(suite, dataset, self._root, grader, f"{dataset.path.stem}/" if len(self.datasets) > 1 else "")
        if not (suite.cases or self.is_guess) and (
            first := next((o for o in suite.left_out if o.kind == "case"), None)
        ):
            raise InputError(": ".join(filter(None, (str(first.file), first.place, first.cause))))
        suite.problems[:0] = describe(suite.left_out, self._folder, self._root)

    def without_datasets(self, skill: Skill) -> Skill:
        """A dataset in use is left out even if it looks like the skill's own data."""
        readings = [dataset.reading for dataset in self.datasets]
        in_use = {read_file(path, MAX_BYTES).data for path in self._suite.datasets}
        if not in_use <= skill.answer_key.datasets:
            skill = replace(skill, answer_key=AnswerKey([*in_use, *skill.answer_key.datasets]))
        places = (path for reading in readings for path in (*reading.sources, *reading.hidden))
        own = tuple(
            f"{path.relative_to(self._folder).as_posix()}/" for path in places if path.is_relative_to(self._folder)
        )
        return skill.without_evaluator_files(
            name for name, file in skill.tree.files.items() if file.data in in_use or f"{name}/".startswith(own)
        )

    def _read(self, path: Path, is_shared: bool = False, root: Path | None = None) -> Dataset:
        skill = self._suite.skill
        reading = Reading(self._folder, root or self._root, skill.name, [part.name for part in skill.parts])
        return read_dataset(path, reading, is_shared)

    def _read_named(self, path: Path, is_anywhere: bool) -> Dataset:
        """What the user has chosen outside the root may use the files in its own folder."""
        if is_anywhere and not (real := path.resolve()).is_relative_to(self._root):
            return self._read(real, root=real if real.is_dir() else real.parent)
        return self._read(confine(path, self._root))

    def _first_with_cases(self, paths: list[Path], is_shared: bool = False) -> list[Dataset]:
        tried: set[Path] = set()
        for path in paths[:MAX_TRIED]:
            if not tried.isdisjoint((path, *path.parents)):
                continue
            if path.stem == "eval":  # Its tasks would run without its graders, if it cannot be read itself.
                tried.add(path.parent / "tasks")
            try:
                dataset = self._read(path, is_shared)
                if dataset.reading.is_one_case and (folder := _folder_of_cases(path)) != self._folder:
                    dataset = self._read(folder, is_shared or self._is_of_several_skills(folder, path))
            except InputError as error:
                self._name_unusable(path, [Omission.of("dataset", error, path, "")], is_shared)
                continue
            if dataset.cases and not is_shared and dataset_files.is_one_of_equals(dataset.path, paths, self._folder):
                continue
            if dataset.cases:
                return [dataset]
            tried.update(dataset.reading.sources)
            entries = dataset.reading.entries
            if is_shared and entries and not any(map(owners_of, entries)):
                self._ownerless.append(path)
            elif path.is_dir() and not (entries or dataset.reading.left_out):
                cause = "it holds no JSON, YAML or CSV with requests, and cases that are code are not read"
                self._name_unusable(path, [Omission("dataset", path, "", cause, is_fault=False)], is_shared)
            else:
                self._name_unusable(path, dataset.reading.left_out, is_shared)
        return []

    def _is_of_several_skills(self, folder: Path, case: Path) -> bool:
        """Where one case is named after the skill and its folder is not, the others there may be for other skills."""
        names = (self._suite.skill.name.lower(), self._folder.name.lower())
        if folder.is_relative_to(self._folder) or dataset_files.is_only_skill(self._folder, self._root):
            return False
        return case.relative_to(folder).as_posix().lower().startswith(names) and not folder.name.lower().startswith(
            names
        )

    def _name_unusable(self, path: Path, omissions: list[Omission], is_shared: bool) -> None:
        if is_shared:  # Such a file is more likely a result that names every skill.
            omissions = [each for each in omissions if not each.cause.startswith(layouts.lists.NO_REQUEST)]
        if dataset_files.looks_like_cases(path, self._root) and (not is_shared or self._mentions_skill(path)):
            self._suite.left_out += omissions

    def _shared(self) -> list[Dataset]:
        """Cases above the skill are its own if it is the only one there. Otherwise they must name it."""
        for above, paths in dataset_files.shared_datasets(self._folder, self._root):
            is_shared = not dataset_files.is_only_skill(self._folder, above)
            # A catalog may have a file for each of its skills, and those of the others need not be parsed.
            is_few = not is_shared or len(paths) <= MAX_PARSED_FOR_ALL
            likely = [path for path in paths if is_few or path.is_dir() or self._mentions_skill(path)]
            if datasets := self._first_with_cases(likely, is_shared):
                self._suite.problems.append(
                    f"its cases are taken from {self._shown(datasets[0].path)}, above the skill"
                )
                return datasets
        return []

    def _first_stray(self, strays: list[Stray], tried: list[Path]) -> list[Dataset]:
        """A plugin is not given the cases of one of its skills."""
        failed = {*tried, *(omission.file for omission in self._suite.left_out)}
        own = (stray for stray in strays if stray.sign and self._folder in stray.skills and stray.path not in failed)
        ordered = sorted(own, key=lambda stray: stray.path.is_dir())
        for of_triggers, sign in itertools.product((False, True), ("path", "field")):
            alike = (stray.path for stray in ordered if stray.sign == sign)
            paths = [path for path in alike if ("trigger" in path.name.lower()) == of_triggers]
            if datasets := self._first_with_cases(paths, is_shared=sign == "field"):
                self._suite.problems.append(f"its cases are taken from {self._shown(datasets[0].path)}")
                return datasets
        return []

    def _prose_or_code(self) -> list[Path]:
        files = (folder / name for folder, names, _ in layouts.walk(self._folder / "evals") for name in names)
        return [file for file in files if file.suffix in UNREAD_SUFFIXES and file.stem.lower() not in NO_CASES]

    def _listed(self, paths: list[Path]) -> str:
        """Many in one folder are named together."""
        counts = Counter(path.parent for path in paths)
        each = (
            f"{count} in {self._shown(path.parent)}/"
            if (count := counts[path.parent]) > MAX_NAMED_IN_FOLDER
            else self._shown(path)
            for path in paths
        )
        return first_of(list(dict.fromkeys(each)), MAX_NAMED)

    def _mentions_skill(self, path: Path) -> bool:
        data = dataset_files.contents_of(path, self._root)
        return any(name.encode(errors="ignore") in data for name in (self._suite.skill.name, self._folder.name))

    def _shown(self, path: Path) -> str:
        return shown_path(path, self._folder, self._root)


def _expects_something(dataset: Dataset) -> bool:
    return any(written.case.checks or written.case.should_load is not None for written in dataset.cases)


def _folder_of_cases(case: Path) -> Path:
    has_own_folder = case.stem.lower() in layouts.CASE_STEMS and not dataset_files.TESTS_FOLDER.fullmatch(
        case.parent.name
    )
    return case.parent.parent if has_own_folder else case.parent


def _files_of(dataset: Dataset) -> list[Path]:
    """The dataset's own file, or else those of its cases."""
    files = [written.entry.file for written in dataset.cases]
    return list(dict.fromkeys(files if dataset.path.is_dir() else [dataset.path, *files]))
