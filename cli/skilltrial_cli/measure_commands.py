"""The commands that measure skills, or prepare for that."""

from pathlib import Path
from typing import Any

import click

from skilltrial.model.agents import AGENT_NAMES
from skilltrial_cli import flags
from skilltrial_cli.help import CommandWithHeadings


@click.command(cls=CommandWithHeadings)
@flags.options(
    *flags.RUN, click.option("--checks", "show_checks", is_flag=True, help="List each check, as outcome or usage.")
)
def plan(**given: Any) -> int:
    """Show what `run` would do, cost and leave out. Calls no model."""
    from skilltrial_cli.commands.plan import plan_command

    return plan_command(**given)


@click.command(cls=CommandWithHeadings)
@flags.options(
    *flags.PARTIAL,
    click.option("--watch", is_flag=True, help="With --case, run it again whenever the skill is saved."),
    *flags.RUN,
)
def run(**given: Any) -> int:
    """Run each case with and without its skill, and report the lift.

    The same command on the same store resumes.
    """
    from skilltrial_cli.commands.run import run_command

    return run_command(**given)


@click.command(cls=CommandWithHeadings)
@flags.options(
    *flags.SKILLS,
    *flags.MODELS,
    *flags.SANDBOX,
    *flags.BUDGET,
    *flags.RATES,
    *flags.GATE,
    flags.RETRY_LOST,
    flags.RELEASE_HELD,
    flags.STORE,
)
def regrade(**given: Any) -> int:
    """Grade stored trials with a new judge or new checks. Runs no agent."""
    from skilltrial_cli.commands.run import regrade_command

    return regrade_command(**given)


@click.command(cls=CommandWithHeadings)
@flags.options(
    *flags.SKILLS,
    click.option("--rater", metavar="NAME", help="Who is rating.  [default: your user name]"),
    click.option(
        "--import", "imports", nargs=2, type=flags.EXISTING, metavar="WITH WITHOUT", help="Two files of ratings."
    ),
    flags.count("--of-attempt", 10_000, "The imported files rate this attempt of the stored trials."),
    click.option("--synthetic", is_flag=True, help="These ratings are not a person's: mark them."),
    flags.STORE,
)
def rate(**given: Any) -> int:
    """Score stored trials yourself, blind, or import ratings."""
    from skilltrial_cli.commands.rate import rate_command

    return rate_command(**given)


@click.command(cls=CommandWithHeadings)
@flags.options(
    *flags.SKILLS,
    click.option("--baseline", type=flags.EXISTING, help="An older version of PATH, whose packages both arms get too."),
    click.option("--push", metavar="REPOSITORY", help="Push them here, with your Docker or Podman login."),
)
def build(**given: Any) -> int:
    """Build the images for the Dockerfiles and packages of skills and tasks, each once for its content.

    With --push, a cluster finds them. What the registry already holds is neither built nor pushed.
    """
    from skilltrial_cli.commands.build import build_command

    return build_command(**given)


@click.command(cls=CommandWithHeadings)
@flags.options(
    click.argument(
        "paths", metavar="PATH", nargs=1, type=flags.EXISTING, callback=lambda _context, _name, path: (path,)
    ),
    flags.several(
        "--dataset", "datasets", "FILE", "A file within each skill, instead of evals/evals.json. Repeatable."
    ),
    flags.several("--agent", "agents", "A", f"{AGENT_NAMES}. Repeatable.  [default: builtin]"),
    flags.several("--model", "models", "M", "A model that the cluster defines. Repeatable."),
    flags.several("--judge-model", "judge_models", "M", "Likewise. Several make a panel.  [default: --model]"),
    *flags.DESIGN,
    click.option("--profile", metavar="NAME", help="A sandbox profile of the cluster.  [default: default]"),
    click.option("--image", metavar="NAME", help="An image instead of the cases' own, or `default` for none."),
    *flags.BUDGET,
    *flags.GATE,
    flags.switch("--validate/--no-validate", "validates", "Validate first.  [default: yes]"),
    flags.DEDUP,
    flags.FRESH,
    flags.RETRY_LOST,
    flags.CONTEXT,
    flags.NAMESPACE,
    click.option("--name", metavar="NAME", help="The resource's name.  [default: the folder's, with a suffix]"),
    click.option("--ttl", type=click.IntRange(60), metavar="SECONDS", help="Delete it so long after it has finished."),
    flags.several("--output", "outputs", "FILE", "Also write a report, as `report --output` does. Repeatable.", Path),
)
def submit(**given: Any) -> int:
    """Upload skills to a cluster, measure them there, and report like `run`."""
    from skilltrial_cli.commands.submit import submit_command

    return submit_command(**given)


COMMANDS = [plan, run, regrade, rate, build, submit]
