"""The Agent Skills specification. An error is what makes some agents refuse the skill; the rest is said more softly."""

import re
import unicodedata
from collections.abc import Iterator

from skilltrial.checks.subject import Subject
from skilltrial.model.findings import Finding, Severity, excerpt, line_named_in
from skilltrial.suite.skills import front_matter

NAME = re.compile(r"[^\W_]+(?:-[^\W_]+)*")
MAX_LENGTHS = {"name": 64, "description": 1024, "compatibility": 500}
KEYS = frozenset({*MAX_LENGTHS, "license", "metadata", "allowed-tools"})


def validate_specification(subject: Subject) -> Iterator[Finding]:
    is_misnamed = subject.manifest_name != "SKILL.md"
    # Any page about skills may be called skill.md, and one inside another skill is read through that skill.
    is_page = subject.is_nested or (is_misnamed and not subject.description)
    # With a description to be chosen by, it can be tried, and its trials show whether the agent takes it.
    can_be_tried = subject.is_before_trials and bool(subject.description)
    for finding in _departures(subject):
        is_tolerated = finding.severity == "error" and (is_page or can_be_tried)
        yield finding.with_changes(severity="warning") if is_tolerated else finding
    if is_misnamed:
        yield Finding(
            rule="spec/file-name",
            severity="warning" if is_page else "error",
            message=f"on Linux, Claude Code, Codex, OpenCode and pi do not find a skill in {subject.manifest_name}",
            remedy="Rename it to SKILL.md, with `git mv` if the file system ignores case.",
        )


def _departures(subject: Subject) -> Iterator[Finding]:
    def finding(rule: str, severity: Severity, key: str, message: str, remedy: str) -> Finding:
        line = subject.line_of_field(key)
        return Finding(rule=f"spec/{rule}", severity=severity, line=line, message=message, remedy=remedy)

    fields, fault, _ = front_matter(subject.manifest)
    if fault:
        remedy = "Open the file with YAML between two '---' lines, and quote any value that holds ': '."
        yield Finding(
            rule="spec/front-matter", severity="error", line=line_named_in(fault), message=fault, remedy=remedy
        )
        return
    if not subject.files["SKILL.md"].startswith(b"---"):
        message = "a blank or a byte order mark precedes the front matter, so some agents skip the skill"
        yield Finding(rule="spec/opening", severity="warning", message=message, remedy="Start the file with '---'.")
    for key in ("name", "description"):
        if not isinstance(value := fields.get(key), str) or value.strip() in ("", "null", "~"):
            yield finding(key, "error", key, f"`{key}` is missing, empty or not text", f"Give the skill a {key}.")
    for key, max_length in MAX_LENGTHS.items():
        if isinstance(value := fields.get(key), str) and (length := len(value.strip())) > max_length:
            severity: Severity = "warning" if key == "compatibility" else "error"
            yield finding(key, severity, key, f"`{key}` has {length} characters", f"Shorten it to {max_length}.")
    if isinstance(written := fields.get("name"), str) and (name := unicodedata.normalize("NFKC", written.strip())):
        if not NAME.fullmatch(name) or name != name.lower():
            remedy = "Use lower-case letters and digits, with single hyphens between them."
            yield finding("name", "error", "name", f"{excerpt(name)!r} is not a valid name", remedy)
        elif subject.folder_name and name != unicodedata.normalize("NFKC", subject.folder_name):
            message = f"the name {name!r} differs from the folder's, {subject.folder_name!r}"
            yield finding("folder", "warning", "name", message, "Rename one of them: some agents skip such a skill.")
    if extra := sorted(fields.keys() - KEYS):
        message = f"keys outside the specification: {excerpt(', '.join(extra))}"
        yield finding(
            "extra-keys", "advice", extra[0], message, "Move them under `metadata`, unless an agent reads them."
        )
    metadata = fields.get("metadata") or {}
    if not isinstance(metadata, dict) or not all(isinstance(value, str) for value in metadata.values()):
        yield finding(
            "metadata", "advice", "metadata", "`metadata` holds more than text", "Map each key to one string."
        )
    if not isinstance(fields.get("allowed-tools", ""), str):
        remedy = "Write the tools in one string, with spaces between them."
        yield finding("allowed-tools", "advice", "allowed-tools", "`allowed-tools` is not text", remedy)
