"""The hard money cap: no call is sent before its worst case is covered by a claim in the ledger.

A wallet writes its claim first, then reads the claims of other processes, and keeps only what fits beside them. Of two
that claim at once, at least one sees the other, so they need no lock. It then holds part of its claim for each call.
"""

import asyncio
import contextlib
import math
import random
from datetime import datetime, timedelta

from skilltrial.errors import Blocked, Unavailable
from skilltrial.ports import Budget, Store
from skilltrial.store import layout
from skilltrial.store.ledger import periods
from skilltrial.store.ledger.accounts import Account
from skilltrial.store.ledger.pages import ROUNDING_USD, Claim, is_outermost
from skilltrial.store.ledger.writing import Ledger
from skilltrial.util.retry import retry

SPARE_CALLS = 2  # A claim covers so many calls beyond those that wait, so that few calls wait for the store.
SPARE_SHARE = 0.2  # It covers at least this share of the calls in flight, or a surge would write for every third call.
POLL_SECONDS = (0.05, 0.25)  # The pause is random, so that two wallets whose claims have collided do not collide again.
TURN = timedelta(seconds=1)  # A wallet gives way to a call of another process that has waited so much longer.
SCARCE_SHARE = 0.1  # A wallet that claims more of what is left looks out for others that wait.


