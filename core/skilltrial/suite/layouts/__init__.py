"""One reader for each way of laying out cases. A layout is known by what its files hold."""

import os
from collections.abc import Iterator
from pathlib import Path

from skilltrial.errors import InputError
from skilltrial.suite.case_fields import has_request
from skilltrial.suite.case_shapes import Shape, shape_of
from skilltrial.suite.documents import MAX_BYTES
from skilltrial.suite.files import is_private, read_file
from skilltrial.suite.layouts import (
    dotnet,
    lists,
    pages,
    plugin_eval,
    promptfoo,
    skill_up,
    skillgrade,
    tables,
    tessl,
    waza,
)
from skilltrial.suite.omissions import Omission
from skilltrial.suite.reading import Reading

DOCUMENT_SUFFIXES = (".json", ".jsonl", ".yaml", ".yml")
SUFFIXES = (*DOCUMENT_SUFFIXES, *tables.SUFFIXES)
# A file with such a name is the case of the folder that it lies in.
CASE_STEMS = frozenset({"eval", "evals", "case", "scenario", "test", "task", "eval_metadata"})
WORKSPACE_CASE = "eval_metadata.json"  # skill-creator writes each case of an iteration to such a file.
# These hold what cases use or what runs have left, and never cases.
OTHER_FOLDERS = frozenset(
    {
        "files",
        "fixtures",
        "inputs",
        "results",
        "runs",
        "outputs",
        "reports",
        "mocks",
        "harbor",
        "environment",
        "targets",
    }
    | {"node_modules", "schemas", "baselines", "workspace", "workspaces"}
)
MAX_FOLDERS, MAX_FOLDER_DEPTH = 20_000, 4


def read_layout(path: Path, reading: Reading) -> None:
    if path.is_dir():
        _read_folder(path, reading)
    elif path.suffix.lower() in tables.SUFFIXES:
        rows = tables.read_rows(path, reading)
        (promptfoo.read_table if promptfoo.is_table(rows) else tables.read)(rows, path, reading)
    else:
        document = reading.document(path)
        tools = (waza, skillgrade, dotnet, promptfoo, skill_up)
        tool = next((tool for tool in tools if tool.is_spec(document, path)), lists)
        tool.read(document, path, reading)


def is_case_folder(folder: Path, names: list[str]) -> bool:
    return plugin_eval.is_case(folder, names) or tessl.is_case(names) or pages.is_case(names)


def walk(top: Path, depth: int = MAX_FOLDER_DEPTH) -> Iterator[tuple[Path, list[str], list[str]]]:
    """Each folder that may hold cases, with its files and subfolders. Clearing the latter ends the descent there."""
    for count, (parent, children, names) in enumerate(os.walk(top)):
        folder = Path(parent)
        is_last = len(folder.parts) - len(top.parts) >= depth or count >= MAX_FOLDERS
        children[:] = [] if is_last else sorted(name for name in children if _may_hold_cases(folder / name))
        yield folder, sorted(names), children


def _may_hold_cases(folder: Path) -> bool:
    name = folder.name.lower()
    return not (
        name in OTHER_FOLDERS or name.startswith("iteration-") or name.endswith("-workspace") or is_private(folder)
    )


def _read_folder(top: Path, reading: Reading) -> None:
    """Each case is a folder, or a file of its own."""
    for folder, names, children in walk(top):
        name = folder.name if folder == top else folder.relative_to(top).as_posix()
        if is_case_folder(folder, names):
            children.clear()
            _read_case_folder(folder, names, name, reading)
            continue
        for path in (folder / name for name in names if name.lower().endswith(DOCUMENT_SUFFIXES)):
            is_of_folder = path.stem.lower() in CASE_STEMS
            if _read_case_file(path, name if is_of_folder else path.stem, reading) and is_of_folder and folder != top:
                children.clear()
    if (top / "mocks").is_dir():
        reading.notes.append("the MCP tools of mocks/ have no equivalent, so no arm has them")


def _read_case_folder(folder: Path, names: list[str], name: str, reading: Reading) -> None:
    if tessl.is_case(names):
        tessl.read(folder, name, reading)
    elif plugin_eval.is_case(folder, names):
        plugin_eval.read(folder, name, reading)
    else:
        pages.read(folder, names, name, reading)


def _read_case_file(path: Path, name: str, reading: Reading) -> bool:
    try:
        if shape_of(path.name, read_file(path, MAX_BYTES).data) is None:
            return False
        document = reading.document(path)
    except InputError as error:
        if path in reading.sources and shape_of(path.name, read_file(path, MAX_BYTES).data) is Shape.CASES:
            reading.left_out.append(Omission.of("case", error, path, "", name))
        return False
    if not has_request(document):
        reading.sources.pop(path, None)
        return False
    lists.read_one(document, path, name, reading)
    return True
