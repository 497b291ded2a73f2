"""Where a skill's datasets are: in the usual places, or wherever a file shows that it holds cases."""

import contextlib
import os
import re
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import Any

from skilltrial.errors import InputError
from skilltrial.suite import layouts
from skilltrial.suite.case_shapes import Shape, shape_of
from skilltrial.suite.documents import MAX_BYTES, read_document
from skilltrial.suite.files import confine, is_private, read_file
from skilltrial.suite.layouts import DOCUMENT_SUFFIXES as SUFFIXES
from skilltrial.suite.own_outputs import is_generated_dataset, is_own_output
from skilltrial.suite.references import PLUGIN_MANIFEST
from skilltrial.suite.skills import Skill, child_named, manifest_of

NOT_DATASETS = frozenset({"config", "behavioral-baseline", "baseline", "blessed", "suppressions"})
EVALS_FOLDER = re.compile(r"[._]?(?:[\w-]+[-_])?(?:evals?|evaluations?|promptfoo)", re.IGNORECASE)
TESTS_FOLDER = re.compile(rf"{EVALS_FOLDER.pattern}|_*tests?_*", re.IGNORECASE)
# Runs leave such files, and they quote the cases.
RESULTS_NAME = re.compile(
    r"result|report|benchmark|grading|summary|baseline|ledger|history|metadata|schema|template|\.example"
    r"|^(?:session|transcript|trace|raw|run|events)$"
)
MAIN_NAME = re.compile(r"evals?|dataset|promptfooconfig")
CASES_NAME = re.compile(r"cases|prompts|scenarios|evals?|tests")
AFTER_SKILL_NAME = re.compile(r"(?:[-_.](?:evals?|tests?|cases|prompts|scenarios|triggers?|promptfoo))*")
# Outside a folder of evals, a file with only an `input` is more likely to test a script.
PLAIN_REQUEST = re.compile(
    rb"(?i)\b(?:user_?)?(?:prompts?|query|queries|question|instruction|tasks?|stimuli)\b|trigger"
)


def find_datasets(folder: Path, root: Path, chosen: Sequence[str | Path]) -> tuple[list[Path], list[Path]]:
    """The datasets that are named or lie in a usual place, and those beside them, which are never merged in unasked."""
    present = {name.lower() for name in _names(folder)}
    places = filter(None, (child_named(folder, name) for name in ("evals", "eval", "benchmark") if name in present))
    found = [
        path
        for place in places
        for path in _entries(place)
        if path.suffix.lower() in SUFFIXES and path.stem.lower() not in NOT_DATASETS
        if not is_own_output(path) or is_generated_dataset(path)
    ]
    if chosen:
        datasets = [_chosen(name, folder, root) for name in dict.fromkeys(chosen)]
    else:
        usual = [
            path for path in found if path.stem.lower() in ("evals", "dataset") and path.parent.name != "benchmark"
        ]
        datasets = (sorted(usual, key=_preference) or _elsewhere(folder, root))[:1]
    found += [folder / "evals.json"] * ("evals.json" in present)
    return datasets, [path for path in found if path not in datasets]


def _preference(path: Path) -> tuple[bool, bool, int]:
    """A sort key that puts evals/evals.json first."""
    return path.parent.name.lower() != "evals", path.stem.lower() != "evals", SUFFIXES.index(path.suffix.lower())


def as_typed(name: str, folder: Path) -> str | Path:
    """Resolve a dataset's name from the current folder, unless the skill has a file or folder of that name."""
    is_own = not Path(name).is_absolute() and any((base / name).exists() for base in (folder, folder / "evals"))
    return name if is_own or not Path(name).exists() else Path(name).resolve()


def _chosen(name: str | Path, folder: Path, root: Path) -> Path:
    if path := next((base / name for base in (folder, folder / "evals", root) if (base / name).exists()), None):
        return path
    raise InputError(f"{folder}: has no dataset {name}, in itself or in evals/")


def _elsewhere(folder: Path, root: Path) -> list[Path]:
    """The datasets beside SKILL.md, or in an evals folder that several skills share."""
    stems = (f"{folder.name}-evals", f"{folder.name}/evals", folder.name)
    shared = (above / "evals" for above in _above(folder, root))
    candidates = [
        place / f"{stem}{suffix}" for place in shared if place.is_dir() for stem in stems for suffix in SUFFIXES
    ]
    return [path for path in (folder / "evals.json", *candidates) if path.is_file()]


