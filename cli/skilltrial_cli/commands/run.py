"""The `run` and `regrade` commands."""

from pathlib import Path
from typing import Any

import click

import skilltrial
from skilltrial_cli.interrupts import run_interruptibly
from skilltrial_cli.next_commands import next_commands
from skilltrial_cli.output.progress import showing_progress, showing_steps
from skilltrial_cli.output.results import show_evaluation


def run_command(paths: tuple[Path, ...], as_json: bool, **options: Any) -> int:
    is_partial = options["cases"] or options["arm"] or options["failed"]
    with showing_steps() if is_partial else showing_progress() as on_event:
        evaluation = run_interruptibly(skilltrial.evaluate_async(*paths, on_event=on_event, **options))
    return show_evaluation(evaluation, as_json, next_commands(evaluation, click.get_current_context()))


def regrade_command(paths: tuple[Path, ...], as_json: bool, **options: Any) -> int:
    with showing_progress() as on_event:
        evaluation = run_interruptibly(skilltrial.regrade_async(*paths, on_event=on_event, **options))
    return show_evaluation(evaluation, as_json, next_commands(evaluation, click.get_current_context()))
