"""Where one budget stands: what the ledger has charged to it, on top of its opening balance."""

import logging
import re
from collections.abc import Iterable
from datetime import date, datetime

from pydantic import ValidationError

from skilltrial.ports import Budget, Store
from skilltrial.store import layout
from skilltrial.store.ledger import periods
from skilltrial.store.ledger.writing import Ledger
from skilltrial.store.records import read_newest, write_record
from skilltrial.util.schema import Record

log = logging.getLogger(__name__)
DRAW_NAME = re.compile(r"[0-9]{9}\.json")


class Opening(Record):
    """The newest in an account's folder stands."""

    since: date  # The pages of earlier days hold none of the account's charges.
    usd: float = 0.0  # This was paid under other accounts. Money that a person has released counts against it.


class Draw(Record, extra="ignore"):
    """The first release's record of the most that an account can have spent."""

    ceiling_usd: float


async def first_release_ceiling(store: Store, folder: str, keys: Iterable[str]) -> float:
    """What the newest sound draw among the keys says of the account in this folder."""
    for key in sorted((key for key in keys if DRAW_NAME.fullmatch(key.removeprefix(f"{folder}/"))), reverse=True):
        try:
            return Draw.model_validate_json(await store.read(key) or b"").ceiling_usd
        except ValidationError:
            log.warning("the record %s is damaged, and is passed over", key)
    return 0.0


class Account:
    """A budget with a period has another of these in each period, over the same lines of the ledger."""

    def __init__(self, store: Store, ledger: Ledger, budget: Budget) -> None:
        self._store, self._ledger, self._name, self._period = store, ledger, budget.account, budget.period
        self.folder = budget.current_account
        since = periods.current(budget.period).first if budget.period else periods.now().date() - periods.ONE_DAY
        self._opening = Opening(since=since)
        self._is_opening_stored = budget.period is not None  # A period's first day needs no record.
        self._next_number = 0
        self._ceiling_usd = 0.0
        self.charged_usd = 0.0
        self.claimed_by_others = 0.0
        self.others_wait_since: datetime | None = None

    async def open(self) -> None:
        keys = await self._store.keys(self.folder)
        self._ceiling_usd = await first_release_ceiling(self._store, self.folder, keys)
        if series := layout.numbered_in(self._prefix, keys):
            self._next_number = series[-1][0] + 1
            stored = await read_newest(self._store, self._prefix, keys, Opening)
            if stored:
                self._opening, self._is_opening_stored = stored, True
            elif not self._period:  # After damage, any day may hold its charges.
                self._opening = Opening(since=date.min)
        self.add_up()

    async def refresh(self) -> None:
        await self._ledger.read(self._opening.since)
        self.add_up()

    def add_up(self) -> None:
        name, since, reader = self._name, self._opening.since, self._ledger.reader
        earlier = reader.totals.first_release_usd(name, since)
        charged = reader.totals.charged(name, since).usd + self._ledger.unwritten_usd(name)
        if name == reader.totals.namespace_account:
            charged += sum(usd for day, usd in reader.totals.lost_usd().items() if day >= since)
        claimants = [claimant for claimant in reader.claimants() if name in claimant.page.claims]
        charged += sum(c.page.claims[name].usd for c in claimants if not c.is_alive and c.id.day >= since)
        claims = [claimant.page.claims[name] for claimant in claimants if claimant.is_alive]
        self.charged_usd = max(earlier, self._ceiling_usd) + self._opening.usd + charged
        self.claimed_by_others = sum(claim.usd for claim in claims)
        self.others_wait_since = min((claim.waiting_since for claim in claims if claim.waiting_since), default=None)

    def charge(self, usd: float, is_known: bool) -> None:
        self.charged_usd += usd
        self._ledger.charge(self._name, usd, is_known)

    def restate(self, charged_usd: float) -> None:
        """Change the opening balance, so that the account stands at this amount."""
        self._opening = self._opening.with_changes(usd=self._opening.usd + charged_usd - self.charged_usd)
        self._is_opening_stored, self.charged_usd = False, charged_usd

    async def store_opening(self) -> None:
        """If another process has just stored one, that stands."""
        if not self._is_opening_stored:
            key = layout.numbered(self._prefix, self._next_number)
            self._opening = await write_record(self._store, key, self._opening)
            self._is_opening_stored, self._next_number = True, self._next_number + 1
            self.add_up()

    @property
    def _prefix(self) -> str:
        return f"{self.folder}/opening."
