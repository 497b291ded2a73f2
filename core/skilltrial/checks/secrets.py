"""Keys, tokens and passwords."""

import itertools
import re
from collections.abc import Iterator

from skilltrial.checks.context import NEARBY, Place
from skilltrial.checks.secret_rules import Secret, secrets_in
from skilltrial.checks.subject import Subject
from skilltrial.model.findings import MAX_IN_A_FILE, Finding

MIN_LENGTH_TO_QUOTE = 20  # The start of a shorter secret would give away too much of it.
MAX_SHARE_IN_SEQUENCE = 1 / 3  # In a random key the share is about 1/8 if it is hexadecimal, and otherwise less.
PUBLIC_KIND = re.compile(r"client-id|public|publishable|anon|dsn")
NOT_FOR_REAL = re.compile(r"(?i)^(?:pk[._]|phc_)|[_-]test[_-]|fake|dummy|sample|placeholder|redacted")
CALLED_AN_EXAMPLE = re.compile(r"(?i)\b(?:example|e\.g|fake|dummy)\b(?!\.\w)")


def validate_secrets(subject: Subject) -> Iterator[Finding]:
    """A secret that no agent gets is only a warning: a fixture may be a decoy, and an .env may never be published."""
    files = {subject.dataset: subject.dataset_text.encode()} | subject.evaluator_files | subject.files
    for name, data in files.items():
        for secret in itertools.islice(secrets_in(data), 10 * MAX_IN_A_FILE):
            kind, text, start, *_ = secret
            message = f"a secret of {len(text)} characters"
            if len(text) >= MIN_LENGTH_TO_QUOTE:
                message += f" that begins {text[:4]}"
            yield Finding(
                rule=f"secrets/{kind}",
                severity="error" if name in subject.files and _looks_live(secret, subject, name) else "warning",
                file=name,
                line=len((data[:start] + b".").splitlines()),
                message=message,
                remedy="Revoke it, remove it from the history, and read it from the environment instead.",
            )


def _looks_live(secret: Secret, subject: Subject, file: str) -> bool:
    """Lessons and tests are full of made-up keys of the right form, and some keys are meant to be published."""
    if not secret.is_certain or PUBLIC_KIND.search(secret.kind) or NOT_FOR_REAL.search(secret.text[:100]):
        return False
    data = subject.files[file]
    before = data[max(secret.start - NEARBY, 0) : secret.start].decode(errors="replace")
    place = Place(
        subject, file, before + data[secret.start : secret.end + NEARBY].decode(errors="replace"), len(before)
    )
    is_shown = place.is_in_test or place.is_labelled_as_bad or CALLED_AN_EXAMPLE.search(place.line_before)
    return not is_shown and not _counts_up(secret.text)


def _counts_up(text: str) -> bool:
    """Whether it is typed like abc123, a1b2c3 or yyyy."""
    codes = text.lower().encode()
    in_sequence = sum(
        code - 1 in (first, second) or first == second == code
        for first, second, code in zip(codes, codes[1:], codes[2:], strict=False)
    )
    return in_sequence > MAX_SHARE_IN_SEQUENCE * len(codes)
