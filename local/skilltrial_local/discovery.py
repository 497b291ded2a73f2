"""Finds the skills in the user's folders."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from skilltrial.errors import InputError, printable
from skilltrial.evaluation.catalog import SkillInput, read_catalog
from skilltrial.evaluation.planning import Provenance
from skilltrial.store.layout import LOCAL_TENANT
from skilltrial.suite import Suite, read_suite
from skilltrial.suite.dataset_files import as_typed
from skilltrial.suite.skills import is_hidden
from skilltrial.suite.task_folders import distinct_subjects

if TYPE_CHECKING:
    from skilltrial.checks.subject import Subject


def repository_of(folder: Path) -> Path | None:
    return next((above for above in (folder, *folder.parents) if (above / ".git").exists()), None)


class LocalSource:
    def __init__(self, paths: tuple[Path, ...], datasets: tuple[str, ...], store: str) -> None:
        self._roots, self.datasets, self._store = dict(distinct_subjects(paths)), datasets, store
        self._store_folder = None if "://" in store else Path(store).expanduser().resolve()
        self.folders = list(self._roots)

    def skills(self) -> Iterator[SkillInput]:
        return read_catalog(self, self.folders)

    def suite(self, folder: Path) -> Suite:
        if self._would_be_given_the_store(folder.resolve()):
            raise InputError(f"--store: {self._store} is inside the skill {folder}, whose agent would get it")
        return read_suite(folder, self._roots[folder], [as_typed(name, folder) for name in self.datasets])

    def subject(self, folder: Path, suite: Suite) -> "Subject":
        from skilltrial.checks.subject import read_subject  # Only a run that checks its skills pays for this import.

        return read_subject(folder, self._roots[folder], suite=suite)

    def provenance(self, folder: Path) -> Provenance:
        return Provenance(LOCAL_TENANT, printable(folder), printable(self._place(folder.resolve())), commit=None)

    def _place(self, folder: Path) -> str:
        """The path from the project's folder, so that a project that moves with its store keeps its history."""
        if self._store_folder and folder.is_relative_to(project := self._store_folder.parent):
            return folder.relative_to(project).as_posix()
        repository = repository_of(folder)
        return (folder.relative_to(repository) if repository else folder).as_posix()

    def _would_be_given_the_store(self, skill: Path) -> bool:
        store = self._store_folder
        if store is None or not store.is_relative_to(skill):
            return False
        return not any(is_hidden(step) for step in (store, *store.parents) if skill in step.parents)
