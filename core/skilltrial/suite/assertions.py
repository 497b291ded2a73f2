"""Every way of writing a check in a list of cases."""

import json
import re
from functools import partial

import regex

from skilltrial.errors import InputError
from skilltrial.model.cases import Check, ToolRule
from skilltrial.suite.check_kinds import (
    Attempt,
    attempted,
    checked_pattern,
    exists_check,
    pattern_check,
    phrase_check,
    phrases_check,
    sought_text,
    weight_of,
)
from skilltrial.suite.fields import Fields, as_text, is_blank, plain_key
from skilltrial.suite.omissions import NoEquivalent
from skilltrial.suite.own_checks import as_written, is_for_judge, is_sentence, own_checks

LISTS = (
    *("expected_behavior", "assertions", "expectations", "checks", "expected", "criteria", "tool_assertions"),
    *("expected_behaviors", "expected_behaviour", "expected_behaviours", "expect", "assert", "asserts", "rubric"),
    *("success_criteria", "pass_criteria", "acceptance_criteria", "grading_criteria", "checklist", "key_checks"),
    *("must", "must_do", "should", "graders", "expected_checks", "final_assertions"),
)
# The items of these lists are put to the judge after these words. Authors seldom mean them letter by letter.
STATEMENT_LISTS = {
    "The agent does not do this": (
        *("must_not", "must_not_do", "should_not", "unexpected_behavior", "unexpected_behaviors", "forbidden"),
        *("forbidden_behavior", "forbidden_behaviors", "forbid_behaviors", "anti_patterns", "negative_assertions"),
    ),
    "The work includes this": ("must_include", "should_include", "must_mention", "should_mention", "must_have"),
    "The work does not include this": (
        *("must_not_include", "should_not_include", "must_not_mention", "should_not_mention", "must_avoid"),
    ),
}
PHRASE_LISTS = {
    False: ("must_contain", "should_contain", "contains", "output_contains", "expected_contains", "expected_keywords"),
    True: ("must_not_contain", "should_not_contain", "not_contains", "output_not_contains", "forbidden_keywords"),
}
ANY_PHRASE_LISTS = ("must_contain_any", "should_contain_any", "contains_any", "must_include_any", "any_of")
PATTERN_LISTS = {
    False: ("must_match", "expected_patterns", "required_patterns", "required_regex"),
    True: ("must_not_match", "forbidden_patterns", "forbidden_regex"),
}
# An assertion's `type`, with the field that holds its value if it has neither a `phrase` nor a `pattern`.
SOUGHT_TYPES = {
    **dict.fromkeys(("contains_phrase", "contains", "icontains", "output_contains", "file_contains"), "phrase"),
    **dict.fromkeys(("substring", "includes", "must_contain", "keyword", "content_contains"), "phrase"),
    **dict.fromkeys(
        ("contains_pattern", "regex", "matches", "output_matches", "file_matches", "must_match"), "pattern"
    ),
    **dict.fromkeys(("regex_match", "pattern"), "pattern"),
    "file_exists": "file",
}
OF_CHECKS = re.compile(r"judge|criteri|rubric|check|assert|verif|validat|evaluat|grad(?:e|ing)|评分|检查|验收")
IDENTIFIER = re.compile(r"[a-z0-9]+(?:_[a-z0-9]+)*")
# In such a list, a word or two name a check that the author's own program holds. A judge could only guess at it.
SHORT_NAME, LIST_OF_NAMES = re.compile(r"[a-z]+(?:_[a-z]+)?"), re.compile(r"(?:checks|graders|criteria)\[\d+\]$")
OF_ANSWER = re.compile(r"^(?:(?:final|answer|response|reply|text)_)+(?=.*(?:regex|contains|matches))")
NEGATION = re.compile(r"(?:^|_)(?:not|absent|no)(?=_|$)")
# These types say only whether a `phrase` or `pattern` must be absent.
IS_NEGATED = {
    **dict.fromkeys(("", "content", "must", "present", "required", "presence"), False),
    **dict.fromkeys(("must_not", "absent", "forbidden", "absence", "excludes"), True),
}
JUDGED_TYPES = frozenset({"", "semantic", "llm", "llm_judge", "llm_rubric", "judge", "rubric", "qualitative"})
TEXT_KEYS = ("text", "description", "criterion", "check", "assertion", "criteria", "statement", "expectation", "rubric")
VALUE_KEYS = ("value", "values", "substring", "expected", "keywords")
CHECK_KEYS = (*TEXT_KEYS, "type", "kind", "value", "phrase", "pattern")
TOOL_CHECKS = (
    "tool_called",
    "tool_not_called",
    "tool_call_count",
    "tool_arg_equals",
    "tool_arg_contains",
    "tool_arg_matches",
)
CHECK_NOTES = ("name", "trap", "description", "note", "notes", "passed", "evidence")
OF_ANY_CHECK = ("id", "weight", "usage", "passed", "evidence")
NO_SCRIPT = frozenset({"none", "null", "n/a", "-"})
GRADE = re.compile(r"\d+|fail|partial|excellent|poor", re.IGNORECASE)
TRIGGER_KEY = re.compile(r"(?:skill)?(?:should|expect|expected)?(?:trigger|activate|activation|invoke|load)(?:ed)?")


