"""The commands. Everything heavy is imported by the command that needs it."""

import io
import math
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from skilltrial.agents import AGENT_NAMES, KINDS
from skilltrial.errors import Blocked, InputError, Unavailable
from skilltrial_cli.options import EXIT_BAD_INPUT, EXIT_BLOCKED, Options

Command = Callable[..., None]
Option = Callable[[Command], Command]
EXISTING = click.Path(exists=True, path_type=Path)


def _dollars(text: str) -> float:
    amount = float(text.strip().removeprefix("$"))
    if not 0 <= amount < math.inf:
        raise ValueError(f"{text!r} is not an amount of 0 or more")
    return amount


def _points(text: str) -> float:
    if not -100 <= (points := float(text)) <= 100:
        raise ValueError(f"{text!r} is not from -100 to 100 points")
    return points


def _price(text: str) -> tuple[float, ...]:
    if text.count(",") not in (1, 2):
        raise ValueError("expected IN,OUT or IN,OUT,CACHED in dollars per million tokens, such as 3,15")
    return tuple(map(_dollars, text.split(",")))


def _count(flag: str, most: int, text: str, default: int | None = None) -> Option:
    return click.option(flag, type=click.IntRange(1, most), metavar="N", default=default, show_default=True, help=text)


def _several(flag: str, name: str, metavar: str | None, text: str, kind: Any = str) -> Option:
    return click.option(flag, name, metavar=metavar, multiple=True, type=kind, help=text)


SKILLS: list[Option] = [
    click.argument("paths", metavar="PATH...", nargs=-1, required=True, type=EXISTING),
    _several("--dataset", "datasets", "FILE", "Cases to use instead of evals/evals.json. Repeatable."),
]
AGENTS: list[Option] = [
    _several("--agent", "agents", "A", f"{AGENT_NAMES}. Repeatable.  [default: builtin; chat on the embedded model]"),
    _several(
        "--model", "models", "M", "A litellm name, or the server's with --base-url. Repeatable.  [default: embedded]"
    ),
]
MODELS: list[Option] = [
    _several("--judge-model", "judge_models", "M", "Grades prose checks. Several make a panel.  [default: --model]"),
    click.option("--base-url", metavar="URL", help="An OpenAI-compatible server, such as http://localhost:8000/v1."),
    _several(
        "--protocol",
        "protocols",
        None,
        "What that server speaks. Repeatable.  [default: chat]",
        click.Choice(["chat", "messages", "responses"]),
    ),
    click.option("--api-key-env", metavar="NAME", help="The environment variable that holds the key."),
    click.option("--price", type=_price, metavar="IN,OUT[,CACHED]", help="Dollars per million tokens."),
    click.option("--judge-price", type=_price, metavar="IN,OUT[,CACHED]", help="The judge's price, if it differs."),
    _count("--max-output-tokens", 10**6, "Longest reply of a model.  [default: 32000; 8192 if it is not listed]"),
    click.option("--synthetic", is_flag=True, help="The model is a scripted stand-in: mark the results."),
]
RATES: list[Option] = [
    _count("--concurrent-calls", 10**6, "Calls at once to each model, agents and judges together."),
    _count("--requests-per-minute", 10**9, "Calls a minute to each model."),
    _count("--tokens-per-minute", 10**12, "Tokens a minute for each model."),
]
BASELINES: list[Option] = [
    click.option("--baseline", type=EXISTING, help="An older version of PATH, to compare with instead of no skill."),
    click.option("--reuse-baselines", is_flag=True, help="Take the comparison arm's trials from earlier revisions."),
]
DESIGN: list[Option] = [
    _count("--attempts", 10_000, "Pairs for each case and agent.  [default: the skill's setting, or 3]"),
    click.option("--until-settled", is_flag=True, help="Stop each skill when its verdict is settled."),
    _count("--timeout", 86_400, "Seconds that an agent has for a trial.  [default: the skill's setting, or 600]"),
    _count("--max-tokens", 10**9, "Tokens that an agent has for a trial.", Options.max_tokens),
]
SANDBOX: list[Option] = [
    click.option("--image", metavar="DIR", help="The unpacked files of the skill's image, or `default` for none."),
    _several("--mount", "mounts", "PATH", "Show this to sandboxes, read-only. Repeatable.", EXISTING),
    _several("--env", "variables", "NAME", "Pass this variable into sandboxes. Repeatable."),
]
BUDGET: list[Option] = [
    click.option("--max-cost", type=_dollars, metavar="USD", help="A hard cap on spend, judging included."),
    _count("--concurrency", 10_000, "Trials at once.  [default: 8; 1 on the embedded model]"),
]
GATE: list[Option] = [
    click.option("--min-lift", type=_points, metavar="POINTS", help="Exit with 1 if a lift is clearly below this."),
]
STORE = click.option(
    "--store", metavar="DIR|s3://...", default=".skilltrial", show_default=True, help="Where records go."
)
CONTEXT = click.option("--context", metavar="NAME", help="The kubectl context.  [default: the current one]")
JSON = click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")


