"""The first release kept no ledger, so pages for what it spent are made from its trials' records."""

import contextlib
from collections import defaultdict
from collections.abc import AsyncIterator, Mapping
from datetime import UTC, date, datetime, time
from typing import NamedTuple

from skilltrial.model.records import Execution, FailedTry, Grade, Usage
from skilltrial.ports import Store
from skilltrial.store import layout
from skilltrial.store.ledger import periods
from skilltrial.store.ledger.accounts import first_release_ceiling
from skilltrial.store.ledger.pages import (
    FIRST_RELEASE,
    RECALLED,
    ROUNDING_USD,
    UNITEMISED,
    Charged,
    Figures,
    Page,
    PageHead,
    PageId,
    Purpose,
    add_figures,
    charges_of,
    day_named,
    figures_of,
)
from skilltrial.store.records import R, read_plan, read_records, stream_records, write_record
from skilltrial.util.batches import in_batches
from skilltrial.util.schema import Record


class Copied(Record):
    """The tenant's ledger has the first release's pages."""


class Entry(NamedTuple):
    at: datetime
    purpose: Purpose
    usage: Usage


def copied_key(tenant: str) -> str:
    return f"{layout.LEDGER}/{tenant}/{FIRST_RELEASE}.json"


async def is_copied(store: Store, tenant: str) -> bool:
    return await store.read(copied_key(tenant)) is not None


async def copy_into_ledger(store: Store, tenant: str, is_final: bool = True) -> bool:
    """Returns whether it has written any page. After a final copy, the bill needs none of that release's trials."""
    pages = {} if await is_copied(store, tenant) else await pages_of(store, tenant)
    for page_id, page in pages.items():
        await store.replace(page_id.key, page.as_stored())
    if pages and is_final:
        await write_record(store, copied_key(tenant), Copied())
    return bool(pages)


async def pages_of(store: Store, tenant: str) -> dict[PageId, Page]:
    """It writes nothing."""
    homes = await _homes(store, tenant)
    sums: dict[date, dict[Purpose, Figures]] = defaultdict(lambda: defaultdict(dict))
    # An evaluation that outlives the upgrade goes on in its old folder, and those trials are in the ledger.
    ledger_began = await _ledger_began(store, tenant) if homes and tenant != layout.LOCAL_TENANT else None
    for entries in await in_batches(lambda home: _entries(store, home), homes, 4):
        for entry in entries:
            if entry.usage.calls and (ledger_began is None or entry.at < ledger_began):
                add_figures(sums[entry.at.astimezone(UTC).date()][entry.purpose], figures_of(entry.usage))
    await _add_unitemised(store, tenant, sums)
    return {PageId(tenant, day, FIRST_RELEASE, 0): _page(tenant, day, lines) for day, lines in sums.items()}


def _page(tenant: str, day: date, lines: dict[Purpose, Figures]) -> Page:
    charges, midnight = charges_of(lines), datetime.combine(day, time(), UTC)
    charged = Charged(spent_usd=sum(c.spent_usd for c in charges), unknown_usd=sum(c.unknown_usd for c in charges))
    accounts = {layout.namespace_account(tenant): charged}
    return Page(opened_at=midnight, renewed_at=midnight, is_closed=True, accounts=accounts, charges=charges)


async def _homes(store: Store, tenant: str) -> list[str]:
    top = layout.LOCAL_SKILLS_V1 if tenant == layout.LOCAL_TENANT else f"{layout.EVALUATIONS_V1}/{tenant}"
    return [home for homes in await in_batches(store.folders, await store.folders(top)) for home in homes]


async def _ledger_began(store: Store, tenant: str) -> datetime | None:
    for folder in await store.folders(f"{layout.LEDGER}/{tenant}"):
        if day_named(layout.name_of(folder)):
            pages = filter(None, map(PageId.of, await store.keys(folder)))
            keys = [page.key for page in pages if page.writer not in (FIRST_RELEASE, RECALLED)]
            if heads := await read_records(store, keys, PageHead):
                return min(head.opened_at for head in heads.values())
    return None


async def _entries(store: Store, home: str) -> list[Entry]:
    keys = await store.keys(home)
    plan_keys = layout.records_in(layout.plans_folder(home), keys)
    plan = await read_plan(store, plan_keys[0]) if plan_keys else None
    skill = plan.skill.name if plan else home.split("/")[2]
    entries: list[Entry] = []
    finished: dict[str, datetime] = {}

    def add_judges(at: datetime, usage: Mapping[str, Usage]) -> None:
        entries.extend(Entry(at, Purpose(skill, model, "judge"), used) for model, used in usage.items())

    async for trial, execution in _records(store, home, "executions", keys, Execution):
        finished[trial] = execution.finished_at
        if not execution.reused_from:
            purpose = Purpose(skill, execution.trial.agent.model, "agent")
            entries.append(Entry(execution.finished_at, purpose, execution.usage))
    async for _, failed in _records(store, home, "faults", keys, FailedTry):
        entries.append(Entry(failed.finished_at, Purpose(skill, failed.trial.agent.model, "agent"), failed.usage))
        add_judges(failed.finished_at, failed.judge_usage)
    async for trial, grade in _records(store, home, "grades", keys, Grade):
        if at := finished.get(trial) or (plan.made_at if plan else None):  # A grade has no date of its own.
            add_judges(at, grade.judge_usage)
    return entries


async def _records(
    store: Store, home: str, name: layout.TrialRecord, keys: list[str], kind: type[R]
) -> AsyncIterator[tuple[str, R]]:
    """Each comes with its trial's id."""
    trials = {key: trial for trial, own in layout.by_trial(home, name, keys).items() for key in own}
    async for key, record in stream_records(store, list(trials), kind):
        yield trials[key], record


async def _add_unitemised(store: Store, tenant: str, sums: dict[date, dict[Purpose, Figures]]) -> None:
    """A namespace's account also held cut tries and money that was only drawn, and nothing tells them apart."""
    for folder in await store.folders(layout.namespace_account(tenant)):
        with contextlib.suppress(ValueError):
            days = periods.named(layout.name_of(folder))
            lines = [figures for day, own in sums.items() if days.includes(day) for figures in own.values()]
            itemised = sum(figures.get("spent_usd", 0) + figures.get("unknown_usd", 0) for figures in lines)
            rest = await first_release_ceiling(store, folder, await store.keys(folder)) - itemised
            if rest > ROUNDING_USD:
                day = max((day for day in sums if days.includes(day)), default=days.first)
                add_figures(sums[day][UNITEMISED], {"unknown_usd": rest})
