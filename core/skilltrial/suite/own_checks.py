"""Expectations in a structure of their author's own. The judge gets them as they are written."""

import json
import re

from skilltrial.model.cases import Check
from skilltrial.suite.check_kinds import Attempt
from skilltrial.suite.fields import Fields, is_blank, plain_key
from skilltrial.suite.omissions import NoEquivalent

OPENING = "The work meets this expectation, which is in its author's notation:"
NOTE = "some expectations have a structure of their own, so the judge gets them as they are written"
# The judge can run nothing, computes no metric, and is shown neither the time nor the cost of a trial.
NOT_FOR_JUDGE = re.compile(
    r"(?:^|_)(?:commands?|cmd|scripts?|shell|bash|exec|run|exit|pytest|tokens?|duration|latency|seconds|ms|timeout"
    r"|cost|usd|turns|calls|score|threshold|rouge|bleu|gleu|meteor|levenshtein|perplexity)(?:_|$)"
    r"|^(?:javascript|python)$"
)
EXPECTING = ("expect", "forbid", "must", "required", "预期", "期望")
FAILING = ("anti", "fail", "unexpected", "redflag")


def is_sentence(value: object) -> bool:
    return isinstance(value, str) and (value.strip().count(" ") > 1 or (len(value) > 5 and not value.isascii()))


def is_for_judge(name: object) -> bool:
    words = re.sub(r"(?<=[a-z])(?=[A-Z])|[-\s]", "_", str(name)).lower()
    return not NOT_FOR_JUDGE.search(words)


def own_checks(key: str, value: object, where: str) -> list[Attempt]:
    """Each sentence of a list is a check. Any other value is one."""
    if is_blank(value) or value in ([], {}):
        return []
    if not is_for_judge(key):
        return [NoEquivalent(where, f"a check on {key}")]
    items = value if isinstance(value, list) and all(map(is_sentence, value)) else [value]
    return [as_written({key: item}) for item in items]


def as_written(expectation: dict[str, object]) -> Check:
    return Check(text=f"{OPENING} {json.dumps(_with_text_keys(expectation), ensure_ascii=False, default=str)}")


def _with_text_keys(value: object) -> object:
    """YAML allows keys that JSON does not."""
    if isinstance(value, dict):
        return {str(key): _with_text_keys(inner) for key, inner in value.items()}
    return list(map(_with_text_keys, value)) if isinstance(value, list) else value


def expected_sentences(case: Fields) -> list[Attempt]:
    """Any field such as `expected_chat_output` that holds sentences."""
    checks: list[Attempt] = []
    for key, value in case.rest().items():
        items = value if isinstance(value, list) else [value]
        if plain_key(key).startswith(("expect", "预期", "期望")) and all(map(is_sentence, items)):
            checks += [Check(text=text.strip()) for text in case.texts(key)]
    return checks


def further_sentences(case: Fields) -> list[Attempt]:
    """Lists of sentences under names such as `failure_conditions`, which add to a case's other checks."""
    lists = {key: value for key, value in case.rest().items() if isinstance(value, list) and value}
    keys = [key for key in lists if plain_key(key).startswith((*EXPECTING, *FAILING)) and is_for_judge(key)]
    return [as_written({key: item}) for key in keys if all(map(is_sentence, lists[key])) for item in case.get(key)]


def expected_values(case: Fields) -> list[Attempt]:
    """Any field such as `expected_mode` or `forbidden_topics`, whatever it holds."""
    keys = [key for key in case.rest() if plain_key(key).startswith(EXPECTING) and is_for_judge(key)]
    return [check for key in keys for check in own_checks(str(key), case.get(key), case.place(key))]
