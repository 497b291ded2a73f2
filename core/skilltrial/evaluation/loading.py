"""The one loader. `run`, `rate`, `report`, gates and statuses all get a run's progress from here."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from typing import Literal

from skilltrial.engine.progress import Progress
from skilltrial.evaluation import format_v1
from skilltrial.evaluation.gate import Retest
from skilltrial.evaluation.retests import request_retests, requested_retests
from skilltrial.evaluation.states import RunState, append_state
from skilltrial.model.cells import Trial
from skilltrial.model.phases import AT_REST
from skilltrial.model.records import Execution, FailedTry, Fault, Loss, ProbeCost, Rating
from skilltrial.ports import Store
from skilltrial.scoring.stopping import ENOUGH_EVIDENCE
from skilltrial.store import layout
from skilltrial.store.grade_batches import GradeBatches
from skilltrial.store.index import RunRef
from skilltrial.store.records import R, append_record, read_newest, read_records, stream_records

# A run that goes on tries its provisional losses again, or on request all its losses. A reader changes nothing.
Purpose = Literal["read", "resume", "retry-lost"]


@dataclass
class StoredRun:
    ref: RunRef
    progress: Progress
    batches: GradeBatches
    state: RunState
    graded: int = 0  # The store held so many of its trials with their grades.
    executed: set[Trial] = field(default_factory=set)  # It held these without a grade.
    losses: dict[Trial, Loss] = field(default_factory=dict)
    faults: dict[Trial, list[Fault]] = field(default_factory=dict)  # These ended the tries of ungraded trials.
    damaged: list[str] = field(default_factory=list)


async def keys_of(store: Store, ref: RunRef) -> set[str]:
    trials = ref.trials
    folders = [trials.folder]
    if ref.home != trials.folder:
        folders.append(layout.states_folder(ref.home))
    if trials.executed_in != trials.folder:
        folders += [layout.records_folder(trials.executed_in, kind) for kind in ("executions", "faults")]
    return {key for folder in folders for key in await store.keys(folder)}


async def load_run(
    store: Store,
    ref: RunRef,
    purpose: Purpose = "read",
    evidence: float = 0,
    keys: set[str] | None = None,
    retests: Sequence[Retest] = (),
) -> StoredRun:
    """`evidence` raises what a skill that helps must reach, and `retests` adds trials. `keys` spares a listing."""
    keys = await keys_of(store, ref) if keys is None else keys
    if retests:
        keys = keys | {await request_retests(store, ref, keys, retests)}
    return await _Loader(store, ref, keys, await requested_retests(store, ref, keys)).load(purpose, evidence)


class _Loader:
    def __init__(self, store: Store, ref: RunRef, keys: set[str], retests: list[Trial]) -> None:
        self._store, self._ref, self._plan, self._folder, self._keys = store, ref, ref.plan, ref.trials, keys
        self._pairs = list(ref.plan.pairs())
        self._retests = [[trial] for trial in retests]
        self._trials = {trial.id: trial for pair in (*self._pairs, *self._retests) for trial in pair}
        self._damaged: list[str] = []

    async def load(self, purpose: Purpose, evidence: float) -> StoredRun:
        ref, plan = self._ref, self._plan
        with_grades = {
            key: trial for trial in self._trials.values() if (key := self._folder.grade(trial)) in self._keys
        }
        state = await read_newest(self._store, layout.state_prefix(ref.home, plan.digest), self._keys, RunState)
        state_v1 = None if state else await format_v1.read_state(self._store, ref, self._keys, len(with_grades))
        state = state or state_v1 or RunState()
        asked = max(evidence, state.evidence or 0, plan.evidence or 0, ENOUGH_EVIDENCE)
        progress = Progress(plan, self._pairs, asked, ref.payer)
        run = StoredRun(ref, progress, GradeBatches(self._folder), state, damaged=self._damaged)

        ungraded = set(self._trials.values()).difference(await self._add_grades(run, with_grades))
        await self._add_executions(run, ungraded)
        await self._add_probes(run)
        failed_tries = await self._add_failed_tries(run, ungraded)
        run.losses = await self._read_losses(ungraded, run.executed, purpose)
        if plan.key_version == 1:
            at_rest = state_v1 if purpose == "read" else None
            run.losses = format_v1.implied_losses(plan, at_rest, failed_tries, run.executed) | run.losses
        for trial, loss in run.losses.items():
            progress.add_loss(trial, loss.fault)
        self._enqueue(run, ungraded.difference(run.losses))

        has_stale_phase = progress.queued and state.phase in AT_REST
        if purpose != "read" and (has_stale_phase or asked > max(state.evidence or 0, ENOUGH_EVIDENCE)):
            run.state = RunState(phase="Running", evidence=asked)
            await append_state(self._store, ref, run.state)
        return run

    async def _add_grades(self, run: StoredRun, with_grades: dict[str, Trial]) -> list[Trial]:
        ratings, unread = await self._records(self._folder.folder, "ratings", Rating), dict(with_grades)
        graded = []
        async for key, grade in run.batches.read(self._store, self._keys, with_grades):
            graded.append(trial := unread.pop(key))
            run.progress.add_grade(trial, grade, ratings.get(trial, ()))
        self._damaged += unread
        run.graded = len(graded)
        return graded

    async def _add_executions(self, run: StoredRun, ungraded: Collection[Trial]) -> None:
        with_keys = {key: trial for trial in ungraded if (key := self._folder.execution(trial)) in self._keys}
        if self._plan.is_regrade and (self._ref.payer or self._plan.executed_in):  # Another resource paid for them.
            for trial in with_keys.values():
                run.progress.add_execution(trial, None)
            run.executed = set(with_keys.values())
            return
        async for key, execution in stream_records(self._store, list(with_keys), Execution):
            run.progress.add_execution(with_keys[key], execution)
            run.executed.add(with_keys[key])
        self._damaged += [key for key, trial in with_keys.items() if trial not in run.executed]

    async def _add_probes(self, run: StoredRun) -> None:
        for trial, costs in (await self._records(self._folder.folder, "probes", ProbeCost)).items():
            for cost in costs:
                run.progress.add_probes(trial, cost)

    async def _add_failed_tries(self, run: StoredRun, ungraded: Collection[Trial]) -> dict[Trial, list[FailedTry]]:
        """Returns those of the ungraded trials."""
        folder = self._folder
        tries = await self._records(folder.folder, "faults", FailedTry)
        for trial, own in tries.items():
            for failed in own:
                run.progress.add_failed_try(trial, failed)
            if trial in ungraded:
                run.faults[trial] = [failed.fault for failed in sorted(own, key=lambda failed: failed.finished_at)]
        if folder.executed_in != folder.folder:
            tries |= await self._records(folder.executed_in, "faults", FailedTry)
        return {trial: own for trial, own in tries.items() if trial in ungraded}

    async def _read_losses(self, ungraded: set[Trial], executed: set[Trial], purpose: Purpose) -> dict[Trial, Loss]:
        losses = {}
        for name, keys in layout.by_trial(self._folder.folder, "losses", self._keys).items():
            if (trial := self._trials.get(name)) not in ungraded:
                continue
            assert trial
            prefix = self._folder.loss_prefix(trial, trial in executed)
            loss = await read_newest(self._store, prefix, keys, Loss)
            if loss is None or loss.status == "withdrawn":
                continue
            can_be_retried = trial in executed or not self._plan.is_regrade
            if can_be_retried and (purpose == "retry-lost" or (purpose == "resume" and loss.status == "provisional")):
                await append_record(self._store, prefix, loss.with_changes(status="withdrawn"))
            else:
                losses[trial] = loss
        return losses

    def _enqueue(self, run: StoredRun, waiting: set[Trial]) -> None:
        if self._plan.is_regrade:  # It runs no agent, so a trial without an execution stays missing.
            waiting &= run.executed
        if not waiting:
            run.progress.enqueue([])
            return
        tallies = run.progress.tallies

        def goes_first(pair: list[Trial]) -> bool:
            """Half-done pairs do, except where a stopping rule reads the pairs in the plan's order."""
            tally = tallies[pair[0].agent]
            return not tally.stops_early and tally.has_begun(pair[0].pair)

        pairs = sorted(self._pairs, key=goes_first, reverse=True) if run.graded or run.executed else self._pairs
        run.progress.enqueue([trial for trial in pair if trial in waiting] for pair in (*pairs, *self._retests))

    async def _records(self, folder: str, name: layout.TrialRecord, kind: type[R]) -> dict[Trial, list[R]]:
        owned = {
            self._trials[t]: keys for t, keys in layout.by_trial(folder, name, self._keys).items() if t in self._trials
        }
        wanted = sorted(key for keys in owned.values() for key in keys)
        records = await read_records(self._store, wanted, kind)
        self._damaged += [key for key in wanted if key not in records]
        return {trial: [records[key] for key in sorted(keys) if key in records] for trial, keys in owned.items()}
