"""The commands that find out why a skill does not help, and mend it."""

from typing import Any

import click

from skilltrial.model.studies import DEFAULT_CALLS_TO_CHOOSE
from skilltrial_cli import flags
from skilltrial_cli.help import CommandWithHeadings

ON_THE_ENGINE = [
    *flags.MODELS,
    *flags.LIMITS,
    *flags.SANDBOX,
    *flags.BUDGET,
    *flags.RATES,
    flags.RETRY_LOST,
    flags.STORE,
]


@click.command(cls=CommandWithHeadings)
@flags.options(
    *flags.SKILLS,
    flags.several("--new", "new", "NAME", "Fail if this skill takes prompts from others. Repeatable."),
    click.option(
        "--baseline", type=flags.EXISTING, help="An older PATH. Each skill with another description is --new."
    ),
    flags.count("--attempts", 10_000, "Trials of each prompt.", 1),
    flags.count("--calls", 100, "Calls after which an agent has chosen nothing.", DEFAULT_CALLS_TO_CHOOSE),
    flags.switch("--growth/--no-growth", "growth", "Also measure recall in smaller catalogs.  [default: yes]"),
    *flags.AGENTS,
    *ON_THE_ENGINE,
)
def route(**given: Any) -> int:
    """Install a whole catalog, and find which skill an agent chooses for each prompt.

    A trial ends at the choice. The same command on the same store resumes.
    """
    from skilltrial_cli.commands.studies import route_command

    return route_command(**given)


@click.command(cls=CommandWithHeadings)
@flags.options(
    click.argument("path", type=flags.EXISTING),
    flags.DATASETS,
    click.option("--proposer-model", metavar="M", help="Proposes the edits.  [default: the judge's model]"),
    flags.switch("--trim", "trim", "Propose nothing, and remove what the score does not need."),
    click.option(
        "--margin", type=float, metavar="POINTS", help="With --trim, the most that may be lost.  [default: 10]"
    ),
    flags.count("--rounds", 200, "Changes to try.  [default: 4 edits, or 20 removals]"),
    flags.count("--pairs", 10_000, "Pairs of trials for the final measurement.", 100),
    click.option("--output", type=flags.NEW_FILE, metavar="FILE", help="Write the patch to this file."),
    flags.switch("--apply", "apply", "Change the skill's files, if the patch is proven."),
    flags.CATALOG,
    *flags.AGENTS,
    flags.USER_MODEL,
    *ON_THE_ENGINE,
)
def improve(**given: Any) -> int:
    """Propose edits to one skill, or trim it, and keep only what trials prove.

    It gives a patch with its evidence. The same command on the same store resumes.
    """
    from skilltrial_cli.commands.studies import improve_command

    return improve_command(**given)


COMMANDS = [route, improve]
