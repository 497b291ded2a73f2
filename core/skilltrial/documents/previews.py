"""Files as the blocks that a page shows to people: sections, headings, paragraphs, tables and pictures."""

from skilltrial.documents import archives, pictures
from skilltrial.documents.content import MAX_PREVIEW_ROWS, Content
from skilltrial.util.wording import counted


def preview_picture(data: bytes, content: Content) -> None:
    pictures.read(data, content)
    for picture in content.pictures:
        content.show_picture(picture)


def preview_zip(data: bytes, content: Content) -> None:
    archives.read_zip(data, content)
    _show_listing(content)


def preview_tar(data: bytes, content: Content) -> None:
    archives.read_tar(data, content)
    _show_listing(content)


def _show_listing(content: Content) -> None:
    for line in content.outline[:MAX_PREVIEW_ROWS]:
        content.show("item", line, level=1)
    if len(content.outline) > MAX_PREVIEW_ROWS:
        content.unshown = f"{content.unshown}, and {counted(len(content.outline) - MAX_PREVIEW_ROWS, 'further name')}"
