"""Classes the checks whose class is certain, and marks the other prose checks for a model.

No prose check is certainly an outcome, because use of a skill can be put in any words.
"""

import re
from collections import defaultdict
from posixpath import basename

from skilltrial.model.agents import SKILL_TOOLS, SKILLS_FOLDERS
from skilltrial.model.cases import Case, Check, ToolRule
from skilltrial.model.classes import SCRIPT_SUFFIXES, CheckClass, as_class
from skilltrial.suite import Suite
from skilltrial.suite.skills import Skill
from skilltrial.suite.usage import with_checks

# Chinese and Japanese put no space around a name, so only ASCII tells where it ends. Other names are sought whole.
ASCII_FILE_NAME = re.compile(r"(?<![\w.-])[\w.-]{0,100}\w\.\w+", re.ASCII)
INNER_DOT = re.compile(r"\.\w", re.ASCII)
OPENING = (
    r"(?:(?:the )?(?:agent|assistant|model) )?(?:(?:should|must) )?"
    r"(?P<negation>(?:does not|did not|not|never) )?(?:first )?"
)
READS = r"(?:reads?|load(?:s|ed)?|consult(?:s|ed)?)"
LOADS = rf"(?:{READS}|(?:activat|invok|us)(?:e|es|ed)|trigger(?:s|ed)?)"
RUNS = r"(?:runs?|ran|execute[sd]?|invoke[sd]?)"
# Whatever else follows may turn the sentence into one about the work, or offer a way round the skill.
ENDING = r"(?: first| (?:before|for|to|with) (?!.*\b(?:or|unless|if)\b).*)?\.?"
MARK = "\ue000"  # It stands for a name, so that the patterns are compiled once for all skills.
LOADS_BY_NAME = rf"{LOADS} (?:the )?{MARK} skill"
READS_MANIFEST = rf"{READS} (?:the )?(?:{MARK}[ /])?(?:skills? )?skill\.md(?: file)?"
RUNS_SCRIPT = rf"{RUNS} (?:the )?(?:skills )?(?:\S*/)?{MARK}(?: script)?"
QUOTES = re.compile(r"[`'\"]")
WRITING_TOOL = re.compile(r"write|edit|create|patch|save", re.IGNORECASE)


def cases_by_rules(suite: Suite) -> list[Case]:
    """The suite's cases, with each guess at a class replaced by a certainty or left to a model."""
    rules = CertainRules(suite.skill)
    only_grader_counts = suite.settings.grading_mode == "custom_only"
    return [_as_final(case if case.grader and only_grader_counts else rules.apply(case)) for case in suite.cases]


def _as_final(case: Case) -> Case:
    """A guess is not marked in the store, and a plan must equal its stored copy."""
    if not any(check.is_guess for check in case.checks):
        return case
    return case.with_changes(checks=[check.with_changes(is_guess=False) for check in case.checks])


class CertainRules:
    def __init__(self, skill: Skill) -> None:
        self._name = skill.name.lower()
        self._paths: dict[str, list[str]] = defaultdict(list)  # These are filed by the name of the file.
        for path in sorted(skill.tree.files):
            self._paths[basename(path)].append(path)
        self._other_names = [name for name in self._paths if "." in name and not ASCII_FILE_NAME.fullmatch(name)]

    def apply(self, case: Case) -> Case:
        checks = [self._check(check, case) if check.is_guess else check for check in case.checks]
        return case if checks == case.checks else with_checks(case, checks)

    def _check(self, check: Check, case: Case) -> Check:
        if check.tool:
            return check.with_changes(usage=self._needs_skill(check.tool, case))
        if check.kind in ("contains_phrase", "contains_pattern"):
            sought = (check.value or "").replace("\\", "")
            return check.with_changes(usage=True) if self._names_own_page(sought, case) else check
        files = self._files_named(check.text, case)
        prose = Check(text=check.text, id=check.id, weight=check.weight, awaits_class=True, skill_files=files)
        certain = self._certain_class(prose, case)
        return as_class(prose, certain) if certain else prose

    def _certain_class(self, check: Check, case: Case) -> CheckClass | None:
        text = QUOTES.sub("", check.text.lower())
        if "skill" in text and (found := self._sentence(self._with_name_marked(text), self._loading(case))):
            return "skill_not_loaded" if found["negation"] else "skill_loaded"
        files = check.skill_files
        # A file that the task names may be one that the agent is to make.
        if len(files) == 1 and files[0].startswith("scripts/") and basename(files[0]) not in case.prompt:
            marked = text.replace(files[0].lower(), MARK)
            if files[0].endswith(SCRIPT_SUFFIXES) and (found := self._sentence(marked, RUNS_SCRIPT)):
                return "script_not_run" if found["negation"] else "script_run"
        return "other_usage" if files and self._names_own_page(check.text, case) else None

    def _with_name_marked(self, text: str) -> str:
        """Only where "skill" follows it, because a name such as "read" may also be a word of the sentence."""
        return text.replace(f"{self._name} skill", f"{MARK} skill").replace(f"{self._name}/skill", f"{MARK}/skill")

    @staticmethod
    def _loading(case: Case) -> str:
        has_other_manifest = "SKILL.md" in case.prompt or any(path.endswith("SKILL.md") for path in case.inputs)
        return LOADS_BY_NAME if has_other_manifest else f"{LOADS_BY_NAME}|{READS_MANIFEST}"

    @staticmethod
    def _sentence(text: str, statement: str) -> re.Match[str] | None:
        return re.fullmatch(f"{OPENING}(?:{statement}){ENDING}", text) if len(text) < 500 else None

    def _names_own_page(self, text: str, case: Case) -> bool:
        """Whether the text names a reference page in a way that no product of the agent would be named."""
        for path in self._files_named(text, case):
            is_page = path.startswith("references/") and path.endswith(".md")
            is_named_after_skill = "-" in self._name and self._name in path.lower()
            if is_page and (path in text or is_named_after_skill) and basename(path) not in case.prompt:
                return True
        return False

    def _needs_skill(self, rule: ToolRule, case: Case) -> bool:
        sought = (rule.equals or rule.pattern or "").replace("\\", "")
        if rule.name in SKILL_TOOLS or (rule.argument == "skill" and self._name in sought):
            return True
        if WRITING_TOOL.search(rule.name or ""):
            return False
        if any(folder in sought for folder in (*SKILLS_FOLDERS, f"skills/{self._name}")):
            return True
        if "/" in sought.strip("/") and any(sought in path for paths in self._paths.values() for path in paths):
            return True
        # Any project may have a README.md or a package.json like those at the top of the skill.
        files = (path for path in self._files_named(sought, case) if path.lower() != "readme.md")
        return any("/" in path or path.endswith(".md") for path in files)

    def _files_named(self, text: str, case: Case) -> tuple[str, ...]:
        """The paths of the skill's files whose names the text holds, unless the baseline is given their like."""
        # The pattern is slow, and most checks have no dot within a word.
        names = ASCII_FILE_NAME.findall(text) if INNER_DOT.search(text) else []
        names += [name for name in self._other_names if name in text]
        given = set(map(basename, case.inputs)) if names else set()
        found = (self._paths[name] for name in names if name in self._paths and name not in given)
        return tuple(dict.fromkeys(next((path for path in paths if path in text), paths[0]) for paths in found))
