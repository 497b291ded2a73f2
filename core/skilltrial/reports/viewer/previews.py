"""What the page shows of a file that an agent made. Documents and pictures are opened only by the converter."""

import csv
import io
import itertools
from collections.abc import Callable
from pathlib import PurePosixPath

from skilltrial.checks.redaction import redacted
from skilltrial.checks.secret_rules import secrets_in
from skilltrial.documents.content import MAX_PREVIEW_COLUMNS, MAX_PREVIEW_ROWS, Content
from skilltrial.documents.conversion import Converter
from skilltrial.documents.formats import format_of, is_plain_text
from skilltrial.documents.text import read_other_encoding
from skilltrial.model.records import OutputFile
from skilltrial.reports.trial_detail import TrialDetail, bytes_of
from skilltrial.reports.viewer import names
from skilltrial.reports.viewer.model import Block, Preview

MAX_CHARACTERS = 500_000
KINDS = {".md": "markdown", ".markdown": "markdown", ".html": "html", ".htm": "html", ".svg": "svg"}
DELIMITERS = {".csv": ",", ".tsv": "\t"}
ARCHIVE_FORMATS = ("zip", "tar")  # Only the names of their members are read.


def with_file_documents(detail: TrialDetail, name: str, exists: Callable[[str], bool] = lambda _: True) -> TrialDetail:
    """The trial of this name, whose files lead to their previews and downloads."""
    files = []
    for position, file in enumerate(detail.files):
        preview, download = (
            each if file.is_kept and exists(each) else None for each in names.file_documents(name, position)
        )
        files.append(file.with_changes(preview=preview, download=download))
    return detail.model_copy(update={"files": files})


def converter_of(file: OutputFile) -> str | None:
    """The kind of converter that its preview needs, if any."""
    if file.text is not None and is_plain_text(file.text):
        return None
    return format_of(data, _suffix(file)) if (data := bytes_of(file)) else None


async def may_hold_a_secret(converter: Converter, file: OutputFile) -> bool:
    """Only a text can lose its secrets, so any other file is searched before it is passed on."""
    kind = converter_of(file)
    if file.text is not None and not kind:
        return False
    if kind in ARCHIVE_FORMATS or any(secret.is_certain for secret in secrets_in(bytes_of(file) or b"")):
        return True
    content = await converter.read(file)
    return any(secrets_in("\n".join([*content.words, *content.outline]).encode(errors="replace")))


async def preview_of(converter: Converter, file: OutputFile) -> Preview:
    empty = Preview(path=file.path, size=file.size, kind="none")
    if (data := bytes_of(file)) is None:
        return empty.with_changes(note="It was too large to be kept.")
    if kind := converter_of(file):
        return _of_content(empty, await converter.preview(kind, data))
    if file.text is not None:
        return _of_text(empty, file.text, _suffix(file))
    if text := read_other_encoding(data, _suffix(file)).text:
        return redacted(_of_text(empty, text, _suffix(file)))
    return empty.with_changes(note="There is no preview of this kind of file.")


def _suffix(file: OutputFile) -> str:
    return PurePosixPath(file.path).suffix.lower()


def _of_text(empty: Preview, text: str, suffix: str) -> Preview:
    if suffix in DELIMITERS and (table := _of_table(empty, text, DELIMITERS[suffix])):
        return table
    if len(text) > MAX_CHARACTERS:  # A part of a picture or of a page would mislead.
        note = f"These are its first {MAX_CHARACTERS:,} characters. The download is whole."
        return empty.with_changes(kind="text", text=text[:MAX_CHARACTERS], note=note)
    return empty.with_changes(kind=KINDS.get(suffix, "text"), text=text)


def _of_table(empty: Preview, text: str, delimiter: str) -> Preview | None:
    """None if it cannot be read as a table."""
    reader = csv.reader(io.StringIO(text.removeprefix("\ufeff"), newline=""), delimiter=delimiter)
    try:
        rows = list(itertools.islice(reader, MAX_PREVIEW_ROWS + 1))
    except csv.Error:
        return None
    shown = [row[:MAX_PREVIEW_COLUMNS] for row in rows[:MAX_PREVIEW_ROWS]]
    note = f"These are its first {MAX_PREVIEW_ROWS} rows and {MAX_PREVIEW_COLUMNS} columns." if shown != rows else None
    return empty.with_changes(kind="blocks", blocks=[Block(kind="table", rows=shown, is_grid=True)], note=note)


def _of_content(empty: Preview, content: Content) -> Preview:
    """Pictures are put in after the search for secrets, which could take a part of their encoding for one."""
    blocks = [Block.model_validate(block | {"source": None}) for block in content.blocks]
    notes = {
        "It is damaged: {}.": content.damage,
        "It could not be read whole: {}.": content.unread,
        "The preview leaves out {}.": content.unshown,
    }
    note = " ".join(sentence.format(words) for sentence, words in notes.items() if words)
    preview = redacted(empty.with_changes(kind="blocks" if blocks else "none", blocks=blocks, note=note or None))
    pictures = zip(preview.blocks, content.blocks, strict=True)
    return preview.with_changes(blocks=[block.with_changes(source=own.get("source")) for block, own in pictures])
