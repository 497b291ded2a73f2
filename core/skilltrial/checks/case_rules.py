"""Whether the cases can tell a good skill from a useless one."""

import re
from collections.abc import Iterator

from skilltrial.checks.subject import Subject
from skilltrial.grading.mechanical import is_passed_by
from skilltrial.model.cases import Case, Check
from skilltrial.model.findings import Finding, Severity, excerpt
from skilltrial.util.wording import counted

ENOUGH_CASES = 5
COPIED_WORDS = 8
MIN_REFERENCE_CHARACTERS = 4  # A shorter reference may be in a prompt by chance.
FILLER_WORDS = """
a an the is are be was should must it its and or to of in very output response answer result reply agent task user
provides provide gives give does works work handles handle looks look completes good correct correctly proper properly
appropriate appropriately helpful reasonable high quality well nice clear accurate relevant useful expected as makes
sense valid fine ok successful successfully best practices follows everything
"""
PUNCTUATION = bytes(code if code > 127 or chr(code).isalnum() else ord(" ") for code in range(256))
CaseProblem = tuple[str, str, str, str]  # It has a rule, a message, a remedy, and a text by which to find its line.
UNOBSERVABLE = re.compile(
    r"\b(?:agent|model|it) (?:understands|realizes|realises|knows|thinks|believes|is aware|internally)\b"
    r"|\buser (?:is|feels|will be) (?:satisfied|happy)\b",
    re.IGNORECASE,
)


def validate_cases(subject: Subject) -> Iterator[Finding]:
    if (cases := subject.cases) is None:
        return

    def finding(rule: str, severity: Severity, message: str, remedy: str, *near: str) -> Finding:
        file, line = (subject.dataset, subject.line_in_dataset(*near)) if subject.dataset_text else ("SKILL.md", 1)
        return Finding(rule=f"cases/{rule}", severity=severity, file=file, line=line, message=message, remedy=remedy)

    if unfilled := subject.unfilled_cases:
        message = f"{counted(unfilled, 'case')} of the template {'is' if unfilled == 1 else 'are'} not filled in"
        yield finding("unfilled", "warning", message, "Replace each TODO.")
    elif not cases:
        yield finding("none", "warning", "it has no cases, so it cannot be measured", "Try `skilltrial generate`.")
    if not cases:
        return
    ids = {case.id for case in cases}
    for name in sorted(ids.intersection(case.id.rpartition("#")[0] for case in cases)):  # The reader numbers repeats.
        message = f"the id {excerpt(name)!r} names more than one case"
        yield finding("invalid", subject.severity_of_flaw, message, "Give each case an id of its own.", name)
    if (count := sum(not case.negative for case in cases)) < ENOUGH_CASES:
        those = "it" if count == 1 else "them"
        message = f"{counted(count, 'case', 'uses')} the skill, which says little about tasks like {those}"
        yield finding("few", "advice", message, f"Write at least {ENOUGH_CASES}; 10 or more is better.")
    if not any(case.negative for case in cases):
        remedy = "Add a near miss with `should_trigger: false`."
        yield finding("no-negative", "advice", "no case shows that the skill stays out of other tasks", remedy)
    taught = {name: _words(text) for name, text in subject.documents.items()}
    for case in cases:
        for rule, message, remedy, near in (*_unfit_checks(case), *_leaks(case, taught)):
            yield finding(rule, "warning", f"case {case.id!r}: {message}", remedy, near, case.prompt)


def _unfit_checks(case: Case) -> Iterator[CaseProblem]:
    if not case.negative and all(check.usage for check in case.checks):
        yield "uncheckable", "it checks no outcome, so it cannot show a lift", "Check what is produced.", case.prompt
    for check in (check for check in case.checks if check.kind == "prose" and not check.usage):
        if _is_vague(check):
            remedy = "Name the fact, file or behaviour that must be there."
            yield "vague", f"{excerpt(check.text)!r} could mean anything", remedy, check.text
        elif UNOBSERVABLE.search(check.text):
            remedy = "Check what the agent says or does."
            yield "uncheckable", f"{excerpt(check.text)!r} cannot be seen in the work", remedy, check.text


def is_fit(check: Check) -> bool:
    return not (_is_vague(check) or UNOBSERVABLE.search(check.text))


def _is_vague(check: Check) -> bool:
    is_words = re.fullmatch(r"\w[\w ,.!'-]*", check.text)  # A check that holds code is specific.
    return bool(is_words) and set(_words(check.text).split()).issubset(FILLER_WORDS.split())


def _leaks(case: Case, taught: dict[str, str]) -> Iterator[CaseProblem]:
    prompt, reference = _words(case.prompt), _words(case.reference or "")
    outcomes = [check for check in case.checks if not check.usage and not check.negated]
    prompt_passes = bool(outcomes) and all(_passes(check, case.prompt) for check in outcomes)
    prompt_has_reference = len(reference.strip(" ")) >= MIN_REFERENCE_CHARACTERS and reference in prompt
    if prompt_passes or prompt_has_reference:
        yield "answer-in-prompt", "repeating the prompt would pass", "Take the answer out of the prompt.", case.prompt
    for what, words in (("prompt", prompt), ("expected output", reference)):
        if words.count(" ") > COPIED_WORDS and (file := next((n for n, text in taught.items() if words in text), None)):
            remedy = "Test on tasks that the skill does not spell out, or the lift will be overstated."
            yield "answer-in-skill", f"its {what} stands word for word in {file}", remedy, case.prompt


def _passes(check: Check, answer: str) -> bool:
    return check.kind in ("contains_phrase", "contains_pattern") and not check.file and is_passed_by(check, answer)


def _words(text: str) -> str:
    """The text's words in lower case, without ASCII punctuation, and with a space on either side of each."""
    return f" {b' '.join(text.lower().encode().translate(PUNCTUATION).split()).decode()} "
