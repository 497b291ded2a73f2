"""The gateway as a cluster runs it: CPU for a metered stream beside litellm's, and the delay of its replicas."""

import asyncio
import contextlib
import gc
import json
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from urllib.parse import urlsplit

import aiohttp
import uvloop
from measuring import cpu_seconds, in_turns, quick_model

from skilltrial.cluster.installation import CONTROL_PORT, SANDBOX_PORT, run_service
from skilltrial.cluster.tokens import gateway_host_of
from skilltrial.store.folder import FolderStore
from skilltrial_gateway.replica import Replica
from skilltrial_gateway.serving import serving

HOSTS = ["127.0.0.1", "127.0.0.2"]  # of the replicas
CHUNKS, REPLIES = 500, 20
AGENTS, CALLS, CALL_SECONDS = 1000, 3, 5
SENT_AT = re.compile(rb"at=([\d.]+);")


def asking(chunks, pause):
    return {"stream": True, "messages": [{"role": "user", "content": f"stream {chunks} chunks, one every {pause} s"}]}


class FixedSettings:
    def __init__(self, model_url):
        self._model = {"model": "quick", "baseUrl": model_url, "price": {"input": 3, "output": 15}}

    async def document(self):
        return json.dumps({"models": {"quick": self._model}})


async def serve(model_url, folder, host):
    async with serving(Replica(FolderStore(Path(folder)), folder, FixedSettings(model_url), host), host, "secret"):
        await asyncio.Future()


@contextlib.contextmanager
def replicas(model_url):
    """Their processes, which share a store."""
    with tempfile.TemporaryDirectory() as folder, contextlib.ExitStack() as stack:
        clean = {"PYTHONPATH": os.environ["PYTHONPATH"]}
        commands = ([sys.executable, __file__, model_url, folder, host] for host in HOSTS)
        processes = [stack.enter_context(subprocess.Popen(command, env=clean)) for command in commands]
        for process in processes:
            stack.callback(process.kill)
        yield processes


@contextlib.asynccontextmanager
async def tokens(count, calls, replica_count=1):
    """Under one money cap. In the end the gateway must have metered so many calls for each."""
    label = {"case": "c", "agent": {"name": "chat"}, "attempt": 1, "arm": "with"}
    terms = {"trial": label, "model": "quick", "timeoutSeconds": 600, "tokens": 10**9}
    terms["budgets"] = [{"account": "spend", "usd": 10**6}]
    async with aiohttp.ClientSession(headers={"x-api-key": "secret"}) as http:

        async def control(number, method, **arguments):
            url = f"http://{HOSTS[number % replica_count]}:{CONTROL_PORT}/{method}"
            while True:
                with contextlib.suppress(aiohttp.ClientConnectorError):
                    return await (await http.post(url, json=arguments, raise_for_status=True)).json()
                await asyncio.sleep(0.2)

        yield [await control(key, "open", grant=terms | {"key": str(key)}) for key in range(count)]
        closed = [await control(key, "close", key=str(key), ending=None) for key in range(count)]
        assert {(c["fault"], c["usage"]["outputTokens"]) for c in closed} == {(None, 20 * calls)}


class Agent(asyncio.Protocol):
    """Notes how long its first chunk took, and how old each chunk is when it arrives."""

    def __init__(self):
        self.waits, self.ages = [], []

    async def call(self, port, token, body, calls, after=0):
        await asyncio.sleep(after)
        host = gateway_host_of(token) or HOSTS[0]
        transport, _ = await asyncio.get_running_loop().create_connection(lambda: self, host, port)
        head = f"POST /v1/chat/completions HTTP/1.1\r\nHost: a\r\nx-api-key: {token}\r\nContent-Length: {len(body)}"
        for _ in range(calls):
            self.asked_at, self.tail, self.ended = time.monotonic(), b"", asyncio.Event()
            transport.write(f"{head}\r\n\r\n{body}".encode())
            await asyncio.wait_for(self.ended.wait(), 120)
        transport.close()
        return self

    def data_received(self, data):
        now = time.monotonic()
        for sent_at in SENT_AT.findall(data):
            self.ages.append(now - float(sent_at))
            if self.asked_at:
                self.waits.append(now - self.asked_at)
                self.asked_at = None
        self.tail = (self.tail + data)[-7:]
        if self.tail == b"\r\n0\r\n\r\n":
            self.ended.set()


