"""A document as the page reads it: JSON without nulls, in which each text that is Markdown has become a tree."""

from collections.abc import Iterator
from typing import Any

from pydantic_core import to_json

from skilltrial.reports.page.markup import markdown
from skilltrial.reports.trial_detail import TrialDetail
from skilltrial.reports.viewer.model import Preview, ResultDetail
from skilltrial.util.schema import Schema

Fields = dict[str, Any]


def encoded(document: Schema) -> bytes:
    fields = document.model_dump(mode="json", exclude_none=True)
    for holder, name in _markdown_fields(document, fields):
        if name in holder:
            holder[name] = markdown(holder[name])
    return to_json(fields)


def _markdown_fields(document: Schema, fields: Fields) -> Iterator[tuple[Fields, str]]:
    match document:
        case TrialDetail():
            yield fields, "answer"
            yield from ((step, "text") for step in fields["steps"] if step["kind"] != "tool")
        case ResultDetail():
            yield from ((case, name) for case in fields["cases"] for name in ("prompt", "reference"))
        case Preview(kind="markdown"):
            yield fields, "text"