def likely_datasets(skill: Skill, folder: Path, root: Path, depth: int, known: Collection[Path] = ()) -> list[Path]:
    """What looks like this skill's cases, the likeliest first. Folders above it are searched to this depth."""
    own = [
        path
        for place in _folders(folder, EVALS_FOLDER) + _declared(folder, root)
        for path in _datasets_in(place, root, known)
    ]
    tests = (folder / name for name in skill.evaluator_files)
    own += [path for path in tests if is_plain_dataset(path, root)]
    own += [path for path in _entries(folder) if path.stem in ("eval", "promptfooconfig")]
    if skill.evaluator_files:  # A folder of tests may hold folders that are cases.
        own += [place for place in _folders(folder, TESTS_FOLDER) if place in _datasets_in(place, root)]
    named = sorted(_named_after(skill, folder, root, depth), key=lambda path: -len({*path.parts} & {*folder.parts}))
    if depth and folder != root:  # Anthropic's skill-creator works in a folder beside the skill.
        named += _datasets_in(folder.with_name(f"{folder.name}-workspace") / "evals", root)
    return list(dict.fromkeys(sorted([*own, *named], key=lambda path: _likelihood(path, folder))))


def shared_datasets(folder: Path, root: Path) -> Iterator[tuple[Path, list[Path]]]:
    """Each folder above the skill that has cases of its own, with those. It stops at a folder that is a skill."""
    for above in _above(folder, root):
        if manifest_of(above):
            return
        places = [inner for tests in _folders(above, TESTS_FOLDER) for inner in _folders(tests, EVALS_FOLDER)]
        places += _folders(above, EVALS_FOLDER) + _declared(above, root)
        paths = [path for place in places if not folder.is_relative_to(place) for path in _datasets_in(place, root)]
        files = (path for place in (above, above / "tests") for path in _entries(place))
        paths += [path for path in files if MAIN_NAME.fullmatch(path.stem) and _is_dataset(path, root)]
        if paths:
            yield above, sorted(dict.fromkeys(paths), key=lambda path: _likelihood(path, above))


def is_only_skill(folder: Path, top: Path) -> bool:
    """Skills in hidden folders or among tests are a repository's tools and fixtures, and not what its cases test."""
    if EVALS_FOLDER.fullmatch(top.name) or any(map(_is_aside, folder.parent.relative_to(top).parts)):
        return False
    for parent, children, files in os.walk(top):
        if "skill.md" in map(str.lower, files) and Path(parent).name != folder.name:
            return False
        children[:] = [name for name in children if not _is_aside(name)]
    return True


def _is_aside(folder_name: str) -> bool:
    return folder_name.startswith((".", "node_modules")) or bool(TESTS_FOLDER.fullmatch(folder_name))


def contents_of(path: Path, root: Path) -> bytes:
    try:
        return read_file(confine(path, root), MAX_BYTES).data
    except InputError:
        return b""


def looks_like_cases(path: Path, root: Path) -> bool:
    if path.is_dir() or MAIN_NAME.fullmatch(path.stem.lower()) or "trigger" in path.stem.lower():
        return True
    # Tessl keeps its notes on a skill in instructions.json, and a workflow that runs evals is not one.
    is_other = path.name == "instructions.json" or ".github" in path.parts[-3:]
    if is_other or RESULTS_NAME.fullmatch(path.stem.partition("_")[0]):
        return False
    return shape_of(path.name, contents_of(path, root)) is not None


def is_one_of_equals(path: Path, likely: list[Path], folder: Path) -> bool:
    """Files such as h100.json and hosted.json are alternatives, between which only the user can choose."""
    beside = (other for other in likely if other.parent == path.parent and other.is_file())
    telling = re.compile(f"{CASES_NAME.pattern}|{MAIN_NAME.pattern}|trigger|{re.escape(folder.name)}", re.IGNORECASE)
    equals = [other for other in beside if not telling.search(other.stem)]
    return path in equals and len(equals) > 1


def _likelihood(path: Path, folder: Path) -> tuple[bool, bool, bool, int, bool]:
    """A sort key. Cases that only test the trigger come last, as they cannot show a lift."""
    stem, is_own = path.stem.lower(), path.is_relative_to(folder)
    is_main = path.is_dir() or bool(MAIN_NAME.fullmatch(stem)) or stem.startswith(folder.name.lower())
    is_in_evals = not is_own or bool(EVALS_FOLDER.fullmatch(path.relative_to(folder).parts[0]))
    return "trigger" in stem, not is_in_evals, not is_main, len(path.parts) * is_own, not CASES_NAME.search(stem)


