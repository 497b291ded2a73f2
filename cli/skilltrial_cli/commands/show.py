"""The `show` command."""

import asyncio
import json
from pathlib import Path
from typing import Any

from pydantic_core import to_jsonable_python

from skilltrial.errors import InputError
from skilltrial.evaluation import history
from skilltrial.evaluation.labels import agent_label
from skilltrial.evaluation.partial_runs import unknown_case
from skilltrial.evaluation.results import RunResults, read_results
from skilltrial.evaluation.selection import Selector
from skilltrial.model.cells import Arm, Trial
from skilltrial.ports import Store
from skilltrial.reports.trial_detail import read_files, read_trial
from skilltrial.scoring.case_figures import CAUSE_WORDS
from skilltrial.scoring.losing_cases import shortfall_of
from skilltrial.store.index import RunEntry
from skilltrial_cli.exit_codes import EXIT_BLOCKED
from skilltrial_cli.output import produced_files
from skilltrial_cli.output.cases import show_cases
from skilltrial_cli.output.terminal import note
from skilltrial_cli.output.trials import show_trial
from skilltrial_local.evaluation import cases_of
from skilltrial_local.histories import runs_named
from skilltrial_local.options import ReadOptions
from skilltrial_local.run_refs import open_finder


class ShowOptions(ReadOptions):
    as_json: bool
    case: str | None
    arm: Arm | None
    attempt: int | None
    files: Path | None
    full: bool


def show_command(**given: Any) -> int:
    options = ShowOptions.of(**given)
    if options.case is None and (options.arm or options.attempt or options.files):
        raise InputError("--arm, --attempt and --files are about one trial: name its --case")
    if options.files:
        produced_files.require_unused(options.files)
    return asyncio.run(_show(options))


async def _show(options: ShowOptions) -> int:
    finder = await open_finder(options)
    selector = Selector(finder.store, options.agents, options.models)
    entries = [entry for entry in await runs_named(finder, options.runs[0], options) if selector.agents_of([entry])]
    if not entries:
        raise InputError("--agent, --model: no such run is among those named")
    if options.case is None:
        return await _list_cases(selector, entries, options.as_json)
    run, trials = await _newest_with_case(finder.store, selector, entries, options)
    trial = _most_telling(run, trials)
    await _print_trial(finder.store, run, trial, options)
    if len(trials) > 1:
        note(f"This is 1 of {len(trials):,} such trials: --arm, --attempt, --agent and --model choose another.")
    return await _write_files(finder.store, run, trial, options.files) if options.files else 0


async def _list_cases(selector: Selector, entries: list[RunEntry], as_json: bool) -> int:
    """Those of each skill's newest run."""
    runs = [run for own in history.by_skill(entries) if (run := await selector.results(own[0]))]
    results = [own for run in runs for own in cases_of(run.of_agents(selector.chosen(run.agents)))]
    if as_json:
        print(json.dumps({"cases": to_jsonable_python(results)}, indent=2))
    else:
        show_cases(results, ["Scores are in points out of 100. --case ID shows a trial."])
    return 0


async def _newest_with_case(
    store: Store, selector: Selector, entries: list[RunEntry], options: ShowOptions
) -> tuple[RunResults, list[Trial]]:
    """The newest run that has planned such trials, with those trials."""
    known: dict[str, None] = {}
    for entry in entries:
        if (ref := await entry.ref(store)) is None:
            continue
        known |= dict.fromkeys(cell.case.id for cell in ref.plan.cells)
        agents = selector.chosen(ref.plan.design.agents)
        trials = [
            trial
            for pair in ref.plan.pairs()
            for trial in pair
            if trial.cell.case.id == options.case
            and trial.agent in agents
            and options.arm in (None, trial.arm)
            and options.attempt in (None, trial.attempt)
        ]
        if trials:
            return await read_results(store, ref), trials
    if options.case not in known:
        raise unknown_case(str(options.case), list(known))
    raise InputError(f"--arm, --attempt: case {options.case!r} has no such trial")


def _most_telling(run: RunResults, trials: list[Trial]) -> Trial:
    """One with the skill if there is any: the attempt that a run names as lost, or else the first that has run."""
    losing = {(agent, case.case, case.attempt) for agent in run.agents for case in run.losing_cases(agent)}
    graded = {trial for _, trial, _ in run.trials()}

    def order(trial: Trial) -> tuple[bool, bool, bool, bool, int]:
        has_run = trial in graded or trial in run.losses or trial in run.ungraded
        has_lost = (trial.agent, trial.cell.case.id, trial.attempt) in losing
        return not has_run, trial.arm != "with", not has_lost, trial not in graded, trial.attempt

    return min(trials, key=order)


async def _print_trial(store: Store, run: RunResults, trial: Trial, options: ShowOptions) -> None:
    detail, plan = await read_trial(store, run, trial), run.ref.plan
    pair = next((pair for _, graded, pair in run.trials() if graded == trial and trial.arm == "with"), None)
    shortfall = shortfall_of(pair, plan.pass_threshold) if pair else None
    if options.as_json:
        about = {"run": run.ref.id, "skill": plan.skill.name, "agent": trial.agent.name, "model": trial.agent.model}
        cause = shortfall.cause if shortfall else None
        print(json.dumps(about | {"cause": cause, "trial": detail.model_dump(mode="json")}, indent=2))
        return
    version = f"{plan.skill.name}@{plan.skill.digest[:8]}, {agent_label(trial.agent)}, run {run.ref.id}"
    title = f"Case {detail.case}, attempt {detail.attempt}: {detail.arm_name.lower()} ({version})"
    show_trial(
        title, detail, f"{CAUSE_WORDS[shortfall.cause]}: {shortfall.detail}" if shortfall else None, options.full
    )


async def _write_files(store: Store, run: RunResults, trial: Trial, folder: Path) -> int:
    written = list(produced_files.write_files(folder, await read_files(store, run.ref, trial)))
    for path, problem in written:
        note(f"error: cannot write {path}: {problem}" if problem else f"Wrote {path}")
    if not written:
        note("Note: this trial made no file.")
    return EXIT_BLOCKED if any(problem for _, problem in written) else 0
