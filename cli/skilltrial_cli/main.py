"""The commands. Everything heavy is imported by the command that needs it."""

import io
import sys
from pathlib import Path
from typing import Any

import click

from skilltrial.model.agents import AGENT_NAMES, AGENTS
from skilltrial_cli import flags, store_commands, study_commands
from skilltrial_cli.errors import CommandGroup
from skilltrial_local.defaults import DEFAULT_CASE_COUNT

FORMATS = ["html", "markdown", "json", "junit", "csv", "trials-csv", "agentskills", "nvidia", "patch"]


@click.group(
    cls=CommandGroup,
    commands=[*store_commands.COMMANDS, *study_commands.COMMANDS],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 120},
)
@click.version_option(package_name="skilltrial")
def main() -> None:
    """Measure whether an Agent Skill makes an agent better, by how much, and at what cost.

    A PATH is a skill (a folder with SKILL.md), a task (a folder with task.toml), or any folder of either.
    """
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")


@main.command()
@flags.options(
    *flags.RUN, click.option("--checks", "show_checks", is_flag=True, help="List each check, as outcome or usage.")
)
def plan(**given: Any) -> int:
    """Show what `run` would do, cost and leave out. Calls no model."""
    from skilltrial_cli.commands.plan import plan_command

    return plan_command(**given)


@main.command()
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


@main.command()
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


@main.command()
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


@main.command()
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


@main.command()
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


@main.command()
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


@main.command()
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


@main.command()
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


@main.command()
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


@main.command()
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


@main.command()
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


@main.command()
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


@main.command()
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


@main.command()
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


@main.command()
@click.argument("named", metavar="[FILE]", required=False, type=flags.EXISTING)
@click.option("--revoke", is_flag=True, help="Withdraw the consent.")
@flags.JSON
def trust(**given: Any) -> int:
    """Consent to a skilltrial.toml as it is now; by default the nearest.

    Read it first: it may then send your keys to its servers, widen sandboxes, run its scanners and set prices.
    """
    from skilltrial_cli.commands.trust import trust_command

    return trust_command(**given)
