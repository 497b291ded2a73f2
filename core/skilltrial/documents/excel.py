"""Excel workbooks: values, formulas, formatting, rules and charts."""

import datetime
import io
import itertools
import re
from typing import Any

import openpyxl

from skilltrial.documents.content import MAX_PREVIEW_COLUMNS, MAX_PREVIEW_ROWS, Content, annotated
from skilltrial.documents.office import add_chart, checked_package, opened_package, parts

FIXED_POINT = re.compile(r'"?(?P<currency>[$€£¥]?)"?(?P<grouped>#,##)?0(?:\.(?P<decimals>0+))?(?P<percent>%?)(?:_.)?')


def read(data: bytes, content: Content) -> None:
    with opened_package(data, content) as package:
        workbook = openpyxl.load_workbook(io.BytesIO(data))
        results = _stored_results(data, workbook)
        if results is None:
            content.has_uncomputed_formulas = True
            content.note("[The formulas have no stored results. Excel computes them when it opens the file.]")
        for sheet in workbook.worksheets:
            content.add(sheet.title, annotated(f"[sheet] {sheet.title}", _sheet_notes(sheet)))
            _add_cells(content, sheet, results or {})
        for name, defined in workbook.defined_names.items():
            content.add(name, f"[name] {name} = {defined.attr_text}")
        for chart in parts(package, "xl/charts/chart"):
            add_chart(content, chart)


def preview(data: bytes, content: Content) -> None:
    """A cell shows its value as its format displays it, or its formula if that was never computed."""
    with checked_package(data, content):
        workbook = openpyxl.load_workbook(io.BytesIO(data))
        results, unshown = _stored_results(data, workbook), ["formatting and charts"]
        if results is None:
            unshown.append("the results of formulas, which the file does not store")
        for sheet in workbook.worksheets:
            cells = _cells(sheet)
            shown = [cell for cell in cells if cell.row <= MAX_PREVIEW_ROWS and cell.column <= MAX_PREVIEW_COLUMNS]
            if len(shown) < len(cells):
                unshown.append(
                    f"what {sheet.title} has beyond {MAX_PREVIEW_ROWS} rows and {MAX_PREVIEW_COLUMNS} columns"
                )
            content.show("section", sheet.title)
            content.show_table(_grid(shown, results or {}), is_grid=True)
        content.unshown = "; ".join(unshown)


def _grid(cells: list[Any], results: dict[Any, object]) -> list[list[str]]:
    width, height = (max((getattr(cell, side) for cell in cells), default=0) for side in ("column", "row"))
    rows = [[""] * width for _ in range(height)]
    for cell in cells:
        rows[cell.row - 1][cell.column - 1] = "".join(_forms(cell, results)[-1:])
    return rows


def _cells(sheet: Any) -> list[Any]:
    """Those that exist, row by row. The public iterators would create every cell up to the farthest one."""
    return [cell for _, cell in sorted(sheet._cells.items()) if cell.value is not None or cell.comment]


def _stored_results(data: bytes, workbook: Any) -> dict[Any, object] | None:
    """Each formula's result, or None if they were never computed. Libraries store nothing for them, or 0."""
    formulas = [cell for sheet in workbook.worksheets for cell in _cells(sheet) if cell.data_type == "f"]
    if not formulas:
        return {}
    computed = openpyxl.load_workbook(io.BytesIO(data), data_only=True)
    results = {cell: computed[cell.parent.title][cell.coordinate].value for cell in formulas}
    return results if any(results.values()) else None


def _add_cells(content: Content, sheet: Any, results: dict[Any, object]) -> None:
    styles: dict[int, str] = {}
    for _, row in itertools.groupby(_cells(sheet), key=lambda cell: cell.row):
        words, described = [], []
        for cell in row:
            if cell.style_id not in styles:
                styles[cell.style_id] = _style(cell)
            forms = _forms(cell, results)
            comment = cell.comment and f"comment: {cell.comment.text}"
            link = cell.hyperlink and f"link to {cell.hyperlink.target or cell.hyperlink.location}"
            words += [*forms, *([cell.comment.text] if cell.comment else [])]
            described.append(
                annotated(f"{cell.coordinate}: {' → '.join(forms)}", [styles[cell.style_id], comment, link])
            )
        content.add("\t".join(words), " | ".join(described))


def _forms(cell: Any, results: dict[Any, object]) -> list[str]:
    """The cell's formula, its value, and the value as its number format displays it."""
    forms, value = [], cell.value
    if cell.data_type == "f":
        forms, value = [str(getattr(value, "text", value))], results.get(cell)
    if isinstance(value, datetime.datetime) and value.time() == datetime.time():
        value = value.date()
    if value is not None:
        forms.append(str(value))
    if isinstance(value, int | float) and (shape := FIXED_POINT.fullmatch(cell.number_format.partition(";")[0])):
        digits = f"{',' if shape['grouped'] else ''}.{len(shape['decimals'] or '')}f"
        forms.append(f"{shape['currency']}{value * (100 if shape['percent'] else 1):{digits}}{shape['percent']}")
    return list(dict.fromkeys(forms))


def _style(cell: Any) -> str:
    if not cell.has_style:
        return ""
    font, fill, alignment = cell.font, cell.fill, cell.alignment
    sides = (cell.border.left, cell.border.right, cell.border.top, cell.border.bottom)
    notes = [
        font.name not in (None, "Calibri") and font.name,
        font.sz not in (None, 11) and f"{font.sz:g}pt",
        font.b and "bold",
        font.i and "italic",
        font.u and "underlined",
        font.color and _colour(font.color) != "theme 1" and f"colour {_colour(font.color)}",
        getattr(fill, "patternType", None) and f"fill {_colour(fill.fgColor)}",
        any(side and side.style for side in sides) and "border",
        alignment.horizontal,
        alignment.wrap_text and "wrapped",
        cell.number_format != "General" and f"format {cell.number_format}",
    ]
    return ", ".join(note for note in notes if note)


def _colour(colour: Any) -> str:
    return str(colour.rgb)[-6:] if colour.type == "rgb" else f"{colour.type} {colour.value}"


def _sheet_notes(sheet: Any) -> list[object]:
    widths = " ".join(f"{name}={column.width:g}" for name, column in sheet.column_dimensions.items())
    return [
        sheet.sheet_state != "visible" and sheet.sheet_state,
        sheet.protection.sheet and "protected",
        sheet.freeze_panes and f"frozen at {sheet.freeze_panes}",
        sheet.auto_filter.ref and f"filter on {sheet.auto_filter.ref}",
        sheet.merged_cells.ranges and f"merged {sheet.merged_cells}",
        widths and f"widths {widths}",
        *(f"table {name} on {cells}" for name, cells in sheet.tables.items()),
        *(f"validation {rule.type} {rule.formula1} on {rule.sqref}" for rule in sheet.data_validations.dataValidation),
        *(
            f"conditional format {rule.type} {rule.operator or ''} {list(rule.formula)} on {cells.sqref}"
            for cells in sheet.conditional_formatting
            for rule in cells.rules
        ),
    ]
