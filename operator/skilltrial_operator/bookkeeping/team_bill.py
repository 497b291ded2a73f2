"""Follows one namespace's bill."""

import logging
from collections import defaultdict
from collections.abc import Iterator
from datetime import date, timedelta

from skilltrial.ports import Period, Store
from skilltrial.store.ledger import periods
from skilltrial.store.ledger.bills import Bill, bill_of
from skilltrial.store.ledger.pages import RECALLED, RECALLED_DIGITS, SECONDS_IN_AN_HOUR, Charged, Page, PageId
from skilltrial.store.ledger.periods import Days
from skilltrial.store.ledger.reading import PageReader
from skilltrial.store.ledger.writing import PAGE_LIFE
from skilltrial_operator.bookkeeping.memory import TeamTotals
from skilltrial_operator.gauges import Sample

log = logging.getLogger(__name__)
LONGEST_PERIOD = timedelta(days=31)
TEAM = ("namespace",)
GAUGES = {
    "spend_usd": ("Dollars spent on models in this month.", (*TEAM, "model", "skill", "role")),
    "spend_unknown_usd": ("The most that may also have been billed in this month.", TEAM),
    "reserved_usd": ("Dollars reserved for calls under way.", TEAM),
    "pod_hours": ("Hours of trial pods in this month.", TEAM),
    "gpu_hours": ("Hours of the GPUs of trial pods in this month.", TEAM),
    "namespace_spent_usd": ("Dollars spent in the current period of the namespace's cap.", TEAM),
    "namespace_charged_usd": ("What counts against the namespace's cap: the spent and the unknown dollars.", TEAM),
    "ledger_lost_usd": ("Dollars of the last 31 days whose pages the store has lost.", TEAM),
}


class TeamBill:
    def __init__(self, store: Store, namespace: str) -> None:
        self._store, self._namespace = store, namespace
        self._reader = PageReader(store, namespace, Page)
        self._summed: object = None  # The sums are worked out again only if this changes.
        self.totals: TeamTotals | None = None
        self.samples: list[Sample] = []
        self.lost_usd = 0.0

    def forget_pages(self) -> None:
        self._reader, self._summed = PageReader(self._store, self._namespace, Page), None

    async def update(self, period: Period, remembered: TeamTotals | None) -> None:
        """Where the store holds less than is remembered, the ledger is told."""
        days = Days(periods.now().date() - LONGEST_PERIOD)
        await self._read(days, period)
        if remembered and (short := [day for day in self._short_of(remembered) if days.includes(day)]):
            for day in short:
                await self._recall(day, remembered)
            self.forget_pages()
            await self._read(days, period)
            message = "the store has lost $%.4f of the spend of %s, which still counts: `skilltrial restore` a backup"
            log.error(message, self.lost_usd, self._namespace)

    def _short_of(self, remembered: TeamTotals) -> Iterator[date]:
        found = self.totals.spent_usd if self.totals else {}
        return (day for day, usd in remembered.spent_usd.items() if usd > found.get(day, 0) + 2 * 10**-RECALLED_DIGITS)

    async def _read(self, days: Days, period: Period) -> None:
        reader = self._reader
        await reader.read(days)
        renewals = [page.renewed_at for page in reader.totals.open_pages.values()]
        lives = [claimant.is_alive for claimant in reader.claimants()]
        if (state := (days, period, len(reader.totals.opened_at), renewals, lives)) != self._summed:
            bill, self._summed = bill_of(self._namespace, reader, days), state
            self.lost_usd = sum(usd for day, usd in reader.totals.lost_usd().items() if days.includes(day))
            self.totals, self.samples = _totals_of(bill, reader), list(self._samples(bill, period))

    async def _recall(self, day: date, remembered: TeamTotals) -> None:
        totals = self._reader.totals
        page = Page(
            opened_at=remembered.newest_opened_at,
            renewed_at=periods.now(),
            is_closed=True,
            accounts={totals.namespace_account: Charged(spent_usd=remembered.spent_usd[day])},
            growing_usd=remembered.growing_usd,
        )
        number = sum(known.writer == RECALLED for known in totals.open_pages)
        while not await self._store.create(PageId(self._namespace, day, RECALLED, number).key, page.as_stored()):
            number += 1

    def _samples(self, bill: Bill, period: Period) -> Iterator[Sample]:
        team, month = (self._namespace,), bill.within(periods.current("month"))
        by_purpose: dict[tuple[str, ...], float] = defaultdict(float)
        for line in month.lines:
            by_purpose[line.model or "", line.skill or "", line.role or ""] += line.figures.get("spent_usd", 0)
        yield from (("spend_usd", (*team, *labels), usd) for labels, usd in by_purpose.items() if usd)
        yield "spend_unknown_usd", team, _total(month, "unknown_usd")
        yield "reserved_usd", team, bill.reserved_usd[self._namespace]
        yield "pod_hours", team, _total(month, "pod_seconds") / SECONDS_IN_AN_HOUR
        yield "gpu_hours", team, _total(month, "gpu_seconds") / SECONDS_IN_AN_HOUR
        in_period = bill.within(periods.current(period))
        yield "namespace_spent_usd", team, (spent := _total(in_period, "spent_usd"))
        yield "namespace_charged_usd", team, spent + _total(in_period, "unknown_usd")
        yield "ledger_lost_usd", team, self.lost_usd


def _total(bill: Bill, name: str) -> float:
    return sum(line.figures.get(name, 0) for line in bill.lines)


def _totals_of(bill: Bill, reader: PageReader) -> TeamTotals | None:
    by_day: dict[date, float] = defaultdict(float)
    for line in bill.lines:
        by_day[line.day] += line.figures.get("spent_usd", 0)
    totals, since = reader.totals, periods.now() - PAGE_LIFE
    recalled = (each for page in totals.open_pages.values() for each in page.growing_usd.items())
    growing = {key: usd for key, usd in recalled if PageId.of(key) not in totals.opened_at}  # These may yet return.
    for page_id, page in totals.open_pages.items():
        if not page.is_closed and page.opened_at > since:
            growing[page_id.key] = totals.namespace_usd[page_id]
    if spent := {day: round(usd, RECALLED_DIGITS) for day, usd in by_day.items() if usd}:
        return TeamTotals(spent_usd=spent, newest_opened_at=max(totals.opened_at.values()), growing_usd=growing)
    return None
