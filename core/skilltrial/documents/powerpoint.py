"""PowerPoint presentations: each slide's shapes with their places, its tables, charts and notes."""

import io
from typing import Any

import pptx
from pptx.enum.shapes import PP_PLACEHOLDER

from skilltrial.documents.content import Content, annotated
from skilltrial.documents.office import (
    add_chart,
    checked_package,
    name_of,
    opened_package,
    parts,
    properties,
    run_formats,
    show_chart,
)
from skilltrial.documents.pictures import show_embedded

EMU_PER_INCH = 914_400
LIST_PLACEHOLDERS = (PP_PLACEHOLDER.BODY, PP_PLACEHOLDER.OBJECT)


def read(data: bytes, content: Content) -> None:
    with opened_package(data, content) as package:
        deck = pptx.Presentation(io.BytesIO(data))
        content.note(f"[{len(deck.slides)} slides of {_inches(deck.slide_width)} x {_inches(deck.slide_height)} in]")
        for number, slide in enumerate(deck.slides, 1):
            is_hidden = slide.element.get("show") == "0"
            background = properties(slide.element.find(".//{*}bg"))
            notes = [f"layout {slide.slide_layout.name}", is_hidden and "hidden", background]
            content.note(annotated(f"[slide {number}]", notes))
            _add_shapes(content, slide.shapes)
            _add_shapes(content, [shape for shape in slide.slide_layout.shapes if not shape.is_placeholder])
            if slide.has_notes_slide and (frame := slide.notes_slide.notes_text_frame) is not None:
                content.add(frame.text, f"[speaker notes] {frame.text}")
        for master in deck.slide_masters:
            if shapes := [shape for shape in master.shapes if not shape.is_placeholder]:
                content.note("[on the slide master]")
                _add_shapes(content, shapes)
        for diagram in parts(package, "ppt/diagrams/data"):
            content.note("[diagram]")
            _add_paragraphs(content, diagram)
        for theme in parts(package, "ppt/theme/theme1."):
            fonts = [font.get("typeface") for font in theme.iter("{*}latin")]
            content.note(annotated("[theme]", [*fonts, properties(theme.find(".//{*}clrScheme"))]))


def preview(data: bytes, content: Content) -> None:
    with checked_package(data, content):
        content.unshown = "the slides' layout, fonts and colours"
        for number, slide in enumerate(pptx.Presentation(io.BytesIO(data)).slides, 1):
            content.show("section", f"Slide {number}")
            if (title := slide.shapes.title) is not None:
                content.show("heading", title.text_frame.text, level=1)
            _show_shapes(content, [shape for shape in slide.shapes if shape != title])
            if slide.has_notes_slide and (frame := slide.notes_slide.notes_text_frame) is not None and frame.text:
                content.show("paragraph", f"Speaker notes: {frame.text}")


def _show_shapes(content: Content, shapes: Any) -> None:
    for shape in sorted(shapes, key=lambda shape: (shape.top or 0, shape.left or 0)):
        if (kind := name_of(shape.element)) == "grpSp":
            _show_shapes(content, shape.shapes)
        elif kind == "pic" and shape.element.blip_rId:  # A linked picture is not in the file.
            show_embedded(content, shape.name, shape.part.related_part(shape.element.blip_rId).blob)
        elif getattr(shape, "has_chart", False):
            show_chart(content, shape.chart.element)
        elif getattr(shape, "has_table", False):
            content.show_table([[cell.text for cell in row.cells] for row in shape.table.rows])
        elif shape.has_text_frame:
            is_list = shape.is_placeholder and shape.placeholder_format.type in LIST_PLACEHOLDERS
            for paragraph in shape.text_frame.paragraphs:
                text = paragraph.text.replace("\v", "\n")
                content.show("item" if is_list else "paragraph", text, paragraph.level + 1 if is_list else None)


def _add_shapes(content: Content, shapes: Any) -> None:
    for shape in shapes:
        element = shape.element
        role = f"{shape.placeholder_format.type} placeholder" if shape.is_placeholder else None
        place = f"at {_inches(shape.left)}, {_inches(shape.top)} size {_inches(shape.width)} x {_inches(shape.height)}"
        fill = properties(element.find("{*}spPr/{*}solidFill"))
        description = element.find(".//{*}cNvPr").get("descr")
        notes = [role, place, fill and f"fill {fill}", description and f"described as {description!r}"]
        content.note(annotated(f"[{shape.name}]", notes))
        if name_of(element) == "grpSp":
            _add_shapes(content, shape.shapes)
        elif getattr(shape, "has_chart", False):
            add_chart(content, shape.chart.element)
        elif getattr(shape, "has_table", False):
            for row in shape.table.rows:
                cells = [cell.text for cell in row.cells]
                content.add("\t".join(cells), f"| {' | '.join(cells)} |")
        else:
            _add_paragraphs(content, element)


def _add_paragraphs(content: Content, parent: Any) -> None:
    for paragraph in parent.iter("{*}p"):
        runs = [
            ("\n" if name_of(run) == "br" else run.findtext("{*}t") or "", properties(run.find("{*}rPr")))
            for run in paragraph.iterchildren("{*}r", "{*}fld", "{*}br")
        ]
        if words := "".join(text for text, _ in runs):
            content.add(words, annotated(words, [properties(paragraph.find("{*}pPr")), *run_formats(runs)]))


def _inches(length: int | None) -> str:
    return "?" if length is None else f"{length / EMU_PER_INCH:.3g}"
