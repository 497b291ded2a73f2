"""PDF files: each page's text, form fields and annotations, the bookmarks, and some pages as pictures."""

import ctypes
from collections.abc import Callable
from typing import Any

import pypdfium2
from pypdfium2 import raw

from skilltrial.documents.content import MAX_PICTURES, MAX_PREVIEW_PICTURES, Content, Damaged, annotated
from skilltrial.documents.pictures import MAX_SIDE, add_picture, picture_of


def read(data: bytes, content: Content) -> None:
    if (document := _open(data, content)) is not None:
        _add_document(content, document)


def preview(data: bytes, content: Content) -> None:
    if (document := _open(data, content)) is None:
        return
    for index in range(min(len(document), MAX_PREVIEW_PICTURES)):
        content.show("section", f"Page {index + 1}")
        content.show_picture(picture_of(f"page {index + 1}", _rendered(document[index])))
    if len(document) > MAX_PREVIEW_PICTURES:
        content.unshown = f"the pages after the first {MAX_PREVIEW_PICTURES} of {len(document):,}"


def _open(data: bytes, content: Content) -> Any:
    """None if it is encrypted."""
    try:
        document = pypdfium2.PdfDocument(data)
    except pypdfium2.PdfiumError as error:
        if error.err_code in (raw.FPDF_ERR_PASSWORD, raw.FPDF_ERR_SECURITY):
            content.unread = "it is encrypted, and needs a password"
            return None
        raise Damaged("it cannot be opened as a PDF") from error
    document.init_forms()
    return document


def _rendered(page: Any) -> Any:
    return page.render(scale=MAX_SIDE / max(page.get_size())).to_pil()


def _add_document(content: Content, document: Any) -> None:
    content.is_laid_out = True
    count, about = len(document), document.get_metadata_dict(skip_empty=True)
    content.note(annotated(f"[{count} pages]", [f"{key}={about[key]}" for key in ("Title", "Author") if key in about]))
    for bookmark in document.get_toc():
        content.note(f"[bookmark, level {bookmark.level + 1}] {bookmark.get_title()}")
    rendered = {*range(MAX_PICTURES - 1), count - 1}
    if count > MAX_PICTURES:
        content.unshown = "how the other pages look"
    for index in range(count):
        page = document[index]
        _add_page(content, page, index + 1)
        _add_annotations(content, page, document.formenv)
        if index in rendered:
            add_picture(content, f"page {index + 1}", _rendered(page))
        page.close()


def _add_page(content: Content, page: Any, number: int) -> None:
    width, height = page.get_size()
    rotation = page.get_rotation()
    content.note(annotated(f"[page {number}]", [f"{width:.0f} x {height:.0f} pt", rotation and f"rotated {rotation}"]))
    # PDFium joins a word that a hyphen breaks over two lines, and marks the place.
    text = page.get_textpage().get_text_bounded().replace("\r\n", "\n").replace("\ufffe", "\x02")
    content.add(text.replace("\x02", "-"))
    if "\x02" in text:  # Only a dictionary could tell whether the hyphen belongs to the word.
        content.words += [line.replace("\x02", "") for line in text.split("\n") if "\x02" in line]
    if not text.strip() and raw.FPDFPage_CountObjects(page):
        content.unread = "some pages are drawn or scanned, and hold no text"


def _add_annotations(content: Content, page: Any, form: Any) -> None:
    for index in range(raw.FPDFPage_GetAnnotCount(page)):
        annotation = raw.FPDFPage_GetAnnot(page, index)
        if form and raw.FPDFAnnot_GetSubtype(annotation) == raw.FPDF_ANNOT_WIDGET:
            name = _string(raw.FPDFAnnot_GetFormFieldName, form, annotation)
            value = _string(raw.FPDFAnnot_GetFormFieldValue, form, annotation)
            content.add(value, f"[form field {name}] {value}")
        elif words := _string(raw.FPDFAnnot_GetStringValue, annotation, b"Contents"):
            content.add(words, f"[annotation] {words}")
        raw.FPDFPage_CloseAnnot(annotation)


def _string(getter: Callable[..., int], *arguments: object) -> str:
    """PDFium's getters first give the length in bytes, and then fill a buffer with UTF-16."""
    length = getter(*arguments, None, 0)
    buffer = ctypes.create_string_buffer(length)
    getter(*arguments, ctypes.cast(buffer, ctypes.POINTER(ctypes.c_ushort)), length)
    return buffer.raw.decode("utf-16-le", errors="replace").rstrip("\0")
