"""The commands that are about a whole store: its bill and its upkeep."""

from typing import Any

import click

from skilltrial_cli import flags
from skilltrial_cli.help import CommandWithHeadings


@click.command(cls=CommandWithHeadings)
@flags.options(
    click.option("--period", metavar="P", help="2027, 2027-01, 2027-W03, 2027-01-18 or all.  [default: this month]"),
    click.option("--since", type=click.DateTime(["%Y-%m-%d"]), metavar="DAY", help="The first day, in UTC."),
    click.option("--until", type=click.DateTime(["%Y-%m-%d"]), metavar="DAY", help="The last day, in UTC."),
    click.option(
        "--by",
        metavar="LIST",
        default="namespace,model,skill,role",
        show_default=True,
        help="Any of month, day, namespace, model, skill and role.",
    ),
    click.option("--namespace", "-n", metavar="NAME", help="Only this team's spend; without --store, from a cluster."),
    flags.CONTEXT,
    click.option("--csv", "as_csv", is_flag=True, help="Print CSV."),
    flags.STORE,
)
def spend(**given: Any) -> int:
    """Show what was spent on models, with pod and GPU hours."""
    from skilltrial_cli.commands.spend import spend_command

    return spend_command(**given)


@click.command(cls=CommandWithHeadings)
@flags.options(
    click.option(
        "--older-than",
        type=click.IntRange(1, 100_000),
        default=90,
        show_default=True,
        metavar="DAYS",
        help="Keep all that has changed in so many days.",
    ),
    click.option(
        "--keep",
        type=click.IntRange(1),
        default=2,
        show_default=True,
        metavar="N",
        help="Keep so many revisions of each skill, however old.",
    ),
    click.option("--apply", "applies", is_flag=True, help="Delete. Without this, it only says what would go."),
    flags.STORE,
)
def prune(**given: Any) -> int:
    """Delete old results. The bill, blessed runs and those of existing resources always stay."""
    from skilltrial_cli.commands.upkeep import prune_command

    return prune_command(**given)


@click.command(cls=CommandWithHeadings)
@flags.options(click.argument("destination"), flags.STORE)
def backup(**given: Any) -> int:
    """Copy what is new in the store to DESTINATION, a folder or s3://bucket/folder. Trials may go on meanwhile."""
    from skilltrial_cli.commands.upkeep import backup_command

    return backup_command(**given)


@click.command(cls=CommandWithHeadings)
@flags.options(click.argument("backup"), flags.STORE)
def restore(**given: Any) -> int:
    """Copy from BACKUP what the store lacks. Its newer records stay."""
    from skilltrial_cli.commands.upkeep import restore_command

    return restore_command(**given)


COMMANDS = [spend, prune, backup, restore]
