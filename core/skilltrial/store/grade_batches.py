"""Copies of many grades in one record, without their evidence, so that loading a run reads few objects."""

import contextlib
import uuid
from collections.abc import AsyncIterator, Iterable

from pydantic import ValidationError

from skilltrial.errors import Unavailable
from skilltrial.model.records import Grade
from skilltrial.ports import Store
from skilltrial.store import layout
from skilltrial.store.records import stream_records, write_record
from skilltrial.util.schema import Record

GRADES_IN_A_BATCH = 64
BATCHES_AT_ONCE = 32


class GradeBatch(Record):
    grades: dict[str, Grade]  # These are filed by the last part of their keys.


class GradeBatches:
    def __init__(self, folder: layout.TrialFolder) -> None:
        self._folder = folder
        self._unbatched: dict[str, Grade] = {}

    async def read(self, store: Store, stored: Iterable[str], keys: Iterable[str]) -> AsyncIterator[tuple[str, Grade]]:
        """The grades with these keys: from the batches among the `stored` keys, and the rest one by one."""
        wanted = {layout.name_of(key): key for key in keys}
        batches = sorted(layout.records_in(self._folder.batches, stored))
        if len(batches) >= len(wanted):  # The folder is mostly of other runs.
            batches = []
        async for _, batch in stream_records(store, batches, GradeBatch, BATCHES_AT_ONCE):
            for name, grade in batch.grades.items():
                if key := wanted.pop(name, None):
                    yield key, grade
        async for key, grade in stream_records(store, sorted(wanted.values()), Grade):
            if len(self._unbatched) < GRADES_IN_A_BATCH:
                self._unbatched[layout.name_of(key)] = grade
            yield key, grade

    async def add(self, store: Store, key: str, grade: Grade) -> None:
        self._unbatched[layout.name_of(key)] = grade
        if len(self._unbatched) >= GRADES_IN_A_BATCH:
            grades, self._unbatched = self._unbatched, {}
            batch = GradeBatch(grades={name: _without_evidence(grade) for name, grade in grades.items()})
            with contextlib.suppress(Unavailable):  # Its grades are then read one by one.
                await write_record(store, f"{self._folder.batches}/{uuid.uuid4().hex}.json", batch)


def trials_in_batch(data: bytes) -> set[str]:
    """The ids of the trials whose grades a stored batch holds. A damaged one holds none."""
    try:
        return {name.partition(".")[0] for name in GradeBatch.model_validate_json(data).grades}
    except ValidationError:
        return set()


def _without_evidence(grade: Grade) -> Grade:
    checks = [check.with_changes(evidence="", reason=None) for check in grade.assessment.checks]
    return grade.with_changes(assessment=grade.assessment.with_changes(checks=checks))