def read_checks(case: Fields, unread: list[str]) -> list[Attempt]:
    """Fields of a check that mean nothing here are added to `unread`."""
    checks = attempted(case.items(*LISTS), partial(_checks, unread=unread))
    for opening, keys in STATEMENT_LISTS.items():
        checks += attempted(case.items(*keys), partial(_introduced, opening))
    for negated in (False, True):
        checks += attempted(case.items(*PHRASE_LISTS[negated]), partial(_phrase, negated))
        checks += attempted(case.items(*PATTERN_LISTS[negated]), partial(_pattern, negated))
    for key in case.present(*ANY_PHRASE_LISTS):
        checks += attempted([(key, case.place(key))], partial(_any_phrase, case))
    checks += attempted(case.items("files_exist"), lambda item, where: [exists_check(f"**/{as_text(item, where)}")])
    if (script := case.text("expected_script")) and script.strip().lower() not in NO_SCRIPT:
        checks.append(_script_check(script))
    return checks


def checks_of_turns(case: Fields, unread: list[str]) -> list[Attempt]:
    """A turn may have checks of its own. The judge sees the whole conversation, so each says which reply it is on."""
    turns = case.peek("turns")
    checks: list[Attempt] = []
    for number, turn in enumerate(turns if isinstance(turns, list) else (), 1):
        fields = Fields(turn if type(turn) is dict else {}, f"{case.place('turns')}[{number - 1}]")
        keys = [
            key
            for key in fields.present(*LISTS)
            if isinstance(listed := fields.peek(key), list) and all(map(is_sentence, listed))
        ]
        checks += [Check(text=f"In its reply to message {number}: {text.strip()}") for text in fields.texts(*keys)]
        read = {f"turns.{plain_key(key)}" for key in keys}
        unread[:] = [name for name in unread if plain_key(name) not in read]
    return checks


def checks_under_other_names(case: Fields, unread: list[str]) -> list[Attempt]:
    """For a case with nothing else to grade, any list with a name such as `judge` or `evaluation_points`."""
    keys = [key for key, value in case.rest().items() if isinstance(value, list) and OF_CHECKS.search(plain_key(key))]
    keys = [key for key in keys if all(isinstance(item, dict) or is_sentence(item) for item in case.peek(key))]
    return attempted(case.items(*keys), partial(_checks, unread=unread))


def _script_check(script: str) -> Check:
    return Check(text=f"Runs {script}", kind="script_run", value=script, usage=True)


def _introduced(opening: str, item: object, where: str) -> list[Check]:
    if isinstance(item, dict) and not Fields(item, where).present(*TEXT_KEYS):
        return [as_written({opening: item})]
    text = Fields(item, where).required_text(*TEXT_KEYS) if isinstance(item, dict) else as_text(item, where)
    return [Check(text=f"{opening}: {text}")]


