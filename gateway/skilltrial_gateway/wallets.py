"""A call is paid from several wallets at once: its evaluation's, its sweep's and its namespace's."""

import contextlib
from collections.abc import Sequence
from weakref import WeakValueDictionary

from skilltrial.errors import Blocked, Unavailable
from skilltrial.model.records import Usage
from skilltrial.ports import Budget, Store, TokenRequest
from skilltrial.store import layout
from skilltrial.store.ledger.pages import figures_of, purpose_of, tenant_of_account
from skilltrial.store.ledger.writing import Ledger, Ledgers
from skilltrial_gateway.wallet import Wallet


class Hold:
    """One call's reservation: the same money, held in each of its wallets."""

    def __init__(self, amount: float) -> None:
        self.amount = amount
        self.tightest: Wallet | None = None  # the wallet that gave less than was wanted
        self._held: list[tuple[Wallet, float]] = []

    async def take(self, wallets: Sequence[Wallet], minimum: float) -> bool:
        """Hold the amount in every wallet, lowering it as far as `minimum`. Returns False if even that does not fit.

        Wallets are always taken from the narrowest to the widest, so calls cannot deadlock.
        """
        if not self.amount:
            return True
        for wallet in wallets:
            held = await wallet.reserve(self.amount, minimum)
            if held is None or held < self.amount:
                self.tightest = wallet
            if held is None:
                return False
            self.amount = held
            self._held.append((wallet, held))
        return True

    def settle(self, cost: float, is_known: bool = True) -> None:
        """Only the first settlement counts."""
        held, self._held = self._held, []
        for wallet, amount in held:
            wallet.settle(amount, cost, is_known)


class Wallets:
    """The wallets of this process, and its pages of the ledger."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._ledgers = Ledgers(store)
        # A released wallet lives on for as long as a call uses it, so that no account ever has two.
        self._wallets: WeakValueDictionary[str, Wallet] = WeakValueDictionary()
        self._unreleased: dict[str, Wallet] = {}

    async def of(self, budget: Budget) -> Wallet:
        wallet = self._wallet(budget)
        await wallet.load()
        return wallet

    async def set_budget(self, budget: Budget) -> float:
        wallet = self._wallet(budget)
        await wallet.set_budget(budget)
        return wallet.spent

    def spent(self, budgets: Sequence[Budget]) -> dict[str, float]:
        wallets = (self._wallets.get(budget.account) for budget in budgets)
        return {wallet.account: wallet.spent for wallet in wallets if wallet}

    def charge(self, token_request: TokenRequest, hold: Hold, usage: Usage) -> None:
        """Settle a call, and enter it in the ledger. One that did not state its usage may have cost its whole hold."""
        unknown_usd = hold.amount if usage.unmetered_calls else 0.0
        hold.settle(unknown_usd or usage.cost_usd or 0.0, is_known=not unknown_usd)
        if token_request.budgets:
            purpose = purpose_of(token_request.key, token_request.model)
            self._ledger(token_request.budgets[-1].account).add(purpose, figures_of(usage, unknown_usd))

    async def write_charges(self, token_request: TokenRequest) -> None:
        """Then no status can show money that a kill keeps out of the bill. A command spares itself this write."""
        ledger = self._ledger(token_request.budgets[-1].account) if token_request.budgets else None
        if ledger and ledger.tenant != layout.LOCAL_TENANT:
            with contextlib.suppress(Unavailable, Blocked):  # The ledger tries again by itself.
                await ledger.write()

    async def release(self, account: str) -> None:
        """Give back what no call holds, and write all that is known."""
        if wallet := self._unreleased.pop(account, None):
            wallet.give_back()
        await self._ledger(account).write()

    async def release_held(self, budget: Budget) -> float:
        return await (await self.of(budget)).release_held(budget.opening_usd)

    async def close(self) -> None:
        for wallet in self._wallets.values():
            wallet.give_back()
        await self._ledgers.close()

    def _wallet(self, budget: Budget) -> Wallet:
        wallet = self._wallets.get(budget.account)
        if wallet is None:
            wallet = self._wallets[budget.account] = Wallet(self._store, self._ledger(budget.account), budget)
        self._unreleased[budget.account] = wallet
        return wallet

    def _ledger(self, account: str) -> Ledger:
        return self._ledgers.of(tenant_of_account(account))
