"""Wallets never pass a cap, alone or as replicas, and hold nothing that they do not need."""

import asyncio
import json
import random
from collections import Counter
from datetime import UTC, datetime, timedelta

import pytest

from harness.fakes import MemoryStore, answering_model
from harness.gateway import ASK, CALL_USD, token_request
from harness.ledger import set_clock, taken_from
from harness.virtual_time import run_in_virtual_time
from skilltrial.errors import Unavailable
from skilltrial.model.records import AgentOutput, Usage
from skilltrial.ports import Budget
from skilltrial.store.folder import FolderStore
from skilltrial.store.ledger import pages, writing
from skilltrial.store.ledger.bills import read_bill, sum_of
from skilltrial.store.ledger.periods import Days
from skilltrial_gateway.service import GatewayService
from skilltrial_gateway.wallets import Hold, Wallets

START = datetime(2030, 1, 15, 23, 59, 50, tzinfo=UTC)  # Most scenarios cross midnight.


class Replica:
    """A gateway's wallets, with a link to the store that takes its time, and that a kill cuts."""

    def __init__(self, store, chance=None):
        self._store, self._chance, self.is_killed = store, chance or random.Random(0), False
        self.wallets, self.costs, self.writes = Wallets(self), [], 0

    def __getattr__(self, name):
        async def call(*arguments):
            self.writes += name in ("create", "replace")
            await self._travel()
            answer = await getattr(self._store, name)(*arguments)
            await self._travel()
            return answer

        return call

    async def _travel(self):
        await asyncio.sleep(self._chance.uniform(0, 0.02))
        if self.is_killed:
            await asyncio.sleep(10**9)

    async def call(self, budgets, worst, cost, seconds=0.0, minimum=None):
        """Whether the caps let it be sent."""
        hold = Hold(worst)
        if not await hold.take([await self.wallets.of(budget) for budget in budgets], minimum or worst):
            hold.settle(0)
            return False
        if not self.is_killed:
            self.costs.append(cost := min(cost, hold.amount))
            await asyncio.sleep(seconds)
            self.wallets.charge(token_request("k", "m", budgets), hold, Usage(calls=1, cost_usd=cost))
        return not self.is_killed


def team(usd, period="month"):
    return Budget(account="spend/team", usd=usd, period=period)


def own(number, usd=None):
    return Budget(account=f"resources/team/e{number}/uid/spend", usd=usd)


async def standing(store):
    bill = await read_bill(store, ["team"], Days())
    total = sum_of(bill.lines)
    return total.spent_usd, total.unknown_usd, bill.reserved_usd["team"]


@pytest.fixture
def run(monkeypatch):
    def run(scenario, start=START):
        set_clock(monkeypatch, lambda: start + timedelta(seconds=asyncio.get_running_loop().time() - 1000))
        return run_in_virtual_time(asyncio.wait_for(scenario, 10**7), monkeypatch)

    return run


@pytest.mark.parametrize("seed", range(8))
def test_replicas_that_are_killed_at_random_never_pass_the_cap_and_the_bill_drops_nothing(run, seed, monkeypatch):
    monkeypatch.setattr(writing, "LINES_ON_A_PAGE", 3)
    monkeypatch.setattr(pages, "PAGES_IN_A_FOLDER", 2)
    chance, store, replicas = random.Random(seed), MemoryStore(), []
    cap = chance.uniform(1, 5)

    async def agent(replica):
        budgets = [own(chance.randrange(3)), team(cap)]
        while await replica.call(budgets, worst := chance.uniform(0.01, 0.1), worst * chance.choice([1, 0.5]), 0.3):
            await asyncio.sleep(chance.choice([0, 0, 3]))

    async def life(seconds):
        replicas.append(replica := Replica(store, chance))
        await asyncio.wait([asyncio.create_task(agent(replica)) for _ in range(3)], timeout=seconds)
        replica.is_killed = seconds is not None

    async def scenario():
        await asyncio.gather(life(chance.uniform(0, 3)), life(chance.uniform(0, 3)), life(None), life(None))
        await asyncio.sleep(35)
        return await standing(store)

    spent, unknown, reserved = run(scenario())
    billed = sum(cost for replica in replicas for cost in replica.costs)
    assert spent - 1e-6 <= billed <= min(spent + unknown, cap) + 1e-6
    assert spent + unknown > cap - 0.1
    assert reserved == 0


