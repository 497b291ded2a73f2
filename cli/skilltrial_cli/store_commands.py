"""The commands that are about a whole store: its bill and its upkeep."""

from typing import Any

import click

from skilltrial_cli import flags


@click.command()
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
    click.option("--namespace", "-n", metavar="NAME", help="Only this team's spend."),
    click.option("--csv", "as_csv", is_flag=True, help="Print CSV."),
    flags.STORE,
)
def spend(**given: Any) -> int:
    """Show what was spent on models, with pod and GPU hours."""
    from skilltrial_cli.commands.spend import spend_command

    return spend_command(**given)


COMMANDS = [spend]
