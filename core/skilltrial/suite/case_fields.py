"""One entry of a dataset, in any spelling of its fields, read into a case."""

import json
import math
import re
from typing import Any, NamedTuple

from skilltrial.errors import InputError
from skilltrial.model.cases import Case, Check
from skilltrial.suite import own_checks
from skilltrial.suite.assertions import LISTS, TRIGGER_KEY, checks_of_turns, checks_under_other_names, read_checks
from skilltrial.suite.case_pointers import fixtures_of, with_pointers_followed
from skilltrial.suite.check_kinds import Attempt
from skilltrial.suite.conversations import read_conversation
from skilltrial.suite.fields import Fields, as_flag, as_text, is_blank, plain_key
from skilltrial.suite.omissions import Omission
from skilltrial.suite.reading import Entry, InputEntry, Reading

MAX_CHECKS = 200
PLACEHOLDER = "TODO:"
USUAL_REQUEST_KEYS = ("question", "prompt", "query", "task")
REQUEST_KEYS = (
    *USUAL_REQUEST_KEYS,
    *(
        f"{whose}_{what}"
        for whose in ("user", "test", "task", "eval", "input")
        for what in ("prompt", "input", "message", "query", "request", "question", "text")
    ),
    *("instruction", "input", "request", "message", "utterance", "提示词", "问题", "输入", "用户输入"),
)
# These make nothing a case, but they are the request of a case that has no other.
LAST_REQUEST_KEYS = ("text", "user", "scenario")
PLAIN_REQUEST_KEYS = frozenset(map(plain_key, REQUEST_KEYS))
CONVERSATION_KEYS = ("turns", "messages", "conversation")
REFERENCE_KEYS = (
    *("ground_truth", "expected_output", "expected_artifact", "expected_outcome", "expected_result"),
    *("expected_answer", "expected_response", "reference_answer", "ideal"),
)
EXPECTED_SKILL_KEYS = ("expected_skill", "expected_skills")
FILE_KEYS = ("files", "input_files")
BUCKETS = ("explicit", "implicit", "contextual", "negative")
# These fields are notes for people. Like everything but the prompt and the files, they never reach an agent.
NOTES = (
    *("name", "description", "trap", "case_set", "category", "tags", "notes", "note", "title", "comment", "_comment"),
    *("eval_name", "scenario", "task", "negative_routing", "execution_status", "score", "skill_name"),
    *("generated", "reason", "rationale", "why"),
)
IDENTIFIER = re.compile(r"[a-z0-9]+(?:_[a-z0-9]+)+")  # A `task` such as ui_audit is a label, and no request.
LABEL_KEYS = ("type", "kind", "category", "label", "expected", "expect")
TRIGGER_LABEL = re.compile(r"(?:should)?(?P<negation>not|no|non|nt|donot|anti)?(?:trigger|activate|invoke|fire)s?")


class WrittenCase(NamedTuple):
    case: Case
    files: tuple[InputEntry, ...] | None  # It is None when the case has no such field.
    fields: dict[str, Any]  # The skill's own grader gets the fields as they were written.
    entry: Entry
    left_out: list[Omission]  # Of its checks.

    @property
    def is_generated(self) -> bool:
        return bool(self.fields.get("generated"))

    @property
    def is_unfilled(self) -> bool:
        texts = (self.case.prompt, self.case.reference or "", *(check.text for check in self.case.checks))
        return self.is_generated and any(text.startswith(PLACEHOLDER) for text in texts)


def has_request(item: object) -> bool:
    """Whether this is a case, which is known by its request."""
    if not isinstance(item, dict):
        return False
    fields = {plain_key(key): value for key, value in item.items()}
    if any(isinstance(fields[key], str) for key in PLAIN_REQUEST_KEYS.intersection(fields)):
        return True
    if isinstance(fields.get("text"), str) and "shouldtrigger" in fields:
        return True
    has_turns = any(isinstance(fields.get(key), list) for key in CONVERSATION_KEYS) or _are_turns(fields.get("steps"))
    return has_turns or any(has_request(fields.get(key)) for key in ("input", "inputs"))


def _are_turns(steps: object) -> bool:
    """Steps with prompts build on each other, so they are one conversation."""
    return isinstance(steps, list) and any(isinstance(step, dict) and "prompt" in step for step in steps)