@pytest.mark.parametrize("seed", range(3))
def test_replicas_use_up_small_nested_caps_and_never_wait_on_each_other_for_good(run, seed):
    chance, store, costs = random.Random(seed), MemoryStore(), Counter()
    namespace, sweep = team(3), Budget(account="sweeps/team/s/uid/1/spend", usd=2)
    payers = [[own(n, 0.8), *([sweep] if n < 3 else []), namespace] for n in range(6)]

    async def agent(replica, budgets):
        while await (hold := Hold(0.5)).take([await replica.wallets.of(b) for b in budgets], 0.005):
            await asyncio.sleep(0.1)
            costs.update(dict.fromkeys(budgets, cost := min(hold.amount, chance.uniform(0.01, 0.2))))
            hold.settle(cost)
        hold.settle(0)

    async def scenario():
        replicas = [Replica(store, chance) for _ in range(3)]
        await asyncio.gather(*(agent(replica, budgets) for replica in replicas for budgets in payers))

    run(scenario())
    assert [budget for budget, cost in costs.items() if cost > budget.usd + 1e-6] == []
    assert costs[namespace] > 2.99


def test_a_busy_replica_does_not_keep_a_small_cap_to_itself(run):
    store = MemoryStore()

    async def scenario():
        busy, late = Replica(store), Replica(store)

        async def agent():
            while await busy.call([team(2.5)], 1, 0.0001, seconds=0.5):
                pass

        agents = [asyncio.create_task(agent()) for _ in range(8)]
        await asyncio.sleep(5)
        assert await asyncio.wait_for(late.call([team(2.5)], 1, 0.0001), 6)
        assert not any(agent.done() for agent in agents)

    run(scenario())


def test_reserved_money_is_shown_apart_and_an_idle_team_holds_none_even_if_its_gateway_is_then_killed(run):
    store = MemoryStore()

    async def scenario():
        replica = Replica(store)
        call = asyncio.create_task(replica.call([own(1), team(100)], 1, 0.25, seconds=100))
        await asyncio.sleep(90)
        assert await standing(store) == (0, 0, pytest.approx(1))
        await call
        await asyncio.sleep(3)
        assert await standing(store) == (0.25, 0, 0)
        replica.is_killed = True
        await asyncio.sleep(100)
        assert await standing(store) == (0.25, 0, 0)
        assert await Replica(store).wallets.set_budget(team(100)) == 0.25

    run(scenario())


def test_a_replica_that_was_only_paused_turns_unknown_money_into_what_it_spent(run):
    store = MemoryStore()

    async def scenario():
        replica = Replica(store)
        call = asyncio.create_task(replica.call([team(100)], 1, 0.25, seconds=20))
        await asyncio.sleep(5)
        store.is_down = True
        await call
        await asyncio.sleep(60)
        assert await standing(MemoryStore(store.objects)) == (0, pytest.approx(1), 0)
        store.is_down = False
        await asyncio.sleep(5)
        assert await standing(store) == (0.25, 0, 0)

    run(scenario())


@pytest.mark.parametrize("is_judge", [False, True])
async def test_what_a_record_says_was_spent_is_in_the_ledger_even_if_the_gateway_is_killed_at_once(is_judge):
    service = GatewayService(store := MemoryStore(), {"held": answering_model()})
    session = service.session(token := await service.open(token_request("k", "held", [own(1), team(9)], is_judge)))
    service.start(session)
    await service.complete(token, ASK)
    await (service.close("k", None) if is_judge else service.conclude(session, AgentOutput(status="ok")))
    assert (await standing(MemoryStore(store.objects)))[0] == CALL_USD


def test_a_write_that_arrives_late_undoes_nothing(run):
    class LateStore(MemoryStore):
        late = None

        async def replace(self, key, data):
            if self.late is None and b"charges" in data:
                self.late = key, data
                raise Unavailable("no answer")
            await super().replace(key, data)

    async def scenario():
        replica = Replica(store := LateStore())
        for _ in range(3):
            await replica.call([team(10)], 1, 0.25)
            await asyncio.sleep(5)
        await store.replace(*store.late)
        return await standing(store)

    assert run(scenario(), START.replace(hour=1)) == (0.75, 0, 0)


def test_a_busy_gateway_writes_a_few_times_a_second_whatever_the_number_of_calls(run):
    replica = Replica(store := MemoryStore())

    async def agent():
        for _ in range(100):
            await replica.call([own(1, 1000), team(1000)], 0.1, 0.01, seconds=0.2)

    async def scenario():
        await asyncio.gather(*(agent() for _ in range(30)))
        await replica.wallets.close()
        return await standing(store)

    assert run(scenario()) == (pytest.approx(30), 0, 0)
    assert replica.writes < 80
    assert len(store.objects) == 3


