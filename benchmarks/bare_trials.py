"""The least that judged trials cost in Python: bare_trials.py URL TRIALS CONCURRENCY.

Each is two calls through aiohttp and two records in a folder store. Nothing is planned, metered, checked or scored.
"""

import asyncio
import sys
from pathlib import Path

import aiohttp

from skilltrial.store.folder import FolderStore
from skilltrial.util.event_loop import run


async def run_trials(url, trials, concurrency):
    store, slots = FolderStore(Path("store")), asyncio.Semaphore(concurrency)
    judge_slots = asyncio.Semaphore(concurrency)

    async def step(http, kind, number):
        request = {"model": "quick", "messages": [{"role": "user", "content": f"Case {number}"}]}
        async with http.post(f"{url}/chat/completions", json=request, raise_for_status=True) as response:
            assert await store.create(f"{kind}/{number}.json", await response.read())

    async def trial(http, number):
        async with slots:
            await step(http, "executions", number)
        async with judge_slots:
            await step(http, "grades", number)

    async with aiohttp.ClientSession() as http:
        await asyncio.gather(*(trial(http, number) for number in range(trials)))


if __name__ == "__main__":
    run(run_trials(sys.argv[1], *map(int, sys.argv[2:])))
