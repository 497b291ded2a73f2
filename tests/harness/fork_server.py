"""Runs the command in a fork of a process that has imported its modules, since importing takes most of a short test.

The command still has its own process, folder, variables and streams, and starts at the installed entry point.
"""

import atexit
import contextlib
import importlib
import json
import os
import queue
import signal
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

PRELOADED = [
    *(f"skilltrial_cli.{name}" for name in ("__main__", "main")),
    *(f"skilltrial_cli.commands.{name}" for name in ("plan", "run", "report", "show")),
    *(f"skilltrial_local.{name}" for name in ("api", "running")),
]
LOCALE = {"LANG": "C.UTF-8"}
# Python or a preloaded library reads these as it starts, so a command that has one cannot be a fork.
READ_AT_START = ("PYTHON", "LC_", "SSL_", "OPENSSL_", "AIOHTTP_", "TMPDIR", "TZ")
MAX_REQUEST_BYTES = 2**17

# Forks of one process order their sets alike. Two servers take turns, so that no result can come to depend on that.
_servers = queue.SimpleQueue()
for _ in range(2):
    _servers.put(None)


def _network():
    return Path("/proc/thread-self/ns/net").stat().st_ino


_usual_network = _network()


def can_fork(environment):
    """A fork would have the server's network, and a test of the cluster may have entered another."""
    is_read_at_start = any(name.startswith(READ_AT_START) for name in environment)
    return LOCALE.items() <= environment.items() and not is_read_at_start and _network() == _usual_network


def run(line, folder, environment, typed):
    """The exit code, standard output and standard error."""
    request = json.dumps({"line": line, "folder": str(folder), "environment": environment}).encode()
    with _server() as connection, contextlib.ExitStack() as stack:
        streams = [stack.enter_context(tempfile.TemporaryFile("a+", encoding="utf-8")) for _ in range(3)]
        streams[0].write(typed)
        streams[0].seek(0)
        socket.send_fds(connection, [request], [stream.fileno() for stream in streams])
        child = int(connection.recv(64))
        try:
            code = int(connection.recv(64))
        except BaseException:  # The test has run out of time.
            os.kill(child, signal.SIGKILL)
            connection.recv(64)
            raise
        for stream in streams:
            stream.seek(0)
        return code, streams[1].read(), streams[2].read()


@contextlib.contextmanager
def _server():
    """Commands that run at once each get one, since one may wait for another."""
    try:
        connection = _servers.get_nowait() or _start_server()
    except queue.Empty:
        connection = _start_server()
    try:
        yield connection
    finally:
        _servers.put(connection)


def _start_server():
    ours, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
    with theirs:
        nothing = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL)
        line = [sys.executable, "-P", __file__, str(theirs.fileno())]
        process = subprocess.Popen(line, env=LOCALE, pass_fds=[theirs.fileno()], **nothing)
    atexit.register(process.wait)
    atexit.register(ours.close)
    return ours


def _await_turn_as_child(connection):
    """It returns only in a child. The server ends when its connection does."""
    while True:
        request, descriptors, _, _ = socket.recv_fds(connection, MAX_REQUEST_BYTES, 3)
        if not request:
            sys.exit()
        if not (child := os.fork()):
            return json.loads(request), descriptors
        for descriptor in descriptors:
            os.close(descriptor)
        connection.send(b"%d" % child)
        connection.send(b"%d" % os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))


def _serve(descriptor):
    for name in PRELOADED:
        importlib.import_module(name)
    with socket.socket(fileno=descriptor) as connection:
        request, descriptors = _await_turn_as_child(connection)
    for number, given in enumerate(descriptors):
        os.dup2(given, number)
        os.close(given)
    os.chdir(request["folder"])
    os.environ.clear()
    os.environ.update(request["environment"])
    sys.argv = request["line"]
    sys.modules["skilltrial_cli.__main__"].start()


if __name__ == "__main__":
    _serve(int(sys.argv[1]))
