"""One process's pages in one tenant's ledger."""

import asyncio
import contextlib
import logging
import uuid
import weakref
from collections import defaultdict
from datetime import date, timedelta
from typing import Protocol

import filelock

from skilltrial.errors import Blocked, Unavailable
from skilltrial.ports import Store
from skilltrial.store.holders import lock_path
from skilltrial.store.ledger import periods
from skilltrial.store.ledger.pages import (
    Charged,
    Claim,
    Figures,
    Page,
    PageHead,
    PageId,
    Purpose,
    add_figures,
    charges_of,
)
from skilltrial.store.ledger.periods import Days
from skilltrial.store.ledger.reading import PageReader
from skilltrial.util.shared_call import SharedCall

log = logging.getLogger(__name__)
TICK_SECONDS = 1
RENEWAL = timedelta(seconds=10)
LINES_ON_A_PAGE = 256
PAGE_LIFE = timedelta(hours=1)
SLOW_WRITE = timedelta(seconds=5)  # The store's client may by then have sent the request a second time.


class Holder(Protocol):
    """Whoever has a claim on an account."""

    name: str

    @property
    def claim(self) -> Claim | None: ...

    async def tick(self) -> None:
        """Is called before each regular write, for as long as there is a claim."""


class Sums:
    def __init__(self) -> None:
        self.by_purpose: dict[Purpose, Figures] = defaultdict(dict)
        self.by_account: dict[str, Figures] = defaultdict(dict)

    def __len__(self) -> int:
        return len(self.by_purpose) + len(self.by_account)

    def add(self, other: "Sums") -> None:
        for purpose, figures in other.by_purpose.items():
            add_figures(self.by_purpose[purpose], figures)
        for account, figures in other.by_account.items():
            add_figures(self.by_account[account], figures)


