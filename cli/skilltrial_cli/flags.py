"""The flags that commands share."""

import functools
import math
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from skilltrial.model.agents import AGENT_NAMES
from skilltrial_local.defaults import DEFAULT_MAX_TOKENS, DEFAULT_MEMORY, DEFAULT_STORE

Command = Callable[..., int]
Option = Callable[[Command], Command]
NEW_FILE = click.Path(dir_okay=False, path_type=Path)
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


def _percent(text: str) -> float:
    if not -100 <= (percent := float(text.strip().removesuffix("%"))) < math.inf:
        raise ValueError(f"{text!r} is not a percentage of -100 or more")
    return percent


def _share(text: str) -> float:
    if not 0 <= (percent := float(text.strip().removesuffix("%"))) <= 100:
        raise ValueError(f"{text!r} is not a percentage from 0 to 100")
    return percent


def _price(text: str) -> str:
    rates = text.rpartition("=")[2].split(",")
    if len(rates) not in (2, 3):
        raise ValueError("expected IN,OUT or IN,OUT,CACHED in dollars per million tokens, such as 3,15")
    for rate in rates:
        _dollars(rate)
    return text


def count(flag: str, maximum: int, text: str, default: int | None = None) -> Option:
    """The default is only shown. A flag that is not given must stay None, so that the project file can set it."""
    shown = text if default is None else f"{text}  [default: {default}]"
    return click.option(flag, type=click.IntRange(1, maximum), metavar="N", help=shown)


def switch(declaration: str, name: str, text: str) -> Option:
    return click.option(declaration, name, is_flag=True, default=None, help=text)


def several(flag: str, name: str, metavar: str | None, text: str, kind: Any = str) -> Option:
    return click.option(flag, name, metavar=metavar, multiple=True, type=kind, help=text)


