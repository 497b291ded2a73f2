"""Fits what a command asks for to what the store already holds.

A result uses every stored pair of its cells, so a narrower command cannot replace a wider result. A command that needs
no new trial keeps the method of the run before it, so no verdict is overturned without new trials. One that
adds trials to a result is a further look at them, and is held to a stricter level.
"""

from collections import defaultdict

from skilltrial.evaluation.loading import load_run
from skilltrial.model.cells import RETEST_OFFSET, Cell, Trial
from skilltrial.model.design import Sampling
from skilltrial.model.plan import Plan
from skilltrial.model.specs import Agent
from skilltrial.ports import Store
from skilltrial.store import layout
from skilltrial.store.index import RunRef
from skilltrial.store.records import append_record, read_record
from skilltrial.util.schema import Record

MIN_PAIRS_FOR_VERDICT = 5  # A look at fewer pairs could not have misled, and is not counted.
DECISIVE = ("helps", "harms", "no-effect")
StoredAttempts = dict[Cell, set[int]]


class FreshSample(Record):
    """From this record on, these cells have new trials. The older ones stay in the store."""

    cells: list[str]


async def with_samples(store: Store, plan: Plan, keys: set[str]) -> Plan:
    """The plan, with each cell at the newest sample that has been asked for."""
    assert plan.folder
    samples: dict[str, int] = {}
    unknown = {cell.id for cell in plan.cells}
    for number, key in reversed(layout.numbered_in(layout.TrialFolder.at(plan.folder).sample_prefix, keys)):
        if not unknown:
            break
        if record := await read_record(store, key, FreshSample):
            samples |= dict.fromkeys(unknown.intersection(record.cells), number + 1)
            unknown.difference_update(record.cells)
    return plan.with_changes(samples=samples) if samples else plan


async def begin_fresh_sample(store: Store, plan: Plan) -> None:
    assert plan.folder
    record = FreshSample(cells=sorted({cell.id for cell in plan.cells}))
    await append_record(store, layout.TrialFolder.at(plan.folder).sample_prefix, record)


async def with_stored_pairs(
    store: Store, plan: Plan, keys: set[str], earlier: dict[Agent, Sampling], looks: dict[Agent, int]
) -> Plan:
    """`earlier` holds each agent's sampling in the last run on the same trials, if there was one.

    `looks` holds its latest look in any run on this version of the skill, which may have had other cases.
    """
    stored = _stored_attempts(plan, keys)
    if not any(stored.values()):
        return plan
    samplings = []
    for agent in plan.design.agents:
        if agent in earlier:
            sampling = await _continued(store, plan, keys, stored, plan.sampling(agent), earlier[agent])
        else:
            sampling = _on_other_cases(plan, stored, plan.sampling(agent), looks.get(agent, 1))
        samplings.append(sampling.with_changes(extra_attempts=_extra_attempts(plan, sampling, stored)))
    is_as_asked = samplings == [plan.sampling(agent) for agent in plan.design.agents]
    return plan if is_as_asked else plan.with_changes(samplings=samplings)


async def _continued(
    store: Store, plan: Plan, keys: set[str], stored: StoredAttempts, asked: Sampling, earlier: Sampling
) -> Sampling:
    if (earlier.attempts, earlier.max_pairs) == (asked.attempts, asked.max_pairs):
        return earlier
    is_finished, verdict = await _outcome_under(store, plan, keys, stored, earlier)
    asks_for_more = _asks_for_more(plan, stored, asked)
    if asked.stops_early and earlier.stops_early:
        asked = asked.with_changes(pools_cases=earlier.pools_cases)
        if is_finished and len(_first_trials(plan, asked)) <= len(_first_trials(plan, earlier)):
            return earlier
        if verdict in DECISIVE or not is_finished:
            return asked.with_changes(min_pairs=earlier.min_pairs, look=earlier.look)
    if is_finished and (not asks_for_more or (asked.stops_early and verdict in DECISIVE)):
        return earlier
    # A sequential test that only reads on is one look. An interrupted run has given no result.
    is_new_look = is_finished and not (asked.stops_early and earlier.stops_early) and _could_decide(plan, stored, asked)
    asked = asked.with_changes(look=earlier.look + is_new_look)
    if asked.stops_early:  # It must read at least one pair that nobody has seen.
        return asked.with_changes(min_pairs=_pairs_seen(plan, asked, stored) + 1)
    return asked


