"""The `run` and `regrade` commands."""

from pathlib import Path
from typing import Any

import click

import skilltrial
from skilltrial.errors import InputError
from skilltrial.suite.skills import manifest_of
from skilltrial.suite.task_folders import is_task
from skilltrial_cli.interrupts import run_interruptibly
from skilltrial_cli.next_commands import next_commands
from skilltrial_cli.output.progress import showing_progress, showing_steps
from skilltrial_cli.output.results import show_evaluation
from skilltrial_cli.output.steps import TrialLabels
from skilltrial_local.options import EvaluateOptions


def run_command(paths: tuple[Path, ...], as_json: bool, watch: bool, **given: Any) -> int:
    options = EvaluateOptions.of(paths=paths, **given)
    if watch:
        from skilltrial_cli.commands.watch import run_at_each_edit

        if as_json or not options.cases or options.failed:
            raise InputError("--watch: needs --case, and takes neither --failed nor --json")
        return run_at_each_edit(options, _labels(options))
    with showing_steps(_labels(options)) if options.is_partial else showing_progress() as on_event:
        evaluation = run_interruptibly(skilltrial.evaluate_async(*paths, on_event=on_event, **given))
    return show_evaluation(evaluation, as_json, next_commands(evaluation, click.get_current_context()))


def regrade_command(paths: tuple[Path, ...], as_json: bool, **options: Any) -> int:
    with showing_progress() as on_event:
        evaluation = run_interruptibly(skilltrial.regrade_async(*paths, on_event=on_event, **options))
    return show_evaluation(evaluation, as_json, next_commands(evaluation, click.get_current_context()))


def _labels(options: EvaluateOptions) -> TrialLabels:
    first, *others = options.paths
    return TrialLabels(
        has_several_skills=bool(others) or (first.is_dir() and not (manifest_of(first) or is_task(first))),
        has_several_agents=len(options.agents) > 1 or len(options.models) > 1,
        has_baseline=options.baseline is not None,
    )
