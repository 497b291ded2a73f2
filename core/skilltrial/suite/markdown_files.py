"""Markdown files whose front matter holds the settings of a task, a case or a grader."""

from pathlib import Path
from typing import NamedTuple

from skilltrial.errors import InputError
from skilltrial.suite.documents import parse_document
from skilltrial.suite.skills import FRONT_MATTER


class MarkdownFile(NamedTuple):
    front_matter: object  # It is None if the file has none.
    body: str


def parse_markdown_file(text: str, path: Path) -> MarkdownFile:
    """Raises InputError if the front matter is not YAML. That of a SKILL.md is read more leniently."""
    if not (found := FRONT_MATTER.match(text)):
        return MarkdownFile(None, text)
    as_yaml = path.with_suffix(".yaml")
    try:
        document = parse_document(f"\n{found[1]}", as_yaml)  # The line break keeps the file's line numbers.
    except InputError as error:
        raise InputError(str(error).replace(str(as_yaml), str(path))) from error
    return MarkdownFile(document or {}, text[found.end() :].removeprefix("\n"))
