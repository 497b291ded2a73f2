"""Converts the file on standard input, and writes its content as JSON: `python -m skilltrial.documents.worker KIND`."""

import importlib
import json
import sys
import warnings
from collections.abc import Callable

from skilltrial.documents.content import Content, Damaged, TooLarge
from skilltrial.documents.limits import confine

READERS = {
    "word": ("word", "read"),
    "excel": ("excel", "read"),
    "powerpoint": ("powerpoint", "read"),
    "pdf": ("pdf", "read"),
    "pdf-measures": ("pdf_measures", "read"),
    "picture": ("pictures", "read"),
    "zip": ("archives", "read_zip"),
    "tar": ("archives", "read_tar"),
    "word-preview": ("word_preview", "preview"),
    "excel-preview": ("excel", "preview"),
    "powerpoint-preview": ("powerpoint", "preview"),
    "pdf-preview": ("pdf", "preview"),
    "picture-preview": ("previews", "preview_picture"),
    "zip-preview": ("previews", "preview_zip"),
    "tar-preview": ("previews", "preview_tar"),
}
# The libraries import these on first use, when no file can be opened any more.
LATE_IMPORTS = ("encodings.cp437", "encodings.utf_16", "encodings.utf_16_le", "encodings.latin_1", "_strptime")

Reader = Callable[[bytes, Content], None]


def load_reader(kind: str) -> Reader:
    sys.modules["numpy"] = None  # type: ignore[assignment]  # openpyxl would import it, and its threads, for nothing.
    for name in LATE_IMPORTS:
        importlib.import_module(name)
    module, function = READERS[kind]
    reader: Reader = getattr(importlib.import_module(f"skilltrial.documents.{module}"), function)
    return reader


def convert(reader: Reader, data: bytes) -> Content:
    """Whatever was read before a limit is kept."""
    content = Content()
    try:
        reader(data, content)
    except Damaged as error:
        return Content(damage=str(error)[:300])
    except TooLarge as error:
        content.unread = str(error)
    except MemoryError:
        return Content(unread="reading it takes too much memory")
    except Exception as error:  # A library may fail in any way on a file that its own program opens.
        content.unread = f"the converter failed on it: {type(error).__name__}: {error}"[:300]
    return content


def main() -> None:
    warnings.simplefilter("ignore")
    reader = load_reader(sys.argv[1])
    confine()
    content = convert(reader, sys.stdin.buffer.read())
    sys.stdout.buffer.write(json.dumps(vars(content), ensure_ascii=False).encode(errors="replace"))


if __name__ == "__main__":
    main()
