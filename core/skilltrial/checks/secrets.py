"""Keys, tokens and passwords."""

import re
from collections.abc import Iterator

from skilltrial.checks.findings import Finding
from skilltrial.checks.secret_rules import scanner
from skilltrial.checks.subject import Subject

SECONDS = 60
# These rules know a place where a secret may stand, not its form, and documentation puts examples there.
BY_PLACE = re.compile(r"generic|curl-auth|connection-string|uri$")
KEY_MATERIAL = re.compile(r"[A-Za-z0-9+/]{40}")
PLACEHOLDER = re.compile(r"your|example|change|x{4}|[<{$%]|pass(?:word)?$|secret|token|key\W?$|test", re.IGNORECASE)


def check_secrets(subject: Subject) -> Iterator[tuple[Finding, str]]:
    """Each finding with its secret, so that other findings can be kept from quoting it."""
    for name, data in (subject.files | subject.evaluator_files).items():
        for found in scanner().scan(data, timeout=SECONDS):
            secret, kind = found.secret, found.rule_id.rpartition(".")[2].rpartition("/")[2]
            is_guess = found.confidence == "low" or BY_PLACE.search(kind)
            if not found.visible or (is_guess and (len(secret) < 10 or PLACEHOLDER.search(secret))):
                continue
            if kind == "private-key" and not KEY_MATERIAL.search(secret):  # a text on what such keys look like
                continue
            finding = Finding(
                rule=f"secrets/{kind}",
                severity="warning" if is_guess or name not in subject.files else "error",  # a fixture may be a decoy
                file=name,
                line=found.location["line"],
                message=f"a secret of {len(secret)} characters" + (f" that begins {secret[:4]}" if secret[19:] else ""),
                remedy="Revoke it, remove it from the history, and read it from the environment instead.",
            )
            yield finding, secret