class Ledger:
    """Charges are written within a second. Until then, the claims that are on record cover them."""

    def __init__(self, store: Store, tenant: str) -> None:
        self._store, self.tenant, self._writer = store, tenant, uuid.uuid4().hex
        self.reader = PageReader(store, tenant, PageHead, self._writer)
        self._holders: set[Holder] = set()
        self._first_day = date.max  # It is the first that anyone has asked for.
        self._read, self._write = SharedCall(self._read_once), SharedCall(self._write_once)
        self._unwritten, self._on_page = Sums(), Sums()
        self._newest: tuple[PageId, Page] | None = None
        self._is_stored = True  # The store has the newest page.
        self._is_sealed = False  # The newest page may not change any more.
        self._is_closing = False
        self._has_failed = False
        self._timer: asyncio.TimerHandle | None = None
        self._ticking: asyncio.Task[None] | None = None
        self._lock: filelock.BaseFileLock | None = None

    def add(self, purpose: Purpose, figures: Figures) -> None:
        add_figures(self._unwritten.by_purpose[purpose], figures)
        self._keep_ticking()

    def charge(self, account: str, usd: float, is_known: bool) -> None:
        add_figures(self._unwritten.by_account[account], {"spent_usd" if is_known else "unknown_usd": usd})
        self._keep_ticking()

    def follow(self, holder: Holder) -> None:
        """Its claim is on every page from the next, for as long as it has one."""
        self._holders.add(holder)
        self._keep_ticking()

    def unwritten_usd(self, account: str) -> float:
        return sum(self._unwritten.by_account.get(account, {}).values())

    async def read(self, since: date) -> None:
        """Learn all that others have written up to now."""
        self._first_day = min(self._first_day, since)
        await self._read()

    async def write(self) -> None:
        """Return once the store has every charge so far, and the holders' claims."""
        await self._write()

    async def close(self) -> None:
        """What is still claimed then counts as unknown."""
        self._is_closing = True
        await self._write()

    async def _read_once(self) -> None:
        await self.reader.read(Days(self._first_day))

    def _keep_ticking(self) -> None:
        """It sets a timer, because a task that a cancelled call started would outlive the event loop."""
        if self._timer is None:
            self._timer = asyncio.get_running_loop().call_later(TICK_SECONDS, self._begin_tick)

    def _begin_tick(self) -> None:
        self._ticking = asyncio.create_task(self._tick())

    async def _tick(self) -> None:
        try:
            await asyncio.gather(*(holder.tick() for holder in self._holders))
            self._holders = {holder for holder in self._holders if holder.claim}
            await self._write()
            self._has_failed = False
        except (Unavailable, Blocked) as error:
            if not self._has_failed:
                log.warning("charges wait to be written: %s", error)
            self._has_failed = True
        finally:
            self._timer = None
            if (self._holders or self._unwritten or not self._is_stored) and not self._is_closing:
                self._keep_ticking()

    async def _write_once(self) -> None:
        if not self._is_stored:
            await self._store_newest()
        claims = {holder.name: claim for holder in self._holders if (claim := holder.claim)}
        if self._unwritten or self._has_news(claims):
            if claims:
                self._show_life()
            self._compose(claims)
            await self._store_newest()

    def _has_news(self, claims: dict[str, Claim]) -> bool:
        if self._newest is None:
            return bool(claims)
        page = self._newest[1]
        is_due = bool(claims) and periods.now() > page.renewed_at + RENEWAL
        return is_due or claims != page.claims or self._is_closing != page.is_closed

    def _compose(self, claims: dict[str, Claim]) -> None:
        now = periods.now()
        if self._newest is None:
            page_id, opened_at = PageId(self.tenant, now.date(), self._writer, 0), now
        else:
            page_id, opened_at = self._newest[0], self._newest[1].opened_at
            is_old = page_id.day < now.date() or now > opened_at + PAGE_LIFE
            if self._is_sealed or is_old or len(self._on_page) >= LINES_ON_A_PAGE:
                self.reader.totals.finalise(page_id)
                page_id = page_id.successor(now.date(), self._newest[1].is_closed)
                self._on_page, opened_at = Sums(), now
        self._on_page.add(self._unwritten)
        accounts = {name: Charged.model_validate(figures) for name, figures in self._on_page.by_account.items()}
        head = PageHead(opened_at=opened_at, renewed_at=now, is_closed=self._is_closing, accounts=accounts)
        self.reader.totals.put(page_id, head)
        page = Page(**dict(head) | {"claims": claims}, charges=charges_of(self._on_page.by_purpose))
        self._newest, self._unwritten = (page_id, page), Sums()
        self._is_stored, self._is_sealed = False, self._is_closing

    async def _store_newest(self) -> None:
        """A request that failed or was repeated may still arrive, so no other content may follow it under its key."""
        assert self._newest
        (page_id, page), was_sealed, sent_at = self._newest, self._is_sealed, periods.now()
        self._is_sealed = True
        await self._store.replace(page_id.key, page.as_stored())
        self._is_stored, self._is_sealed = True, was_sealed or periods.now() > sent_at + SLOW_WRITE

    def _show_life(self) -> None:
        if self._lock is None:
            path = lock_path(self._writer)
            self._lock = filelock.FileLock(path, thread_local=False)
            with contextlib.suppress(OSError):  # Others then learn of a kill from the page's date.
                self._lock.acquire()
                weakref.finalize(self, path.unlink, missing_ok=True)


class Ledgers:
    """One process's ledgers, by tenant."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._open: dict[str, Ledger] = {}

    def of(self, tenant: str) -> Ledger:
        if tenant not in self._open:
            self._open[tenant] = Ledger(self._store, tenant)
        return self._open[tenant]

    async def close(self) -> None:
        async def close(ledger: Ledger) -> None:
            try:
                await ledger.close()
            except (Unavailable, Blocked) as error:
                log.warning("the last charges could not be written: %s", error)

        await asyncio.gather(*map(close, self._open.values()))
