"""What one tenant's pages add up to. A final page is added once and dropped, so no sum costs more as pages pile up."""

import math
from collections import defaultdict
from collections.abc import Iterator
from datetime import date, datetime

from skilltrial.store import layout
from skilltrial.store.ledger.pages import (
    FIRST_RELEASE,
    RECALLED,
    RECALLED_DIGITS,
    Charged,
    Figures,
    Page,
    PageHead,
    PageId,
    Purpose,
    add_figures,
)

NOTHING = Charged()


class Totals:
    def __init__(self, tenant: str) -> None:
        self.namespace_account = layout.namespace_account(tenant)
        self.open_pages: dict[PageId, PageHead] = {}  # These may yet change, or their claims lapse.
        self.opened_at: dict[PageId, datetime] = {}  # This has the final pages too, and so has the next.
        self.namespace_usd: dict[PageId, float] = {}
        self._final_by_account: dict[str, dict[date, Figures]] = defaultdict(lambda: defaultdict(dict))
        self._final_charges: dict[tuple[date, Purpose], Figures] = defaultdict(dict)

    def put(self, page_id: PageId, page: PageHead, is_final: bool = False) -> None:
        self.open_pages[page_id], self.opened_at[page_id] = page, page.opened_at
        self.namespace_usd[page_id] = page.accounts.get(self.namespace_account, NOTHING).spent_usd
        if is_final:
            self.finalise(page_id)

    def finalise(self, page_id: PageId) -> None:
        page = self.open_pages.pop(page_id)
        for account, charged in page.accounts.items():
            add_figures(self._final_by_account[account][page_id.day], charged.figures)
        for purpose, figures in _charges_on(page):
            add_figures(self._final_charges[page_id.day, purpose], figures)

    def is_final(self, page_id: PageId) -> bool:
        return page_id in self.opened_at and page_id not in self.open_pages

    def charged(self, account: str, since: date) -> Charged:
        """It leaves out the first release's charges, and those that the store has lost."""
        total: Figures = {}
        for day, figures in self._final_by_account.get(account, {}).items():
            if day >= since:
                add_figures(total, figures)
        for page_id, page in self.open_pages.items():
            if page_id.day >= since and account in page.accounts and page_id.writer not in (FIRST_RELEASE, RECALLED):
                add_figures(total, page.accounts[account].figures)
        return Charged.model_validate(total)

    def first_release_usd(self, account: str, since: date) -> float:
        pages = (page for at, page in self.open_pages.items() if at.writer == FIRST_RELEASE and at.day >= since)
        return sum(page.accounts.get(account, NOTHING).usd for page in pages)

    def charges(self) -> Iterator[tuple[date, Purpose, Figures]]:
        yield from ((day, purpose, figures) for (day, purpose), figures in self._final_charges.items())
        for page_id, page in self.open_pages.items():
            yield from ((page_id.day, purpose, figures) for purpose, figures in _charges_on(page))

    def lost_usd(self) -> dict[date, float]:
        """By day, what the namespace is known to have spent on pages that are gone. A restore brings it back to 0."""
        newest = {page_id.day: page_id for page_id in sorted(at for at in self.open_pages if at.writer == RECALLED)}
        lost = {day: self.namespace_usd[page_id] for day, page_id in newest.items()}
        for page_id, usd in self.namespace_usd.items() if lost else ():
            if page_id.day in lost and page_id.writer != RECALLED:
                recalled = self.open_pages[newest[page_id.day]]
                if self.opened_at[page_id] <= recalled.opened_at:
                    lost[page_id.day] -= min(usd, recalled.growing_usd.get(page_id.key, math.inf))
        return {day: usd for day, usd in lost.items() if usd > 10**-RECALLED_DIGITS}


def _charges_on(page: PageHead) -> Iterator[tuple[Purpose, Figures]]:
    for charge in page.charges if isinstance(page, Page) else ():
        figures = {name: getattr(charge, name) for name in charge.model_fields_set.difference(Purpose._fields)}
        yield Purpose(charge.skill, charge.model, charge.role), figures
