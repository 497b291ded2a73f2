"""Finds the answers, checks and prompts of cases in the text that an edit has added."""

import re
from collections.abc import Iterable, Iterator

from skilltrial.grading.mechanical import is_passed_by
from skilltrial.model.cases import Case

WORDS_IN_A_PASSAGE = 8
WORD = re.compile(r"[\u3040-\u30ff\u3400-\u9fff\u0e00-\u0e7f]|[^\W_]+")  # Some scripts have no spaces between words.
QUOTED = re.compile(r"""(?<!\w)(?:'([^'\n]{3,})'|"([^"\n]{3,})"|`([^`\n]{3,})`|“([^”\n]{3,})”)""")
FIGURE = re.compile(r"\w*\d[\w.,:-]{1,}\w")


def copied_answer(original: str, edited: str, cases: Iterable[Case]) -> str | None:
    """The id of a case that the edited text gives away. What the original held already is its author's choice."""
    before, after = _words(original), _words(edited)
    for case in cases:
        given = _words(" ".join(case.written_messages))
        answers = {words for text in _answers(case) if (words := _words(text)).strip() and words not in given}
        texts = (*case.written_messages, case.reference or "", *(c.text for c in case.checks if not c.usage))
        if any(piece in after and piece not in before for piece in (*answers, *_passages(texts))):
            return case.id
        # An agent could pass such a pattern by repeating the skill's text.
        patterns = (c for c in case.checks if c.kind == "contains_pattern" and not (c.negated or c.usage))
        if any(is_passed_by(check, edited) and not is_passed_by(check, original) for check in patterns):
            return case.id
    return None


def _answers(case: Case) -> Iterator[str]:
    outcomes = [check for check in case.checks if not (check.usage or check.negated)]
    yield from (check.value or "" for check in outcomes if check.kind == "contains_phrase")
    if case.reference and len(case.reference) > 3:
        yield case.reference
    for text in (case.reference or "", *(check.text for check in outcomes if check.is_judged)):
        yield from map("".join, QUOTED.findall(text))
        yield from FIGURE.findall(text)


def _passages(texts: Iterable[str]) -> Iterator[str]:
    for words in (_words(text).split() for text in texts):
        for start in range(len(words) - WORDS_IN_A_PASSAGE + 1):
            yield f" {' '.join(words[start : start + WORDS_IN_A_PASSAGE])} "


def _words(text: str) -> str:
    """With a space around each word, so that letter case and punctuation hide nothing, and only whole words match."""
    return f" {' '.join(WORD.findall(text.casefold()))} "
