"""Reads a store's ledger as its users do, and sets its clock."""

import asyncio
import json
from datetime import datetime
from types import SimpleNamespace

from skilltrial import ports
from skilltrial.ports import Budget
from skilltrial.store.folder import FolderStore
from skilltrial.store.ledger import periods
from skilltrial_gateway.wallets import Wallets


def taken_from(folder, account):
    """How much of a cap the next process finds gone."""

    async def read():
        return await Wallets(FolderStore(folder)).set_budget(Budget(account=account, usd=0))

    return asyncio.run(read())


def set_clock(monkeypatch, now):
    """`now` is a moment in ISO form, or a function that gives the time."""
    clock = SimpleNamespace(now=lambda _: now() if callable(now) else datetime.fromisoformat(now))
    for module in (ports, periods):
        monkeypatch.setattr(module, "datetime", clock)


def spend_on_cluster(release, *arguments):
    """What `skilltrial spend --json` says of the bundled store."""
    line = ["spend", "--json", "--store", "s3://skilltrial/results", "--period", "all", *arguments]
    return json.loads(release.command(*line))


def at_most_billed(release, namespace):
    bill = spend_on_cluster(release, "--namespace", namespace)
    return bill["total"]["spentUsd"] + bill["total"]["unknownUsd"] + bill["reservedUsd"]