def _datasets_in(place: Path, root: Path, known: Collection[Path] = ()) -> list[Path]:
    """The folder itself is one if its cases are folders."""
    files = []
    for folder, names, _ in layouts.walk(place):
        if layouts.is_case_folder(folder, names):
            return [place, *(path for path in _entries(place) if _is_dataset(path, root))]
        if len(folder.parts) - len(place.parts) <= 2:
            files += [folder / name for name in names if name.lower().endswith(layouts.SUFFIXES)]
    return [path for path in files if path not in known and _is_dataset(path, root)]


def is_plain_dataset(path: Path, root: Path) -> bool:
    """Whether it holds cases although it lies in no folder that is known to be for them."""
    return _is_dataset(path, root, needs_plain_request=True)


def _is_dataset(path: Path, root: Path, needs_plain_request: bool = False) -> bool:
    stem = path.stem.lower()
    is_result = RESULTS_NAME.search(stem) and not stem.endswith(("cases", "prompts", "evals"))
    if path.suffix.lower() not in layouts.SUFFIXES or stem in NOT_DATASETS or is_result:
        return False
    if is_own_output(path) or (needs_plain_request and not layouts.OTHER_FOLDERS.isdisjoint(path.parts[-3:-1])):
        return False
    if needs_plain_request:
        data = contents_of(path, root)
        is_telling = shape_of(path.name, data) is Shape.CASES or re.search("prompts|queries|trigger|eval", stem)
        if not (is_telling and PLAIN_REQUEST.search(data)):
            return False
    return looks_like_cases(path, root) or (path.suffix.lower() not in SUFFIXES and bool(CASES_NAME.search(stem)))


def _named_after(skill: Skill, folder: Path, root: Path, depth: int) -> Iterator[Path]:
    """Files and folders with the skill's name, in the folders of tests above it."""
    names = tuple({skill.name.lower(), folder.name.lower()})
    for tests in (tests for above in _above(folder, root) for tests in _tests_in(above, depth)):
        for parent, files, children in () if folder.is_relative_to(tests) else layouts.walk(tests, depth):
            for path in (parent / name for name in children if _is_named_after(name, names)):
                datasets = _datasets_in(path, root)
                may_be_code = depth and EVALS_FOLDER.fullmatch(tests.name)  # Reading it then says so.
                yield from [path] if may_be_code and not datasets else datasets
            named = (parent / name for name in files if _is_named_after(name.rpartition(".")[0], names))
            data_files = (path for path in named if path.suffix.lower() in layouts.SUFFIXES)
            yield from (path for path in data_files if shape_of(path.name, contents_of(path, root)))


def _is_named_after(stem: str, names: tuple[str, ...]) -> bool:
    stem = stem.lower()
    return any(stem.startswith(name) and AFTER_SKILL_NAME.fullmatch(stem.removeprefix(name)) for name in names)


def _tests_in(parent: Path, depth: int) -> list[Path]:
    """Listing a catalog for each of its skills is slow, so a shallow search only tries the usual names."""
    if depth:
        return _folders(parent, TESTS_FOLDER)
    return [parent / name for name in ("evals", "evaluations", "tests") if os.path.isdir(f"{parent}/{name}")]  # noqa: PTH112


def plugin_manifests(folder: Path, root: Path) -> list[Path]:
    return [above / PLUGIN_MANIFEST for above in _above(folder, root) if _declared(above, root)]


def _declared(folder: Path, root: Path) -> list[Path]:
    """A plugin's manifest may name another folder for the cases of `claude plugin eval`."""
    manifest = folder / PLUGIN_MANIFEST
    with contextlib.suppress(InputError, LookupError, TypeError, ValueError):
        document: Any = read_document(confine(manifest, root)) if manifest.is_file() else {}
        return [confine(folder / document["experimental"]["evals"], folder)]
    return []


def _above(folder: Path, root: Path) -> list[Path]:
    return list(folder.parents[: len(folder.parts) - len(root.parts)]) if folder.is_relative_to(root) else []


def _names(folder: Path) -> list[str]:
    try:
        return os.listdir(folder)  # noqa: PTH208 (speed)
    except OSError:
        return []


def _entries(folder: Path) -> list[Path]:
    return [folder / name for name in sorted(_names(folder)) if name.lower().endswith(layouts.SUFFIXES)]


def _folders(parent: Path, name: re.Pattern[str]) -> list[Path]:
    """A skill may be called `run-evals`, and is then no folder of cases."""
    found = (parent / entry for entry in sorted(filter(name.fullmatch, _names(parent))))
    folders = (path for path in found if path.is_dir() and not path.is_symlink())
    return [path for path in folders if not (is_private(path) or manifest_of(path))]