def _on_other_cases(plan: Plan, stored: StoredAttempts, asked: Sampling, last_look: int) -> Sampling:
    """No earlier run had just these cases, but it may have had some of them."""
    if _could_decide(plan, stored, asked):
        asked = asked.with_changes(look=last_look + _asks_for_more(plan, stored, asked))
    return asked.with_changes(min_pairs=_pairs_seen(plan, asked, stored)) if asked.stops_early else asked


def _asks_for_more(plan: Plan, stored: StoredAttempts, asked: Sampling) -> bool:
    return any(trial.attempt not in stored[trial.cell] for trial in _first_trials(plan, asked))


def _could_decide(plan: Plan, stored: StoredAttempts, asked: Sampling) -> bool:
    """One pair of a task is enough, together with those of the rest of its suite."""
    pairs = sum(len(stored[cell]) for cell in plan.cells_of(asked.agent) if cell.is_paired)
    return pairs >= (1 if plan.is_task else MIN_PAIRS_FOR_VERDICT)


async def _outcome_under(
    store: Store, plan: Plan, keys: set[str], stored: StoredAttempts, sampling: Sampling
) -> tuple[bool, str | None]:
    """Whether an agent needs no more trials under this sampling, and its verdict if it has one."""
    assert plan.folder
    sampling = sampling.with_changes(extra_attempts=_extra_attempts(plan, sampling, stored))
    ref = RunRef(layout.plan_key(plan.folder), plan.with_changes(samplings=[sampling]))
    run = await load_run(store, ref, keys=keys)
    queued = [trial for trial in run.progress.queued_trials() if trial.agent == sampling.agent]
    verdict = None if queued else run.progress.tallies[sampling.agent].result(at_rest=True).verdict
    return run.executed.issuperset(queued), verdict


def stored_attempts_by_arm(folder: str, keys: set[str]) -> dict[tuple[str, str], set[int]]:
    """By the key and the name of an arm, the attempts that were executed or given up."""
    by_arm = defaultdict(set)
    for kind in ("executions", "losses"):
        for trial_id in layout.by_trial(folder, kind, keys):
            arm_key, attempt, arm = layout.split_trial_id(trial_id)
            if attempt <= RETEST_OFFSET:
                by_arm[arm_key, arm].add(attempt)
    return by_arm


def _stored_attempts(plan: Plan, keys: set[str]) -> StoredAttempts:
    """For each cell, the attempts whose trials were all executed or given up."""
    assert plan.folder
    by_arm = stored_attempts_by_arm(plan.folder, keys)
    return {cell: set.intersection(*(by_arm[key, arm] for arm, key in cell.arms.items())) for cell in plan.cells}


def _first_trials(plan: Plan, sampling: Sampling) -> list[Trial]:
    """One trial of each pair that this sampling asks for, in the order of launch."""
    return [pair[0] for pair in plan.asked_pairs([sampling])]


def _pairs_seen(plan: Plan, sampling: Sampling, stored: StoredAttempts) -> int:
    """How far along this sampling's order the stored pairs reach."""
    paired = (trial for trial in _first_trials(plan, sampling) if trial.cell.is_paired)
    return max((number for number, trial in enumerate(paired, 1) if trial.attempt in stored[trial.cell]), default=0)


def _extra_attempts(plan: Plan, sampling: Sampling, stored: StoredAttempts) -> dict[str, list[int]]:
    cells = plan.cells_of(sampling.agent)
    if sampling.stops_early:
        asked = {(trial.cell, trial.attempt) for trial in _first_trials(plan, sampling)}
        extra = {cell: [attempt for attempt in stored[cell] if (cell, attempt) not in asked] for cell in cells}
    else:
        extra = {cell: [attempt for attempt in stored[cell] if attempt > sampling.attempts] for cell in cells}
    return {cell.case.id: sorted(attempts) for cell, attempts in extra.items() if attempts}
