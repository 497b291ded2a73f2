"""Keeps the metrics of the bill and of the store's size, the inventory, and the cluster's memory of the totals."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable, Iterator
from datetime import timedelta

from kubernetes.utils import parse_quantity
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from skilltrial.cluster.kinds import EVALUATION, SWEEP
from skilltrial.cluster.kubernetes_api import Json
from skilltrial.errors import Blocked, Unavailable
from skilltrial.store import layout
from skilltrial.store.inventory import Inventory, inventory_key
from skilltrial.store.ledger import first_release, periods
from skilltrial.store.ledger.bills import tenants_of
from skilltrial.store.objects import OWN_FOLDERS, WholeStore
from skilltrial.store.records import read_record
from skilltrial.util.retry import retry
from skilltrial_operator.bookkeeping import team_bill
from skilltrial_operator.bookkeeping.memory import Remembered, SpendMemory
from skilltrial_operator.bookkeeping.team_bill import TeamBill
from skilltrial_operator.context import Context
from skilltrial_operator.gauges import Sample, gauges_of

log = logging.getLogger(__name__)
BILL_SECONDS, SIZE_SECONDS = 5, 300
PAUSE_PER_BUSY_SECOND = 10  # On a large store, each task pauses for longer.
INVENTORY_LIFE = timedelta(hours=1)
FIRST_RELEASE_DRAIN_SECONDS = 600  # By then, a gateway of that release has stored its last trials.
GAUGES = {
    **team_bill.GAUGES,
    "store_bytes": ("The size of the store's objects.", ()),
    "store_objects": ("The number of the store's objects.", ()),
    "store_capacity_bytes": ("How much the store may hold.", ()),
}


class Bookkeeper(Collector):
    def __init__(self, context: Context, capacity: str | None) -> None:
        """`capacity` is a quantity, such as 20Gi."""
        store = context.store
        assert isinstance(store, WholeStore)
        self._store, self._context = store, context
        self._capacity = float(parse_quantity(capacity)) if capacity else None
        self._memory = SpendMemory(context.kube, context.pods.namespace)
        self._remembered = self._saved = Remembered()
        self._bills: dict[str, TeamBill] = {}
        self._sizes: list[Sample] = []
        self._tenants: list[str] | None = None  # These had spent money at the last survey.
        self._day, self._started_at = periods.now().date(), time.monotonic()

    def collect(self) -> Iterator[GaugeMetricFamily]:
        bills = [sample for bill in list(self._bills.values()) for sample in bill.samples]
        return gauges_of(GAUGES, [*bills, *self._sizes, ("store_capacity_bytes", (), self._capacity)])

    async def start(self) -> None:
        """No trial may start before this returns, because the caps must first know of all that the store has lost."""
        try:
            self._remembered = self._saved = await retry(self._memory.load)
            if await retry(self._has_lost_records):
                await retry(self._update_teams)
        except Blocked as error:
            log.error("the store's spend could not be checked: %s", error)

    async def run(self) -> None:
        await asyncio.gather(_repeat(self.update_bills, BILL_SECONDS), _repeat(self.survey_store, SIZE_SECONDS))

    async def update_bills(self) -> None:
        now, has_lost = periods.now(), await self._has_lost_records()
        if has_lost or now.date() != self._day:
            self._day = now.date()
            for bill in self._bills.values():
                bill.forget_pages()
        await self._update_teams()
        try:
            taken_at = self._remembered.inventory_at
            if has_lost or taken_at is None or now > taken_at + INVENTORY_LIFE:
                await self._take_inventory()
        finally:  # A store that is full takes no inventory.
            if self._remembered != self._saved:
                await self._memory.save(remembered := self._remembered)
                self._saved = remembered

    async def survey_store(self) -> None:
        self._tenants = None
        count = size = 0
        # Trials are most of the store. Listed a skill at a time, they need not all be in memory at once.
        tenants = await self._store.folders(layout.TRIALS)
        skills = [skill for tenant in tenants for skill in await self._store.folders(tenant)]
        for folder in (*(top for top in OWN_FOLDERS if top != layout.TRIALS), *skills):
            objects = await self._store.objects(folder)
            count, size = count + len(objects), size + sum(found.size for found in objects)
        self._sizes = [("store_bytes", (), size), ("store_objects", (), count)]
        is_final = time.monotonic() > self._started_at + FIRST_RELEASE_DRAIN_SECONDS
        for namespace in await self._namespaces():
            has_copied = await first_release.copy_into_ledger(self._store, namespace, is_final)
            if (bill := self._bills.get(namespace)) and (has_copied or bill.lost_usd):  # A restore adds old pages too.
                bill.forget_pages()

    async def _namespaces(self) -> list[str]:
        """Whoever begins to spend through this operator has a scope, so the store need not be listed each time."""
        if self._tenants is None:
            self._tenants = await tenants_of(self._store)
        known = {*self._tenants, *self._context.namespaces.scopes, *self._remembered.teams}
        return sorted(known - {layout.LOCAL_TENANT})

    async def _update_teams(self) -> None:
        for namespace in await self._namespaces():
            bill = self._bills.setdefault(namespace, TeamBill(self._store, namespace))
            await bill.update(self._context.namespaces.period_of(namespace), self._remembered.teams.get(namespace))
        teams = {namespace: bill.totals for namespace, bill in self._bills.items() if bill.totals}
        self._remembered = self._remembered.with_changes(teams=teams)

    async def _has_lost_records(self) -> bool:
        if (taken_at := self._remembered.inventory_at) is None:
            return False
        inventory = await read_record(self._store, inventory_key(self._remembered.installation), Inventory)
        return inventory is None or inventory.taken_at < taken_at

    async def _take_inventory(self) -> None:
        now, kube, store_url = periods.now(), self._context.kube, f"{self._context.store_url}/"
        evaluations, sweeps = await kube.list_all(EVALUATION), await kube.list_all(SWEEP)
        reports = filter(None, (sweep.get("status", {}).get("report") for sweep in sweeps))
        inventory = Inventory(
            taken_at=now,
            evaluations=list(map(_full_name, evaluations)),
            sweeps=list(map(_full_name, sweeps)),
            reports=[report.removeprefix(store_url).rpartition("/")[0] for report in reports],
        )
        await self._store.replace(inventory_key(self._remembered.installation), inventory.model_dump_json().encode())
        self._remembered = self._remembered.with_changes(inventory_at=now)


def _full_name(body: Json) -> str:
    return f"{body['metadata']['namespace']}/{body['metadata']['name']}"


async def _repeat(task: Callable[[], Awaitable[None]], seconds: float) -> None:
    """No failure here is worth stopping the trials for."""
    last_failure = None
    while True:
        began_at, failure = time.monotonic(), None
        try:
            await task()
        except Exception as error:
            if (failure := str(error)) != last_failure:
                is_expected = isinstance(error, Unavailable | Blocked)
                log.warning("bookkeeping waits: %s", error, exc_info=not is_expected)
        last_failure, busy_seconds = failure, 0 if failure else time.monotonic() - began_at
        await asyncio.sleep(max(seconds, min(busy_seconds, seconds) * PAUSE_PER_BUSY_SECOND))
