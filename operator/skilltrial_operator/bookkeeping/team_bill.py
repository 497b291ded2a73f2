"""Follows one namespace's bill."""

import logging
from collections.abc import Iterator, Mapping
from datetime import date, timedelta

from skilltrial.ports import Period, Store
from skilltrial.store import layout
from skilltrial.store.ledger import periods
from skilltrial.store.ledger.bills import Bill, bill_of, sum_of
from skilltrial.store.ledger.pages import RECALLED, SECONDS_IN_AN_HOUR, Charged, Page, PageId
from skilltrial.store.ledger.periods import Days
from skilltrial.store.ledger.reading import PageReader
from skilltrial_operator.gauges import Sample

log = logging.getLogger(__name__)
LONGEST_PERIOD = timedelta(days=31)
DIGITS = 6
TEAM = ("namespace",)
GAUGES = {
    "spend_usd": ("Dollars spent on models in this month.", (*TEAM, "model", "skill", "role")),
    "spend_unknown_usd": ("The most that may also have been billed in this month.", TEAM),
    "reserved_usd": ("Dollars reserved for calls under way.", TEAM),
    "pod_hours": ("Hours of trial pods in this month.", TEAM),
    "gpu_hours": ("Hours of the GPUs of trial pods in this month.", TEAM),
    "namespace_spent_usd": ("Dollars spent in the current period of the namespace's cap.", TEAM),
    "ledger_lost_usd": ("Dollars of the last 31 days whose pages the store has lost.", TEAM),
}


class TeamBill:
    def __init__(self, store: Store, namespace: str) -> None:
        self._store, self._namespace, self._account = store, namespace, layout.namespace_account(namespace)
        self._reader = PageReader(store, namespace, Page)
        self._summed: object = None  # The sums are worked out again only if this changes.
        self.spent_by_day: dict[date, float] = {}
        self.samples: list[Sample] = []
        self.lost_usd = 0.0

    def forget_pages(self) -> None:
        self._reader, self._summed = PageReader(self._store, self._namespace, Page), None

    async def update(self, period: Period, remembered: Mapping[date, float]) -> None:
        """Where the store holds less than is remembered, the ledger is told."""
        days = Days(periods.now().date() - LONGEST_PERIOD)
        await self._read(days, period)
        short = [d for d, usd in remembered.items() if usd > self.spent_by_day.get(d, 0) + 10**-DIGITS]
        for day in (short := list(filter(days.includes, short))):
            await self._recall(day, remembered[day])
        if short:
            self.forget_pages()
            await self._read(days, period)
            message = "the store has lost $%.4f of the spend of %s, which still counts: `skilltrial restore` a backup"
            log.error(message, self.lost_usd, self._namespace)

    async def _read(self, days: Days, period: Period) -> None:
        reader = self._reader
        await reader.read(days)
        renewals = [page.renewed_at for page in reader.pages.values()]
        state = days, period, renewals, [claimant.is_alive for claimant in reader.claimants()]
        if state != self._summed:
            bill, self._summed = bill_of(self._namespace, reader, days), state
            by_day = bill.sums(["day"]).items()
            self.spent_by_day = {date.fromisoformat(str(day)): round(sums.spent_usd, DIGITS) for (day,), sums in by_day}
            self.lost_usd = sum(usd for day, usd in reader.lost_usd(self._account).items() if days.includes(day))
            self.samples = list(self._samples(bill, period))

    async def _recall(self, day: date, usd: float) -> None:
        now, number = periods.now(), sum(page.writer == RECALLED for page in self._reader.pages)
        page = Page(opened_at=now, renewed_at=now, is_closed=True, accounts={self._account: Charged(spent_usd=usd)})
        while not await self._store.create(PageId(self._namespace, day, RECALLED, number).key, page.as_stored()):
            number += 1

    def _samples(self, bill: Bill, period: Period) -> Iterator[Sample]:
        team, month = (self._namespace,), bill.within(periods.current("month"))
        for labels, sums in month.sums(["model", "skill", "role"]).items():
            yield "spend_usd", (*team, *(label or "" for label in labels)), sums.spent_usd or None
        total = sum_of(month.lines)
        yield "spend_unknown_usd", team, total.unknown_usd
        yield "reserved_usd", team, bill.reserved_usd[self._namespace]
        yield "pod_hours", team, total.pod_seconds / SECONDS_IN_AN_HOUR
        yield "gpu_hours", team, total.gpu_seconds / SECONDS_IN_AN_HOUR
        in_period = bill.within(periods.current(period)).lines
        yield "namespace_spent_usd", team, sum(line.amounts.spent_usd for line in in_period)
        yield "ledger_lost_usd", team, self.lost_usd
