"""Prints the findings of `validate` and `dedup`, and chooses the exit code."""

import json
from collections import Counter
from pathlib import Path

import click

from skilltrial.model.findings import SEVERITIES, Finding, Policy, SkillReport
from skilltrial.reports.sarif import sarif
from skilltrial_cli.exit_codes import EXIT_BLOCKED, EXIT_FAILED_CHECK
from skilltrial_cli.output.files import write_output
from skilltrial_cli.output.json_output import print_json
from skilltrial_cli.output.terminal import one_line

COLOURS = {"error": "red", "warning": "yellow", "advice": None}


def show_findings(
    reports: list[SkillReport], policy: Policy, as_json: bool, advice: bool, sarif_file: Path | None
) -> int:
    if sarif_file:
        write_output(sarif_file, json.dumps(sarif(reports), indent=1).encode())
    if as_json:
        print_json({"skills": reports})
    else:
        _show(reports, with_advice=advice or len(reports) == 1)
    if any(policy.blocks(finding) for skill in reports for finding in skill.findings):
        return EXIT_FAILED_CHECK
    return EXIT_BLOCKED if any(skill.incomplete for skill in reports) else 0


def _show(reports: list[SkillReport], with_advice: bool) -> None:
    for skill in reports:
        shown = [
            finding
            for finding in skill.findings
            if with_advice or finding.severity != "advice" or (not skill.passed and finding.points)
        ]
        if shown or skill.incomplete or len(reports) == 1:
            state = "passed" if skill.passed else "incomplete" if skill.incomplete else "failed"
            quality = "" if skill.quality is None else f", quality {skill.quality}/100"
            click.secho(one_line(f"{skill.name} ({skill.path}): {state}{quality}"), bold=True)
            for cause in skill.incomplete:
                click.echo(f"  {click.style('not run', fg='red')} {one_line(cause)}")
            for finding in shown:
                _show_finding(finding)
            click.echo()
    counts = Counter(finding.severity for skill in reports for finding in skill.findings if not finding.suppressed)
    hint = "" if with_advice or not counts["advice"] else " (see --advice)"
    totals = ", ".join(f"{severity} {counts[severity]}" for severity in SEVERITIES)
    click.echo(f"{sum(skill.passed for skill in reports)} of {len(reports)} skills passed. Findings: {totals}{hint}.")
    click.echo("Passing is no evidence that a skill helps: `skilltrial run` measures that.")


def _show_finding(finding: Finding) -> None:
    label = "ignored" if finding.suppressed else click.style(f"{finding.severity:<7}", fg=COLOURS[finding.severity])
    click.echo(f"  {label} {one_line(str(finding))}" + (f" (-{finding.points})" if finding.points else ""))
    quotes = (f"> {quote.skill}/{quote.file}:{quote.line}: {quote.text}" for quote in finding.quotes)
    for line in [f"Reason: {finding.suppressed}"] if finding.suppressed else [*quotes, finding.remedy]:
        click.echo(f"          {one_line(line)}")
