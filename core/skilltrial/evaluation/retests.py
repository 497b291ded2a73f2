"""The retests that a regression gate has asked for. They are stored first, so that every later reader counts them."""

from collections.abc import Iterable

from skilltrial.evaluation.gate import Retest
from skilltrial.model.cells import RETEST_OFFSET, Trial
from skilltrial.ports import Store
from skilltrial.store import layout
from skilltrial.store.index import RunRef
from skilltrial.store.records import append_record, read_newest
from skilltrial.util.schema import Record


class RetestCounts(Record):
    """The newest one stands."""

    by_arm: dict[str, int] = {}  # This holds how many have been asked for in all, by the key of the arm with the skill.


async def requested_retests(store: Store, ref: RunRef, keys: Iterable[str]) -> list[Trial]:
    if ref.plan.blessed is None:
        return []
    counts = await _counts(store, ref, keys)
    return [
        Trial(cell, RETEST_OFFSET + number, "with")
        for cell in ref.plan.cells
        for number in range(1, counts.get(cell.arms["with"], 0) + 1)
    ]


async def request_retests(store: Store, ref: RunRef, keys: Iterable[str], retests: Iterable[Retest]) -> str:
    """Returns the key of the new record."""
    counts = await _counts(store, ref, keys)
    arms = {(cell.agent.name, cell.agent.model, cell.case.id): cell.arms["with"] for cell in ref.plan.cells}
    for retest in retests:
        arm = arms[retest.agent, retest.model, retest.case]
        counts[arm] = counts.get(arm, 0) + retest.trials
    return await append_record(store, layout.retests_prefix(ref.home), RetestCounts(by_arm=counts))


async def _counts(store: Store, ref: RunRef, keys: Iterable[str]) -> dict[str, int]:
    newest = await read_newest(store, layout.retests_prefix(ref.home), keys, RetestCounts)
    return dict(newest.by_arm) if newest else {}
