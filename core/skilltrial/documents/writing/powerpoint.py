"""A presentation from Markdown. A heading or a rule begins a slide."""

import io
from typing import Any

import pptx
from pptx.util import Inches

from skilltrial.documents.writing.blocks import Block, blocks_of

TITLE_AND_CONTENT, TITLE_ONLY = 1, 5  # These are layouts of the default template.
DEEPEST_LEVEL = 4
ROW_INCHES = 0.4


def write(source: str) -> bytes:
    presentation = pptx.Presentation()
    for title, blocks in _slides(blocks_of(source)):
        texts, tables = ([block for block in blocks if bool(block.rows) == is_table] for is_table in (False, True))
        slide = presentation.slides.add_slide(presentation.slide_layouts[TITLE_AND_CONTENT if texts else TITLE_ONLY])
        slide.shapes.title.text = title
        for number, block in enumerate(texts):
            frame = slide.placeholders[1].text_frame
            paragraph = frame.add_paragraph() if number else frame.paragraphs[0]
            paragraph.text, paragraph.level = block.text, min(block.level - 1, DEEPEST_LEVEL)
        top = 1.8 + 0.6 * len(texts)
        for block in tables:
            _add_table(slide, block.rows, top)
            top += ROW_INCHES * (len(block.rows) + 1)
    presentation.save(written := io.BytesIO())
    return written.getvalue()


def _slides(blocks: list[Block]) -> list[tuple[str, list[Block]]]:
    slides: list[tuple[str, list[Block]]] = [("", [])]
    for block in blocks:
        if block.kind in ("heading", "break"):
            slides.append((block.text, []))
        else:
            slides[-1][1].append(block)
    return [(title, own) for title, own in slides if title or own]


def _add_table(slide: Any, rows: list[list[str]], top: float) -> None:
    place = map(Inches, (0.5, top, 9, ROW_INCHES * len(rows)))
    table = slide.shapes.add_table(len(rows), len(rows[0]), *place).table
    for row, texts in enumerate(rows):
        for column, text in enumerate(texts):
            table.cell(row, column).text = text
