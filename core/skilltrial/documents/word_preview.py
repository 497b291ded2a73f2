"""A Word document as people read it: headings, paragraphs, lists, tables and pictures, in their order."""

import io
import re
from typing import Any
from zipfile import ZipFile

import docx
from docx.oxml.ns import qn

from skilltrial.documents.content import Content
from skilltrial.documents.office import checked_package, name_of, parts, show_chart
from skilltrial.documents.pictures import show_embedded
from skilltrial.documents.word import SIDE_PARTS, nearest, read_paragraph

# Word stores the English names of its own styles, in whatever language it shows them.
HEADING, LIST = re.compile(r"title|heading (\d)"), re.compile(r"list (?:bullet|number)(?: (\d))?")
LARGE = re.compile(r"3[2-9]|[4-9]\d|\d{3}")  # Sizes are in half points.


def preview(data: bytes, content: Content) -> None:
    with checked_package(data, content) as package:
        content.unshown = "the layout, fonts and colours"
        document = docx.Document(io.BytesIO(data))
        styles = _style_names(package)
        _show_blocks(content, document.element.body, styles, document.part.rels)
        for chart in parts(package, "word/charts/chart"):
            show_chart(content, chart)
        for kind in SIDE_PARTS:
            for part in parts(package, f"word/{kind}"):
                if any(text.text for text in part.iter("{*}t")):
                    content.show("section", kind.title())
                    _show_blocks(content, part, styles, {})


def _style_names(package: ZipFile) -> dict[str, str]:
    """For a document without styles, python-docx would open a file of its own, and the worker can open none."""
    names = (name for part in parts(package, "word/styles.xml") for name in part.iterfind("{*}style/{*}name"))
    return {name.getparent().get(qn("w:styleId")): name.get(qn("w:val"), "").lower() for name in names}


def _show_blocks(content: Content, parent: Any, styles: dict[str, str], relations: Any) -> None:
    for block in parent:
        if name_of(block) == "p":
            kind, level = _role(block, styles)
            content.show(kind, _words(block), level)
        elif name_of(block) == "tbl":
            cells = (nearest(row, "tc") for row in nearest(block, "tr"))
            content.show_table([["\n".join(map(_words, nearest(cell, "p"))) for cell in row] for row in cells])
        else:  # A content control, a comment or a footnote holds further blocks.
            _show_blocks(content, block, styles, relations)
            continue
        for picture in nearest(block, "blip"):
            if (relation := relations.get(picture.get(qn("r:embed")))) and not relation.is_external:
                show_embedded(content, relation.target_ref.rpartition("/")[2], relation.target_part.blob)


def _words(paragraph: Any) -> str:
    return read_paragraph(paragraph, {})[0]


def _role(paragraph: Any, styles: dict[str, str]) -> tuple[str, int | None]:
    """The kind of block that it is, and its level."""
    used = paragraph.find("{*}pPr/{*}pStyle")
    style = "" if used is None else styles.get(used.get(qn("w:val")), "")
    if heading := HEADING.fullmatch(style):
        return "heading", int(heading[1] or 1)
    if (depth := paragraph.find("{*}pPr/{*}numPr/{*}ilvl")) is not None:
        return "item", int(depth.get(qn("w:val"))) + 1
    if listed := LIST.fullmatch(style):
        return "item", int(listed[1] or 1)
    sizes = [run.find("{*}rPr/{*}sz") for run in nearest(paragraph, "r")]
    if sizes and all(size is not None and LARGE.fullmatch(size.get(qn("w:val"), "")) for size in sizes):
        return "heading", 1  # A script often gives a title large letters, and no style.
    return "paragraph", None
