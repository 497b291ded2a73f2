"""Findings as SARIF 2.1.0, for code scanning."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any
from urllib.parse import quote

from skilltrial.model.findings import Finding, SkillReport

SCHEMA = "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json"
Json = dict[str, Any]


def sarif(reports: Sequence[SkillReport]) -> Json:
    remedies = {finding.rule: finding.remedy for report in reports for finding in report.findings}
    rules = [{"id": rule, "help": {"text": remedy}} for rule, remedy in sorted(remedies.items())]
    failures = [{"level": "error", "message": {"text": f"{r.name}: {why}"}} for r in reports for why in r.incomplete]
    run = {
        "tool": {"driver": {"name": "skilltrial", "rules": rules}},
        "invocations": [{"executionSuccessful": not failures, "toolExecutionNotifications": failures}],
        "results": [_result(report, finding) for report in reports for finding in report.findings],
    }
    return {"$schema": SCHEMA, "version": "2.1.0", "runs": [run]}


def _result(report: SkillReport, finding: Finding) -> Json:
    uri = quote(Path(os.path.relpath(Path(report.path, finding.file))).as_posix())
    text = f"{finding.message}. {finding.remedy}".replace("\\", "\\\\").replace("[", "\\[").replace("]", "\\]")
    return {
        "ruleId": finding.rule,
        "level": "note" if finding.severity == "advice" else finding.severity,
        "message": {"text": text},  # Unescaped brackets would make a link.
        "locations": [{"physicalLocation": {"artifactLocation": {"uri": uri}, "region": {"startLine": finding.line}}}],
        "suppressions": [{"kind": "external", "justification": finding.suppressed}] if finding.suppressed else [],
    }
