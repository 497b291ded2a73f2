"""The commands that write and check a skill."""

from typing import Any

import click

from skilltrial.model.agents import AGENTS
from skilltrial_cli import flags
from skilltrial_cli.help import CommandWithHeadings
from skilltrial_local.defaults import DEFAULT_CASE_COUNT


@click.command(cls=CommandWithHeadings)
@flags.options(
    *flags.SKILLS,
    *flags.FINDINGS,
    click.option("--min-quality", type=click.IntRange(0, 100), metavar="N", help="Fail below this quality score."),
    flags.several("--license", "licenses", "SPDX-ID", "Allow only these licences. Repeatable."),
    flags.several("--scanner", "scanners", "COMMAND", "A further scanner, with {skill} and {sarif}. Repeatable."),
    flags.switch("--untrusted", "untrusted", "Ignore the skills' own suppressions."),
)
def validate(**given: Any) -> int:
    """Check skills and their cases. Needs no key or network, and runs none of their code."""
    from skilltrial_cli.commands.validate import validate_command

    return validate_command(**given)


@click.command(cls=CommandWithHeadings)
@flags.options(
    flags.PATHS,
    flags.several("--model", "models", "M", "The model that drafts the cases.  [default: none; write a template]"),
    *flags.SERVER,
    flags.PRICE,
    flags.MAX_COST,
    flags.count("--max-output-tokens", 10**6, "Longest reply of the model."),
    flags.count("--count", 200, "Cases for each skill.", DEFAULT_CASE_COUNT),
    click.option("--output", type=flags.NEW_FILE, help="[default: evals/evals.json, or else evals/generated.json]"),
)
def generate(**given: Any) -> int:
    """Draft explicit, implicit, contextual and negative cases, with their input files. Never overwrites a file."""
    from skilltrial_cli.commands.generate import generate_command

    return generate_command(**given)


@click.command(cls=CommandWithHeadings)
@flags.options(
    flags.PATHS,
    flags.several("--model", "models", "M", "An embedding model, by its litellm name.  [default: a local one]"),
    *flags.SERVER,
    click.option("--threshold", type=float, help="The similarity from which passages are the same.  [default: 0.8]"),
    click.option("--min-overlap", type=float, metavar="SHARE", help="Name skills that share so much.  [default: 0.3]"),
    click.option("--against", type=flags.EXISTING, metavar="FILE", help="Compare with this saved catalog too."),
    click.option("--save", type=flags.NEW_FILE, metavar="FILE", help="Save these skills, and those of --against."),
    *flags.FINDINGS,
)
def dedup(**given: Any) -> int:
    """Find repeated guidance, overlapping skills, and descriptions that compete."""
    from skilltrial_local.extras import require_dedup_libraries

    require_dedup_libraries()
    from skilltrial_cli.commands.dedup import dedup_command

    return dedup_command(**given)


@click.command(cls=CommandWithHeadings)
@flags.options(
    *flags.AGENTS,
    *flags.MODELS,
    flags.SANDBOX_KIND,
    flags.CONTEXT,
    flags.NAMESPACE,
    flags.STORE,
    flags.several(
        "--install",
        "install",
        None,
        "Install an agent's pinned version first.",
        click.Choice([n for n, kind in AGENTS.items() if kind.is_cli]),
    ),
)
def doctor(**given: Any) -> int:
    """Check sandbox, agents, models, store and cluster, and name each remedy."""
    from skilltrial_cli.commands.doctor import doctor_command

    return doctor_command(**given)


@click.command(cls=CommandWithHeadings)
@click.argument("named", metavar="[FILE]", required=False, type=flags.EXISTING)
@click.option("--revoke", is_flag=True, help="Withdraw the consent.")
@flags.JSON
def trust(**given: Any) -> int:
    """Consent to a skilltrial.toml as it is now; by default the nearest.

    Read it first: it may then send your keys to its servers, widen sandboxes, run its scanners and set prices.
    """
    from skilltrial_cli.commands.trust import trust_command

    return trust_command(**given)


COMMANDS = [validate, generate, dedup, doctor, trust]
