"""Runs a single-node Ray with the judge on it: `python -m skilltrial_judge REPLICAS`.

The chart supplies Ray's token, and the settings that keep it from calling out.
"""

import os
import sys
import time

import ray
from ray import serve

from skilltrial.cluster import tls
from skilltrial_judge.app import build

PORT = 8000
OBJECT_STORE_BYTES = 128 * 2**20  # Ray's default is 30% of the node's memory.


def main() -> None:
    ray.init(
        address="local",
        num_cpus=1,
        num_gpus=0,
        include_dashboard=False,
        object_store_memory=OBJECT_STORE_BYTES,
        _node_ip_address="127.0.0.1",
    )
    http_options, certificate = {"host": "0.0.0.0", "port": PORT}, _certificate()
    if files := tls.certificate_and_key():
        http_options |= {"ssl_certfile": str(files[0]), "ssl_keyfile": str(files[1])}
    serve.start(http_options=http_options, logging_config={"enable_access_log": False})
    serve.run(build({"replicas": sys.argv[1]}), name="judge")
    print(_wait_for_cause_to_restart(certificate), file=sys.stderr, flush=True)
    os._exit(1)  # An orderly shutdown would wait a minute for the dead process.


def _certificate() -> bytes | None:
    files = tls.certificate_and_key()
    return files[0].read_bytes() if files else None


def _wait_for_cause_to_restart(certificate: bytes | None) -> str:
    """It watches Ray's processes as `ray start --block` does, and the certificate, which Serve reads only once."""
    node = ray._private.worker._global_node
    while not (dead := node.dead_processes()):
        if _certificate() != certificate:
            return "the certificate has been renewed"
        time.sleep(1)
    kind, _ = dead[0]
    return f"Ray's {kind} has ended"


if __name__ == "__main__":
    main()