def _phrase(negated: bool, item: object, where: str) -> list[Check]:
    return [phrase_check(sought_text(item, where), negated)]


def _any_phrase(case: Fields, key: str, _: str) -> list[Check]:
    phrases = [sought_text(*item) for item in case.items(key)]
    return [phrases_check(phrases, needs_all=False)] if phrases else []


def _pattern(negated: bool, item: object, where: str) -> list[Check]:
    return [pattern_check(sought_text(item, where), checked_pattern(as_text(item, where), where), negated)]


def _checks(item: object, where: str, unread: list[str]) -> list[Attempt]:
    if not isinstance(item, dict):
        if SHORT_NAME.fullmatch(statement := as_text(item, where).strip()) and LIST_OF_NAMES.search(where):
            raise NoEquivalent(where, "a check that is only a name")
        return [Check(text=statement)]
    fields = Fields(item, where)
    if not fields.present(*CHECK_KEYS) or isinstance(fields.peek("criteria"), list):
        return _grouped(fields, unread)
    type_keys = ("type", "kind", *(["check"] if IDENTIFIER.fullmatch(str(fields.peek("check") or "")) else []))
    spelled = re.sub(r"[-\s]", "_", (fields.text(*type_keys) or "").strip().lower())
    if (
        spelled.startswith("output_")
        and "contains" in spelled
        and fields.present("phrase", "text", *VALUE_KEYS) == ["text"]
    ):
        # In SkillEvaluator's checks, `text` is what is sought.
        fields = Fields({"phrase": fields.get("text"), "case_sensitive": True} | fields.rest(), where)
    text = fields.text(*(key for key in TEXT_KEYS if key not in type_keys))
    if spelled in TOOL_CHECKS:
        rule = _tool_rule(spelled, fields)
        described = " ".join(filter(None, (spelled, rule.name, rule.argument, rule.equals, rule.pattern)))
        check = Check(text=text or described, kind="tool_call", tool=rule)
    elif spelled == "script_invoked":
        check = _script_check(fields.required_text("script").rpartition("/")[2])
    elif spelled == "command_succeeded" or (not text and fields.present("command", "cmd")):
        raise NoEquivalent(where, "a check on a command's exit code")
    else:
        check = _text_check(spelled, fields, text) or _judged(spelled, fields, text)
    weight = weight_of(fields)
    check = check.with_changes(id=fields.text("id"), weight=weight, usage=check.usage or fields.flag("usage"))
    unread += [f"{key} of a check" for key in fields.unread(*CHECK_NOTES)]
    return [check]


def _grouped(fields: Fields, unread: list[str]) -> list[Attempt]:
    """An object that is not one check: it holds lists of checks, or names with their sentences."""
    if any(GRADE.fullmatch(str(key)) for key in fields.written):  # It is a scale, whose steps exclude each other.
        steps = (f"{grade}: {as_text(meaning, fields.place(str(grade)))}" for grade, meaning in fields.written.items())
        return [Check(text=f"The work earns the best of these grades. {' | '.join(steps)}")]
    checks = read_checks(fields, unread)
    if len(fields.written) > 1:
        fields.get("id")
    for key, value in fields.rest().items():
        # YAML also reads a sentence with a colon as such an object.
        if is_sentence(value) or (isinstance(value, str | int) and " " in str(key)):
            checks.append(Check(text=f"{key}: {sought_text(value, fields.place(key))}"))
        elif not TRIGGER_KEY.fullmatch(plain_key(key)):
            checks += own_checks(str(key), value, fields.place(key))
    return checks


def _judged(spelled: str, fields: Fields, text: str | None) -> Check:
    """The judge also gets an author's own type, since one such as `not_contains` negates the text."""
    is_plain = spelled in JUDGED_TYPES
    if "phrase" in fields or "pattern" in fields or not (text or is_plain):
        typed = fields.peek("type") or spelled
        if not is_for_judge(spelled):
            raise NoEquivalent(fields.where, f"a check of the type {typed!r}")
        details = {str(key): fields.get(key) for key in fields.rest() if plain_key(key) not in OF_ANY_CHECK}
        return as_written({"type": typed} | ({"text": text} if text else {}) | details)
    value = fields.text("value")
    if text and not (value or is_sentence(text)) and is_sentence(fields.peek("description")):
        text, value = fields.text("description"), text  # The text is what is sought, and the description says why.
    statement = (
        f"{text} ({value})"
        if text and value
        else text or value or fields.required_text("text", "prompt", "question", "name")
    ).strip()
    return Check(text=statement if is_plain else f"{spelled.replace('_', ' ')}: {statement}")


