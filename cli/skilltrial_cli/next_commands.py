"""The commands that an author needs after a run, with the options that this one was given."""

import shlex
import subprocess
import sys
from collections.abc import Collection, Iterator

import click
from click.core import ParameterSource

from skilltrial_local.evaluation import Evaluation
from skilltrial_local.options import GateOptions

OF_STORE = ("store", "project", "no_project")
FOR_ONE_COMMAND = ("cases", "arm", "failed", "fresh", "retry_lost", "release_held")
NEEDING_A_VERDICT = (*GateOptions.model_fields.keys() - {"project"}, "until_settled")
MAX_RUNS_NAMED = 3


def next_commands(evaluation: Evaluation, context: click.Context) -> Iterator[str]:
    """Each comes after its purpose."""
    store, options = _typed(context, OF_STORE), context.params.keys() - set(FOR_ONE_COMMAND)
    losing = next((own for own in evaluation.cases if own.losing), None)
    if losing:
        agents = [own for own in evaluation.cases if own.run == losing.run]
        agent = ["--agent", losing.agent] if len({own.agent for own in agents}) > 1 else []
        model = ["--model", losing.model] if losing.model and len({own.model for own in agents}) > 1 else []
        yield line_of("Read what happened", "show", losing.run, "--case", losing.losing[0].case, *agent, *model, *store)
        if context.command.name == "run":
            arm = ["arm"] if context.params["arm"] == "with" else []
            typed = _typed(context, {*options - set(NEEDING_A_VERDICT), *arm})
            yield line_of("Edit, and try again", "run", *typed, "--failed")
    elif evaluation.is_partial and not evaluation.problems:
        yield line_of("Measure all cases", "run", *_typed(context, options))
    elif runs := list(dict.fromkeys(own.run for own in evaluation.cases if own.scores and not evaluation.is_partial)):
        yield line_of("Write a report", "report", *(runs if len(runs) <= MAX_RUNS_NAMED else []), *store)


def _typed(context: click.Context, names: Collection[str]) -> list[str]:
    """These parameters as words of a command line, as far as the user gave them."""
    words: list[str] = []
    for parameter in context.command.params:
        name = parameter.name or ""
        if name not in names or context.get_parameter_source(name) is not ParameterSource.COMMANDLINE:
            continue
        value = context.params[name]
        if isinstance(parameter, click.Argument):
            words += [f"./{path}" if str(path).startswith("-") else str(path) for path in value]
        elif isinstance(value, bool):
            words.append(parameter.opts[0] if value else parameter.secondary_opts[0])
        else:
            words += [
                word for each in (value if parameter.multiple else [value]) for word in (parameter.opts[0], str(each))
            ]
    return words


def line_of(purpose: str, *words: str) -> str:
    join = subprocess.list2cmdline if sys.platform == "win32" else shlex.join
    return f"{f'{purpose}:':21}{join(['skilltrial', *words])}"
