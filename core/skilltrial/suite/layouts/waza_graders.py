"""waza's graders. One scores the share of its parts that pass, so its parts share its weight here."""

import ast
import contextlib
from collections.abc import Iterator
from functools import partial

import regex

from skilltrial.errors import InputError
from skilltrial.model.cases import Check
from skilltrial.suite import check_kinds
from skilltrial.suite.check_kinds import MAX_WEIGHT, Attempt, attempted, checked_pattern, sharing, sought_text
from skilltrial.suite.fields import Fields, as_text
from skilltrial.suite.omissions import NoEquivalent
from skilltrial.suite.reading import Reading

# For each list of phrases: whether they must be absent, and whether their letter case counts.
PHRASES = {
    **dict.fromkeys(("contains", "must_contain", "output_contains"), (False, False)),
    **dict.fromkeys(("not_contains", "must_not_contain", "output_not_contains"), (True, False)),
    "contains_cs": (False, True),
    "not_contains_cs": (True, True),
}
PATTERNS = {"regex_match": False, "must_match": False, "regex_not_match": True, "must_not_match": True}
MAX_EXPRESSION_CHARACTERS = 1_000


def read(grader: Fields, reading: Reading) -> list[Attempt]:
    kind = grader.text("type") or "code"
    weight = grader.number("weight", 0, MAX_WEIGHT) or 1.0
    _mark_as_read(grader, "name", "description")
    config = Fields(grader.child("config").written | grader.rest(), grader.place("config"))
    if kind in ("text", "regex", "keyword"):
        checks = _sought(config)
    elif kind == "file":
        checks = [*_files(config)]
    elif kind == "diff":
        checks = attempted(config.items("expected_files"), _changes)
    elif kind == "code" and config.text("language") in (None, "python"):
        checks = attempted(config.items("assertions"), _expression)
    elif kind == "behavior":
        checks = _behavior(config)
    elif kind in ("prompt", "llm") and config.text("mode") != "pairwise":
        _mark_as_read(config, "model", "continue_session")
        checks = [Check(text=config.required_text("prompt", "rubric").strip())]
    elif kind == "skill_invocation" and {*config.texts("required_skills")} == {*reading.members}:
        return [check_kinds.loaded_check()]
    else:
        raise NoEquivalent(grader.where, f"the grader {kind!r}")
    return sharing(weight, [*checks, *_others(config)])


def read_expected(expected: Fields) -> list[Attempt]:
    checks = _sought(expected)
    if phrases := [sought_text(*item) for item in expected.items("output_contains_any")]:
        checks.append(check_kinds.phrases_check(phrases, needs_all=False))
    behavior = expected.child("behavior")
    checks += [*_behavior(behavior), *_others(behavior)]
    for outcome in (Fields(*item) for item in expected.items("outcomes")):
        if outcome.text("type") != "task_completed":  # An agent that does not finish scores 0 anyway.
            checks.append(NoEquivalent(outcome.where, f"the outcome {outcome.text('type')!r}"))
    return [*checks, *_others(expected)]


def _mark_as_read(fields: Fields, *keys: str) -> None:
    """Any field that stays unread is taken for a check without an equivalent."""
    for key in keys:
        fields.get(key)


def _others(fields: Fields) -> list[Attempt]:
    return [NoEquivalent(fields.place(key), f"a check on {key}") for key in fields.unread()]


def _sought(config: Fields, file: str | None = None) -> list[Attempt]:
    checks: list[Attempt] = []
    for key, (negated, exact_case) in PHRASES.items():
        checks += attempted(config.items(key), partial(_phrase, negated, exact_case))
    for key, negated in PATTERNS.items():
        checks += attempted(config.items(key), partial(_pattern, negated, file))
    return checks


def _phrase(negated: bool, exact_case: bool, item: object, where: str) -> list[Check]:
    return [check_kinds.phrase_check(sought_text(item, where), negated, exact_case=exact_case)]


def _pattern(negated: bool, file: str | None, item: object, where: str) -> list[Check]:
    written = as_text(item, where)
    return [check_kinds.pattern_check(written, checked_pattern(written, where, is_ascii=True), negated, file)]


