"""The `show` command."""

import asyncio
from pathlib import Path
from typing import Any

from skilltrial.errors import InputError
from skilltrial_cli.exit_codes import EXIT_BLOCKED
from skilltrial_cli.output import produced_files
from skilltrial_cli.output.cases import show_cases
from skilltrial_cli.output.json_output import print_json
from skilltrial_cli.output.terminal import note
from skilltrial_cli.output.trials import show_trial
from skilltrial_local.evaluation import cases_of
from skilltrial_local.options import ReadOptions, TrialOptions
from skilltrial_local.stored_trials import StoredTrial, find_trial, newest_runs


def show_command(as_json: bool, files: Path | None, full: bool, **given: Any) -> int:
    if given["case"] is None:
        _, arm, attempt = given.pop("case"), given.pop("arm"), given.pop("attempt")
        if arm or attempt or files:
            raise InputError("--arm, --attempt and --files are about one trial: name its --case")
        return _list_cases(ReadOptions.of(**given), as_json)
    if files:
        produced_files.require_unused(files)
    shown = asyncio.run(find_trial(TrialOptions.of(**given)))
    if as_json:
        print_json(shown)
    else:
        show_trial(shown, full)
    if shown.is_outdated:
        note("Note: the skill has been edited since this trial.")
    if shown.matches > 1:
        note(f"The run has {shown.matches:,} such trials: --arm, --attempt, --agent and --model choose another.")
    if shown.stored_files and not files:
        note("--files DIR writes its files to a new folder.")
    return _write_files(shown, files) if files else 0


def _list_cases(options: ReadOptions, as_json: bool) -> int:
    runs = asyncio.run(newest_runs(options))
    results = [own for run in runs for own in cases_of(run)]
    if as_json:
        print_json({"cases": results})
    else:
        is_graded = any(own.scores for own in results)
        show_cases(results, ["Scores are in points out of 100. --case ID shows a trial."] if is_graded else [])
    for run in runs:
        if run.problem:
            note(f"Note: {run.ref.plan.skill.name}: {run.problem.message}")
    if any(run.ref.plan.partial for run in runs):
        note("Note: a partial run has only its chosen cases. `skilltrial report --list` gives the ids of full runs.")
    return 0


def _write_files(shown: StoredTrial, folder: Path) -> int:
    written = list(produced_files.write_files(folder, shown.stored_files))
    for path, problem in written:
        note(f"error: cannot write {path}: {problem}" if problem else f"Wrote {path}")
    if not written:
        note("Note: the store holds no file of this trial.")
    return EXIT_BLOCKED if any(problem for _, problem in written) else 0
