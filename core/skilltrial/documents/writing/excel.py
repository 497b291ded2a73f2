"""A workbook from CSV. A line such as `# Sheet: Sales` begins a sheet."""

import csv
import datetime
import io
import re

import openpyxl

SHEET = re.compile(r"^# ?Sheet: *(.+?) *\r?$", re.MULTILINE | re.IGNORECASE)
NUMBER = re.compile(r"-?(?:0|[1-9][0-9]{0,14})(\.[0-9]+)?")  # A code with leading zeros, or a long one, stays text.
DATE = re.compile(r"[0-9]{4}-[0-9]{2}-[0-9]{2}")
# An author will open the file, and a skill may have steered the model. So a formula can only compute from its cells.
FORMULA = re.compile(r"=[\w $:,.+*/^%<>=()!'\"&-]+")
FUNCTION = re.compile(r"([\w.]+) *\(")
FUNCTIONS = "SUM AVERAGE MIN MAX COUNT COUNTA COUNTIF SUMIF SUMPRODUCT IF IFERROR AND OR ROUND ABS VLOOKUP INDEX MATCH"
MAX_SHEET_NAME = 31


def write(source: str) -> bytes:
    before, *named = SHEET.split(source)
    sheets = [*([("Sheet1", before)] if before.strip() else []), *zip(named[::2], named[1::2], strict=True)]
    if not sheets:
        raise ValueError("it is empty")
    workbook = openpyxl.Workbook()
    workbook.remove(workbook.worksheets[0])
    for name, text in sheets:
        sheet = workbook.create_sheet(name[:MAX_SHEET_NAME])
        try:
            rows = list(csv.reader(io.StringIO(text.strip("\r\n"), newline="")))
        except csv.Error as error:
            raise ValueError(f"its CSV is broken: {error}") from error
        for row, texts in enumerate(rows, 1):
            for column, written in enumerate(texts, 1):
                cell = sheet.cell(row, column, _value_of(written))
                if written.startswith("=") and not _only_computes(written):
                    cell.data_type = "s"
    workbook.save(saved := io.BytesIO())
    return saved.getvalue()


def _value_of(text: str) -> str | float | datetime.date | None:
    if number := NUMBER.fullmatch(text):
        return float(text) if number[1] else int(text)
    try:
        return datetime.date.fromisoformat(text) if DATE.fullmatch(text) else text or None
    except ValueError:
        return text


def _only_computes(formula: str) -> bool:
    is_local = FORMULA.fullmatch(formula) and "//" not in formula
    return bool(is_local) and set(FUNCTION.findall(formula.upper())).issubset(FUNCTIONS.split())
