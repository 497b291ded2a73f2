"""Reads from a cluster's API server through one `kubectl proxy`. Tests poll, and each start of kubectl costs 70 ms."""

import http.client
import socket
import subprocess
import tempfile
import weakref
from pathlib import Path

ANSWER_SECONDS = 120


class ApiReader:
    def __init__(self, kubectl, environment):
        """Its socket is a file, so it can be reached from outside the cluster's network."""
        self._folder = tempfile.TemporaryDirectory()
        self._socket = str(Path(self._folder.name, "api"))
        command = [*kubectl, "proxy", f"--unix-socket={self._socket}"]
        proxy = subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL)
        weakref.finalize(self, _end, proxy)
        assert proxy.stdout.readline().startswith(b"Starting to serve")

    def read(self, path):
        connection = http.client.HTTPConnection("localhost")
        with socket.socket(socket.AF_UNIX) as connection.sock:
            connection.sock.settimeout(ANSWER_SECONDS)
            connection.sock.connect(self._socket)
            connection.request("GET", path)
            response = connection.getresponse()
            body = response.read().decode()
        if response.status != 200:
            raise RuntimeError(f"GET {path} failed with {response.status}: {body}")
        return body


def _end(process):
    process.kill()
    process.communicate()
