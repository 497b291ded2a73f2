"""Recognises what skilltrial itself has written, so that it never becomes part of a skill or of a case.

A report in a skill's folder would change the skill's digest, and hand one arm the answers. Users choose the names of
outputs, and a cluster gets its files from git or an upload, so outputs are recognised by their content.
"""

import codecs
import contextlib
import os
import re
import stat
from pathlib import Path

from skilltrial.suite.output_signatures import ANY_SIGNATURE, COMMON_LINES, SAVED_CATALOG, SIGNATURES

START_BYTES = 2**16
# A document or a program may quote an output, and is still its author's. Its first bytes are enough to tell.
AUTHORED_START_BYTES = 2**12
AUTHORED_SUFFIXES = frozenset(
    {".md", ".markdown", ".mdx", ".rst", ".adoc", ".html", ".yaml", ".yml", ".toml"}
    | {".py", ".sh", ".bash", ".ps1", ".bat", ".js", ".mjs", ".ts", ".rb", ".go", ".rs"}
)
TERMINAL_ESCAPE = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")
# A store has such an entry in one of these folders, from its first write on.
STORE_MARKS = {
    "archives": re.compile(r"[0-9a-f]{20}\.tar"),
    "local/imported": re.compile(r"[0-9a-f]{20}\.json"),
    "classes": re.compile("_local"),
}
STORE_FOLDERS = ("archives", "classes", "damaged", "index", "leases", "ledger", "local", "trials")


def is_own_output(path: Path) -> bool:
    """Whether skilltrial wrote this file or folder. It reads no more than the start of a file."""
    try:
        status = path.stat()
        if stat.S_ISDIR(status.st_mode):
            return _is_output_folder(path)
        if not stat.S_ISREG(status.st_mode) or path.name.lower() == "skill.md":
            return False
        return _is_standard_stream(status) or _is_output_file(path)
    except OSError:
        return False  # The caller meets the same error when it reads the file, and reports it.


def is_generated_dataset(path: Path) -> bool:
    return _begins_as("a generated dataset", path)


def _is_standard_stream(status: os.stat_result) -> bool:
    for descriptor in (1, 2):
        try:
            if os.path.samestat(status, os.fstat(descriptor)):
                return True
        except OSError:
            continue  # The stream is closed.
    return False


def _is_output_file(path: Path) -> bool:
    suffix = path.suffix.lower()
    is_authored = suffix in AUTHORED_SUFFIXES
    start = _read_start(path, AUTHORED_START_BYTES if is_authored else START_BYTES)
    if SAVED_CATALOG.match(start):
        return True
    text = _as_text(start)
    common_lines = COMMON_LINES.match(text)
    rest = text[common_lines.end() :] if common_lines else text
    if re.match(ANY_SIGNATURE, f"\n{rest}"):
        return True
    # The remaining signs are weaker, so a file that SKILL.md names is taken to be the skill's own.
    is_log = suffix == ".log" or path.name == "nohup.out"  # `tee` has not filled it yet.
    has_only_common_lines = not rest and bool(text.strip())
    if (is_log or has_only_common_lines) and _manifest_in(path.parent):
        return not _is_named_by_skill(path.name, path)
    return not is_authored and _has_output_after_other_text(text) and not _is_named_by_skill(path.name, path)


def _has_output_after_other_text(text: str) -> bool:
    if text.startswith("#!"):
        return False
    found = re.search(ANY_SIGNATURE, text)
    if found is None:
        return False
    is_in_code_fence = text.count("```", 0, found.start()) % 2 == 1
    return not is_in_code_fence


def is_exported_case(folder: Path) -> bool:
    """It holds what agents made, which may look like a skill or a task."""
    summary = "the summary of an agentskills workspace"
    return folder.name.startswith("eval-") and _begins_as(summary, folder.parent / "benchmark.json")


def _is_output_folder(folder: Path) -> bool:
    if is_exported_case(folder):
        return True
    if folder.name in STORE_FOLDERS and _holds_store(folder.parent):
        return True
    if not _holds_store(folder):
        return False
    # A store may share its folder with a skill's own files. Then only its subfolders are left out, as above.
    is_shared = folder.name.lower() == "evals" or _manifest_in(folder) or _is_named_by_skill(f"{folder.name}/", folder)
    return not is_shared


def _holds_store(folder: Path) -> bool:
    for place, record_name in STORE_MARKS.items():
        with contextlib.suppress(OSError), os.scandir(f"{folder}/{place}") as entries:
            if any(record_name.fullmatch(entry.name) for entry in entries):
                return True
    return False


def _begins_as(kind: str, path: Path) -> bool:
    try:
        return path.is_file() and bool(re.match(SIGNATURES[kind], _as_text(_read_start(path, START_BYTES))))
    except OSError:
        return False


def _is_named_by_skill(name: str, path: Path) -> bool:
    """Whether the SKILL.md nearest above `path` has this name in its text."""
    manifest = next(filter(None, map(_manifest_in, path.absolute().parents)), None)
    return manifest is not None and mentions(_read_start(manifest, 2**20), name)


def mentions(document: bytes, name: str) -> bool:
    """Whether the document has this name of a file, and not just as a part of a longer one."""
    end = b"" if name.endswith("/") else rb"(?![\w-])"
    return bool(re.search(rb"(?<![\w.-])" + re.escape(os.fsencode(name)) + end, document))


def _manifest_in(folder: Path) -> Path | None:
    return next((path for path in folder.glob("*.[mM][dD]") if path.stem.lower() == "skill" and path.is_file()), None)


def _read_start(path: Path, size: int) -> bytes:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        return os.read(descriptor, size)
    finally:
        os.close(descriptor)


def _as_text(data: bytes) -> str:
    """Undo what shells and terminals do to saved output. Windows PowerShell's `>` writes UTF-16."""
    is_utf16 = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    text = data.decode("utf-16" if is_utf16 else "utf-8", "replace").removeprefix("\ufeff")
    if "\0" in text:  # Its `>>` also appends UTF-16 to a file that began in UTF-8.
        text = text.replace("\0", "")
    if "\x1b" in text:
        text = TERMINAL_ESCAPE.sub("", text)
    return re.sub(r"\r+\n?", "\n", text) if "\r" in text else text
