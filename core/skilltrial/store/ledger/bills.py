"""Adds up the ledger."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from datetime import date
from typing import Literal, NamedTuple

from skilltrial.ports import Store
from skilltrial.store import layout
from skilltrial.store.ledger import first_release
from skilltrial.store.ledger.pages import UNITEMISED, Amounts, Figures, Page, add_figures
from skilltrial.store.ledger.periods import Days
from skilltrial.store.ledger.reading import PageReader
from skilltrial.util.batches import in_batches

Dimension = Literal["month", "day", "namespace", "model", "skill", "role"]
Labels = tuple[str | None, ...]


class Line(NamedTuple):
    day: date
    namespace: str
    model: str | None
    skill: str | None
    role: str | None
    figures: Figures

    def label(self, dimension: Dimension) -> str | None:
        if dimension in ("month", "day"):
            return self.day.isoformat()[: len("YYYY-MM") if dimension == "month" else None]
        label: str | None = getattr(self, dimension)
        return label


class Bill(NamedTuple):
    lines: list[Line]
    reserved_usd: dict[str, float]  # by namespace, at this moment
    damaged: list[str]  # What these pages held is missing.

    def within(self, days: Days) -> "Bill":
        return self._replace(lines=[line for line in self.lines if days.includes(line.day)])

    def sums(self, by: Sequence[Dimension]) -> dict[Labels, Amounts]:
        groups: dict[Labels, list[Line]] = defaultdict(list)
        for line in self.lines:
            groups[tuple(map(line.label, by))].append(line)
        return {labels: sum_of(groups[labels]) for labels in sorted(groups, key=lambda each: [n or "" for n in each])}


def sum_of(lines: Iterable[Line]) -> Amounts:
    total: Figures = {}
    for line in lines:
        add_figures(total, line.figures)
    return Amounts.model_validate(total)


async def tenants_of(store: Store) -> list[str]:
    """All that have spent money, in any release."""
    tops = [layout.LEDGER, layout.NAMESPACE_SPEND, layout.EVALUATIONS_V1]
    tenants = {layout.name_of(folder) for folders in await in_batches(store.folders, tops) for folder in folders}
    return sorted(tenants | ({layout.LOCAL_TENANT} if await store.folders(layout.LOCAL_SKILLS_V1) else set()))


async def read_bill(store: Store, tenants: Sequence[str], days: Days) -> Bill:
    """It writes nothing."""

    async def read(tenant: str) -> Bill:
        reader, is_copied = PageReader(store, tenant, Page), await first_release.is_copied(store, tenant)
        await reader.read(days)
        if not is_copied:
            for page_id, page in (await first_release.pages_of(store, tenant)).items():
                reader.totals.put(page_id, page)
        return bill_of(tenant, reader, days)

    bills = await in_batches(read, tenants, 8)
    return Bill(
        [line for bill in bills for line in bill.lines],
        {tenant: usd for bill in bills for tenant, usd in bill.reserved_usd.items()},
        sorted(key for bill in bills for key in bill.damaged),
    )


def bill_of(tenant: str, reader: PageReader, days: Days) -> Bill:
    """From what the reader has read so far."""
    charges, reserved = list(reader.totals.charges()), 0.0
    charges += ((day, UNITEMISED, {"spent_usd": usd}) for day, usd in reader.totals.lost_usd().items())
    for page_id, page, is_alive in reader.claimants():
        if days.includes(page_id.day) and is_alive:
            reserved += page.claimed_usd
        elif not is_alive and page.claimed_usd:
            charges.append((page_id.day, UNITEMISED, {"unknown_usd": page.claimed_usd}))
    lines = [Line(day, tenant, model, skill, role, figures) for day, (skill, model, role), figures in charges]
    damaged = [page.key for page in reader.damaged if days.includes(page.day)]
    return Bill(lines, {tenant: reserved}, damaged).within(days)