class Wallet:
    def __init__(self, store: Store, ledger: Ledger, budget: Budget) -> None:
        self._store, self._ledger, self._budget = store, ledger, budget
        self.name = budget.account
        self._account = Account(store, ledger, budget)
        self._is_loaded = False
        self._balance = 0.0  # This is claimed and found to fit, and neither held nor spent.
        self._asked = 0.0  # This is claimed, and may yet turn out not to fit.
        self._holds: list[float] = []
        self._wanted = 0.0  # by the calls that wait for the lock
        self._awaits_room = False  # while one call waits for room, smaller calls must not overtake it
        self._waiting_since: datetime | None = None  # It is set while a call waits for other processes.
        self._lowest_balance: float | None = None  # These two are since the last tick. Without a call, it is None.
        self._recent_usd = 0.0
        self._lock, self._loading = asyncio.Lock(), asyncio.Lock()
        self._room_made = asyncio.Event()

    @property
    def account(self) -> str:
        return self._account.folder

    @property
    def cap(self) -> float | None:
        return self._budget.usd

    @property
    def spent(self) -> float:
        """What counts against the cap for good. No living process's claim is part of it."""
        return self._account.charged_usd

    @property
    def claim(self) -> Claim | None:
        usd = max(self._balance, 0.0) + self._asked + math.fsum(self._holds)
        return Claim(usd=usd, waiting_since=self._waiting_since) if usd or self._waiting_since else None

    async def load(self) -> None:
        """Read the account, unless that has been done in this period."""
        if not self._is_current:
            async with self._loading:
                if not self._is_current:
                    await self._open(self._budget)

    async def set_budget(self, budget: Budget) -> None:
        async with self._loading:
            await self._open(budget)
        self._room_made.set()

    async def reserve(self, wanted: float, minimum: float) -> float | None:
        """Hold `wanted`, waiting for other calls to settle if need be; failing that, what is left down to `minimum`."""
        # The usual case avoids the lock, which lets only one waiter through for each turn of a busy event loop.
        is_awaited = self._awaits_room or self._account.others_wait_since
        if not is_awaited and wanted <= min(self._balance, self._room):
            return self._hold(wanted)
        self._wanted += wanted
        asked_at = periods.now()
        try:
            async with self._lock:
                try:
                    return await self._reserve_in_turn(wanted, minimum, asked_at)
                finally:
                    self._waiting_since = None
        finally:
            self._wanted -= wanted

    def settle(self, held: float, cost: float, is_known: bool = True) -> None:
        self._holds.remove(held)
        self._balance += held - cost
        if cost:
            self._recent_usd += cost
            self._account.charge(cost, is_known)
        self._room_made.set()

    def give_back(self) -> None:
        """Drop the claim to all that no call holds. The ledger's next write tells others."""
        self._balance = 0.0

    async def tick(self) -> None:
        """Give back half of what was not needed since the last tick, and all if there was no call."""
        unneeded = self._balance if self._lowest_balance is None else min(self._lowest_balance, self._balance) / 2
        self._balance -= unneeded
        self._lowest_balance, self._recent_usd = None, 0.0
        if self.cap is not None and (claim := self.claim) and claim.usd > SCARCE_SHARE * (self.cap - self.spent):
            with contextlib.suppress(Unavailable, Blocked):
                await self._refresh()
                self._room_made.set()

    async def release_held(self, spent: float) -> float:
        """Lower the account to `spent`, and return by how much. Nobody else may be using the account."""
        await self._account.refresh()
        if (held := self.spent - spent) <= ROUNDING_USD:
            return 0.0
        self._account.restate(spent)
        await self._account.store_opening()
        return held

    @property
    def _is_current(self) -> bool:
        return self._is_loaded and self.account == self._budget.current_account

    async def _open(self, budget: Budget) -> None:
        account = Account(self._store, self._ledger, budget)
        await account.open()
        # A command without a cap has no use for the balance, and starts sooner without it.
        if budget.usd is not None or self._ledger.tenant != layout.LOCAL_TENANT:
            await account.refresh()
            if budget.opening_usd > account.charged_usd + ROUNDING_USD:
                account.restate(budget.opening_usd)
        self._budget, self._account, self._is_loaded = budget, account, True

    async def _refresh(self) -> None:
        account = self._account
        await account.refresh()
        if self._account is not account:  # The budget has been set meanwhile, perhaps on an older reading.
            self._account.add_up()

    async def _reserve_in_turn(self, wanted: float, minimum: float, asked_at: datetime) -> float | None:
        while True:
            account, is_short = self._account, wanted > self._room
            gives_way = account.others_wait_since is not None and account.others_wait_since < asked_at - TURN
            if self.cap is not None and (gives_way or (is_short and account.claimed_by_others)):
                if gives_way or not self._holds:
                    self.give_back()
                await self._await_others(asked_at)
            elif is_short and self._holds:
                await self._await_room(None)
            elif (amount := min(wanted, self._room)) < minimum:
                return None
            elif amount <= self._balance:
                return self._hold(amount)
            else:
                await self._claim_for(amount)

    @property
    def _room(self) -> float:
        """What the cap leaves for further holds."""
        if self.cap is None:
            return math.inf
        return self.cap - self.spent - self._account.claimed_by_others - math.fsum(self._holds)

    def _hold(self, amount: float) -> float:
        self._balance -= amount
        self._holds.append(amount)
        self._lowest_balance = min(self._balance, math.inf if self._lowest_balance is None else self._lowest_balance)
        return amount

    async def _await_room(self, seconds: float | None) -> None:
        self._awaits_room = True
        self._room_made.clear()
        try:
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(seconds):
                    await self._room_made.wait()
        finally:
            self._awaits_room = False

    async def _await_others(self, asked_at: datetime) -> None:
        self._waiting_since = asked_at
        self._ledger.follow(self)
        await retry(self._ledger.write)
        await self._await_room(random.uniform(*POLL_SECONDS))
        await retry(self._refresh)

    async def _claim_for(self, amount: float) -> None:
        needed = max(self._wanted, amount)
        spare = max(SPARE_CALLS * amount, SPARE_SHARE * math.fsum(self._holds)) + 2 * self._recent_usd
        spare = min(spare, max(self._room - needed, 0.0) / 2)
        self._asked = min(needed + spare, self._room) - self._balance + ROUNDING_USD
        try:
            await retry(self._account.store_opening)
            self._ledger.follow(self)
            # The outermost claim is what a kill leaves unknown. An inner one without a cap can wait for the next page.
            if self.cap is not None or is_outermost(self.name):
                await retry(self._ledger.write)
            if self.cap is not None:
                await retry(self._refresh)
            self._balance = max(min(self._balance + self._asked, self._room), 0.0)
        finally:
            self._asked = 0.0