def test_following_another_replica_lists_and_keeps_few_of_its_pages(run, monkeypatch):
    monkeypatch.setattr(writing, "LINES_ON_A_PAGE", 1)
    store, count = MemoryStore(), 4 * pages.PAGES_IN_A_FOLDER

    async def scenario():
        busy, follower = Wallets(store), Wallets(store)
        for _ in range(count):
            (wallet := await busy.of(team(None))).settle(await wallet.reserve(1, 1), 1)
            await busy.release(wallet.name)
            store.listed.clear()
            spent = await follower.set_budget(team(1000))
        return spent

    assert run(scenario()) == count
    assert len(store.objects) >= count
    assert len(store.listed) <= 2 * pages.PAGES_IN_A_FOLDER


def test_what_is_charged_after_a_replica_has_closed_its_ledger_is_seen_by_the_others(run):
    async def scenario():
        closed, other = Replica(store := MemoryStore()), Replica(store)
        for _ in range(2):
            await closed.call([team(9)], 1, 1)
            await closed.wallets.close()
            spent = await other.wallets.set_budget(team(9))
        return spent

    assert run(scenario(), START.replace(hour=1)) == 2


def test_a_new_period_has_a_new_allowance_less_the_calls_in_flight(run):
    async def scenario():
        replica = Replica(MemoryStore())
        assert await replica.call([team(1)], 0.5, 0.5)
        overnight = asyncio.create_task(replica.call([team(1)], 0.5, 0.5, seconds=60))
        await asyncio.sleep(30)
        assert not await replica.call([team(1)], 0.6, 0.6)
        assert await overnight
        assert await replica.call([team(1)], 0.5, 0.5)
        assert not await replica.call([team(1)], 0.1, 0.1)

    run(scenario(), START.replace(day=31))


def test_a_change_of_period_counts_what_was_spent_in_the_new_one(run):
    store = MemoryStore()

    async def scenario():
        replica = Replica(store)
        for cost in (1, 2, 4):  # These fall on a Friday, a Monday and a Thursday.
            await asyncio.sleep(3 * 24 * 3600)
            await replica.call([team(100)], cost, cost)
        await asyncio.sleep(3)
        for wallets in (replica.wallets, Replica(store).wallets):
            assert [await wallets.set_budget(team(100, period)) for period in ("week", "day", "month")] == [6, 4, 7]

    run(scenario(), START.replace(hour=1))


def write_draws(account, ceilings):
    """As the first release did. A ceiling of None stands for a damaged draw."""
    account.mkdir(exist_ok=True)
    for name, usd in ceilings.items():
        text = '{"format": 1, "ceil' if usd is None else json.dumps({"format": 1, "ceilingUsd": usd, "writer": "w"})
        (account / name).write_text(text)


@pytest.mark.parametrize(
    "files",
    [
        {"000000000.json": 3, "desktop.ini": None, "000000001 (copy).json": 0},
        {"000000000.json": 1, "000000007.json": 3},
        {"000000000.json": 1, "000000001.json": 3, "000000002.json": None},
    ],
    ids=["stray files", "a gap", "a damaged draw"],
)
async def test_the_first_releases_newest_readable_draw_still_counts(tmp_path, files):
    write_draws(tmp_path / "spend", files)
    wallet = await Wallets(FolderStore(tmp_path)).of(Budget(account="spend", usd=4))
    assert wallet.spent == 3
    assert await wallet.reserve(2, 0.5) == 1


def test_an_opening_balance_is_kept_beneath_what_is_spent_after_it(tmp_path):
    async def scenario():
        replica = Replica(FolderStore(tmp_path))
        await replica.call([Budget(account="spend", usd=10, opening_usd=3)], 1, 0.5)
        await replica.wallets.close()

    asyncio.run(scenario())
    assert taken_from(tmp_path, "spend") == 3.5


@pytest.mark.parametrize("is_loaded", [False, True])
@pytest.mark.parametrize(("opening", "released"), [(0, 3), (0.5, 2.5), (3, 0), (4, 0)])
def test_money_held_for_calls_that_never_settled_can_be_released(tmp_path, is_loaded, opening, released):
    write_draws(tmp_path / "spend", {"000000000.json": 3})
    budget = Budget(account="spend", usd=5, opening_usd=opening)

    async def scenario():
        service = GatewayService(FolderStore(tmp_path), {})
        if is_loaded:
            await service.set_budget(budget)
        assert await service.release_held(budget) == released
        assert await service.release_held(budget) == 0
        assert await service.set_budget(budget) == opening

    asyncio.run(scenario())
    assert taken_from(tmp_path, "spend") == 3 - released