def _text_check(spelled: str, fields: Fields, text: str | None) -> Check | None:
    """None if this is no check for a phrase, a pattern or a file."""
    affirmed, negations = NEGATION.subn("", OF_ANSWER.sub("", spelled))
    affirmed, negated = affirmed.strip("_"), bool(negations)
    named = next((key for key in ("pattern", "phrase") if key in fields), None)
    if spelled in IS_NEGATED and named:
        field, negated = named, IS_NEGATED[spelled]
    elif affirmed.removesuffix("_any").removesuffix("_all") in SOUGHT_TYPES:
        field = SOUGHT_TYPES[affirmed.removesuffix("_any").removesuffix("_all")]
        has_value = named or fields.present("file", "path", *VALUE_KEYS)
        if text and not has_value and not spelled.endswith(("phrase", "pattern")):
            return None
    else:
        return None
    if fields.flag("negate"):
        negated, spelled = not negated, f"not {spelled}"
    check, written = _sought(field if field in fields else named or field, affirmed, fields, negated)
    return check.with_changes(text=text or f"{spelled or 'contains'}: {written}")


def _sought(field: str, affirmed: str, fields: Fields, negated: bool) -> tuple[Check, str]:
    """The check, and what it seeks as that was written."""
    file = fields.text("file", "path")
    if field == "file":
        file = file or fields.required_text("file", "value")
        return exists_check(file, negated), file
    key = next((key for key in (field, *VALUE_KEYS) if not is_blank(fields.peek(key))), None)
    if key is None:
        raise InputError(f"{fields.place(field)}: is required")
    exact_case = bool(fields.flag("case_sensitive")) if field == "phrase" else False
    if field == "phrase" and (affirmed.endswith(("_any", "_all")) or isinstance(fields.peek(key), list)):
        phrases = [sought_text(*item) for item in fields.items(key)]
        if not phrases:
            raise InputError(f"{fields.place(key)}: is empty")
        needs_all = affirmed.endswith("_all") or not (negated or affirmed.endswith("_any"))
        check = phrases_check(phrases, needs_all, negated, exact_case)
        return check.with_changes(file=file), ", ".join(phrases)
    written = sought_text(fields.get(key), fields.place(key))
    if field == "phrase":
        return phrase_check(written, negated, file, exact_case), written
    return pattern_check(written, _flagged(fields, written), negated, file), written


def _flagged(fields: Fields, written: str) -> str:
    return checked_pattern(written, fields.place("pattern"), fields.text("flags") or "")


def _tool_rule(spelled: str, fields: Fields) -> ToolRule:
    if spelled == "tool_call_count":
        least, most = (fields.whole_number(key, 0, 10**6) for key in ("min", "max"))
        if least is None and most is None:
            raise InputError(f"{fields.where}: needs min or max")
        return ToolRule(name=fields.text("name"), least=least or 0, most=most)
    name = fields.text("tool") or fields.required_text("name")
    if spelled in ("tool_called", "tool_not_called"):
        return ToolRule(name=name) if spelled == "tool_called" else ToolRule(name=name, least=0, most=0)
    argument = fields.required_text("path")
    if spelled == "tool_arg_equals":
        if "value" not in fields:
            raise InputError(f"{fields.place('value')}: is required")
        return ToolRule(name=name, argument=argument, equals=json.dumps(fields.get("value"), default=str))
    if spelled == "tool_arg_contains":
        return ToolRule(name=name, argument=argument, pattern=regex.escape(fields.required_text("value")))
    return ToolRule(name=name, argument=argument, pattern=_flagged(fields, fields.required_text("pattern")))