def read_case(entry: Entry, number: int, reading: Reading) -> WrittenCase:
    written = Fields(entry.fields, entry.where)
    fields, unread = with_pointers_followed(_flattened(written), entry, reading), list[str]()
    fields.get("skill")  # It has selected the case already.
    name = fields.text("id", "eval_id", "case_id", "test_id") or str(number)
    prompt, turns, user = read_conversation(fields, _request(fields, reading), unread)
    if prompt is None:
        raise InputError(f"{fields.place('prompt')}: is required, and none of its fields is a request")
    stated, of_turns = _stated_trigger(fields, entry), checks_of_turns(fields, unread)
    fields = Fields(fields.rest(), fields.where)  # An `expected` that was a label is no check.
    reference, attempts = _reference(fields), [*entry.checks, *of_turns, *read_checks(fields, unread)]
    if not (reference or attempts):
        attempts = own_checks.expected_sentences(fields) or checks_under_other_names(fields, unread)
    if not (reference or attempts or entry.grader or stated is not None or fields.present(*EXPECTED_SKILL_KEYS)):
        attempts = own_checks.expected_values(fields)
    if reference or attempts:
        attempts += own_checks.further_sentences(fields)
    checks = _usable(attempts, fields.where)
    if any(check.text.startswith(own_checks.OPENING) for check in checks):
        reading.notes.append(own_checks.NOTE)
    faults = [each for each in attempts if isinstance(each, InputError)]
    if faults and not (checks or reference or entry.grader or stated is not None):
        raise faults[0]
    bucket = _bucket(fields)
    should_load = _should_load(fields, stated, bucket, reading, bool(checks or reference or entry.grader))
    choice, seconds = fields.get("tool_choice"), fields.number("timeout_seconds", 1, 86_400)
    case = Case(
        id=name,
        prompt=prompt,
        turns=turns,
        user=user,
        reference=reference,
        checks=checks,
        bucket="negative" if should_load is False else bucket,
        should_load=should_load,
        tools=[_tool(*item) for item in fields.items("tools") if isinstance(item[0], dict)],
        tool_choice=choice if isinstance(choice, str) else fields.child("tool_choice").written or None,
        timeout_seconds=seconds and math.ceil(seconds),
    )
    files = _files(fields, entry, reading)
    reading.unread += [*unread, *fields.unread(*NOTES)]
    left_out = [Omission.of("check", fault, entry.file, entry.where, name) for fault in faults]
    return WrittenCase(case, files, written.written, entry, left_out)


def _flattened(fields: Fields) -> Fields:
    """The case with its request at the top, where some keep it in an object or as messages."""
    key = next((key for key in fields.present("input", "inputs") if has_request(fields.peek(key))), None)
    messages = next((key for key in CONVERSATION_KEYS[1:] if isinstance(fields.peek(key), list)), None)
    if _are_turns(fields.peek("steps")):
        messages = "steps"
    if key:
        inner = fields.child(key).written
        return _flattened(Fields(fields.rest() | inner, fields.where))
    if group := _group_of_checks(fields):
        inner = fields.child(group).written
        return _flattened(Fields(fields.rest() | inner, fields.where))
    if messages and "turns" not in fields:
        turns = fields.get(messages)
        return Fields(fields.rest() | {"turns": turns}, fields.where)
    return fields


def _group_of_checks(fields: Fields) -> str | None:
    """The field, such as `execution`, that holds the checks of a case which has none at its top."""
    groups = [key for key, value in fields.written.items() if type(value) is dict and "assertions" in value]
    return groups[0] if groups and not fields.present(*LISTS, *REFERENCE_KEYS) else None


def _request(fields: Fields, reading: Reading) -> str | None:
    """Words such as `input` also name other things, which are then left unread."""
    keys = fields.present(*REQUEST_KEYS, *(() if "turns" in fields else LAST_REQUEST_KEYS))
    keys = [key for key in keys if key in USUAL_REQUEST_KEYS or isinstance(fields.peek(key), str)]
    keys = [key for key in keys if key in ("question", "prompt") or not IDENTIFIER.fullmatch(str(fields.peek(key)))]
    if keys == ["scenario"]:
        reading.notes.append("a case without a prompt has its `scenario` as the request")
    return fields.text(*keys)


def _reference(fields: Fields) -> str | None:
    for key in (keys := fields.present(*REFERENCE_KEYS)):
        value = fields.peek(key)
        if value and isinstance(value, list) and all(isinstance(line, str) for line in value):
            return "\n".join(fields.texts(key))
        if value and isinstance(value, list | dict | bool):
            return json.dumps(fields.get(key), ensure_ascii=False, default=str)
        if not is_blank(value) and not isinstance(value, list | dict | bool):
            return fields.text(*(other for other in keys if fields.peek(other) == value))
    return None


