"""The `compare` command."""

import asyncio
from typing import Any

from skilltrial.errors import InputError
from skilltrial.evaluation.comparison import Compared, compare_runs
from skilltrial.evaluation.labels import agent_label
from skilltrial.evaluation.results import RunResults
from skilltrial_cli.exit_codes import EXIT_BLOCKED
from skilltrial_cli.output import display
from skilltrial_local.options import ReadOptions
from skilltrial_local.run_refs import open_finder, select

CHOICES_SHOWN = 4


def compare_command(as_json: bool, **given: Any) -> int:
    options = ReadOptions.of(**given)
    if any(len(named) > 2 for named in (options.runs, options.agents, options.models)):
        raise InputError("give RUN, --agent and --model once for both sides, or twice: once for each")
    compared = asyncio.run(_compare(options))
    if as_json:
        print(compared.model_dump_json(indent=2))
    else:
        display.show_comparison(compared)
    return EXIT_BLOCKED if compared.obstacles else 0


async def _compare(options: ReadOptions) -> Compared:
    return compare_runs(await _side(options, slice(1)), await _side(options, slice(-1, None)))


async def _side(both: ReadOptions, place: slice) -> RunResults:
    options = both.model_copy(update={name: getattr(both, name)[place] for name in ("runs", "agents", "models")})
    choices: dict[object, RunResults] = {}
    for run in (await select(await open_finder(options), options)).runs:
        for (
            agent
        ) in run.agents:  # A wider result comes after the newest one of its skill and agent, and is passed over.
            choices.setdefault((run.ref.trials.folder, agent), run.of_agents([agent]))
    if len(choices) != 1:
        names = [f"{run.ref.plan.skill.name} with {agent_label(run.agents[0])}" for run in choices.values()]
        listed = "; ".join(names[:CHOICES_SHOWN])
        raise InputError(
            f"{options.runs[0]}: has {len(names)} such results ({listed}); choose one with --agent and --model"
        )
    return next(iter(choices.values()))
