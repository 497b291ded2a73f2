"""The runner's connection to the gateway, the sandbox's only way out."""

import contextlib
import http.client
import json
import select
import socket
import threading
import time

from skilltrial_runner.trial import AgentFailure, Json, TrialContext, encode, message_of

RETRY_SECONDS = 60


class GatewayLost(Exception):
    """The trial cannot go on, through no fault of the agent."""


class GatewayConnection:
    def __init__(self, url: str, token: str) -> None:
        self.url, self.token = url, token
        self._connection = http.client.HTTPConnection(url.removeprefix("http://"))
        self.host, self.port = self._connection.host, self._connection.port

    def fetch_job(self) -> Json:
        job: Json = json.loads(self.send("GET", "/trial/job"))
        return job

    def send(self, method: str, path: str, body: bytes | None = None) -> bytes:
        status, reply = self._request(method, path, body, None)
        if status >= 300:
            raise GatewayLost(f"the gateway answered {path} with {status}: {reply[:300].decode(errors='replace')}")
        return reply

    def ask_credit(self) -> float:
        """The seconds of waiting that are given back. The usual connection may be busy, so this opens another."""
        with contextlib.closing(GatewayConnection(self.url, self.token)) as other:
            return float(other.send("GET", "/trial/credit"))

    def close(self) -> None:
        self._connection.close()

    def complete(self, trial: TrialContext, request: Json) -> Json:
        return message_of(*self._request("POST", "/v1/chat/completions", encode(request), trial))

    def next_turn(self, trial: TrialContext, number: int) -> str | None:
        """What the user writes after the agent's reply of this number, if anything."""
        status, reply = self._request("POST", f"/trial/turns/{number}", trial.answer.encode(errors="replace"), trial)
        if status != 200:
            raise GatewayLost(f"the gateway answered a turn with {status}: {reply[:300].decode(errors='replace')}")
        message: str | None = json.loads(reply)
        return message

    def _request(self, method: str, path: str, body: bytes | None, trial: TrialContext | None) -> tuple[int, bytes]:
        """Failures are retried: a new pod's network rules can arrive late, and the store can be away."""
        give_up_at = None
        while True:
            is_connected = False
            try:
                if self._connection.sock is None:
                    self._connection.timeout = 2
                    self._connection.connect()
                is_connected = True
                self._connection.sock.settimeout(trial.seconds_left() if trial else RETRY_SECONDS)
                self._connection.request(method, path, body, {"Authorization": f"Bearer {self.token}"})
                while trial and not select.select([self._connection.sock], [], [], trial.seconds_left())[0]:
                    pass  # The deadline may have moved. If it has not, `seconds_left` raises.
                response = self._connection.getresponse()
                reply = response.read()
                if trial or response.status != 503:
                    return response.status, reply
                cause = reply.decode(errors="replace")
            except AgentFailure:
                self._connection.close()
                raise
            except (OSError, http.client.HTTPException) as error:
                self._connection.close()
                if trial and is_connected and isinstance(error, TimeoutError):
                    raise trial.out_of_time() from error
                cause = repr(error)
            if give_up_at is None:
                give_up_at = time.monotonic() + RETRY_SECONDS
            elif time.monotonic() > give_up_at:
                raise GatewayLost(f"the gateway at {self.url} is unavailable: {cause}")
            else:
                time.sleep(0.25)


def copy_stream(source: socket.socket, target: socket.socket) -> None:
    """The target learns of the source's end, however that came."""
    with contextlib.suppress(OSError):
        while data := source.recv(2**16):
            target.sendall(data)
    with contextlib.suppress(OSError):
        target.shutdown(socket.SHUT_WR)


def forward_from_loopback(socket_path: str) -> str:
    """Serve a Unix socket on a port, for a sandbox with no network. Agents know only URLs."""
    listener = socket.create_server(("127.0.0.1", 0))

    def accept() -> None:
        while True:
            near, far = listener.accept()[0], socket.socket(socket.AF_UNIX)
            near.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            far.connect(socket_path)
            for ends in ((near, far), (far, near)):
                threading.Thread(target=copy_stream, args=ends, daemon=True).start()

    threading.Thread(target=accept, daemon=True).start()
    return f"http://127.0.0.1:{listener.getsockname()[1]}"
