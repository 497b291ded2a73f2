"""A PDF with real text from Markdown. A rule breaks the page."""

import ctypes
import io
import itertools
import textwrap
from collections import Counter
from typing import Any

import pypdfium2
import pypdfium2.raw as pdfium

from skilltrial.documents.writing.blocks import Block, blocks_of

WIDTH, HEIGHT, MARGIN = 595, 842, 56  # This is A4, in points.
TEXT_SIZE, HEADING_SIZES = 10, {1: 18, 2: 14}
CHARACTER_WIDTH, LINE_HEIGHT = 0.56, 1.4  # Both are shares of a font's size.
INDENT, PADDING = 16, 4
DEEPEST_LEVEL = 4


def write(source: str) -> bytes:
    try:
        source.encode("cp1252")
    except UnicodeEncodeError as error:
        raise ValueError(f"a PDF's standard fonts have no {source[error.start]!r}") from error
    with pypdfium2.PdfDocument.new() as document:
        pages, numbers = _Pages(document), Counter[int]()
        for block in blocks_of(source):
            is_item = block.kind in ("bullet", "number")
            numbers = Counter({level: n for level, n in numbers.items() if is_item and level <= block.level})
            numbers[block.level] += block.kind == "number"
            pages.add(block, numbers[block.level])
        pages.end_page()
        document.save(written := io.BytesIO())
    return written.getvalue()


class _Pages:
    def __init__(self, document: Any) -> None:
        self._document = document
        self._page: Any = None
        self._top = 0.0

    def add(self, block: Block, number: int) -> None:
        if block.kind == "break":
            self.end_page()
        elif block.kind == "table":
            for position, row in enumerate(block.rows):
                self._row(row, is_bold=position == 0, has_borders=True)
        elif block.kind == "heading":
            self._row([block.text], size=HEADING_SIZES.get(block.level, TEXT_SIZE + 2), is_bold=True)
        else:
            mark = {"bullet": "\u2022 ", "number": f"{number}. "}.get(block.kind, "")
            indent = INDENT * min(block.level, DEEPEST_LEVEL) if mark else 0
            self._row([mark + block.text], left=MARGIN + indent)
        self._top -= TEXT_SIZE / 2

    def end_page(self) -> None:
        if self._page is not None:
            self._page.gen_content()
            self._page = None

    def _row(
        self,
        texts: list[str],
        left: int = MARGIN,
        size: int = TEXT_SIZE,
        *,
        is_bold: bool = False,
        has_borders: bool = False,
    ) -> None:
        """The texts stand side by side, in columns of one width."""
        width, height = (WIDTH - MARGIN - left) / len(texts), size * LINE_HEIGHT
        room = max(int((width - 2 * PADDING) / (size * CHARACTER_WIDTH)), 1)
        columns = [[part for line in text.split("\n") for part in textwrap.wrap(line, room)] or [""] for text in texts]
        row_height = height * max(map(len, columns)) + PADDING
        self._make_room(row_height if has_borders else height)
        for column in range(len(texts)) if has_borders else ():
            border = pdfium.FPDFPageObj_CreateNewRect(left + column * width, self._top - row_height, width, row_height)
            pdfium.FPDFPath_SetDrawMode(border, pdfium.FPDF_FILLMODE_NONE, 1)
            pdfium.FPDFPage_InsertObject(self._page, border)
        for lines in itertools.zip_longest(*columns):
            self._make_room(height)
            self._top -= height
            for column, line in enumerate(lines):
                if line:
                    self._write(line, left + column * width + PADDING, size, is_bold)
        self._top -= PADDING

    def _make_room(self, height: float) -> None:
        if self._page is None or self._top - height < MARGIN:
            self.end_page()
            self._page, self._top = self._document.new_page(WIDTH, HEIGHT), HEIGHT - MARGIN

    def _write(self, line: str, left: float, size: int, is_bold: bool) -> None:
        text = pdfium.FPDFPageObj_NewTextObj(self._document, b"Helvetica-Bold" if is_bold else b"Helvetica", size)
        encoded = ctypes.create_string_buffer(f"{line}\0".encode("utf-16-le"))
        pdfium.FPDFText_SetText(text, ctypes.cast(encoded, pdfium.FPDF_WIDESTRING))
        pdfium.FPDFPageObj_Transform(text, 1, 0, 0, 1, left, self._top)
        pdfium.FPDFPage_InsertObject(self._page, text)