def _usable(attempts: list[Attempt], where: str) -> list[Check]:
    checks = list(dict.fromkeys(each for each in attempts if isinstance(each, Check)))
    if len(checks) > MAX_CHECKS:
        raise InputError(f"{where}: has {len(checks)} checks; the limit is {MAX_CHECKS}")
    names = [check.id for check in checks]
    # An id that several checks have could not tell a rating's check.
    return [check.with_changes(id=None) if check.id and names.count(check.id) > 1 else check for check in checks]


def _stated_trigger(fields: Fields, entry: Entry) -> bool | None:
    label = _trigger_label(fields, entry)  # It is read in any event, or an `expected: trigger` would become a check.
    if (stated := fields.flag("should_trigger")) is not None:
        return stated
    groups = (Fields(value) for key in ("expected", "expect") if isinstance(value := fields.peek(key), dict))
    for group in (fields, *groups):
        for key, value in group.rest().items():
            if TRIGGER_KEY.fullmatch(plain_key(key)) and as_flag(value) is not None:
                return group.flag(key)
            if plain_key(key) == "shouldnottrigger" and as_flag(value) is not None:
                return not group.flag(key)
    return label


def _trigger_label(fields: Fields, entry: Entry) -> bool | None:
    for key in fields.present(*LABEL_KEYS):
        value = fields.peek(key)
        if isinstance(value, str) and (label := TRIGGER_LABEL.fullmatch(plain_key(value))):
            fields.get(key)
            return not label["negation"]
        if key in ("label", "expected", "expect") and value in ("positive", "negative"):
            return bool(fields.get(key) == "positive")
        if key.startswith("expect") and as_flag(value) is not None and "trigger" in entry.file.stem.lower():
            return fields.flag(key)
    return None


def _bucket(fields: Fields) -> str:
    fields.get("bucket")
    for key in fields.present("bucket", "category", "type", "kind"):
        if (label := str(fields.peek(key)).strip().lower()) in BUCKETS:
            fields.get(key)
            return label
    return "untagged"


def _should_load(fields: Fields, stated: bool | None, bucket: str, reading: Reading, has_checks: bool) -> bool | None:
    expected = fields.texts(*EXPECTED_SKILL_KEYS)
    alternates = fields.texts("acceptable_skills", "acceptable_alternates")
    if stated is not None:
        return stated
    if bucket == "negative" or (not expected and fields.present(*EXPECTED_SKILL_KEYS)):
        return False
    if not expected:
        return True if has_checks or bucket != "untagged" else None
    # A case that expects another skill says nothing of this one.
    names = (reading.name, *reading.members)
    is_expected = any(_is_same_name(own, name) for own in names for name in expected)
    return True if is_expected or any(name in alternates for name in names) else None


def _is_same_name(skill_name: str, written: str) -> bool:
    """A catalog may prefix a skill's name, and a case may prefix it with its plugin's."""
    return f"-{skill_name.lower()}".endswith(f"-{written.strip().lower().rpartition(':')[2]}")


def _tool(item: object, where: str) -> dict[str, Any]:
    fields = Fields(item, where)
    function = fields.child("function") if "function" in fields else fields
    function.required_text("name")
    return {"type": "function", "function": {key: value for key, value in function.written.items() if key != "type"}}


def _files(fields: Fields, entry: Entry, reading: Reading) -> tuple[InputEntry, ...] | None:
    files = [*(entry.files or ()), *(each for item in fields.items(*FILE_KEYS) for each in _input_entries(*item))]
    files += fixtures_of(fields, entry, reading)
    if isinstance(workspace := fields.peek("workspace"), str) and workspace.strip():
        files.append(InputEntry(fields.required_text("workspace").strip(), place="."))
    return tuple(files) if files or entry.files is not None or fields.present(*FILE_KEYS) else None


def _input_entries(item: object, where: str) -> list[InputEntry]:
    if not isinstance(item, dict):
        return [InputEntry(as_text(item, where).strip())]
    fields = Fields(item, where)
    if all("." in str(key) and isinstance(content, str) for key, content in item.items()):
        return [InputEntry(str(path), content) for path, content in item.items()]
    content, source = fields.get("content"), fields.text("source", "src")
    path = fields.required_text("path", "name", "dest")
    if source and content is None:
        return [InputEntry(source, place=path)]
    return [InputEntry(path, None if content is None else as_text(content, fields.place("content")))]
