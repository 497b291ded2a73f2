"""What the ledger costs as a sweep goes on: ledger_speed.py [TRIALS]. No model is called.

Two gateway replicas keep three nested caps, and the skills take turns pair by pair, which fills the most pages.
"""

import asyncio
import json
import sys
import tempfile
import time
from pathlib import Path

from measuring import timed

from harness.local import COMMAND
from skilltrial.model.records import TrialLabel, Usage
from skilltrial.model.specs import Agent
from skilltrial.ports import Budget, TokenRequest
from skilltrial.store.folder import FolderStore
from skilltrial_gateway.wallets import Hold, Wallets
from skilltrial_operator.bookkeeping.team_bill import TeamBill

SKILLS, REPLICAS, AT_ONCE, PARTS = 500, 2, 64, 5
CALLS = ("executions", "executions", "grades")
USAGE = Usage(calls=1, input_tokens=2000, output_tokens=200, cost_usd=0.009)
LABEL = TrialLabel(case="c", agent=Agent(name="chat"), attempt=1, arm="with")
SHARED = [
    Budget(account="sweeps/team/all/uid/1/spend", usd=10**4),
    Budget(account="spend/team", usd=10**4, period="month"),
]


class CountingStore(FolderStore):
    requests = listed = 0

    async def keys(self, folder):
        return self._counted(await super().keys(folder))

    async def folders(self, folder):
        return self._counted(await super().folders(folder))

    async def read(self, key):
        self.requests += 1
        return await super().read(key)

    async def replace(self, key, data):
        self.requests += 1
        await super().replace(key, data)

    def _counted(self, names):
        self.requests, self.listed = self.requests + 1, self.listed + len(names)
        return names


def token_request(skill, kind):
    budgets = [Budget(account=f"resources/team/skill-{skill}/uid/spend", usd=100), *SHARED]
    key = f"trials/team/skill-{skill}/digest/{kind}/trial.json"
    return TokenRequest(key=key, trial=LABEL, model="m", timeout_seconds=60, tokens=10**6, budgets=budgets)


async def run_trials(folder, trials):
    store, bill = CountingStore(folder), TeamBill(FolderStore(folder), "team")
    replicas, part = [Wallets(store) for _ in range(REPLICAS)], trials // PARTS
    requests = [[token_request(skill, kind) for kind in CALLS] for skill in range(SKILLS)]

    async def slot(wallets, numbers):
        for number in numbers:
            for request in requests[number // 2 % SKILLS]:
                hold = Hold(0.1)
                assert await hold.take([await wallets.of(budget) for budget in request.budgets], 0.1)
                wallets.charge(request, hold, USAGE)
            await wallets.write_charges(request)

    for first in range(0, trials, part):
        numbers, began = iter(range(first, first + part)), time.process_time()
        store.requests = store.listed = 0
        await asyncio.gather(*(slot(replicas[number % REPLICAS], numbers) for number in range(AT_ONCE)))
        cost = f"{(time.process_time() - began) / part * 1e3:.2f} ms of CPU, {store.requests / part:.2f} requests"
        print(f"up to trial {first + part:,}: {cost} and {store.listed / part:.1f} listed names for each")
    await bill.update("month", None)
    for wallets in replicas:
        await wallets.close()
    began = time.process_time()
    await bill.update("month", None)
    print(f"the operator's metrics: {(time.process_time() - began) * 1e3:.0f} ms of CPU for an update")


def main(trials):
    with tempfile.TemporaryDirectory() as folder:
        asyncio.run(run_trials(Path(folder), trials))
        sizes = [path.stat().st_size for path in Path(folder).glob("ledger/**/*.json")]
        print(f"{len(sizes)} pages, {sum(sizes) / 1e6:.1f} MB")
        done = timed(COMMAND, "spend", "--json", "--period", "all", "--store", folder)
        total = json.loads(done.output)["total"]
        assert total["calls"] == trials * len(CALLS)
        assert abs(total["spentUsd"] - total["calls"] * USAGE.cost_usd) < 1e-6
        print(f"spend: {done.cpu_seconds:.2f} s of CPU, {done.megabytes:.0f} MB")


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 50_000)