async def our_cpu(process, pause):
    async with tokens(1, REPLIES) as (token,):
        before = cpu_seconds(process)
        await Agent().call(SANDBOX_PORT, token, json.dumps(asking(CHUNKS, pause)), REPLIES)
        return [(cpu_seconds(process) - before) / REPLIES]


async def litellms_cpu(model_url, pause):
    target = {"model": "openai/quick", "api_base": model_url, "api_key": "dummy"}
    before = time.process_time()
    for _ in range(REPLIES):
        stream = await litellm.acompletion(**asking(CHUNKS, pause), **target, stream_options={"include_usage": True})
        assert len([chunk async for chunk in stream]) > CHUNKS
    return [(time.process_time() - before) / REPLIES]


async def delays(port, keys, rate):
    """The 99th percentiles, for a reply's first chunk and for any chunk."""
    body = json.dumps(asking(rate * CALL_SECONDS, 1 / rate))
    calls = (Agent().call(port, key, body, CALLS, CALL_SECONDS * n / AGENTS) for n, key in enumerate(keys))
    agents = await asyncio.gather(*calls)
    waits, ages = ([value for agent in agents for value in getattr(agent, name)] for name in ("waits", "ages"))
    assert (len(waits), len(ages)) == (AGENTS * CALLS, AGENTS * CALLS * rate * CALL_SECONDS)
    return [1000 * statistics.quantiles(values, n=100)[-1] for values in (waits, ages)]


async def added_delay(processes, rate, direct):
    async with tokens(AGENTS, CALLS, len(processes)) as keys:
        before = [cpu_seconds(process) for process in processes]
        through = await delays(SANDBOX_PORT, keys, rate)
        used = [cpu_seconds(process) - earlier for process, earlier in zip(processes, before, strict=True)]
    shares = " and ".join(f"{seconds / (CALLS * CALL_SECONDS):.0%}" for seconds in used)
    print(
        f"{AGENTS} agents, {rate} chunks a second each, replicas: {len(processes)}, no errors: p99 delay added to the"
        f" first chunk {through[0] - direct[0]:.0f} ms, to any {through[1] - direct[1]:.0f} ms; {shares} of a core"
    )


def main(processes, model_url, run):
    process = processes[0]
    for name, pause in (("sent at once", 0), ("1 ms apart", 0.001)):
        contenders = (lambda p=pause: run(our_cpu(process, p))), (lambda p=pause: run(litellms_cpu(model_url, p)))
        (ours,), (theirs,) = in_turns(3, *contenders)
        times = f"{1000 * ours.median:.1f} ms, litellm {1000 * theirs.median:.0f} ms"
        print(f"CPU, {CHUNKS} chunks {name}: {times}: {theirs.ratio_to(ours)}")
    gc.disable()  # its pauses in this process would count as delay
    for rate in (10, 20):
        direct = run(delays(urlsplit(model_url).port, ["direct"] * AGENTS, rate))
        for count in (1, 2):
            run(added_delay(processes[:count], rate, direct))


if __name__ == "__main__" and sys.argv[1:]:
    run_service(serve(*sys.argv[1:]))
elif __name__ == "__main__":
    from skilltrial_gateway.translation import litellm  # The replica's process does without it.

    with quick_model() as url, replicas(url) as served, asyncio.Runner(loop_factory=uvloop.new_event_loop) as runner:
        main(served, url, runner.run)
        runner.run(litellm.close_litellm_async_clients())
