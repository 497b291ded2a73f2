"""Cases in a JSON or YAML file. A list of them is known by the requests in it, under whatever key it lies."""

import re
from collections.abc import Iterator
from pathlib import Path

from skilltrial.errors import InputError
from skilltrial.suite.case_fields import CONVERSATION_KEYS, NOTES, has_request
from skilltrial.suite.fields import FaultyObject, Fields, is_blank, plain_key
from skilltrial.suite.reading import Entry, Reading

CONTAINERS = ("evals", "cases", "expects")
MAX_DEPTH = 3
NO_REQUEST = "no list in it has a request, such as a `prompt`"
FILE_NOTES = (
    *NOTES,
    "skill",
    "skills",
    "schema",
    "schema_version",
    "version",
    "$schema",
    "id",
    "updated",
    "generation",
)
# Lists under such keys say by their key whether the skill is to be loaded.
TRIGGER_LIST = re.compile(
    r"(?:(?:should|must)?(?P<negation>not|no|non|nt|anti)?(?:trigger|activate|invoke)s?|positives?|(?P<negative>negatives?))"
    r"(?:prompts|queries|cases|tests|examples|evals|triggers|phrases)?"
)
# These hold a model's settings or a run's results, which may quote requests.
NOT_CASES = frozenset({"defaults", "config", "metadata", "results", "runs", "history", "graders", "judge", "variables"})

Placed = tuple[object, str]


def read(document: object, path: Path, reading: Reading) -> None:
    if isinstance(document, list):
        document = {"": document}  # A bare list is wrapped, under the empty key.
    top = Fields({} if document is None else document)
    usual = next((key for key in ("", *CONTAINERS) if key in top), None)
    if usual is None and has_request(document) and not _holds_several(top):
        reading.is_one_case = True
        reading.entries.append(Entry(document, path, ""))
        return
    items = [] if usual is None else _usual_list(top, usual)
    items += _other_lists(top)
    if not items and usual is None and top.written:
        raise InputError(f"{NO_REQUEST}; its fields are {', '.join(top.unread())}")
    defaults = top.child("defaults")
    owners = [name for key in ("skill", "skill_name") if isinstance(name := top.peek(key), str)]
    for item, where in items:
        if defaults.peek("tools") and type(item) is dict and not item.get("tools"):
            item = item | {"tools": defaults.get("tools")}  # noqa: PLW2901
        reading.entries.append(Entry(item, path, where, owners=owners))
    reading.skip(top, *FILE_NOTES, prefix="top-level ")
    reading.skip(defaults, "tools", prefix="defaults.")


def read_one(document: object, path: Path, name: str, reading: Reading) -> None:
    """A case that is a file of its own, and is called after it unless it has an id."""
    if type(document) is dict and "id" not in map(plain_key, document):
        document = {"id": name, **document}
    reading.entries.append(Entry(document, path, ""))


def _holds_several(top: Fields) -> bool:
    """Whether a text such as `task` only introduces the cases below it."""
    lists = (
        value for key, value in top.written.items() if plain_key(key).endswith(("cases", "evals", "tests", "scenarios"))
    )
    return any(isinstance(value, list) and any(map(has_request, value)) for value in lists)


def _usual_list(top: Fields, key: str) -> list[Placed]:
    """Whatever is in such a list is meant as a case, or as a group of them."""
    if not isinstance(value := top.get(key), list | dict | None):
        raise InputError(f"{key}: must be a list of cases")
    cases = list(_cases_in(value, key, key, 0))
    if not cases and value and isinstance(value, dict):
        raise InputError(f"{key}: must be a list of cases")
    return cases or top.items(key)


def _other_lists(fields: Fields) -> list[Placed]:
    items: list[Placed] = []
    for key, value in fields.rest().items():
        if found := list(_cases_in(value, key, fields.place(key), 0)):
            fields.get(key)
            items += found
    return items


def _cases_in(value: object, key: object, where: str, depth: int) -> Iterator[Placed]:
    label = TRIGGER_LIST.fullmatch(plain_key(key))
    if depth > MAX_DEPTH or plain_key(key) in (*NOT_CASES, *CONVERSATION_KEYS):
        return
    if isinstance(value, dict) and has_request(value) and not isinstance(value, FaultyObject):
        yield {"id": str(key), **value}, where  # Cases may be filed by their names.
    elif isinstance(value, dict):
        for name, inner in value.items():
            yield from _cases_in(inner, name, f"{where}.{name}", depth + 1)
    elif isinstance(value, list):
        items = [(item, f"{where}[{index}]") for index, item in enumerate(value) if not is_blank(item) and item != {}]
        is_of_cases = any(
            has_request(item) or (label and (isinstance(item, str) or (isinstance(item, dict) and "text" in item)))
            for item in value
        )
        for item, place in items:
            if is_of_cases:
                yield _labelled(item, label), place
            elif isinstance(item, dict):  # It may be a group of cases, with the skill that they are for.
                for case, inner_place in _cases_in(item, "", place, depth):
                    yield _with_skill_of(item, case), inner_place


def _with_skill_of(group: dict[str, object], case: object) -> object:
    return {"skill": group["skill"], **case} if "skill" in group and type(case) is dict else case


def _labelled(item: object, label: re.Match[str] | None) -> object:
    if label is None or isinstance(item, FaultyObject):
        return item
    fields = item if isinstance(item, dict) else {"query": item}
    is_stated = "shouldtrigger" in map(plain_key, fields)
    return fields if is_stated else fields | {"should_trigger": not (label["negation"] or label["negative"])}
