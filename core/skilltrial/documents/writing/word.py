"""A Word document from Markdown. A rule breaks the page."""

import io

import docx

from skilltrial.documents.writing.blocks import blocks_of

LIST_STYLES = {"bullet": "List Bullet", "number": "List Number"}
DEEPEST_LIST_STYLE = 3


def write(source: str) -> bytes:
    document = docx.Document()
    for block in blocks_of(source):
        if block.kind == "heading":
            document.add_heading(block.text, block.level)
        elif block.kind == "break":
            document.add_page_break()
        elif block.kind == "table":
            table = document.add_table(len(block.rows), len(block.rows[0]), "Table Grid")
            for row, texts in zip(table.rows, block.rows, strict=True):
                for cell, text in zip(row.cells, texts, strict=True):
                    cell.text = text
        elif block.kind in LIST_STYLES:
            depth = f" {min(block.level, DEEPEST_LIST_STYLE)}" if block.level > 1 else ""
            document.add_paragraph(block.text, LIST_STYLES[block.kind] + depth)
        else:
            document.add_paragraph(block.text)
    document.save(written := io.BytesIO())
    return written.getvalue()
