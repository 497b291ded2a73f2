"""Finds the stored trial, or the cases, that a user asks to see."""

from pathlib import Path

from pydantic import Field

from skilltrial.errors import InputError
from skilltrial.evaluation import history
from skilltrial.evaluation.partial_runs import unknown_case
from skilltrial.evaluation.results import RunResults, read_results
from skilltrial.evaluation.selection import Selector
from skilltrial.model.cells import Trial
from skilltrial.model.records import OutputFile
from skilltrial.ports import Store
from skilltrial.reports.trial_detail import TrialDetail, bytes_of, read_files, read_trial
from skilltrial.scoring.case_figures import CAUSE_WORDS, Cause
from skilltrial.scoring.losing_cases import shortfall_of
from skilltrial.store.index import RunEntry
from skilltrial.suite.contents import some_of
from skilltrial.suite.skills import manifest_of
from skilltrial.util.schema import Documented
from skilltrial_local.discovery import LocalSource
from skilltrial_local.histories import runs_named
from skilltrial_local.options import ReadOptions, TrialOptions
from skilltrial_local.run_refs import NO_SUCH_RUN, open_finder


class StoredTrial(Documented):
    run: str
    skill: str
    skill_digest: str
    agent: str
    model: str | None
    cause: Cause | None
    why_lost: str | None
    matches: int
    """So many trials of the run fit what was asked for."""
    is_outdated: bool
    """A folder was named, and the skill in it is no longer the one that this trial had."""
    trial: TrialDetail
    stored_files: list[OutputFile] = Field(exclude=True, repr=False)

    @property
    def files(self) -> dict[str, bytes | None]:
        """What the agent made, by the paths that it chose. The content is None if it was too large to be kept."""
        return {file.path: bytes_of(file) for file in self.stored_files}


async def find_trial(options: TrialOptions) -> StoredTrial:
    store, selector, entries = await _history(options)
    run, trials = await _newest_with_case(store, selector, entries, options)
    trial, plan = _most_telling(run, trials), run.ref.plan
    pair = next((pair for _, graded, pair in run.trials() if graded == trial and trial.arm == "with"), None)
    shortfall, why = shortfall_of(pair, plan.pass_threshold) if pair else None, None
    if shortfall:
        why = CAUSE_WORDS[shortfall.cause]
        if shortfall.detail != trial.cell.case.prompt:  # The trial shows its prompt already.
            why += f": {shortfall.detail}"
    return StoredTrial(
        run=run.ref.id,
        skill=plan.skill.name,
        skill_digest=plan.skill.digest,
        agent=trial.agent.name,
        model=trial.agent.model,
        cause=shortfall.cause if shortfall else None,
        why_lost=why,
        matches=len(trials),
        is_outdated=_is_edited_since(plan.skill.digest, options),
        trial=await read_trial(store, run, trial),
        stored_files=await read_files(store, run.ref, trial),
    )


async def newest_runs(options: ReadOptions) -> list[RunResults]:
    """The newest run of each skill that is named, partial or not."""
    _, selector, entries = await _history(options)
    runs = [run for own in history.by_skill(entries) if (run := await selector.results(own[0]))]
    return [run.of_agents(selector.chosen(run.agents)) for run in runs]


def _is_edited_since(digest: str, options: ReadOptions) -> bool:
    folder = Path(options.runs[0])
    if not (folder.is_dir() and manifest_of(folder)):
        return False
    skills = LocalSource((folder,), options.datasets, options.store).skills()
    return any(skill.suite and skill.suite.skill.tree.digest != digest for skill in skills)


async def _history(options: ReadOptions) -> tuple[Store, Selector, list[RunEntry]]:
    finder = await open_finder(options)
    selector = Selector(finder.store, options.agents, options.models)
    entries = [entry for entry in await runs_named(finder, options.runs[0], options) if selector.agents_of([entry])]
    if not entries:
        raise InputError(NO_SUCH_RUN)
    return finder.store, selector, entries


async def _newest_with_case(
    store: Store, selector: Selector, entries: list[RunEntry], options: TrialOptions
) -> tuple[RunResults, list[Trial]]:
    """The newest run that has planned such trials, with those trials."""
    known: dict[str, None] = {}
    if len(skills := sorted({entry.skill for entry in entries})) > 1:  # Many skills number their cases alike.
        raise InputError(f"{options.runs[0]}: holds {len(skills):,} skills; name one of {some_of(skills)}")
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
        raise unknown_case(options.case, list(known))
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
