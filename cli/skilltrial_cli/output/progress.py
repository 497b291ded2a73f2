"""Shows the events of an evaluation: notes as lines, and progress as a bar."""

import contextlib
import sys
from collections.abc import Iterable, Iterator
from typing import Any

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn

from skilltrial_cli.output import steps
from skilltrial_cli.output.terminal import note, one_line
from skilltrial_local.events import AgentStep, Event, Note, OnEvent, ProgressUpdate, TrialFinished


class TrialsBar(Progress):
    """It reads the newest update when it is drawn, so an event costs only an assignment."""

    newest = ProgressUpdate(0, 0)

    def get_renderables(self) -> Iterable[Any]:
        newest = self.newest
        remarks = _spend(newest), one_line(newest.waiting or "")
        for task in self.task_ids:
            self.update(task, completed=newest.done, total=newest.planned, remarks="  ".join(filter(None, remarks)))
        return super().get_renderables()


def _spend(update: ProgressUpdate) -> str:
    if update.spent_usd is None or not (update.spent_usd or update.likely_total_usd):
        return ""
    digits = 2 if (update.likely_total_usd or update.spent_usd) >= 1 else 4
    spent = f"${update.spent_usd:,.{digits}f} spent"
    if update.likely_total_usd is None or update.done == update.planned:
        return spent
    return f"{spent}, likely {'up to ' if update.may_stop_early else ''}${update.likely_total_usd:,.{digits}f} in all"


@contextlib.contextmanager
def showing_steps(labels: steps.TrialLabels) -> Iterator[OnEvent]:
    """For a partial run, whose agents' steps take the place of the bar."""
    waiting = None

    def show(event: Event) -> None:
        nonlocal waiting
        if isinstance(event, AgentStep):
            print(*steps.live_lines(event, labels), sep="\n", file=sys.stderr)
        elif isinstance(event, TrialFinished):
            note(steps.finished_line(event, labels))
        elif isinstance(event, Note):
            note(event.message)
        else:
            if event.waiting and event.waiting != waiting:
                note(f"Waiting: {event.waiting}")
            waiting = event.waiting

    yield show


@contextlib.contextmanager
def showing_progress() -> Iterator[OnEvent]:
    columns = BarColumn(), MofNCompleteColumn(), TimeElapsedColumn(), TextColumn("{task.fields[remarks]}", markup=False)
    bar = TrialsBar("Trials", *columns, console=Console(stderr=True), refresh_per_second=4)
    bar.add_task("", remarks="")

    def show(event: Event) -> None:
        if isinstance(event, ProgressUpdate):
            bar.newest = event
            if not bar.live.is_started:
                bar.start()
        elif isinstance(event, Note):
            note(event.message)

    try:
        yield show
    finally:
        if bar.live.is_started:
            bar.stop()