def options(*chosen: Option) -> Option:
    def decorate(command: Command) -> Command:
        for option in reversed([*chosen, JSON]):
            command = option(command)
        return command

    return decorate


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 120})
@click.version_option(package_name="skilltrial")
def main() -> None:
    """Measure whether an Agent Skill makes an agent better, by how much, and at what cost.

    A PATH is a skill (a folder with SKILL.md) or any folder of skills.
    """
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")


@main.command()
@options(*SKILLS, *AGENTS, *MODELS, *DESIGN, *BASELINES, *SANDBOX, *BUDGET, *RATES, *GATE, STORE)
@click.option("--checks", "show_checks", is_flag=True, help="List each check, as outcome or usage.")
def plan(**given: Any) -> None:
    """Show what `run` would do, cost and leave out. Calls no model."""
    from skilltrial_cli.planning import plan_command

    _exit_with(plan_command, given)


@main.command()
@options(*SKILLS, *AGENTS, *MODELS, *DESIGN, *BASELINES, *SANDBOX, *BUDGET, *RATES, *GATE, STORE)
def run(**given: Any) -> None:
    """Run each case with and without its skill, and report the lift.

    The same command on the same store resumes.
    """
    from skilltrial_cli.running import run_command

    _exit_with(run_command, given)


@main.command()
@options(*SKILLS, *MODELS, *SANDBOX, *BUDGET, *RATES, *GATE, STORE)
def regrade(**given: Any) -> None:
    """Grade stored trials with a new judge or new checks. Runs no agent."""
    from skilltrial_cli.regrading import regrade_command

    _exit_with(regrade_command, given)


@main.command()
@options(
    *SKILLS,
    click.option("--rater", metavar="NAME", help="Who is rating.  [default: your user name]"),
    click.option("--import", "imports", nargs=2, type=EXISTING, metavar="WITH WITHOUT", help="Two files of ratings."),
    _count("--of-attempt", 10_000, "The imported files rate this attempt of the stored trials."),
    click.option("--synthetic", is_flag=True, help="These ratings are not a person's: mark them."),
    STORE,
)
def rate(**given: Any) -> None:
    """Score stored trials yourself, blind, or import ratings."""
    from skilltrial_cli.rating import rate_command

    _exit_with(rate_command, given)


@main.command()
@options(
    click.argument("paths", metavar="PATH", nargs=1, type=EXISTING, callback=lambda _context, _name, path: (path,)),
    _several("--dataset", "datasets", "FILE", "A file within each skill, instead of evals/evals.json. Repeatable."),
    _several("--agent", "agents", "A", f"{AGENT_NAMES}. Repeatable.  [default: builtin]"),
    _several("--model", "models", "M", "A model that the cluster defines. Repeatable."),
    _several("--judge-model", "judge_models", "M", "Likewise. Several make a panel.  [default: --model]"),
    *DESIGN,
    click.option("--profile", metavar="NAME", default=Options.profile, help="A sandbox profile of the cluster."),
    click.option("--image", metavar="NAME", help="The skill's own image, or `default` for none."),
    *BUDGET,
    *GATE,
    CONTEXT,
    click.option("--namespace", "-n", metavar="NAME", help="Where to create it.  [default: the context's]"),
    click.option("--name", metavar="NAME", help="The resource's name.  [default: the folder's, with a suffix]"),
    click.option("--ttl", type=click.IntRange(60), metavar="SECONDS", help="Delete it so long after it has finished."),
)
def submit(**given: Any) -> None:
    """Upload skills to a cluster, measure them there, and report like `run`."""
    from skilltrial_cli.submitting import submit_command

    _exit_with(submit_command, given)


@main.command()
@options(
    *AGENTS,
    *MODELS,
    CONTEXT,
    STORE,
    _several(
        "--install",
        "install",
        None,
        "Install an agent's pinned version first.",
        click.Choice([n for n, kind in KINDS.items() if kind.is_cli]),
    ),
)
def doctor(**given: Any) -> None:
    """Check sandbox, agents, models, store and cluster, and name each remedy."""
    from skilltrial_cli.doctor import doctor_command

    _exit_with(doctor_command, given)


def _exit_with(command: Callable[[Options], int], given: dict[str, Any]) -> None:
    try:
        sys.exit(command(Options(**given)))
    except (InputError, Blocked, Unavailable) as error:
        click.echo(f"error: {error}", err=True)
        sys.exit(EXIT_BAD_INPUT if isinstance(error, InputError) else EXIT_BLOCKED)
