"""oauth2-proxy before the viewer, as docs/evidence.md sets it up. A password file stands in for the provider."""

import base64
import contextlib
import hashlib
import secrets
import socket
from urllib.parse import urlsplit

from harness.cluster import eventually
from harness.local import free_port
from harness.release import NAME, PROXY_KEY, SYSTEM

PASSWORD = "a password"


@contextlib.contextmanager
def sign_in_proxy(release, users, folder):
    """Gives the viewer's own address, past the proxy. Call it on the cluster's network."""
    digest = base64.b64encode(hashlib.sha1(PASSWORD.encode()).digest()).decode()
    (passwords := folder / "passwords").write_text("".join(f"{user}:{{SHA}}{digest}\n" for user in users))
    port, address = free_port(), urlsplit(release.values["viewer"]["url"])
    flags = {
        "http-address": address.netloc,
        "upstream": f"http://127.0.0.1:{port}",
        "basic-auth-password": PROXY_KEY,
        "htpasswd-file": passwords,
        "cookie-secret": secrets.token_hex(16),
        "cookie-secure": "false",
        "provider": "github",  # It must have one, and never calls it.
        "client-id": "unused",
        "client-secret": "unused",
    }
    with (
        release.cluster.background("kubectl", "port-forward", "-n", SYSTEM, f"service/{NAME}-viewer", f"{port}:8080"),
        release.cluster.background("oauth2-proxy", *(f"--{flag}={value}" for flag, value in flags.items())),
    ):
        eventually(lambda: _listens(port) and _listens(address.port))
        yield flags["upstream"]


def _listens(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def sign_in(page, url, user):
    page.goto(url)
    page.get_by_label("Username").fill(user)
    page.get_by_label("Password").fill(PASSWORD)
    page.get_by_role("button", name="Sign in", exact=True).click()
