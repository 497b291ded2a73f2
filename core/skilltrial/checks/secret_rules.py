"""Finds secrets with Kingfisher, which has the Betterleaks and Veles rules. Its online validation is never called."""

import functools
import re
import threading
from collections.abc import Iterator
from typing import NamedTuple

from kingfisher_sdk import DetectionPolicy, Rules, Scanner

from skilltrial.util.cache import rules_folder

TIMEOUT_SECONDS = 60
# These rules know a place where a secret may stand, not its form, and documentation puts examples there.
BY_PLACE = re.compile(r"generic|curl-auth|connection-string|uri$|jwt")
EXAMPLE = re.compile(r"(?i)x{8}|0{8}|your[-_]|example")
PLACEHOLDER = re.compile(r"(?i)^\W?[<{$%]|your|change|x{4}|pass(?:word)?\W?$|secret|token|key\W?$|test")
KEY_MATERIAL = re.compile(r"[A-Za-z0-9+/]{40}")
# Kingfisher names neither half of an AWS key without the other, nor a password that is simply assigned.
MIXED = b"".join(rb"""(?=[^\s"']{0,99}%s)""" % kind for kind in (rb"\d", b"[a-z]", b"[A-Z]"))
VALUE = rb"""["']?""" + MIXED + rb"([\w!#%&*+/=?@^~$-]{10,100})(?![\w.(\[])"
OWN_RULES = {
    "aws-key-id": (b"akia", rb"\b(AKIA[A-Z2-7]{16})\b"),
    "aws-secret-key": (b"secret_access_key", rb"""(?i:secret_access_key)["']? ?[=:] ?["']?([A-Za-z0-9/+]{40})\b"""),
    "password": (b"password", rb"""(?i:password)["']? ?[=:] ?""" + VALUE),
    "mysql-password": (b"mysql", rb"mysql\w* [^\n]{0,100}? -p" + VALUE),
}
_loading = threading.Lock()


class Secret(NamedTuple):
    kind: str
    text: str
    start: int  # The span is that of the bytes which hold the secret, perhaps encoded.
    end: int
    is_certain: bool


def secrets_in(data: bytes) -> Iterator[Secret]:
    spans = []
    for found in scanner().scan(data, timeout=TIMEOUT_SECONDS):
        text, place = found.secret, found.location
        kind = re.split(r"[./]", re.sub(r"\.\d+$", "", found.rule_id))[-1]  # Some ids end in a variant's number.
        is_guess = found.confidence == "low" or bool(BY_PLACE.search(kind))
        is_example = EXAMPLE.search(text) or (is_guess and (len(text) < 10 or PLACEHOLDER.search(text)))
        if found.visible and not is_example and (kind != "private-key" or KEY_MATERIAL.search(text)):
            spans.append(range(place["start_offset"], place["end_offset"]))
            yield Secret(kind, text, spans[-1].start, spans[-1].stop, not is_guess)
    lowered = data.lower()
    for kind, (word, pattern) in OWN_RULES.items():
        if word not in lowered:
            continue
        for match in re.finditer(pattern, data):
            text, is_certain = match[1].decode(), kind.startswith("aws")
            is_example = EXAMPLE.search(text) or (not is_certain and PLACEHOLDER.search(text))
            if not is_example and not any(match.start(1) in span for span in spans[:100]):
                yield Secret(kind, text, *match.span(1), is_certain)


def scanner() -> Scanner:
    """Loading takes longer than all else that one skill needs, so a caller may start it early, in a thread."""
    with _loading:
        return _load()


@functools.cache
def _load() -> Scanner:
    # A comment in a file silences nothing: a suppression needs a reason, and is shown.
    return Scanner(Rules(cache_dir=rules_folder() / "secrets"), policy=DetectionPolicy(inline_ignores=False))
