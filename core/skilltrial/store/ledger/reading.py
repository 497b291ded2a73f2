"""Follows one tenant's pages. Those that can no longer change are read once."""

from collections.abc import Iterator
from datetime import date, timedelta
from typing import Generic, NamedTuple, TypeVar

from skilltrial.ports import Store
from skilltrial.store import layout
from skilltrial.store.holders import is_locked_here
from skilltrial.store.ledger import periods
from skilltrial.store.ledger.pages import RECALLED, ROUNDING_USD, PageHead, PageId, day_named
from skilltrial.store.ledger.periods import ONE_DAY, Days
from skilltrial.store.records import read_records
from skilltrial.util.batches import in_batches

P = TypeVar("P", bound=PageHead)
EXPIRY = timedelta(seconds=30)  # A writer that has claims and has been silent for so long has been killed.


class Claimant(NamedTuple):
    """A writer's newest page. If the writer is gone, nobody knows how much of its claims it has spent."""

    id: PageId
    page: PageHead
    is_alive: bool


class PageReader(Generic[P]):
    def __init__(self, store: Store, tenant: str, kind: type[P], own_writer: str | None = None) -> None:
        self._store, self._folder, self._kind = store, f"{layout.LEDGER}/{tenant}", kind
        self._own_writer = own_writer  # Its pages are put into `pages`, and never read.
        self.pages: dict[PageId, P] = {}
        self.damaged: set[PageId] = set()
        self._changeable: set[PageId] = set()
        self._newest: dict[str, int] = {}  # This is the highest number that each writer's pages are known to have.
        self._past_days: set[date] = set()  # These have been listed after their last page was begun.

    async def read(self, days: Days) -> None:
        """Also reads the days on both sides, where a writer's claims may stand or be withdrawn."""
        yesterday, days = periods.now().date() - ONE_DAY, days.widened()
        found = (day_named(layout.name_of(folder)) for folder in await self._store.folders(self._folder))
        unlisted = [day for day in found if day and days.includes(day) and day not in self._past_days]
        listings = await in_batches(self._store.keys, [f"{self._folder}/{day}" for day in unlisted])
        listed = {page for keys in listings for page in map(PageId.of, keys) if page}
        listed = {page for page in listed if page.writer != self._own_writer}
        newest = dict(self._newest)
        for page in listed:
            newest[page.writer] = max(page.number, newest.get(page.writer, 0))
        followed = {page for page in self._changeable if page.number < newest[page.writer]}
        unread = (page for page in listed | followed if page in self._changeable or page not in self.pages)
        wanted = {page.key: page for page in unread if page not in self.damaged}
        records = await read_records(self._store, list(wanted), self._kind)
        # Nothing is noted before all has been read, because a page's claims lapse once the next is known.
        for key, page in wanted.items():
            self._note(page, records.get(key), is_newest=page.number == newest[page.writer])
        self._newest = newest
        self._past_days.update(day for day in unlisted if day < yesterday)

    def _note(self, page: PageId, record: P | None, is_newest: bool) -> None:
        if record is None:
            self.damaged.add(page)
            return
        self.pages[page] = record
        if is_newest and not record.is_closed:
            self._changeable.add(page)
        else:
            self._changeable.discard(page)

    def claimants(self) -> Iterator[Claimant]:
        """The other writers that have claims."""
        expired_at = periods.now() - EXPIRY
        for page, record in self.pages.items():
            if record.claims and page.number == self._newest.get(page.writer):
                is_silent = record.is_closed or record.renewed_at < expired_at
                yield Claimant(page, record, not is_silent and is_locked_here(page.writer) is not False)

    def lost_usd(self, account: str) -> dict[date, float]:
        """By day, what the account is known to have spent on pages that are gone. A restore brings it back to 0."""
        recalled = {page.day: self.pages[page] for page in sorted(p for p in self.pages if p.writer == RECALLED)}
        lost = {day: page.accounts[account].spent_usd for day, page in recalled.items() if account in page.accounts}
        for page, record in self.pages.items() if lost else ():
            is_covered = page.day in lost and record.opened_at < recalled[page.day].opened_at
            if is_covered and page.writer != RECALLED and account in record.accounts:
                lost[page.day] -= record.accounts[account].spent_usd
        return {day: usd for day, usd in lost.items() if usd > ROUNDING_USD}
