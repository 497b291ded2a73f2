"""Makes documents from text, for the inputs of drafted cases."""

import importlib
from pathlib import PurePosixPath

from skilltrial.documents.formats import NAMES, OFFICE_FORMATS, ZIP_SUFFIXES

WRITERS = {".docx": "word", ".xlsx": "excel", ".pptx": "powerpoint", ".pdf": "pdf"}
OTHER_BINARIES = (
    ".doc .xls .ppt .odt .ods .odp .epub .bmp .ico .tif .tiff .heic .mp3 .wav .mp4 .mov .tar .gz .tgz .7z .db .sqlite"
    " .parquet .npy .npz .pkl .pt .onnx .safetensors .h5 .bin .exe .so .ttf .otf"
)
BINARY_SUFFIXES = frozenset({*NAMES, *OFFICE_FORMATS, *ZIP_SUFFIXES, *OTHER_BINARIES.split()})


def file_from(name: str, source: str) -> bytes:
    """A workbook's source is CSV, another document's is Markdown, and a text is its own. Raises ValueError."""
    suffix = PurePosixPath(name).suffix.lower()
    if suffix not in WRITERS:
        if suffix in BINARY_SUFFIXES:
            raise ValueError(f"a {suffix} file cannot be made from text")
        return source.encode()
    if any(character < " " and character not in "\t\r\n" for character in source):
        raise ValueError("a document cannot hold control characters")
    data: bytes = importlib.import_module(f"{__name__}.{WRITERS[suffix]}").write(source)
    return data
