"""Word documents: paragraphs, tables, tracked changes, comments, notes, headers and page set-up."""

import io
from collections.abc import Iterator
from typing import Any

import docx
from docx.oxml.ns import qn

from skilltrial.documents.content import Content, annotated
from skilltrial.documents.office import add_chart, name_of, opened_package, parts, properties, run_formats

SIDE_PARTS = ("header", "footer", "footnotes", "endnotes", "comments")
SPACES = {"tab": "\t", "br": "\n", "cr": "\n", "noBreakHyphen": "-"}


def read(data: bytes, content: Content) -> None:
    with opened_package(data, content) as package:
        document = docx.Document(io.BytesIO(data))
        body = document.element.body
        links = {key: link.target_ref for key, link in document.part.rels.items()}
        _add_blocks(content, body, links)
        for kind in SIDE_PARTS:
            for part in parts(package, f"word/{kind}"):
                if any(True for _ in part.iter("{*}t", "{*}instrText", "{*}fldSimple", "{*}drawing")):
                    content.note(f"[{kind}]")
                    _add_blocks(content, part, {})
        for chart in parts(package, "word/charts/chart"):
            add_chart(content, chart)
        for section in body.iter(qn("w:sectPr")):
            content.note(annotated("[section]", [properties(section)]))
        for styles in parts(package, "word/styles.xml"):
            _add_styles(content, styles, body)
        for numbering in parts(package, "word/numbering.xml"):
            _add_lists(content, numbering, body)
        if "docProps/core.xml" in package.namelist():
            about = document.core_properties
            content.note(annotated("[properties]", [f"title={about.title}", f"author={about.author}"]))


def _add_blocks(content: Content, parent: Any, links: dict[str, str]) -> None:
    for block in parent:
        if name_of(block) == "p":
            words, notes = read_paragraph(block, links)
            content.add(words, annotated(words, notes))
        elif name_of(block) == "tbl":
            _add_table(content, block, links)
        else:  # A content control, a comment or a footnote holds further blocks.
            if name_of(block) == "comment":
                content.note(f"[comment by {block.get(qn('w:author'))}]")
            _add_blocks(content, block, links)


def _add_table(content: Content, table: Any, links: dict[str, str]) -> None:
    content.note(annotated("[table]", [properties(table.find("{*}tblPr"))]))
    for row in nearest(table, "tr"):
        cells, notes = [], [properties(row.find("{*}trPr"))]
        for number, cell in enumerate(nearest(row, "tc"), 1):
            paragraphs = [read_paragraph(paragraph, links) for paragraph in nearest(cell, "p")]
            cells.append(" ".join(words for words, _ in paragraphs))
            own = [f"{name_of(p)}({properties(p)})" for p in cell.iterfind("{*}tcPr/*") if name_of(p) != "tcW"]
            own += [note for _, of_paragraph in paragraphs for note in of_paragraph if note]
            notes += [f"cell {number}: {note}" for note in own]
        content.add("\t".join(cells), annotated(f"| {' | '.join(cells)} |", notes))


def nearest(parent: Any, name: str) -> Iterator[Any]:
    """The descendants with this name that lie within no other. A fallback only repeats its neighbour."""
    for child in parent:
        if name_of(child) == name:
            yield child
        elif name_of(child) != "Fallback":
            yield from nearest(child, name)


def read_paragraph(paragraph: Any, links: dict[str, str]) -> tuple[str, list[str]]:
    """Its words as they stand once tracked changes are accepted, and notes on all else."""
    runs, notes = [], [properties(paragraph.find("{*}pPr"))]
    for run in nearest(paragraph, "r"):
        parent, text = run.getparent(), "".join(map(_text_of, run))
        if name_of(parent) in ("del", "moveFrom"):
            deleted = "".join(piece.text or "" for piece in run.iter("{*}delText", "{*}t"))
            notes.append(f"tracked deletion by {parent.get(qn('w:author'))}: {deleted!r}")
            continue
        if name_of(parent) in ("ins", "moveTo"):
            notes.append(f"tracked insertion by {parent.get(qn('w:author'))}: {text!r}")
        runs.append((text, properties(run.find("{*}rPr"))))
    notes += run_formats(runs)
    notes += [f"field {field.text}" for field in paragraph.iter("{*}instrText")]
    notes += [f"field {field.get(qn('w:instr'))}" for field in paragraph.iter("{*}fldSimple")]
    notes += [f"link to {links.get(link.get(qn('r:id')), 'a bookmark')}" for link in paragraph.iter("{*}hyperlink")]
    notes += [f"drawing {properties(drawing)}" for drawing in paragraph.iter("{*}docPr")]
    notes += [f"watermark {shape.get('string')!r}" for shape in paragraph.iter("{*}textpath")]
    notes += [name_of(mark) for mark in paragraph.iter("{*}commentReference", "{*}footnoteReference", "{*}oMath")]
    notes += ["page break" for mark in paragraph.iter("{*}br") if mark.get(qn("w:type")) == "page"]
    return "".join(text for text, _ in runs), notes


def _text_of(piece: Any) -> str:
    if (name := name_of(piece)) == "t":
        return piece.text or ""
    if name in SPACES:
        return SPACES[name]
    return "".join(f"\n{read_paragraph(boxed, {})[0]}" for boxed in nearest(piece, "p"))  # It may hold a text box.


def _add_styles(content: Content, styles: Any, body: Any) -> None:
    used = {"Normal", *(use.get(qn("w:val")) for use in body.iter("{*}pStyle", "{*}rStyle"))}
    content.note(annotated("[default style]", [properties(styles.find(".//{*}rPrDefault/{*}rPr"))]))
    for style in styles.iter("{*}style"):
        if (name := style.get(qn("w:styleId"))) in used:
            formatting = [properties(style.find(f"{{*}}{part}")) for part in ("pPr", "rPr")]
            content.note(annotated(f"[style {name}]", formatting))


def _add_lists(content: Content, numbering: Any, body: Any) -> None:
    used = {use.get(qn("w:val")) for use in body.iter("{*}numId")}
    kinds = {kind.get(qn("w:abstractNumId")): kind.find(".//{*}numFmt") for kind in numbering.iter("{*}abstractNum")}
    for kind in numbering.iter("{*}abstractNumId"):
        if (number := kind.getparent().get(qn("w:numId"))) in used:
            content.note(annotated(f"[list numId={number}]", [properties(kinds.get(kind.get(qn("w:val"))))]))
