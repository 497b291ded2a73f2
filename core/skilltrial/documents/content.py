"""What a file holds, in the forms that a mechanical check, a judge and a person read."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

MAX_PICTURES = 8
MAX_CHARACTERS = 4_000_000
MAX_EXPANDED_BYTES = 256 * 2**20
MAX_PREVIEW_ROWS, MAX_PREVIEW_COLUMNS, MAX_PREVIEW_PICTURES = 500, 50, 30


class TooLarge(Exception):
    """The file passes one of the converter's limits, which says nothing against it."""


class Damaged(Exception):
    """The file is not what its name says, and its own program could not open it either."""


class Picture(NamedTuple):
    label: str
    jpeg_base64: str


@dataclass
class Content:
    words: list[str] = field(default_factory=list)  # These are the file's own, line by line.
    outline: list[str] = field(default_factory=list)  # These lines add structure and formatting to the words.
    pictures: list[Picture] = field(default_factory=list)
    decoded: str | None = None  # This is the text with its escapes and line endings made plain, if that differs.
    unread: str | None = None  # It says why the file may hold more words than these.
    unshown: str | None = None  # It says what else of the file is missing, such as the look of its pages.
    damage: str | None = None
    is_picture: bool = False  # Its words can be seen, but not searched for.
    is_laid_out: bool = False  # Its lines end where the layout breaks them, even within a phrase.
    has_uncomputed_formulas: bool = False
    characters: int = 0
    pages: int = 0  # This and the next are known only of a PDF that was measured.
    text_bytes: int = 0
    blocks: list[dict[str, Any]] = field(default_factory=list)  # Only a preview has these, and people read them.

    @classmethod
    def of_text(cls, text: str) -> "Content":
        return cls(words=[text], outline=[text])

    @property
    def text(self) -> str:
        return "\n".join(self.words)

    def add(self, words: str, described: str | None = None) -> None:
        """Adds words of the file. `described` stands for them in the outline."""
        if words:
            self.words.append(words)
        self.note(described or words)

    def note(self, line: str) -> None:
        """Adds a line that is about the file, and that a search for a phrase must not find."""
        self._count(len(line))
        if line:
            self.outline.append(line)

    def show(self, kind: str, text: str, level: int | None = None) -> None:
        self._count(len(text))
        if text.strip():
            self.blocks.append({"kind": kind, "text": text, "level": level})

    def show_table(self, rows: list[list[str]], is_grid: bool = False) -> None:
        self._count(sum(len(cell) + 1 for row in rows for cell in row))
        self.blocks.append({"kind": "table", "rows": rows, "is_grid": is_grid})

    def show_picture(self, picture: Picture) -> None:
        source = f"data:image/jpeg;base64,{picture.jpeg_base64}"
        self.blocks.append({"kind": "picture", "text": picture.label, "source": source})

    def _count(self, characters: int) -> None:
        self.characters += characters
        if self.characters > MAX_CHARACTERS:
            raise TooLarge(f"it has more than {MAX_CHARACTERS:,} characters")


def annotated(words: str, notes: Iterable[object]) -> str:
    """The words with their formatting after them, so that they can be quoted in one piece."""
    joined = "; ".join(dict.fromkeys(str(note) for note in notes if note))
    return f"{words} {{{joined}}}".lstrip() if joined else words
