"""promptfoo's assertions."""

import re
from pathlib import Path
from typing import NamedTuple

import regex

from skilltrial.model.cases import Check
from skilltrial.suite import check_kinds
from skilltrial.suite.check_kinds import MAX_WEIGHT, Attempt, attempted, checked_pattern, sharing, sought_text
from skilltrial.suite.fields import Fields
from skilltrial.suite.omissions import NoEquivalent
from skilltrial.suite.reading import Reading

FILE = "file://"
VARIABLE = re.compile(r"\{\{\s*([\w-]+)\s*\}\}")
MAX_VARIABLES = 49
CONTAINS = re.compile(r"(?P<any_case>i)?contains(?:-(?P<quantifier>any|all))?")
ROUTING_FILE = re.compile("trigger|routing")
ROUTING_TYPES = ("equals", "not-equals")
RUBRICS = {
    "llm-rubric": "",
    "g-eval": "",
    "model-graded-closedqa": "",
    "factuality": "The answer agrees with these facts: ",
    "model-graded-factuality": "The answer agrees with these facts: ",
}
# In a table, a cell opens with its type. Any other cell is the whole answer.
CELL = re.compile(
    r"((?:not-)?(?:i?contains(?:-\w+)?|is-[\w-]+|regex|equals|starts-with|llm-rubric|grade|g-eval|factuality|similar"
    r"|model-graded-\w+|javascript|python|fn|eval|file|cost|latency|levenshtein|rouge-n|skill-used))"
    r"(?:\([\d.]+\))?(?::(.*))?",
    re.DOTALL,
)


def from_cell(cell: str) -> dict[str, object]:
    if not (found := CELL.fullmatch(cell)):
        return {"type": "equals", "value": cell}
    return {"type": "llm-rubric" if found[1] == "grade" else found[1], "value": (found[2] or "").strip()}


def routing(test: Fields, file: Path, reading: Reading) -> bool | None:
    """Whether the skill is to be loaded, if the test asks a router for a skill's name and not an agent for work."""
    assertions = [Fields(*item) for item in test.items("assert")]
    for assertion in assertions:
        kind, is_own = assertion.peek("type"), assertion.peek("value") in tuple(reading.members)
        if (kind == "equals" and is_own) or (ROUTING_FILE.search(file.stem) and kind in ROUTING_TYPES):
            return is_own and not kind.startswith("not-")
    return None


class Context(NamedTuple):
    """What the assertions of one test are read with."""

    variables: dict[str, object]
    is_transformed: bool  # A program changes the answer before the assertions see it.
    folder: Path
    reading: Reading

    def checks(self, item: object, where: str) -> list[Attempt]:
        assertion = Fields(item, where)
        if "$ref" in assertion or "transform" in assertion or self.is_transformed:
            raise NoEquivalent(where, "an assertion with `$ref` or `transform`")
        written, weight = assertion.required_text("type"), assertion.number("weight", 0, MAX_WEIGHT)
        kind, negated = written.removeprefix("not-"), written.startswith("not-")
        if weight == 0:  # It always passes there, and counts for nothing.
            return []
        if kind == "assert-set":
            self.reading.skip(assertion, "assert", "metric", "description", prefix="assert.")
            return sharing(weight, attempted(assertion.items("assert"), self.checks))
        check = self._check(kind, negated, assertion)
        if check is None:
            raise NoEquivalent(where, f"the assertion {written!r}")
        self.reading.skip(assertion, "metric", "provider", "description", prefix="assert.")
        return sharing(weight, [check])

    def _check(self, kind: str, negated: bool, assertion: Fields) -> Check | None:
        contains = CONTAINS.fullmatch(kind)
        if not (contains or kind in (*RUBRICS, "regex", "equals", "starts-with", "skill-used")):
            return None
        values = [self._value(*item) for item in assertion.items("value")] or [assertion.required_text("value")]
        value, where = "\n".join(values), assertion.place("value")
        if contains and contains["quantifier"]:
            phrases = (
                values if isinstance(assertion.peek("value"), list) else [part.strip() for part in value.split(",")]
            )
            return check_kinds.phrases_check(
                phrases, contains["quantifier"] == "all", negated, not contains["any_case"]
            )
        if contains:
            return check_kinds.phrase_check(value, negated, exact_case=not contains["any_case"])
        if kind in RUBRICS:
            rubric = RUBRICS[kind] + value.strip()
            return Check(text=f"This does not hold: {rubric}" if negated else rubric)
        if kind == "skill-used":
            return check_kinds.loaded_check(negated) if value.rpartition(":")[2] in self.reading.members else None
        if kind == "regex":
            return check_kinds.pattern_check(value, checked_pattern(value, where, is_ascii=True), negated)
        pattern = rf"\A\s*{regex.escape(value.strip())}" + (r"\s*\Z" if kind == "equals" else "")
        text = f"not {kind}: {value}" if negated else f"{kind}: {value}"
        return Check(text=text, kind="contains_pattern", value=pattern, negated=negated)

    def _value(self, item: object, where: str) -> str:
        text = sought_text(item, where)
        if text.startswith(FILE):
            if not text.endswith((".txt", ".md")):
                raise NoEquivalent(where, "a value that a program or a data file gives")
            text = self.reading.text(self.folder / text.removeprefix(FILE)).strip()
        names, has_other_syntax = VARIABLE.findall(text), re.search(r"\{[{%]", VARIABLE.sub(" ", text))
        if has_other_syntax or len(names) > MAX_VARIABLES or not self.variables.keys() >= set(names):
            raise NoEquivalent(where, "a template with more than the test's variables")
        return VARIABLE.sub(lambda found: sought_text(self.variables[found[1]], where), text)
