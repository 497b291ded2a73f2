"""The records of single evaluations and sweeps, among those that their namespace shares."""

import asyncio
import json
import time
from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property

from skilltrial.evaluation.members import newest_sweep_run, resource_run, runs_named
from skilltrial.model.cells import RETEST_OFFSET
from skilltrial.ports import Store
from skilltrial.store import layout
from skilltrial.store.index import RunEntry, RunRef
from skilltrial.util.batches import in_batches
from skilltrial_records.rights import Rights

REFRESH_SECONDS = 1.0
REST_PER_SECOND_OF_REFRESH = 5  # A large sweep is looked at less often.
GRADED_KINDS = ("grades", "rewards")  # Another evaluation may have graded the same trial, with checks of its own.


class _Trials:
    """The trials of one run."""

    def __init__(self, ref: RunRef) -> None:
        self.ref = ref

    @cached_property
    def entry(self) -> tuple[str, bytes]:
        """Its key and record in the index. The stored index lacks a run that only repeated another."""
        entry = RunEntry.of(self.ref, self.ref.plan.made_at)
        return layout.index_key(entry.tenant, entry.skill, entry.started_at, entry.id), entry.model_dump_json().encode()

    def has(self, kind: str, name: str) -> bool:
        if not (match := layout.TRIAL_RECORD_NAME.fullmatch(name)):
            return False
        arm_key, attempt, _ = layout.split_trial_id(match[1])
        is_retest = attempt > RETEST_OFFSET and self.ref.plan.blessed is not None
        if arm_key not in self._graders or not (is_retest or match[1] in self._ids):
            return False
        return kind not in GRADED_KINDS or match[3].removeprefix(".") in self._graders[arm_key]

    @cached_property
    def _ids(self) -> set[str]:
        return {trial.id for pair in self.ref.plan.pairs() for trial in pair}

    @cached_property
    def _graders(self) -> dict[str, set[str]]:
        graders: dict[str, set[str]] = defaultdict(set)
        for cell in self.ref.plan.cells:
            for arm_key in cell.arms.values():
                graders[arm_key] |= {cell.grader, cell.reward or cell.grader}
        return dict(graders)


class NamedRecords:
    """Those of every evaluation that has had one of the names, and of each such sweep's newest run."""

    def __init__(self, store: Store, rights: Rights) -> None:
        self._store, self._rights, self._namespace = store, rights, rights.namespace
        self._runs: dict[str, _Trials] = {}  # These are filed by the homes of their evaluations.
        self._runs_in: dict[str, list[_Trials]] = {}  # These are filed by the folders of their trials.
        self._own_folders: set[str] = set()
        self._ways: set[str] = set()  # These folders lead to some of the records.
        self._refresh_at, self._refreshing = 0.0, asyncio.Lock()

    @property
    def index(self) -> dict[str, bytes]:
        return dict(run.entry for run in self._runs.values())

    def has(self, key: str) -> bool:
        if not self._own_folders.isdisjoint(_folders_above(key)):
            return True
        folder, kind, name = f"//{key}".rsplit("/", 2)
        runs = self._runs_in.get(folder.lstrip("/"), ())
        return any(self.is_batch(key) or run.has(kind, name) for run in runs)

    def leads_to_some(self, folder: str) -> bool:
        return folder in self._ways or not self._own_folders.isdisjoint(_folders_above(folder))

    @staticmethod
    def is_batch(key: str) -> bool:
        folder = key.rpartition("/")[0]
        return folder == layout.TrialFolder.at(folder.rpartition("/")[0]).batches

    def own_part_of_batch(self, key: str, data: bytes) -> bytes | None:
        """A batch holds grades of any evaluation that shares its folder."""
        grades = layout.records_folder(key.rsplit("/", 2)[0], "grades")
        try:
            batch = json.loads(data)
            batch["grades"] = {name: grade for name, grade in batch["grades"].items() if self.has(f"{grades}/{name}")}
        except (ValueError, KeyError, TypeError, AttributeError):
            return None  # It is damaged, so its grades are read one by one.
        return json.dumps(batch).encode()

    async def refresh(self) -> None:
        async with self._refreshing:
            if (started := time.monotonic()) >= self._refresh_at:
                await self._find_runs()
                now = time.monotonic()
                self._refresh_at = now + max(REFRESH_SECONDS, REST_PER_SECOND_OF_REFRESH * (now - started))

    async def _find_runs(self) -> None:
        folders: set[str] = set()
        runs: dict[str, _Trials] = {}
        for name in self._rights.evaluations or ():
            folders.update(layout.resource_homes(self._namespace, name))
            for ref in await runs_named(self._store, self._namespace, name):
                known = self._runs.get(ref.home)  # An upgrade may have pinned its plan again.
                runs[ref.home] = known if known and known.ref.plan_key == ref.plan_key else _Trials(ref)
        for name in await self._sweep_names():
            folders.add(f"{layout.SWEEPS}/{self._namespace}/{name}")
            if sweep := await newest_sweep_run(self._store, self._namespace, name):
                uid, plan = sweep
                homes = (home for member in plan.members for home in layout.resource_homes(self._namespace, member))
                folders.update(f"{home}/{uid}" for home in homes)
                runs |= await self._member_runs([name for name, each in plan.members.items() if each.plan_key], uid)
        runs_in = defaultdict(list)
        for run in runs.values():
            folders.add(run.ref.home)
            for folder in {run.ref.trials.folder, run.ref.trials.executed_in}:
                runs_in[folder].append(run)
        self._runs, self._runs_in, self._own_folders = runs, dict(runs_in), folders
        self._ways = {way for folder in (*folders, *runs_in) for way in (folder, *_folders_above(folder))}

    async def _sweep_names(self) -> list[str]:
        if self._rights.sweeps is not None:
            return list(self._rights.sweeps)
        return list(map(layout.name_of, await self._store.folders(f"{layout.SWEEPS}/{self._namespace}")))

    async def _member_runs(self, names: list[str], uid: str) -> dict[str, _Trials]:
        async def run_of(name: str) -> tuple[str, _Trials | None]:
            home = f"{layout.resource_homes(self._namespace, name)[0]}/{uid}"
            if home in self._runs:
                return home, self._runs[home]
            ref = await resource_run(self._store, self._namespace, name, uid)
            return home, _Trials(ref) if ref else None

        return {home: run for home, run in await in_batches(run_of, names) if run}


def _folders_above(key: str) -> Iterator[str]:
    while key := key.rpartition("/")[0]:
        yield key
