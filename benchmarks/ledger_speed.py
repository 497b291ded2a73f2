"""What the ledger costs at 50,000 trials: for each call, in the store, and to add up. No model is called."""

import asyncio
import json
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from skilltrial.model.records import TrialLabel, Usage
from skilltrial.model.specs import Agent
from skilltrial.ports import Budget, TokenRequest
from skilltrial.store.folder import FolderStore
from skilltrial_gateway.wallets import Hold, Wallets

SKILLS, TRIALS, REPLICAS, AT_ONCE = 500, 50_000, 2, 64
CALLS = ("executions", "executions", "executions", "grades")
USAGE = Usage(calls=1, input_tokens=2000, output_tokens=200, cost_usd=0.009)
LABEL = TrialLabel(case="c", agent=Agent(name="chat"), attempt=1, arm="with")
SHARED = [
    Budget(account="sweeps/team/all/uid/1/spend", usd=10**4),
    Budget(account="spend/team", usd=10**4, period="month"),
]


def token_request(skill, kind):
    budgets = [Budget(account=f"resources/team/skill-{skill}/uid/spend", usd=None), *SHARED]
    key = f"trials/team/skill-{skill}/digest/{kind}/trial.json"
    return TokenRequest(key=key, trial=LABEL, model="m", timeout_seconds=60, tokens=10**6, budgets=budgets)


async def run_trials(folder):
    """The skills take turns pair by pair, as under early stopping, which fills the most pages."""
    replicas, numbers = [Wallets(FolderStore(folder)) for _ in range(REPLICAS)], iter(range(TRIALS))
    requests = [[token_request(skill, kind) for kind in CALLS] for skill in range(SKILLS)]

    async def slot(wallets):
        for number in numbers:
            for request in requests[number // 2 % SKILLS]:
                hold = Hold(0.5)
                assert await hold.take([await wallets.of(budget) for budget in request.budgets], 0.5)
                await asyncio.sleep(0.02)
                wallets.charge(request, hold, USAGE)

    await asyncio.gather(*(slot(replicas[number % REPLICAS]) for number in range(AT_ONCE)))
    for wallets in replicas:
        await wallets.close()


def main():
    with tempfile.TemporaryDirectory() as name:
        folder, calls, began = Path(name), TRIALS * len(CALLS), time.process_time()
        asyncio.run(run_trials(folder))
        print(f"{(time.process_time() - began) / calls * 1e6:.0f} µs of CPU for each of {calls:,} calls")
        sizes = [path.stat().st_size for path in folder.glob("ledger/*/*/*")]
        print(f"{len(sizes)} pages, {sum(sizes) / 1e6:.1f} MB")
        line = [sys.executable, "-m", "skilltrial_cli", "spend", "--json", "--period", "all", "--store", name]
        total = json.loads(subprocess.check_output(line))["total"]
        assert total["calls"] == calls
        assert abs(total["spentUsd"] - calls * USAGE.cost_usd) < 1e-6
        used = resource.getrusage(resource.RUSAGE_CHILDREN)
        print(f"spend: {used.ru_utime + used.ru_stime:.2f} s of CPU, {used.ru_maxrss / 1024:.0f} MB")


if __name__ == "__main__":
    main()
