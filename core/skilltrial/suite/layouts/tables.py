"""A table of prompts, as a spreadsheet saves it: a case for each row, with the fields of any other case as columns."""

import csv
import io
import itertools
import re
from collections.abc import Iterator
from pathlib import Path

from skilltrial.errors import InputError
from skilltrial.suite.case_fields import FILE_KEYS, PLAIN_REQUEST_KEYS, REFERENCE_KEYS
from skilltrial.suite.fields import FaultyObject, plain_key
from skilltrial.suite.reading import MAX_CASES, Entry, Reading

SUFFIXES = (".csv", ".tsv")
DELIMITERS = ",;\t|"
MAX_ROWS_ABOVE_HEADER = 20
CLOSING_FENCE = re.compile(r"^```\s*+\Z", re.MULTILINE)  # A table that was pasted from a chat may end so.
# A cell of any other column holds one item on each of its lines.
TEXT_COLUMNS = PLAIN_REQUEST_KEYS | set(map(plain_key, REFERENCE_KEYS))
# Words and paths, unlike sentences, are also listed with these between them.
WORD_COLUMNS = re.compile(rf"{'|'.join(map(plain_key, FILE_KEYS))}|\w*(?:contains?|keywords|skills)")
BETWEEN_WORDS = re.compile(r"[;；|\n]")  # noqa: RUF001

Row = tuple[dict[str, str], str]  # It has its cells by column, and its place.


def read_rows(path: Path, reading: Reading) -> list[Row]:
    text = CLOSING_FENCE.sub("", reading.text(path))
    for delimiter in DELIMITERS:
        records = _records(text, delimiter)
        for cells, _ in itertools.islice(records, MAX_ROWS_ABOVE_HEADER):
            if isinstance(cells, list) and any(map(_marks_header, cells)):
                header = [cell.strip() for cell in cells]
                if len(set(filter(None, header))) < len(list(filter(None, header))):
                    raise InputError("two of its columns have the same name")
                filled = (record for record in records if isinstance(record[0], str) or "".join(record[0]).strip())
                return [
                    (_row(header, cells), f"line {line}") for cells, line in itertools.islice(filled, MAX_CASES + 1)
                ]
    raise InputError(f"no column is a request, such as `prompt`, in its first {MAX_ROWS_ABOVE_HEADER} rows")


def read(rows: list[Row], path: Path, reading: Reading) -> None:
    for cells, where in rows:
        fields = (
            cells if isinstance(cells, FaultyObject) else {name: _value(name, cell) for name, cell in cells.items()}
        )
        reading.entries.append(Entry(fields, path, where))


def _marks_header(cell: str) -> bool:
    return len(cell) < 100 and (plain_key(cell) in PLAIN_REQUEST_KEYS or cell.strip().lower().startswith("__expected"))


def _records(text: str, delimiter: str) -> Iterator[tuple[list[str] | str, int]]:
    """The cells of each record or its fault, with the line on which it starts."""
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True, strict=True)
    while True:
        line = reader.line_num + 1
        try:
            yield next(reader), line
        except StopIteration:
            return
        except csv.Error as error:
            yield f"is not valid CSV up to line {reader.line_num}: {error}", line


def _row(header: list[str], cells: list[str] | str) -> dict[str, str]:
    if isinstance(cells, str):
        return FaultyObject({}, cells)
    pairs = list(itertools.zip_longest(header, cells, fillvalue=""))
    row = {name: cell.strip() for name, cell in pairs if name}
    if any(cell.strip() for _, cell in pairs[len(header) :]):
        return FaultyObject(row, "has more cells than there are columns; put text with a separator in quotes")
    return row


def _value(column: str, cell: str) -> str | list[str] | None:
    if WORD_COLUMNS.fullmatch(plain_key(column)):
        return [word.strip() for word in BETWEEN_WORDS.split(cell)]
    if "\n" in cell and plain_key(column) not in TEXT_COLUMNS:
        return cell.split("\n")
    return cell or None