def _files(config: Fields) -> Iterator[Attempt]:
    yield from (check_kinds.exists_check(path) for path in config.texts("must_exist"))
    yield from (check_kinds.exists_check(path, negated=True) for path in config.texts("must_not_exist"))
    for content in (Fields(*item) for item in config.items("content_patterns")):
        yield from _sought(content, content.required_text("path"))


def _changes(item: object, where: str) -> Iterator[Attempt]:
    expected = Fields(item, where)
    path, snapshot = expected.required_text("path"), expected.text("snapshot")
    if snapshot and f"/{snapshot}".endswith(f"/fixtures/{path}"):
        yield check_kinds.unchanged_check(path)
    elif snapshot:
        yield NoEquivalent(expected.place("snapshot"), "a comparison with a snapshot")
    for fragment in expected.texts("contains"):
        phrase = fragment[1:] if fragment.startswith(("+", "-")) else fragment
        yield check_kinds.phrase_check(phrase, fragment.startswith("-"), path, exact_case=True)


def _behavior(config: Fields) -> list[Attempt]:
    checks: list[Attempt] = [check_kinds.tool_check(name) for name in config.texts("required_tools")]
    checks += [check_kinds.tool_check(name, 0, 0) for name in config.texts("forbidden_tools")]
    if most := config.whole_number("max_tool_calls", 0, 10**6):
        checks.append(check_kinds.tool_check(None, 0, most))
    return checks


def _expression(item: object, where: str) -> list[Check]:
    """A Python expression on the answer is never run. Those of the usual forms become patterns."""
    written = as_text(item, where).strip()
    if len(written) <= MAX_EXPRESSION_CHARACTERS:
        with contextlib.suppress(InputError, SyntaxError, TypeError, ValueError, RecursionError, MemoryError):
            pattern = _lookahead(ast.parse(written, mode="eval").body)
            return [Check(text=written, kind="contains_pattern", value=checked_pattern(rf"\A{pattern}", where))]
    raise NoEquivalent(where, "such a Python expression")


def _lookahead(node: ast.expr) -> str:
    """A pattern that matches at the start of the answer if the expression is true of it."""
    match node:
        case ast.BoolOp(op=operator, values=values):
            return f"(?:{('|' if isinstance(operator, ast.Or) else '').join(map(_lookahead, values))})"
        case ast.UnaryOp(op=ast.Not(), operand=operand):
            return f"(?!{_lookahead(operand)})"
        case ast.Compare(
            left=ast.Constant(value=str(text)), ops=[ast.In() | ast.NotIn() as test], comparators=[subject]
        ):
            return f"(?{'=' if isinstance(test, ast.In) else '!'}{_anywhere(text, subject)})"
        case ast.Compare(left=left, ops=[test], comparators=[ast.Constant(value=int(size))]) if (
            ast.unparse(left) == "len(output)"
        ):
            forms = {ast.Gt: ("=", size + 1), ast.GtE: ("=", size), ast.Lt: ("!", size), ast.LtE: ("!", size + 1)}
            if form := forms.get(type(test)):
                return rf"(?{form[0]}[\s\S]{{{form[1]}}})"
        case ast.Call(
            func=ast.Name(id="any" | "all" as function),
            args=[
                ast.GeneratorExp(
                    elt=ast.Compare(left=ast.Name(), ops=[ast.In()], comparators=[subject]), generators=[loop]
                )
            ],
        ) if not loop.ifs and isinstance(loop.iter, ast.List | ast.Tuple):
            parts = [f"(?={_anywhere(str(text), subject)})" for text in ast.literal_eval(loop.iter)]
            return f"(?:{('|' if function == 'any' else '').join(parts)})"
    raise ValueError


def _anywhere(text: str, subject: ast.expr) -> str:
    if ast.unparse(subject) == "output":
        return rf"[\s\S]*?{regex.escape(text)}"
    if ast.unparse(subject) == "output.lower()" and text == text.lower():
        return rf"[\s\S]*?(?i:{regex.escape(text)})"
    raise ValueError
