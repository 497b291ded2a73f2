"""Finds the entries that a model has given in its reply, however it has wrapped them."""

import contextlib
import json
import re
from collections.abc import Iterator
from typing import NamedTuple, TypeVar

from pydantic import BaseModel, ValidationError

from skilltrial.grading.json_calls import Json
from skilltrial.grading.reasoning import without_marked_reasoning
from skilltrial.util.json_values import strings_in
from skilltrial.util.schema import explain

OPENING = re.compile(r'\{\s*"|\[\s*\{')
PLACE = re.compile(r"\0([0-9]+)\0")
UNICODE_ESCAPE = re.compile(r"\\u([0-9a-fA-F]{4})")
NO_LETTERS = re.compile(r"\\[nrt]|[\W_]")
MAX_BROKEN_VALUES = 1000  # Each costs a pass over the reply.
DECODER = json.JSONDecoder(strict=False)  # Models write line breaks within strings.


class Numbered(BaseModel, defer_build=True):
    number: int


M = TypeVar("M", bound=BaseModel)
N = TypeVar("N", bound=Numbered)


class JsonValue(NamedTuple):
    """A decoded value, with the part of the text that it was read from."""

    value: object
    source: str


def read_numbered(body: bytes, kind: type[N], count: int, request: Json) -> list[N]:
    """One entry for each number up to `count`. A later list corrects an earlier one. Raises ValueError."""
    latest: dict[int, N] = {}
    for entries in read_lists(body, kind, request):
        numbered = {entry.number: entry for entry in entries}
        if len(numbered) < len(entries):
            raise ValueError("it has two entries for one check")
        latest |= numbered
    if sorted(latest) != list(range(1, count + 1)):
        raise ValueError("it does not have one entry for each check")
    return [latest[number] for number in sorted(latest)]


def read_lists(body: bytes, kind: type[M], request: Json) -> list[list[M]]:
    """The valid entries of each JSON value in a Chat Completions reply. Raises ValueError if there are none.

    An entry that the request's own material holds is only a quotation, whatever stands around it.
    """
    required = {field.alias or name for name, field in kind.model_fields.items() if field.is_required()}
    material = _material(request, required)
    try:
        found = [(list(_entries_in(value, required)), source) for value, source in _values_in_reply(body)]
    except (LookupError, TypeError, AttributeError, RecursionError) as error:
        raise ValueError("it is malformed") from error
    lists, fault = [], "it holds no JSON of the form that was asked for"
    for entries, source in found:
        valid = []
        for entry in entries:
            if material and _is_quoted(entry, source, material):
                fault = "its JSON is only quoted from what it was given"
                continue
            try:
                valid.append(kind.model_validate(_storable(entry)))
            except ValidationError as error:
                fault = explain(error)
        if valid:
            lists.append(valid)
    if not lists:
        raise ValueError(fault)
    return lists


def _values_in_reply(body: bytes) -> list[JsonValue]:
    message = json.loads(body)["choices"][0]["message"]
    content = message.get("content") or ""
    if isinstance(content, list):
        content = "".join(part.get("text") or "" for part in content if part.get("type") in ("text", "output_text"))
    texts = [content, *(call["function"]["arguments"] for call in message.get("tool_calls") or ())]
    found = [value for text in texts for value in _values_in(text if isinstance(text, str) else json.dumps(text))]
    if not found and not content.strip():
        # Under a schema a model cannot close its reasoning, so some servers file the whole reply as that.
        reasoning = message.get("reasoning_content") or message.get("reasoning") or ""
        with contextlib.suppress(ValueError):
            return [JsonValue(DECODER.decode(reasoning), reasoning)]
    return found


def _values_in(text: str) -> list[JsonValue]:
    """Those outside the model's reasoning. They are set aside first, because their strings may quote its markers."""
    text = text.replace("\0", "")
    values: list[JsonValue] = []
    outline, copied_to, position, broken = [], 0, 0, 0
    while (opening := OPENING.search(text, position)) and broken < MAX_BROKEN_VALUES:
        try:
            value, position = DECODER.raw_decode(text, opening.start())
        except ValueError:
            position, broken = opening.start() + 1, broken + 1
            continue
        outline += [text[copied_to : opening.start()], f"\0{len(values)}\0"]
        values.append(JsonValue(value, text[opening.start() : position]))
        copied_to = position
    answer = without_marked_reasoning("".join([*outline, text[copied_to:]]))
    return [values[int(place)] for place in PLACE.findall(answer)]


def _entries_in(value: object, required: set[str]) -> Iterator[Json]:
    if isinstance(value, dict) and required <= value.keys():
        yield value
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _entries_in(item, required)
    elif isinstance(value, str) and OPENING.match(value):  # A tool's arguments may be encoded twice.
        for inner in _values_in(value):
            yield from _entries_in(inner.value, required)


def _storable(entry: Json) -> Json:
    """Without its nulls. A model that cuts an escaped emoji leaves half of a surrogate pair, which no record holds."""
    text = json.dumps({name: value for name, value in entry.items() if value is not None}, ensure_ascii=False)
    return dict(json.loads(text.encode(errors="replace")))


def _material(request: Json, required: set[str]) -> list[str]:
    """The letters of each text in the request's document that could hold an entry."""
    content = request["messages"][-1]["content"]
    document = json.loads(content if isinstance(content, str) else content[0]["text"])
    names = list(map(_letters, required))
    return [text for text in map(_letters, strings_in(document)) if all(name in text for name in names)]


def _is_quoted(entry: Json, source: str, material: list[str]) -> bool:
    """A quotation may differ in its spacing, its punctuation and the order of its fields, and leave some out."""
    fields = [_letters(json.dumps(field, ensure_ascii=False)) for field in entry.items()]
    return any(_letters(source) in text or all(field in text for field in fields) for text in material)


def _letters(text: str) -> str:
    decoded = UNICODE_ESCAPE.sub(lambda escape: chr(int(escape[1], 16)), text)
    return NO_LETTERS.sub("", decoded.casefold())
