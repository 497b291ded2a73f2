"""The commands that read stored results."""

from pathlib import Path
from typing import Any

import click

from skilltrial_cli import flags
from skilltrial_cli.help import CommandWithHeadings

FORMATS = ["html", "markdown", "json", "junit", "csv", "trials-csv", "agentskills", "nvidia", "patch"]


@click.command(cls=CommandWithHeadings)
@flags.options(
    click.argument("runs", metavar="RUN"),
    click.option("--case", metavar="ID", help="Print a trial of this case.  [default: list the cases]"),
    click.option("--arm", type=flags.ARMS, help="With the skill, or without.  [default: with]"),
    flags.count("--attempt", 10_000, "Which attempt.  [default: the worst that lost, or the first]"),
    click.option("--files", type=Path, metavar="DIR", help="Write the files that it made to this new folder."),
    click.option("--full", is_flag=True, help="Do not shorten what tools were given and gave back."),
    flags.DATASETS,
    *flags.CHOICE,
    flags.STORE,
    *flags.CLUSTER,
)
def show(**given: Any) -> int:
    """Print a stored trial: its steps, answer, files and checks.

    RUN is a skill's folder, for its newest run of that case, or any other name that `report` takes.
    """
    from skilltrial_cli.commands.show import show_command

    return show_command(**given)


@click.command(cls=CommandWithHeadings)
@flags.options(
    click.argument("runs", metavar="[RUN]...", nargs=-1),
    click.option("--port", type=click.IntRange(0, 65535), default=0, metavar="N", help="[default: a free one]"),
    click.option("--open/--no-open", "opens", default=True, help="Open it in the browser.  [default: open]"),
    flags.DATASETS,
    flags.STORE,
    *flags.CLUSTER,
)
def view(**given: Any) -> int:
    """Show the store in a browser, on this machine only, and follow its runs as they go.

    With a RUN, named as for `report`, it shows only that skill, in all its versions.
    """
    from skilltrial_cli.commands.view import view_command

    return view_command(**given)


@click.command(cls=CommandWithHeadings)
@flags.options(
    click.argument("runs", metavar="[RUN]...", nargs=-1),
    flags.several("--output", "outputs", "FILE", "Ends in .html, .md, .json, .xml, .csv or .patch. Repeatable.", Path),
    click.option("--format", type=click.Choice(FORMATS), help="Printed, if there is no --output.  [default: html]"),
    click.option("--share", is_flag=True, help="Leave out prompts, transcripts, commands and paths."),
    click.option(
        "--transcripts",
        type=click.IntRange(0),
        default=2000,
        show_default=True,
        metavar="N",
        help="Most pairs to show in full.",
    ),
    click.option("--list", "lists", is_flag=True, help="List the stored runs instead."),
    flags.DATASETS,
    *flags.CHOICE,
    *flags.GATE,
    flags.STORE,
    *flags.CLUSTER,
)
def report(**given: Any) -> int:
    """Write a report on stored runs, finished or not; by default report.html, on the newest of each skill.

    A RUN is a skill's folder or name, an id from --list, NAMESPACE/NAME, or a status.store or status.report.
    """
    from skilltrial_cli.commands.report import report_command

    return report_command(**given)


@click.command(cls=CommandWithHeadings)
@flags.options(
    click.argument("runs", metavar="RUN [RUN]", nargs=-1, required=True),
    flags.DATASETS,
    *flags.CHOICE,
    flags.STORE,
    *flags.CLUSTER,
)
def compare(**given: Any) -> int:
    """Set two results side by side, and list the cases that changed. One skill gives its last two versions.

    Give RUN, --agent and --model once for both, or twice: once for each.
    """
    from skilltrial_cli.commands.compare import compare_command

    return compare_command(**given)


@click.command(cls=CommandWithHeadings)
@flags.options(
    *flags.SKILLS,
    click.option("--reviewer", required=True, metavar="NAME", help="Who has read the results."),
    *flags.CHOICE,
    flags.STORE,
)
def bless(**given: Any) -> int:
    """Accept a skill's newest complete run as the baseline for --no-regression."""
    from skilltrial_cli.commands.bless import bless_command

    return bless_command(**given)


COMMANDS = [show, view, report, compare, bless]
