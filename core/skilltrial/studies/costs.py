"""What a study has cost, from its records. Its runs share trials, so their own costs would add up to too much."""

from collections import defaultdict

from skilltrial.evaluation.results import RunResults
from skilltrial.model.records import NO_USAGE, FailedTry, Grade, ProbeCost, Usage
from skilltrial.ports import Store
from skilltrial.store import layout
from skilltrial.store.records import read_records


class StudyCosts:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._trials: dict[str, set[str]] = defaultdict(set)  # These ids are filed by their folders.
        self._grades: set[str] = set()
        self._other_calls = NO_USAGE

    def add_run(self, run: RunResults) -> None:
        graded = [trial for _, trial, _ in run.trials()]
        self._grades.update(map(run.ref.trials.grade, graded))
        self._trials[run.ref.trials.folder].update(trial.id for trial in (*graded, *run.losses))

    def add_calls(self, usage: Usage) -> None:
        self._other_calls += usage

    async def dollars(self) -> float | None:
        """None if a price is unknown."""
        usages = [self._other_calls]
        for grade in (await read_records(self._store, sorted(self._grades), Grade)).values():
            usages += [grade.agent_usage, *grade.user_usage.values(), *grade.judge_usage.values()]
        for failed in (await read_records(self._store, await self._keys("faults"), FailedTry)).values():
            usages += [failed.usage, *failed.user_usage.values(), *failed.judge_usage.values()]
        for probes in (await read_records(self._store, await self._keys("probes"), ProbeCost)).values():
            usages += probes.usage.values()
        return sum(usages, NO_USAGE).dollars

    async def _keys(self, kind: layout.TrialRecord) -> list[str]:
        found = []
        for folder, ids in self._trials.items():
            listed = layout.by_trial(folder, kind, await self._store.keys(layout.records_folder(folder, kind)))
            found += [key for trial, keys in listed.items() if trial in ids for key in keys]
        return found
