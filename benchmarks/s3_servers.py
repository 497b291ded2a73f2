"""Tries S3 servers with the store: s3_servers.py FOLDER, where FOLDER holds the programs `weed` and `garage`.

It needs root and strace, and a network and mounts of its own, which tests/harness/offline.py gives.
"""

import asyncio
import contextlib
import os
import re
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from harness.tools import environment
from skilltrial.errors import Blocked, Unavailable
from skilltrial.store.s3 import S3Store

RACES, RIVALS, PUTS, DISK_MB = 25, 12, 20, 96
KEY, SECRET = f"GK{'1' * 24}", "2" * 64  # Garage accepts only such.
VARIABLES = {
    "AWS_ACCESS_KEY_ID": KEY,
    "AWS_SECRET_ACCESS_KEY": SECRET,
    "AWS_DEFAULT_REGION": "us-east-1",
    "AWS_ENDPOINT_URL": "http://127.0.0.1:9000",
    "MINIO_ROOT_USER": KEY,
    "MINIO_ROOT_PASSWORD": SECRET,
    "MINIO_UPDATE": "off",
    "MINIO_BROWSER": "off",
    "GARAGE_CONFIG_FILE": "garage.toml",
}
GARAGE = f"""
metadata_dir = "meta"
data_dir = "data"
metadata_fsync = true
data_fsync = true
replication_factor = 1
rpc_bind_addr = "127.0.0.1:3901"
rpc_public_addr = "127.0.0.1:3901"
rpc_secret = "{SECRET}"
s3_api = {{s3_region = "us-east-1", api_bind_addr = "127.0.0.1:9000"}}
"""
# Each has a command that serves, and one that makes the bucket and asks for every write to be flushed.
SERVERS = {
    "MinIO": ("minio server --quiet --address 127.0.0.1:9000 data", "mkdir -p data/bucket"),
    "SeaweedFS": (
        "weed server -dir=. -ip=127.0.0.1 -s3 -s3.port=9000 -volume.max=64 -volume.minFreeSpace=8MiB",
        "printf '%s\\n' 's3.bucket.create -name bucket' 'fs.configure -locationPrefix=/buckets/ -fsync -apply'"
        " | weed shell -master=127.0.0.1:9333",
    ),
    "Garage": (
        "garage server",
        "garage layout assign -z z -c 1G $(garage node id -q | cut -c1-16) && garage layout apply --version 1"
        f" && garage bucket create bucket && garage key import --yes {KEY} {SECRET}"
        f" && garage bucket allow --read --write bucket --key {KEY}",
    ),
}


@contextlib.asynccontextmanager
async def serving(name, disk):
    """Gives the store and the server's process, which is killed at the end."""
    serve, set_up = SERVERS[name]
    quietly = {"cwd": disk, "stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    store = S3Store("s3://bucket")
    with subprocess.Popen(serve.split(), **quietly) as server:
        try:
            async with asyncio.timeout(180):
                while True:
                    subprocess.run(set_up, shell=True, check=False, timeout=90, **quietly)
                    if not await refusal(store.replace("ready", b"1")):
                        break
            yield store, server
        finally:
            server.kill()


async def refusal(request):
    try:
        await request
    except (Blocked, Unavailable) as error:
        return f"{type(error).__name__} ({str(error)[:120]})"
    return None


async def is_sound_race(store, key):
    won = await asyncio.gather(*(store.create(key, b"%d" % number) for number in range(RIVALS)))
    return won.count(True) == 1 and await store.read(key) == b"%d" % won.index(True)


async def flushes(store, server):
    with tempfile.NamedTemporaryFile("r") as log:
        calls = "trace=fsync,fdatasync,syncfs,msync,sync_file_range,openat"
        line = ["strace", "-f", "-e", calls, "-o", log.name, "-p", str(server.pid)]
        with subprocess.Popen(line, stderr=subprocess.PIPE) as tracer:
            assert b"attached" in tracer.stderr.readline()
            for number in range(PUTS):
                await store.create(f"flushed/{number}", os.urandom(5000))
            tracer.send_signal(signal.SIGINT)
        return len(re.findall(r"sync\w*\(|O_D?SYNC", log.read()))


async def when_full(store):
    for count in range(2 * DISK_MB):
        if cause := await refusal(store.create(f"large/{count}", os.urandom(2**20))):
            break
    for number in range(count):
        await refusal(store.delete(f"large/{number}"))
    for _ in range(15):
        await asyncio.sleep(2)
        if not await refusal(store.replace("large/again", os.urandom(2**20))):
            return f"{cause}; deleting makes room"
    return f"{cause}; deleting makes no room within 30 s"


async def try_out(name, disk):
    async with serving(name, disk) as (store, server):
        print(f"{name}: skilltrial's own check gives {await refusal(store.verify()) or 'no error'}")
        began = time.monotonic()
        sound = [await is_sound_race(store, f"races/{number}") for number in range(RACES)]
        races = f"{sum(sound)} of {RACES} races, of {(time.monotonic() - began) / RACES:.2f} s each"
        print(f"{name}: exactly one of {RIVALS} conditional puts wins in {races}")
        print(f"{name}: {await flushes(store, server)} flushes for {PUTS} puts")
    async with serving(name, disk) as (store, _):
        print(f"{name}: {len(await store.keys('races'))} of {RACES} objects are listed after a kill")
        print(f"{name}: a full disk gives {await when_full(store)}")


def main(programs, *names):
    path = f"{Path(programs).resolve()}:{environment()['PATH']}"
    for name in names or SERVERS:
        with tempfile.TemporaryDirectory() as disk:
            os.environ.clear()
            os.environ.update(VARIABLES, PATH=path, HOME=disk)
            subprocess.run(["mount", "-t", "tmpfs", "-o", f"size={DISK_MB}m", "disk", disk], check=True)
            try:
                Path(disk, "garage.toml").write_text(GARAGE)
                asyncio.run(try_out(name, disk))
            finally:
                subprocess.run(["umount", "--lazy", disk], check=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
