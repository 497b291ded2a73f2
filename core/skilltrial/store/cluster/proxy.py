"""One `kubectl proxy` carries all of a command's requests, with whatever login the user's kubeconfig has."""

import secrets
import shutil
import subprocess
import sys
import tempfile
import weakref
from pathlib import Path

import aiohttp
from yarl import URL

from skilltrial.errors import Unavailable
from skilltrial.store.cluster.protocol import API_GROUP, REQUEST_SECONDS
from skilltrial.util.kubectl import Kubectl, failure

TIMEOUT = aiohttp.ClientTimeout(total=REQUEST_SECONDS)
# The proxy acts as the user, so it passes nothing but the reading of records.
LIMITS = (
    rf"--accept-paths=^/apis$,^/apis/[-.a-z0-9]*{API_GROUP}/",
    "--reject-methods=^(POST|PUT|PATCH|DELETE)$",
)
# This runs a command until its own input closes, as it does however this program ends. $0 is a folder to remove.
UNTIL_ORPHANED = '"$@" & exec >&-; read -r line; rm -rf "$0"; kill -KILL 0'


class KubectlProxy:
    """Other users of the machine cannot reach it. It ends with this object or with the program."""

    def __init__(self, kubectl: Kubectl) -> None:
        folder = Path(tempfile.mkdtemp(prefix="skilltrial-"))
        self._socket, prefix, watcher = None, "", []
        if sys.platform == "win32":  # Its event loop has no Unix sockets, but it hides others' command lines.
            prefix = f"/{secrets.token_hex()}"
            listening = ["--port=0", f"--api-prefix={prefix}/"]
        else:
            self._socket = str(folder / "socket")
            listening = [f"--unix-socket={self._socket}"]
            watcher = ["/bin/sh", "-c", UNTIL_ORPHANED, str(folder)]
        command = [*watcher, *kubectl.command, "proxy", "--append-server-path", *listening, *LIMITS]
        with (folder / "log").open("w") as log:
            process = subprocess.Popen(
                command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=log, text=True, start_new_session=True
            )
        weakref.finalize(self, _stop, process, folder)
        assert process.stdout
        if not (serving := process.stdout.readline().strip()):
            raise failure((folder / "log").read_text(encoding="utf-8", errors="replace"))
        self._base = "http://localhost" if self._socket else f"http://{serving.rpartition(' ')[2]}{prefix}"

    async def get(self, path: str) -> tuple[int, bytes]:
        """The status and the body. The path is sent as it is."""
        # The proxy keeps its connections to the API server. One to the proxy costs next to nothing.
        connector = aiohttp.UnixConnector(self._socket) if self._socket else None
        try:
            async with (
                aiohttp.ClientSession(connector=connector, timeout=TIMEOUT) as session,
                session.get(URL(self._base + path, encoded=True), allow_redirects=False) as response,
            ):
                return response.status, await response.read()
        except (aiohttp.ClientError, TimeoutError) as error:
            raise Unavailable(f"the cluster did not answer: {str(error) or 'it took too long'}") from error


def _stop(process: "subprocess.Popen[str]", folder: Path) -> None:
    if sys.platform == "win32":
        process.kill()
    process.communicate()
    shutil.rmtree(folder, ignore_errors=True)
