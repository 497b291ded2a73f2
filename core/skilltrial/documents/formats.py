"""Which converter a file needs. Its first bytes decide, and for a zip file its name too."""

import re

WORD, EXCEL, POWERPOINT = "a Word document", "an Excel workbook", "a PowerPoint presentation"
NAMES = {".docx": WORD, ".xlsx": EXCEL, ".xlsm": EXCEL, ".pptx": POWERPOINT, ".pdf": "a PDF"}
PICTURE_SUFFIXES = (".png", ".jpg", ".jpeg", ".gif", ".webp")
NAMES |= dict.fromkeys(PICTURE_SUFFIXES, "a picture")
OFFICE_FORMATS = {".docx": "word", ".xlsx": "excel", ".xlsm": "excel", ".xltx": "excel", ".pptx": "powerpoint"}
ZIP_SUFFIXES = (".zip", ".jar", ".whl", ".skill")
PICTURE = re.compile(rb"\x89PNG|\xff\xd8\xff|GIF8[79]a|RIFF....WEBP|II\*\0|MM\0\*|BM....\0{4}|\0\0\x01\0", re.DOTALL)
COMPRESSED = (b"\x1f\x8b", b"BZh", b"\xfd7zXZ")
ENCRYPTED_OFFICE = b"\xd0\xcf\x11\xe0"


def is_plain_text(text: str) -> bool:
    """A PDF can be all ASCII, and is then stored as text."""
    return not text.startswith("%PDF-")


def format_of(data: bytes, suffix: str) -> str | None:
    if data.startswith(b"%PDF-") or suffix == ".pdf":
        return "pdf"
    if PICTURE.match(data) or suffix in PICTURE_SUFFIXES:
        return "picture"
    if suffix in OFFICE_FORMATS and not data.startswith(ENCRYPTED_OFFICE):
        return OFFICE_FORMATS[suffix]
    if data.startswith(b"PK") and suffix in ZIP_SUFFIXES:
        return "zip"
    if data[257:262] == b"ustar" or data.startswith(COMPRESSED):
        return "tar"
    return None
