"""skill-up's suites: `eval.yaml` lists a file for each case, which has checks in `expect` and a `judge`."""

import os
from functools import partial
from pathlib import Path

from skilltrial.model.cases import Check
from skilltrial.suite import check_kinds
from skilltrial.suite.check_kinds import Attempt, attempted, checked_pattern, sought_text
from skilltrial.suite.fields import Fields, as_text
from skilltrial.suite.omissions import NoEquivalent
from skilltrial.suite.reading import Entry, InputEntry, Reading


def is_spec(document: object, _: Path) -> bool:
    cases = document.get("cases") if isinstance(document, dict) else None
    return isinstance(cases, dict) and isinstance(cases.get("files"), list)


def read(document: object, path: Path, reading: Reading) -> None:
    spec = Fields(document)
    cases, judge = spec.child("cases"), spec.child("judge")
    defaults = cases.child("defaults")
    for name in cases.texts("files"):
        with reading.case(path, "cases.files", name):
            # Its paths start from the folder that holds evals/.
            file = path.parent / name if os.path.isfile(path.parent / name) else path.parent.parent / name  # noqa: PTH113
            case = Fields(reading.document(file))
            reading.entries.append(_entry(case, file, judge, defaults, reading))
    reading.skip(spec, "schema_version", "skills", "benchmark", "report", prefix="top-level ")
    reading.skip(defaults, "timeout_seconds", prefix="cases.defaults.")


def _entry(case: Fields, file: Path, usual_judge: Fields, defaults: Fields, reading: Reading) -> Entry:
    limits, context, judge = case.child("constraints"), case.child("context"), case.child("judge")
    if "type" not in judge:
        reading.skip(judge, prefix="judge.")
        judge = Fields(usual_judge.written, "judge")
    checks = [*attempted([(case.get("expect") or {}, "expect")], _rule), *_judged(judge, reading)]
    seconds = limits.get("timeout_seconds") or defaults.peek("timeout_seconds") or None
    if context.child("git").text("apply_diff", "checkout"):
        raise NoEquivalent(context.place("git"), "a checkout or a diff as the input")
    given = context.child("files")
    files = [InputEntry(fixture, place=".") for fixture in context.texts("repo_fixture")]
    files += [
        InputEntry(str(name), as_text(text, given.place(name)), str(name)) for name, text in given.written.items()
    ]
    if context.peek("git"):
        reading.unread.append("context.git")
    reading.skip(context, prefix="context.")
    reading.skip(limits, prefix="constraints.")
    return Entry({"id": file.stem, "timeout_seconds": seconds} | case.rest(), file, "", checks, tuple(files))


def _judged(judge: Fields, reading: Reading) -> list[Attempt]:
    kind = judge.text("type") or "rule_based"
    if kind == "agent_judge":
        checks = attempted(judge.items("criteria"), lambda item, where: [Check(text=as_text(item, where).strip())])
    elif kind == "rule_based":
        checks = [*attempted(judge.items("success"), _rule), *attempted(judge.items("failure"), _failure)]
    else:
        return [NoEquivalent(judge.where, f"the judge {kind!r}")]
    reading.skip(judge, "timeout_seconds", prefix="judge.")
    return checks


def _failure(item: object, where: str) -> list[Attempt]:
    """The case fails if the whole rule holds, so one check must be its opposite."""
    rule = Fields(item, where)
    lists = rule.child("output_contains")
    if len(rule.written) == len(lists.written) == 1 and len(lists.items("all")) > 1:
        return [check_kinds.phrases_check(_phrases(lists, "all"), needs_all=True, negated=True, exact_case=True)]
    checks = _rule(item, where)
    if any(isinstance(check, Check) and check.tool for check in checks) or len(checks) > 1:
        raise NoEquivalent(where, "this rule for a failure")
    return [
        check.with_changes(negated=not check.negated, text=f"This is not so: {check.text}")
        if isinstance(check, Check)
        else check
        for check in checks
    ]


def _rule(item: object, where: str) -> list[Attempt]:
    rule = Fields(item, where)
    checks: list[Attempt] = [*_contained(rule.child("output_contains")), *_matched(rule.child("output_matches"))]
    for key, negated in (("must_contain", False), ("must_not_contain", True)):
        checks += [check_kinds.phrase_check(phrase, negated, exact_case=True) for phrase in _phrases(rule, key)]
    if either := _phrases(rule, "must_contain_any"):
        checks.append(check_kinds.phrases_check(either, needs_all=False, exact_case=True))
    for key, negated in (("files_exist", False), ("files_not_exist", True)):
        checks += [check_kinds.exists_check(file, negated) for file in rule.texts(key)]
    checks += attempted(rule.items("file_contains"), _in_file) + attempted(rule.items("tool_called"), _called)
    # An agent that does not finish scores 0 anyway.
    others = rule.unread(*(("exit_code",) if rule.peek("exit_code") == 0 else ()))
    return [*checks, *(NoEquivalent(rule.place(key), f"a check on {key}") for key in others)]


def _contained(lists: Fields) -> list[Check]:
    phrase = partial(check_kinds.phrase_check, exact_case=True)
    checks = [*map(phrase, _phrases(lists, "all")), *(phrase(each, negated=True) for each in _phrases(lists, "not"))]
    if either := _phrases(lists, "any"):
        checks.append(check_kinds.phrases_check(either, needs_all=False, exact_case=True))
    return checks


def _matched(lists: Fields) -> list[Check]:
    either = "|".join(f"(?:{pattern})" for pattern in lists.texts("any"))
    wanted = [(pattern, False) for pattern in (*lists.texts("all"), either) if pattern]
    return [
        check_kinds.pattern_check(pattern, checked_pattern(pattern, lists.where, is_ascii=True), negated)
        for pattern, negated in (*wanted, *((pattern, True) for pattern in lists.texts("not")))
    ]


def _in_file(item: object, where: str) -> list[Check]:
    fields = Fields(item, where)
    phrase, file = fields.required_text("content"), fields.required_text("path")
    return [check_kinds.phrase_check(phrase, file=file, exact_case=True)]


def _called(item: object, where: str) -> list[Check]:
    call = Fields(item, where)
    if call.get("args"):
        raise NoEquivalent(where, "a check on several arguments of a call")
    return [check_kinds.tool_check(call.required_text("name"))]


def _phrases(fields: Fields, key: str) -> list[str]:
    return [sought_text(*item) for item in fields.items(key)]
