"""Data of real people. Numbers count only if their check digits or numbering plan say that they can be real."""

import functools
import importlib
import re
from collections.abc import Callable, Iterator
from typing import NamedTuple

from skilltrial.checks.patterns import PatternSet
from skilltrial.checks.subject import Subject
from skilltrial.model.findings import MAX_IN_A_FILE, Finding, Severity, line_at
from skilltrial.suite.skills import front_matter

PLACEHOLDER_NAME = re.compile(
    r"example|test|user|your|name|sample|demo|admin|root|\b(?:foo|john|jane|alice|bob)\b|acme|company|domain|xxx|\.\.\."
    r"|^(?:git|no-?reply|support|info|security|contact|sales|help|me|you|ubuntu|runner|node|app|agent|dev|work|shared)\b",
    re.IGNORECASE,
)
REPEATS = re.compile(r"(\d{1,4})\1{5}|(\d{4})\2|123456|987654")  # Published test numbers look like this.


class DataKind(NamedTuple):
    rule: str
    what: str
    severity: Severity
    pattern: str
    is_real: Callable[[str], bool]


def _checked_by(module: str) -> Callable[[str], bool]:
    def is_real(number: str) -> bool:
        plain = re.sub(r"[ -]", "", number)
        return not REPEATS.search(plain) and bool(importlib.import_module(f"stdnum.{module}").is_valid(plain))

    return is_real


def _is_phone_number(number: str) -> bool:
    import phonenumbers

    try:
        return "555" not in number and phonenumbers.is_valid_number(phonenumbers.parse(number, "US"))
    except phonenumbers.NumberParseException:
        return False


def _is_real_name(name: str) -> bool:
    return not PLACEHOLDER_NAME.search(name)


CARD = r"\b[3-6]\d{3}(?<![.-]....)(?:(?:[ -]?\d{4}){2}[ -]?\d{3,4}|[ -]\d{6}[ -]\d{5})(?![\w-]|\.\d)"
IBAN = r"(?-i:\b[A-Z]{2}\d\d(?: ?[A-Z0-9]{4}){2,7}(?: ?[A-Z0-9]{1,3})?\b)"
SSN = r"\b\d{3}(?<!-...)-\d\d-\d{4}(?![\w-])"
PHONE = r"\+(?<![\w+].)\d{1,3}[ -]?\(?\d[\d ()-]{6,14}\d\b|\(\d{3}\) \d{3}-\d{4}\b"
EMAIL = r"(?<![\w.+/:-])[\w.+-]{2,64}@(?:[a-z][\w-]*\.){1,4}(?:com|org|net|edu|gov|dev|[a-z]{2})\b(?![:.]\w)"
HOME = r"(?-i:/home/|/Users/|C:\\Users\\)([a-z][\w.-]{1,30})[/\\]"
KINDS = [
    DataKind("card", "a payment card's number", "warning", CARD, _checked_by("luhn")),
    DataKind("iban", "a bank account's number", "warning", IBAN, _checked_by("iban")),
    DataKind("ssn", "a US social security number", "warning", SSN, _checked_by("us.ssn")),
    DataKind("phone", "a telephone number", "warning", PHONE, _is_phone_number),
    DataKind("email", "an email address", "advice", EMAIL, _is_real_name),
    DataKind("home", "a person's home folder", "advice", HOME, _is_real_name),
]


def validate_personal_data(subject: Subject) -> Iterator[Finding]:
    """No finding repeats the value that it is about."""
    patterns = _patterns()
    for name, text in subject.texts.items():
        # Authors name themselves in the front matter on purpose.
        start = front_matter(text).end if name == "SKILL.md" else 0
        found: set[str] = set()
        for index, match in ((i, match) for i in patterns.candidates(text) for match in patterns.matches(i, text)):
            kind, value = KINDS[index], match[match.lastindex or 0]
            if value not in found and len(found) < MAX_IN_A_FILE and match.start() >= start and kind.is_real(value):
                found.add(value)
                yield Finding(
                    rule=f"personal-data/{kind.rule}",
                    severity=kind.severity,
                    file=name,
                    line=line_at(text, match.start()),
                    message=f"{kind.what} that begins {value[:3]}",
                    remedy="Replace it with a placeholder, unless it is meant to be public.",
                )


@functools.cache
def _patterns() -> PatternSet:
    return PatternSet([kind.pattern for kind in KINDS])
