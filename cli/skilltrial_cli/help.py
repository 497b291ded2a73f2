"""Sorts the commands and the options in `--help` under headings."""

import re

import click

OPTIONS_WITHOUT_HEADINGS = 14  # A shorter list is easier to read in one piece.
RANGE = re.compile(r"\s*\[[\d.]*<?=?x[<>]=?[\d.]+\]$")  # An error states the range to whoever leaves it.
COMMAND_HEADINGS = {
    "Write and check a skill": "validate generate dedup doctor trust",
    "Measure": "plan run regrade rate build submit",
    "Read results": "show view report compare bless",
    "Find causes, and mend them": "route improve",
    "Keep the store": "spend prune backup restore",
}
# An option that is under none of these is particular to its command, and comes first.
OPTION_HEADINGS = {
    "Agents and models": "agent model judge-model user-model proposer-model temperature reasoning-effort synthetic",
    "Servers and prices": "base-url api-key-env protocol price judge-price",
    "Trials": "attempts until-settled baseline reuse-baselines catalog validate dedup",
    "Budgets and limits": (
        "max-cost concurrency timeout max-tokens max-output-tokens concurrent-calls requests-per-minute"
        " tokens-per-minute"
    ),
    "Sandboxes": "sandbox profile image memory mount env allow-host allow-grader-host",
    "Gates": "min-lift min-recall max-cost-increase no-false-activation no-regression",
    "Stored trials": "store fresh retry-lost release-held",
    "Cluster": "context namespace name ttl",
    "Project and output": "project no-project json help",
}


class CommandWithHeadings(click.Command):
    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        options = [each for each in self.get_params(ctx) if isinstance(each, click.Option)]
        heading_of = {f"--{flag}": heading for heading, flags in OPTION_HEADINGS.items() for flag in flags.split()}
        sections: dict[str, list[tuple[str, str]]] = {heading: [] for heading in ("Options", *OPTION_HEADINGS)}
        for option in options:
            if record := option.get_help_record(ctx):
                heading = heading_of.get(max(option.opts, key=len)) if len(options) > OPTIONS_WITHOUT_HEADINGS else None
                sections[heading or "Options"].append((record[0], RANGE.sub("", record[1])))
        _write(formatter, sections)


class GroupWithHeadings(click.Group):
    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        def row(name: str) -> tuple[str, str]:
            return name, self.commands[name].get_short_help_str(limit=200)

        _write(formatter, {heading: list(map(row, names.split())) for heading, names in COMMAND_HEADINGS.items()})


def _write(formatter: click.HelpFormatter, sections: dict[str, list[tuple[str, str]]]) -> None:
    for heading, rows in sections.items():
        if rows:
            with formatter.section(heading):
                formatter.write_dl(rows)
