"""Points a sandbox's programs at the gateway's proxy, if the job has been granted hosts."""

import base64
import contextlib
import os
import re
import socket
import threading
from pathlib import Path

from skilltrial_runner.gateway import GatewayConnection, copy_stream
from skilltrial_runner.trial import CannotStart

LOOPBACK_GRANT = re.compile(r"(?:localhost|(127(?:\.\d+){3})|\[(::1)\]):(\d+)")
# Node's fetch ignores the variables before versions 22.21 and 24. This gives it a connector that opens a tunnel.
NODE_PRELOAD = """\
const plainFetch = globalThis.fetch;
let dispatcher;
function connect({ hostname, protocol, port }, done) {
  const host = hostname.replace(/^\\[|\\]$/g, ""), isTls = protocol === "https:", net = require("net");
  const opened = socket => {
    if (isTls) socket = require("tls").connect({ socket, host, servername: net.isIP(host) ? undefined : host });
    socket.once("error", done);
    const ready = () => done(null, socket.off("error", done));
    isTls ? socket.once("secureConnect", ready) : socket.connecting ? socket.once("connect", ready) : ready();
  };
  port ||= isTls ? 443 : 80;
  if ((process.env.no_proxy ?? "").split(",").includes(host)) return opened(net.connect(port, host));
  const proxy = new URL(process.env.https_proxy), path = `${net.isIPv6(host) ? `[${host}]` : host}:${port}`;
  const headers = { "Proxy-Authorization": `Basic ${btoa(`${proxy.username}:${proxy.password}`)}` };
  require("http").request(proxy.origin, { method: "CONNECT", path, headers }).on("error", done)
    .on("connect", ({ statusCode }, socket) => {
      if (statusCode === 200) return opened(socket);
      socket.destroy();
      done(new Error(`the proxy answered ${statusCode} for ${path}`));
    }).end();
}
if (plainFetch && process.env.https_proxy && !process.allowedNodeEnvironmentFlags.has("--use-env-proxy")) {
  globalThis.fetch = function fetch(resource, options) {
    new Headers();  // This loads the library, which then sets its default dispatcher.
    dispatcher ??= new globalThis[Symbol.for("undici.globalDispatcher.1")].constructor({ connect });
    return plainFetch(resource, { dispatcher, ...options });
  };
}
"""


def use_proxy(gateway: GatewayConnection, grants: list[str]) -> None:
    """Model calls and the agent's own servers are reached directly."""
    url = gateway.url.replace("://", f"://trial:{gateway.token}@")
    direct = ",".join(dict.fromkeys(["localhost", "127.0.0.1", "::1", gateway.host]))
    for name, value in {"http_proxy": url, "https_proxy": url, "no_proxy": direct}.items():
        os.environ[name] = os.environ[name.upper()] = value
    preload = Path("/tmp/.proxy.cjs")
    preload.write_text(NODE_PRELOAD)
    os.environ["NODE_OPTIONS"] = f"--require {preload} {os.environ.get('NODE_OPTIONS', '')}".strip()
    os.environ["NODE_USE_ENV_PROXY"] = "1"
    matches = filter(None, map(LOOPBACK_GRANT.fullmatch, grants))
    for (address, port), grant in {(m[1] or m[2] or "127.0.0.1", int(m[3])): m[0] for m in matches}.items():
        try:
            listener = socket.create_server(
                (address, port), family=socket.AF_INET6 if ":" in address else socket.AF_INET
            )
        except OSError as error:
            raise CannotStart("SetupFailed", f"the sandbox cannot serve {grant}: {error}") from error
        threading.Thread(target=_accept, args=(listener, gateway, grant), daemon=True).start()


def _accept(listener: socket.socket, gateway: GatewayConnection, grant: str) -> None:
    """No client asks a proxy for localhost, so a server on the user's machine gets the same port in here."""
    while True:
        threading.Thread(target=_tunnel, args=(listener.accept()[0], gateway, grant), daemon=True).start()


def _tunnel(near: socket.socket, gateway: GatewayConnection, grant: str) -> None:
    credentials = base64.b64encode(f"trial:{gateway.token}".encode()).decode()
    with contextlib.suppress(OSError), near, socket.create_connection((gateway.host, gateway.port)) as far:
        far.sendall(f"CONNECT {grant} HTTP/1.0\r\nProxy-Authorization: Basic {credentials}\r\n\r\n".encode())
        head = b""
        while not head.endswith(b"\r\n\r\n") and (byte := far.recv(1)):  # What follows is the server's.
            head += byte
        if head.split()[1:2] == [b"200"]:
            sending = threading.Thread(target=copy_stream, args=(near, far), daemon=True)
            sending.start()
            copy_stream(far, near)
            sending.join()
