"""The commands that an author needs after a run, with the options that this one was given."""

import shlex
import subprocess
import sys
from collections.abc import Collection, Iterator

import click
from click.core import ParameterSource

from skilltrial_local.evaluation import CasesOfResult, Evaluation
from skilltrial_local.options import GateOptions

OF_STORE = ("store", "project", "no_project")
CHOICE = ("cases", "arm", "failed")
FOR_ONE_COMMAND = (*CHOICE, "fresh", "retry_lost", "release_held")
NEEDING_A_VERDICT = (*GateOptions.model_fields.keys() - {"project"}, "until_settled")


def next_commands(evaluation: Evaluation, context: click.Context) -> Iterator[str]:
    """Each comes after its purpose."""
    store, options = _typed(context, OF_STORE), context.params.keys() - set(FOR_ONE_COMMAND)
    if losing := next((own for own in evaluation.cases if own.losing), None):
        trial = "--case", losing.losing[0].case, *_agent_of(losing, evaluation)
        yield line_of("Read what happened", "show", losing.run, *trial, *store)
    if losing and context.command.name == "run":
        is_chosen = context.params["cases"] and not context.params["failed"]
        typed = _typed(context, {*options - set(NEEDING_A_VERDICT), "arm", *(["cases"] if is_chosen else [])})
        yield line_of("Edit, and try again", "run", *typed, *([] if is_chosen else ["--failed"]))
    elif evaluation.is_partial and not evaluation.problems:
        if evaluation.results and not all(own.scores for own in evaluation.cases):
            yield line_of("Try them again", "run", *_typed(context, {*options, *CHOICE}), "--retry-lost")
        else:
            yield line_of("Measure all cases", "run", *_typed(context, options))
    if not evaluation.is_partial and any(own.scores for own in evaluation.cases):
        yield line_of("Open in a browser", "view", *store)


def _agent_of(own: CasesOfResult, evaluation: Evaluation) -> list[str]:
    """The flags that tell this result from the others of its run."""
    of_run = [other for other in evaluation.cases if other.run == own.run]
    agent = ["--agent", own.agent] if len({other.agent for other in of_run}) > 1 else []
    return agent + (["--model", own.model] if own.model and len({other.model for other in of_run}) > 1 else [])


def _typed(context: click.Context, names: Collection[str]) -> list[str]:
    """These parameters as words of a command line, as far as the user gave them."""
    words: list[str] = []
    for parameter in sorted(context.command.params, key=lambda parameter: isinstance(parameter, click.Option)):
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
