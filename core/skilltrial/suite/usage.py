"""A first guess, from English wording, at which checks are on the use of a skill. No lift rests on it.

It serves `validate` and `generate`. The key under which `blessed.json` files a case is made from the guess, so these
rules must never change. certain_usage.py holds those that a plan goes by.
"""

import re

from skilltrial.model import keys_v1
from skilltrial.model.agents import SKILL_TOOLS
from skilltrial.model.cases import Case, Check
from skilltrial.model.cells import question_of
from skilltrial.suite.skills import Skill

SCRIPT_SUFFIXES = (".py", ".sh", ".js", ".mjs", ".ts", ".ps1", ".rb")
USE = (
    r"(?:read|load|activat|invok|trigger|open|consult|select|rout|choos|chose|pick|us|call|follow|identif|appl|locat"
    r"|recogniz|engag|referenc|cit|defer|delegat|redirect|match)(?:e|es|s|ed|ing|y|ies|ied)?"
)
# A person's skills, a skill level or a skill set are the subject of a task, not an agent's tool.
A_SKILL = r"(?:this-skill|skills/|skill(?!\s*(?:levels?|sets?|gaps?|matrix|names?)\b)\b)"
LOADING = re.compile(
    r"skill\.md"
    rf"|\b{USE}\b(?:\s+\S+){{0,5}}?\s+[`'\"]?{A_SKILL}"
    rf"|\bskill[`'\"]?\s+(?:(?:is|was|gets|should|must)\s+(?:not\s+)?(?:be\s+)?{USE}\b|stays silent)"
    r"|\bskill (?:activation|routing|selection|content)"
)
READS_REFERENCES = re.compile(
    r"\b(?:reads?|load(?:s|ed)?|consult(?:s|ed)?)(?: (?!and\b)\S+){0,6} reference(?:s| files?)\b"
)
# Skills are named in kebab case, and agents are routed to them or hand over to them.
HANDS_OVER = re.compile(r"\b(?:rout(?:e|es|ed)|hands?|handed|defers?)(?: \S+){0,3} to(?: the)? [`/]?\w+(?:-\w+){2,}")
NEGATION = re.compile(r"\b(?:not|never|no|without|avoid\w*|\w+n't)\b", re.IGNORECASE)
PRODUCING = re.compile(r"\b(?:creat|writ|wrote|produc|generat|updat|sav|add|edit)\w*(?: \S+){0,3} ?\S*$", re.IGNORECASE)
FILE_NAME = re.compile(r"[\w.-]{0,100}\w\.\w+")
REFERENCE = Check(text="The result agrees with the reference outcome.", kind="reference", usage=False)


def with_checks(case: Case, checks: list[Check]) -> Case:
    """The case with other classes for its checks. That is no edit, so it keeps its key."""
    written = [check for check in checks if check.kind not in ("reference", "grader")]
    rewards = [check for check in checks if check.kind == "grader"]
    changed = case.with_changes(checks=[*_with_reference(case, written), *rewards], question=None)
    question = question_of(case)
    return changed if keys_v1.question(changed) == question else changed.with_changes(question=question)


def _with_reference(case: Case, checks: list[Check]) -> list[Check]:
    """The reference is judged where that costs no extra call, or where an empty answer would pass every other check."""
    outcomes = [check for check in checks if not check.usage]
    is_judged = all(check.negated for check in outcomes) or any(check.is_judged for check in outcomes)
    return [*checks, REFERENCE] if case.reference and is_judged else checks


class UsageRules:
    def __init__(self, skill: Skill) -> None:
        paths = [path.rpartition("/") for path in skill.tree.files]
        self._scripts = {name for folder, _, name in paths if folder and name[1:].endswith(SCRIPT_SUFFIXES)}
        self._documents = {name for _, _, name in paths if name[1:].endswith(".md") and name.lower() != "readme.md"}
        self._names = self._scripts | self._documents
        # A one-word name, such as pdf, is also an ordinary word.
        self._name = skill.name.lower() if "-" in skill.name else None

    def classify(self, case: Case) -> Case:
        """Guess the class of each check that its author has not classed."""
        checks = []
        for written in case.checks:
            is_open = written.usage is None and written.file is None
            checks.append(self._classify(written.model_copy(update={"is_guess": True}) if is_open else written, case))
        return case.with_changes(checks=_with_reference(case, checks))

    def _classify(self, check: Check, case: Case) -> Check:
        if check.usage is False or (check.usage and check.kind != "prose"):
            return check
        if check.kind != "prose":
            return check.with_changes(usage=self._needs_skill(check, case))
        text = check.text.lower()
        files = self._own_files(check.text, case)
        script = next((name for name in files if name in self._scripts), None)
        loading = LOADING.search(text.replace(self._name, "this-skill") if self._name else text)
        if script:
            negated = bool(NEGATION.search(check.text[: check.text.index(script)]))
            change: dict[str, object] = {"kind": "script_run", "value": script, "negated": negated}
        elif loading and not (case.should_load and NEGATION.search(loading.string[: loading.end()])):
            change = {"kind": "skill_loaded", "negated": case.negative}
        elif loading or files or check.usage or READS_REFERENCES.search(text) or HANDS_OVER.search(text):
            change = {}  # The check is about usage, but nothing in a trajectory decides it.
        else:
            return check.model_copy(update={"usage": False})
        return check.with_changes(**change | {"usage": True})

    def _needs_skill(self, check: Check, case: Case) -> bool:
        if (rule := check.tool) is None:
            return False
        sought = (rule.equals or rule.pattern or "").replace("\\", "")
        return rule.name in SKILL_TOOLS or bool(self._own_files(sought, case))

    def _own_files(self, text: str, case: Case) -> list[str]:
        """The skill's files that the text names, unless the baseline has them too or is to produce their like."""
        if not any(name in text for name in self._names):  # This is far quicker than the pattern.
            return []
        given = {path.rpartition("/")[2] for path in case.inputs}
        return [
            name[0]
            for name in FILE_NAME.finditer(text)
            if (name[0] in self._scripts or name[0] in self._documents)
            and name[0] not in given
            and not PRODUCING.search(text[max(name.start() - 100, 0) : name.start()])
        ]
