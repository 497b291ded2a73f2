"""Follows one tenant's pages. Those that can no longer change are listed and read once."""

from collections.abc import Iterator
from datetime import timedelta
from typing import NamedTuple

from skilltrial.ports import Store
from skilltrial.store import layout
from skilltrial.store.holders import is_locked_here
from skilltrial.store.ledger import periods
from skilltrial.store.ledger.pages import FIRST_RELEASE, RECALLED, PageHead, PageId, day_named
from skilltrial.store.ledger.periods import ONE_DAY, Days
from skilltrial.store.ledger.totals import Totals
from skilltrial.store.records import read_records
from skilltrial.util.batches import in_batches

EXPIRY = timedelta(seconds=30)  # A writer that has claims and has been silent for so long has been killed.
PAGES_AT_ONCE = 32


class Claimant(NamedTuple):
    """A writer's newest page. If the writer is gone, nobody knows how much of its claims it has spent."""

    id: PageId
    page: PageHead
    is_alive: bool


class PageReader:
    def __init__(self, store: Store, tenant: str, kind: type[PageHead], own_writer: str | None = None) -> None:
        self._store, self._folder, self._kind = store, f"{layout.LEDGER}/{tenant}", kind
        self._own_writer = own_writer  # It puts its pages into the totals itself.
        self.totals = Totals(tenant)
        self.damaged: set[PageId] = set()
        self._newest: dict[str, int] = {}  # This is the highest number that each writer's pages are known to have.
        self._listed: set[str] = set()  # Only the folder of an open page, or a new one, can get another page.

    async def read(self, days: Days) -> None:
        """Also reads the days on both sides, where a writer's claims may stand or be withdrawn."""
        folders, totals = await self._folders_to_list(days.widened()), self.totals
        listed = {page for keys in await in_batches(self._store.keys, folders) for page in map(PageId.of, keys) if page}
        listed = {page for page in listed - self.damaged if page.writer != self._own_writer}
        newest = dict(self._newest)
        for page in listed:
            newest[page.writer] = max(page.number, newest.get(page.writer, 0))
        followed = {page for page in (*listed, *totals.open_pages) if page.number < newest.get(page.writer, 0)}
        backlog = [page for page in followed if page not in totals.opened_at]
        for start in range(0, len(backlog), PAGES_AT_ONCE):
            await self._read_pages(backlog[start : start + PAGES_AT_ONCE], followed)
        # The rest is noted at one moment, because a page's claims lapse once the next is known.
        await self._read_pages(
            [page for page in (listed | followed) - self.damaged if self._may_change(page)], followed
        )
        self._newest = newest
        self._listed.update(folders)

    def claimants(self) -> Iterator[Claimant]:
        """The other writers that have claims."""
        expired_at = periods.now() - EXPIRY
        for page, record in self.totals.open_pages.items():
            if record.claims:
                is_silent = record.is_closed or record.renewed_at < expired_at
                yield Claimant(page, record, not is_silent and is_locked_here(page.writer) is not False)

    async def _folders_to_list(self, days: Days) -> list[str]:
        """A day that is over is listed whole."""
        yesterday = periods.now().date() - ONE_DAY
        found = {folder: day_named(layout.name_of(folder)) for folder in await self._store.folders(self._folder)}
        wanted = {folder: day for folder, day in found.items() if day and days.includes(day)}
        past = [folder for folder, day in wanted.items() if day < yesterday]
        recent = await in_batches(self._store.folders, [folder for folder, day in wanted.items() if day >= yesterday])
        growing = {page.folder for page in self.totals.open_pages if page.writer != self._own_writer}
        folders = (*past, *(folder for own in recent for folder in own))
        return [folder for folder in folders if folder in growing or folder not in self._listed]

    def _may_change(self, page: PageId) -> bool:
        known = self.totals.open_pages.get(page)
        return not (known.is_closed and not known.claims) if known else not self.totals.is_final(page)

    async def _read_pages(self, pages: list[PageId], followed: set[PageId]) -> None:
        records = await read_records(self._store, [page.key for page in pages], self._kind)
        for page in pages:
            # An emptied store has lost the page, and its writer may yet store it again.
            if record := records.get(page.key) or self.totals.open_pages.get(page):
                is_final = page in followed or (record.is_closed and not record.claims)
                self.totals.put(page, record, is_final and page.writer not in (FIRST_RELEASE, RECALLED))
            else:
                self.damaged.add(page)
