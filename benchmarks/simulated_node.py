"""Plays the kubelet and the runner for every trial pod, and prints when it sees each: simulated_node.py NAMESPACE."""

import asyncio
import json
import os
import ssl
import sys
import time
from pathlib import Path

import aiohttp

RUNNING = {"status": {"phase": "Running", "conditions": [{"type": "PodScheduled", "status": "True"}]}}
QUESTION = {"messages": [{"role": "user", "content": "What is the harbour code?"}]}


async def serve(api, http, pods, pod):
    variables = {variable["name"]: variable["value"] for variable in pod["spec"]["containers"][0]["env"]}
    headers = {"Content-Type": "application/merge-patch+json"}
    async with api.patch(f"{pods}/{pod['metadata']['name']}/status", data=json.dumps(RUNNING), headers=headers):
        pass

    async def call(method, path, document=None):
        token = {"Authorization": f"Bearer {variables['SKILLTRIAL_TOKEN']}"}
        async with http.request(method, variables["SKILLTRIAL_GATEWAY"] + path, json=document, headers=token) as reply:
            reply.raise_for_status()
            return await reply.read()

    job = json.loads(await call("GET", "/trial/job"))
    await call("POST", "/trial/start")
    await call("POST", "/v1/chat/completions", QUESTION)
    await call("PUT", "/trial/report", {"status": "ok", "answer": "4711" if job["skills"] else "unknown"})


async def main():
    config = json.loads(Path(os.environ["KUBECONFIG"]).read_bytes())
    cluster, token = config["clusters"][0]["cluster"], config["users"][0]["user"]["token"]
    connector = aiohttp.TCPConnector(ssl=ssl.create_default_context(cafile=cluster["certificate-authority"]))
    login, pods = {"Authorization": f"Bearer {token}"}, f"/api/v1/namespaces/{sys.argv[1]}/pods"
    async with (
        aiohttp.ClientSession(cluster["server"], connector=connector, headers=login) as api,
        aiohttp.ClientSession() as http,
        api.get(f"{pods}?watch=true&timeoutSeconds=36000", timeout=aiohttp.ClientTimeout()) as watch,
        asyncio.TaskGroup() as tasks,
    ):
        async for line in watch.content:
            if line.startswith(b'{"type":"ADDED"'):
                print(time.time(), flush=True)
                tasks.create_task(serve(api, http, pods, json.loads(line)["object"]))


if __name__ == "__main__":
    asyncio.run(main())
