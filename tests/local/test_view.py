"""The `view` command, as a user starts and stops it."""

import json
import signal
import socket
import urllib.request

from harness.cluster import eventually
from harness.skills import cases


def test_it_serves_the_named_skill_of_a_bucket_and_ends_at_ctrl_c(laptop, make_skill, minio):
    store, skills = ["--store", "s3://bucket/view"], [make_skill(cases(1), name) for name in ("one", "two")]
    laptop.environment |= minio.client
    with laptop.start("view", "skills/one", "--no-open", "--json", *store) as process:
        url = json.loads(process.stdout.readline())["url"]
        laptop.run(*skills, "--agent", "chat", *store)

        def rows():
            with urllib.request.urlopen(f"{url}data/catalog") as response:
                return [(row["skill"], row["phase"]) for row in json.load(response)["results"]]

        eventually(lambda: rows() == [("one", "Complete")])
        process.send_signal(signal.SIGINT)
        assert process.wait() == 0
        assert "holds no such trials yet" in process.stderr.read()


def test_a_port_that_is_taken_is_named(laptop):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        done = laptop.command("view", "--port", port := taken.getsockname()[1])
    assert done.returncode == 3
    assert f"--port {port}: " in done.stderr
