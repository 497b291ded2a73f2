"""A fetched source, whose messages name its origin rather than the folder that it lies in."""

import contextlib
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from skilltrial.checks.subject import Subject, read_subject
from skilltrial.errors import InputError, printable
from skilltrial.evaluation.catalog import Installed, OlderVersions, read_installed
from skilltrial.evaluation.planning import Provenance
from skilltrial.suite import Suite, read_suite
from skilltrial.suite.files import confine
from skilltrial.suite.task_folders import distinct_subjects


@dataclass(frozen=True)
class Checkout:
    root: Path
    folder: Path  # The manifest names this one.
    origin: str
    commit: str | None
    namespace: str = ""
    datasets: Sequence[str] = ()

    def older_versions(self) -> OlderVersions:
        with self._naming():
            confine(self.folder, self.root)
            return OlderVersions.read(self.folder, self.origin, self.root)

    def installed(self) -> Installed:
        with self._naming():
            confine(self.folder, self.root)
            return read_installed(self.folder, self.origin, self.root)

    def suite(self, folder: Path) -> Suite:
        with self._naming():
            suite = read_suite(folder, self.root, self.datasets)
        suite.problems[:] = map(self._named, suite.problems)
        return suite

    def provenance(self, folder: Path) -> Provenance:
        path = printable(os.path.relpath(folder, self.root))
        place = "/".join([self.origin.removesuffix(".git"), *([] if path == "." else [path])])
        return Provenance(self.namespace, self.origin, place, self.commit)

    def subject(self, folder: Path, suite: Suite) -> Subject:
        subject = read_subject(folder, self.root, suite=suite)
        findings = [f.with_changes(message=self._named(f.message)) for f in subject.findings]
        changes = {"path": printable(os.path.relpath(folder, self.root)), "findings": findings}
        return subject.with_changes(**changes | ({"folder_name": None} if folder == self.root else {}))

    def subject_folders(self) -> list[Path]:
        with self._naming():
            confine(self.folder, self.root)
            return [folder for folder, _ in distinct_subjects([self.folder])]

    def _named(self, message: object) -> str:
        return printable(message).replace(str(self.root), self.origin)

    @contextlib.contextmanager
    def _naming(self) -> Iterator[None]:
        try:
            yield
        except InputError as error:
            raise InputError(self._named(error)) from error