PATHS = click.argument("paths", metavar="PATH...", nargs=-1, required=True, type=EXISTING)
DATASETS = several("--dataset", "datasets", "FILE", "Cases to use instead of evals/evals.json. Repeatable.")
SKILLS: list[Option] = [PATHS, DATASETS]
AGENTS: list[Option] = [
    several("--agent", "agents", "A", f"{AGENT_NAMES}. Repeatable.  [default: builtin; chat on the embedded model]"),
    several(
        "--model",
        "models",
        "M",
        "A litellm name, a name in skilltrial.toml, or the server's with --base-url. Repeatable.  [default: embedded]",
    ),
]
SERVER: list[Option] = [
    click.option("--base-url", metavar="URL", help="An OpenAI-compatible server, such as http://localhost:8000/v1."),
    click.option("--api-key-env", metavar="NAME", help="The environment variable that holds the key."),
]
PRICE_FORM = "[MODEL=]IN,OUT[,CACHED]"
PRICE = several("--price", "prices", PRICE_FORM, "Dollars per million tokens, for one model. Repeatable.", _price)
MAX_COST = click.option("--max-cost", type=_dollars, metavar="USD", help="A hard cap on spend, judging included.")
MODELS: list[Option] = [
    several("--judge-model", "judge_models", "M", "Grades prose checks. Several make a panel.  [default: --model]"),
    *SERVER,
    several(
        "--protocol",
        "protocols",
        None,
        "What that server speaks. Repeatable.  [default: chat]",
        click.Choice(["chat", "messages", "responses"]),
    ),
    PRICE,
    several("--judge-price", "judge_prices", PRICE_FORM, "Likewise, for a judge.", _price),
    count("--max-output-tokens", 10**6, "Longest reply of a model.  [default: 32000; 8192 if it is not listed]"),
    click.option(
        "--temperature",
        type=click.FloatRange(0, 2),
        metavar="T",
        help="For the agents' models.  [default: the provider's]",
    ),
    click.option(
        "--reasoning-effort", metavar="LEVEL", help="Likewise: none, minimal, low, medium, high, xhigh or max."
    ),
    switch("--synthetic/--no-synthetic", "synthetic", "The model is a scripted stand-in: mark the results."),
]
RATES: list[Option] = [
    count("--concurrent-calls", 10**6, "Calls at once to each model, agents and judges together."),
    count("--requests-per-minute", 10**9, "Calls a minute to each model."),
    count("--tokens-per-minute", 10**12, "Tokens a minute for each model."),
]
CATALOG = click.option("--catalog", type=EXISTING, metavar="PATH", help="Install these skills too, in both arms.")
BASELINES: list[Option] = [
    click.option("--baseline", type=EXISTING, help="An older version of PATH, to compare with instead of no skill."),
    switch(
        "--reuse-baselines/--no-reuse-baselines",
        "reuse_baselines",
        "Take the comparison arm's trials from earlier revisions.",
    ),
]
LIMITS: list[Option] = [
    count("--timeout", 86_400, "Seconds that an agent has for a trial.  [default: the skill's setting, or 600]"),
    count("--max-tokens", 10**9, "Tokens that an agent has for a trial.", DEFAULT_MAX_TOKENS),
]
USER_MODEL = click.option(
    "--user-model", metavar="M", help="Plays the simulated users of cases.  [default: the judge's model]"
)
DESIGN: list[Option] = [
    count("--attempts", 10_000, "Pairs for each case and agent.  [default: the skill's setting, or 3]"),
    switch("--until-settled/--no-until-settled", "until_settled", "Stop each skill when its verdict is settled."),
    USER_MODEL,
    *LIMITS,
]
SANDBOX_KIND = click.option(
    "--sandbox",
    type=click.Choice(["bubblewrap", "container"]),
    help="What code runs in.  [default: bubblewrap if it is installed, else a container of Docker or Podman]",
)
SANDBOX: list[Option] = [
    SANDBOX_KIND,
    click.option("--image", metavar="NAME|DIR", help="The skill's image, its unpacked files, or `default` for none."),
    count("--memory", 2**24, "MiB of memory that a trial may use.", DEFAULT_MEMORY),
    several("--mount", "mounts", "PATH", "Show this to sandboxes, read-only. Repeatable.", EXISTING),
    several("--env", "variables", "NAME", "Pass this variable into sandboxes. Repeatable."),
    several("--allow-host", "hosts", "HOST", "Let sandboxes reach NAME, *.DOMAIN or NAME:PORT. Repeatable."),
    several("--allow-grader-host", "grader_only_hosts", "HOST", "Let only the skill's tests reach it. Repeatable."),
]
BUDGET: list[Option] = [
    MAX_COST,
    count("--concurrency", 10_000, "Trials at once.  [default: 8; 1 on the embedded model]"),
]
FRESH = click.option("--fresh", is_flag=True, help="Run new trials, although stored ones would do.")
RETRY_LOST = click.option("--retry-lost", is_flag=True, help="Try again the trials that were given up.")
RELEASE_HELD = click.option(
    "--release-held", is_flag=True, help="Free the part of the cap that is held for calls that never settled."
)
DEDUP = switch("--dedup/--no-dedup", "dedup", "Leave out the skills that `dedup` finds to be copies.")
GATE: list[Option] = [
    click.option("--min-lift", type=_points, metavar="POINTS", help="Pass only if each skill helps by this much."),
    click.option("--min-recall", type=_share, metavar="PERCENT", help="Pass only if each skill is loaded this often."),
    click.option(
        "--max-cost-increase", type=_percent, metavar="PERCENT", help="Fail if a skill clearly adds more cost."
    ),
    switch("--no-false-activation", "no_false_activation", "Fail if a skill is mostly loaded in a negative case."),
    switch("--no-regression", "no_regression", "Fail if a skill or one case scores clearly below its blessing."),
]
CHOICE: list[Option] = [
    several("--agent", "agents", "A", "Only results of this agent. Repeatable."),
    several("--model", "models", "M", "Only results of this model. Repeatable."),
]
ARMS = click.Choice(["with", "without"])
PARTIAL: list[Option] = [
    several("--case", "cases", "ID", "Run only this case, once, and show its steps. No verdict. Repeatable."),
    click.option("--failed", is_flag=True, help="Likewise, run again the cases that lost."),
    click.option("--arm", type=ARMS, help="Likewise, run only with the skill, or only without."),
]
FINDINGS: list[Option] = [
    click.option("--policy", type=EXISTING, metavar="FILE", help="Settings and suppressions, in YAML or JSON."),
    click.option(
        "--fail-on", type=click.Choice(["error", "warning", "never"]), help="What fails a skill.  [default: error]"
    ),
    click.option("--advice", is_flag=True, help="Show advice too, as is done for a single skill."),
    click.option("--sarif", type=NEW_FILE, metavar="FILE", help="Write the findings as SARIF too."),
]
STORE = click.option("--store", metavar="DIR|s3://...", help=f"Where records go.  [default: {DEFAULT_STORE}]")
CONTEXT = click.option("--context", metavar="NAME", help="The kubectl context.  [default: the current one]")
NAMESPACE = click.option("--namespace", "-n", metavar="NAME", help="A cluster's namespace.  [default: the context's]")
CLUSTER: list[Option] = [
    click.option("--namespace", "-n", metavar="NAME", help="Read this namespace of a cluster, with your kubeconfig."),
    CONTEXT,
]
JSON = click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
PROJECT: list[Option] = [
    click.option(
        "--project", type=EXISTING, help="A skilltrial.toml with defaults, or its folder.  [default: the nearest]"
    ),
    click.option("--no-project", is_flag=True, help="Read no skilltrial.toml."),
]
RUN: list[Option] = [
    *SKILLS,
    *AGENTS,
    *MODELS,
    *DESIGN,
    *BASELINES,
    CATALOG,
    *SANDBOX,
    *BUDGET,
    *RATES,
    *GATE,
    FRESH,
    RETRY_LOST,
    RELEASE_HELD,
    switch("--validate/--no-validate", "validates", "Leave out the skills that `validate` fails."),
    DEDUP,
    STORE,
]


def options(*chosen: Option) -> Option:
    def decorate(command: Command) -> Command:
        @functools.wraps(command)
        def with_project(project: Path | None, no_project: bool, **given: Any) -> int:
            return command(project=False if no_project else project, **given)

        decorated: Command = with_project
        for option in reversed([*chosen, *PROJECT, JSON]):
            decorated = option(decorated)
        return decorated

    return decorate
