"""The installed command, and servers on loopback for it to call."""

import asyncio
import contextlib
import json
import os
import socket
import subprocess
import sys
import threading
from pathlib import Path

from aiohttp import web

from harness import fork_server
from harness.scripted_model import KEY

COMMAND = str(Path(sys.executable).parent / "skilltrial")
MAX_SHOWN_CHARACTERS = 4000


@contextlib.contextmanager
def serving(application, port=0, tls=None):
    """Serve an aiohttp application from a thread, and give its URL."""
    loop = asyncio.new_event_loop()
    runner = web.AppRunner(application, access_log=None, shutdown_timeout=0.1, handler_cancellation=True)
    loop.run_until_complete(runner.setup())
    loop.run_until_complete(web.TCPSite(runner, "127.0.0.1", port, backlog=1024, ssl_context=tls).start())
    thread = threading.Thread(target=loop.run_forever)
    thread.start()
    try:
        yield f"http://127.0.0.1:{runner.addresses[0][1]}"
    finally:
        asyncio.run_coroutine_threadsafe(runner.cleanup(), loop).result()
        loop.call_soon_threadsafe(loop.stop)
        thread.join()
        loop.close()


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


class ExitCode(int):
    """An exit code that carries the command's output, which `conftest.py` shows when a comparison with it fails."""

    def __new__(cls, code, stdout, stderr):
        self = super().__new__(cls, code)
        self.streams = {"stdout": stdout, "stderr": stderr}
        return self

    def output_lines(self):
        for name, text in self.streams.items():
            if len(text) > MAX_SHOWN_CHARACTERS:
                half = MAX_SHOWN_CHARACTERS // 2
                shown = f"{text[:half]}\n[{len(text) - 2 * half:,} characters left out]\n{text[-half:]}"
            else:
                shown = text
            yield f"--- {name} ---"
            yield from shown.splitlines()


class Finished(subprocess.CompletedProcess):
    def __init__(self, arguments, code, stdout, stderr):
        super().__init__(arguments, ExitCode(code, stdout, stderr), stdout, stderr)

    @property
    def json(self):
        assert self.stdout, self.stderr
        return json.loads(self.stdout)

    @property
    def result(self):
        (only,) = self.json["results"]
        return only


class Running(subprocess.Popen):
    def stop(self, signal_number):
        """Sends the signal, and returns once the command has said that it is stopping, or has ended."""
        self.send_signal(signal_number)
        for line in self.stderr:
            if line.startswith("Stopping"):
                return

    def __exit__(self, kind, error, traceback):
        """A test that fails does not wait for its command, whose calls may be held for ever."""
        if error:
            self.kill()
        super().__exit__(kind, error, traceback)


class Laptop:
    """Runs the command in a folder of its own, with a clean environment."""

    def __init__(self, folder, model_url):
        self.folder, self.store = folder, folder / ".skilltrial"
        self.server = ["--base-url", f"{model_url}/v1", "--api-key-env", "MODEL_KEY"]
        self.model = ["--model", "scripted", *self.server]
        self.environment = {name: os.environ[name] for name in ("PATH", "HOME", "XDG_CACHE_HOME") if name in os.environ}
        self.environment |= {"MODEL_KEY": KEY, "LANG": "C.UTF-8", "AWS_EC2_METADATA_DISABLED": "true"}
        self.environment["KUBECONFIG"] = os.devnull
        self.environment["DOCKER_HOST"] = f"unix://{folder}/no-engine"  # The developer's own engine is never used.
        self.wrapper = []

    def start(self, *arguments, **variables):
        pipe = subprocess.PIPE
        line, environment = [*self.wrapper, COMMAND, *map(str, arguments)], self.environment | variables
        return Running(line, cwd=self.folder, env=environment, stdin=pipe, stdout=pipe, stderr=pipe, encoding="utf-8")

    def command(self, *arguments, typed="", **variables):
        environment = {name: str(value) for name, value in (self.environment | variables).items()}
        if fork_server.can_fork(environment) and not self.wrapper:
            code, stdout, stderr = fork_server.run([COMMAND, *map(str, arguments)], self.folder, environment, typed)
        else:
            with self.start(*arguments, **variables) as process:
                stdout, stderr = process.communicate(typed)
            code = process.returncode
        assert "Traceback" not in stderr, stderr
        return Finished(arguments, code, stdout, stderr)

    def run(self, *arguments, **variables):
        return self.command("run", "--json", "--attempts", 1, *self.model, *arguments, **variables)

    def plan(self, *arguments, **variables):
        return self.command("plan", "--json", *self.model, *arguments, **variables)

    def by_arm(self, kind):
        return {record["trial"]["arm"]: record for record in self.records(kind)}

    def records(self, kind):
        return [json.loads(path.read_bytes()) for path in sorted(self.store.glob(f"**/{kind}/*.json"))]
