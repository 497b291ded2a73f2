"""The parts of a skill that `--trim` tries to do without: the sections of SKILL.md, and its other pages."""

import itertools
import re
from collections.abc import Iterator
from pathlib import PurePosixPath
from typing import NamedTuple

from skilltrial.model.cases import MANIFEST
from skilltrial.studies.improving.versions import Version

# A script or a template costs no tokens, and a licence is not there for the score.
PAGE = re.compile(r"(?!licen[cs]e|notice|copying|requirements|constraints).*\.(?:md|markdown|txt|rst)", re.IGNORECASE)
# Fenced code comes first, so that no comment in it is taken for a heading, and no empty line for a paragraph's end.
FENCED = r"^ {0,3}(?P<fence>```+|~~~+).*?(?:^ {0,3}(?P=fence)|\Z)"
HEADING = re.compile(rf"{FENCED}|^(?P<start>)#{{1,6}}[ \t]", re.DOTALL | re.MULTILINE)
PARAGRAPH = re.compile(rf"{FENCED}|\n\r?\n(?P<start>)(?=\S)", re.DOTALL | re.MULTILINE)
MIN_CHARACTERS = 80  # A shorter part would not pay for its test.


class Removal(NamedTuple):
    name: str
    path: str
    text: str

    def applied_to(self, version: Version) -> Version:
        if self.path != MANIFEST:
            return version.with_files({self.path: None})
        front_matter, body = version.parts
        before, _, after = body.rpartition(self.text)
        return version.with_files({MANIFEST: front_matter + before + after})


def removals_of(version: Version, most: int) -> list[Removal]:
    """The largest ones. Sections come before pages, because a page cannot go while a section links to it."""
    worthwhile = [removal for removal in (*_sections(version), *_pages(version)) if len(removal.text) >= MIN_CHARACTERS]
    return sorted(worthwhile, key=lambda removal: (removal.path != MANIFEST, -len(removal.text)))[:most]


def _sections(version: Version) -> Iterator[Removal]:
    """Each reaches from a heading to the next of any level. Instructions without a heading have paragraphs instead."""
    body = version.parts[1]
    starts = _starts(HEADING, body) or _starts(PARAGRAPH, body)
    for start, end in itertools.pairwise(sorted({len(body) - len(body.lstrip()), *starts, len(body)})):
        if text := body[start:end].lstrip("\r\n"):
            yield Removal(f"Remove the section {text.splitlines()[0].strip('# ')[:60]!r}", MANIFEST, text)


def _starts(pattern: re.Pattern[str], body: str) -> list[int]:
    return [found.start("start") for found in pattern.finditer(body) if not found["fence"]]


def _pages(version: Version) -> Iterator[Removal]:
    for path, file in version.tree.files.items():
        text = file.data.decode(errors="replace")
        is_page = PAGE.fullmatch(PurePosixPath(path).name) and not path.startswith(("scripts/", "assets/"))
        if is_page and path != MANIFEST and text.encode() == file.data:
            yield Removal(f"Remove the file {path}", path, text)
