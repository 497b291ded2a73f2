"""A case's input files, which both arms get alike."""

import os
import unicodedata
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path, PurePosixPath

from skilltrial.errors import InputError
from skilltrial.suite.case_shapes import AnswerKey, Shape, shape_of
from skilltrial.suite.documents import MAX_BYTES
from skilltrial.suite.files import File, InputQuota, Tree, confine, is_private, read_file, read_tree
from skilltrial.suite.omissions import shown_path
from skilltrial.suite.reading import InputEntry, Reading
from skilltrial.suite.repositories import history_of, repositories_in
from skilltrial.suite.skills import child_named, manifest_of

EVALUATOR_STEMS = ("config", "eval", "grader", "harbor", "environment", "results", "targets", "generated", "blessed")


class MissingInput(InputError):
    def __init__(self, path: str) -> None:
        super().__init__(f"files: {path!r} is neither in the skill's folder nor beside the cases")
        self.path = path


@dataclass
class InputReader:
    """Reads the inputs of the cases in one file."""

    file: Path
    reading: Reading
    root: Path  # A dataset that the user has chosen may lie outside it, with the reading's own root.
    quota: InputQuota
    answer_key: AnswerKey
    for_grader: bool = False

    def read(self, entries: tuple[InputEntry, ...] | None) -> tuple[Tree, list[Path]]:
        """A case's files, and the places that they were read from.

        A file without a place of its own is under `input/` and also at the path as written, because prompts cite both.
        """
        staged: dict[str, File] = {}
        sources = []
        for entry in self._usual_entries() if entries is None else entries:
            target = _inside(entry.path if entry.place is None else entry.place, entry)
            if entry.content is not None:
                files = {"": File(entry.content.encode(), executable=False)}
            else:
                sources.append(source := self._find(entry))
                files = self._read_source(source)
                if entry.place is not None and "" in files and (entry.place.endswith("/") or not target.parts):
                    target /= source.name
            for name, file in self.quota.take(files).items():
                path = str(target / name)
                if entry.place is not None:  # As in the tools that give places, a later file replaces an earlier one.
                    staged[path] = file._replace(executable=True) if entry.executable else file
                    continue
                short = path.removeprefix("evals/").removeprefix("files/").removeprefix("input/")
                for place in (path, f"input/{short}"):
                    if staged.setdefault(place, file) != file:
                        raise InputError(f"files: two different files would both be {place}")
        folders = {path[:end] for path in staged for end, character in enumerate(path) if character == "/"}
        if clashes := sorted(staged.keys() & {*folders, "."}):
            raise InputError(f"files: {clashes[0]} would be both a file and a folder")
        return Tree(staged), sources

    @cached_property
    def _homes(self) -> list[Path]:
        """A dataset that lies elsewhere still has the skill's own evals/ to take its files from."""
        return [home for home in (self.file.parent, child_named(self.reading.folder, "evals")) if home]

    def _usual_entries(self) -> list[InputEntry]:
        with_files = (home for home in self._homes if home.parent == self.reading.folder and (home / "files").is_dir())
        return [InputEntry(f"{home.name}/files") for home in with_files][:1]

    def _find(self, entry: InputEntry) -> Path:
        folder, written = self.reading.folder, PurePosixPath(entry.path.replace("\\", "/"))
        if "\0" in entry.path or "://" in entry.path:
            raise InputError(f"files: {entry.path!r} must be a path inside the skill's folder")
        homes = self._homes
        bases = [folder, *homes] if entry.place is None else [homes[0], folder]
        # A repository may name its fixtures from its own top, which lies between the cases and the root.
        bases += [self.root, *(above for above in self.file.parent.parents if above.is_relative_to(self.root))]
        bases += [home / name for home in homes for name in ("files", "fixtures")]
        local = os.fsdecode(str(written).encode())  # This names the same file under every locale.
        paths = [Path(os.path.normpath(base / local)) for base in bases]
        found = next(filter(os.path.lexists, paths), None) or next(filter(None, map(_in_other_form, paths)), None)
        if found is None:
            raise MissingInput(shown_path(paths[0], folder, self.root) if written.is_absolute() else entry.path)
        return found

    def _read_source(self, source: Path) -> dict[str, File]:
        folder = self.reading.folder
        root = self.root if source.is_relative_to(self.root) else self.reading.root
        if self.for_grader:
            return read_tree(source, root, is_private)
        if source == manifest_of(folder):  # Like any of the skill's text, it is then kept from the baseline.
            return read_tree(confine(source, root), root, is_private)
        found = read_tree(source, root, self._is_withheld)
        if "" in found and self._repeats_case(source, found[""]):
            self.reading.notes.append("a file that holds a case with its checks is given to no agent as an input")
            return {}
        # A file that the case names on its own has no name here, and is the author's choice.
        datasets = {name for name, file in found.items() if name and self.answer_key.is_dataset(name, file.data)}
        files = {name: file for name, file in found.items() if name not in datasets}
        for prefix, work_tree in repositories_in(source, found, folder).items():
            holds_cases = any(path.is_relative_to(work_tree) for path in self.reading.sources)
            if not holds_cases and not any(name.startswith(prefix) for name in datasets):  # Its history would too.
                files |= {prefix + name: file for name, file in history_of(work_tree).items()}
        return files

    def _repeats_case(self, path: Path, file: File) -> bool:
        if shape_of(path.name, file.data) is not Shape.CASES:
            return False
        return AnswerKey([read_file(self.file, MAX_BYTES).data]).has_request_in(file.data)

    def _is_withheld(self, path: Path) -> bool:
        """Whether the file is the skill's own instructions, or holds or checks the answers."""
        name, folder = path.name.lower(), self.reading.folder
        stem = name.partition(".")[0]
        if (stem in EVALUATOR_STEMS or "evals" in stem) and path.parent != folder:
            is_beside_cases = path.parent == self.file.parent and self.file.parent.name.lower().startswith("eval")
            if (is_beside_cases or path.parent == folder / "evals") and not self.file.is_relative_to(path):
                return True
        is_of_cases = path in self.reading.sources or path in self.reading.hidden
        return is_private(path) or is_of_cases or (name == "skill.md" and path == manifest_of(folder))


def _inside(path: str, entry: InputEntry) -> PurePosixPath:
    """Where an input goes in the working folder. A path that leads up, to a shared fixture, loses those steps."""
    parts = PurePosixPath(path.replace("\\", "/")).parts
    kept = parts[next((index for index, part in enumerate(parts) if part != ".."), len(parts)) :]
    if kept[:1] in (("/",), ("//",)) or ".." in kept or "\0" in path or not (kept or entry.place):
        raise InputError(f"files: {path!r} must be a path inside the skill's folder or its repository")
    return PurePosixPath(*kept)


def _in_other_form(path: Path) -> Path | None:
    """macOS treats the composed and decomposed forms of a name as one, so a dataset made there may have either."""
    if str(path).isascii():
        return None
    if os.path.lexists(path):
        return path
    parent = _in_other_form(path.parent) or path.parent
    wanted = unicodedata.normalize("NFC", os.fsencode(path.name).decode(errors="replace"))
    names = os.listdir(parent) if os.path.isdir(parent) else []  # noqa: PTH112, PTH208 (they raise on no long name)
    matches = (
        name for name in names if unicodedata.normalize("NFC", os.fsencode(name).decode(errors="replace")) == wanted
    )
    return next((parent / name for name in sorted(matches)), None)
