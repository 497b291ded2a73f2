"""A company's network, the same for models and for named hosts: its proxy and its certificate authorities."""

import atexit
import functools
import ipaddress
import os
import re
import socket
import ssl
import sys
import tempfile
import urllib.request
from pathlib import Path
from urllib.parse import urlsplit

import certifi
from aiohttp import AddrInfoType

from skilltrial.errors import InputError

EXTRA_CA_VARIABLES = ("REQUESTS_CA_BUNDLE", "NODE_EXTRA_CA_CERTS")
CERTIFICATE = re.compile(rb"-----BEGIN CERTIFICATE-----.+?-----END CERTIFICATE-----", re.DOTALL)
UNACKNOWLEDGED_SECONDS = 10
KEEPALIVE_SECONDS = 3


def impatient_socket(address: AddrInfoType) -> socket.socket:
    """It fails when what it sends is not acknowledged.

    TCP doubles its pause between tries, so a request that is sent into an outage would otherwise wait for up to as
    long again after it. While a reply is awaited nothing is sent, so only keepalives show that the server has gone.
    On loopback nothing is lost, and a busy server may be slow to read.
    """
    family, kind, protocol, _, (host, *_) = address
    made = socket.socket(family, kind, protocol)
    if sys.platform == "linux" and not _is_loopback(host):
        made.setsockopt(socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT, int(1000 * UNACKNOWLEDGED_SECONDS))
        made.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
        for option in (socket.TCP_KEEPIDLE, socket.TCP_KEEPINTVL):
            made.setsockopt(socket.IPPROTO_TCP, option, KEEPALIVE_SECONDS)
    return made


def _is_loopback(host: str) -> bool:
    return ipaddress.ip_address(host).is_loopback


def proxy_for(url: str) -> str | None:
    """A proxy is for providers. A server that is reached by plain HTTP is on the local network."""
    parts = urlsplit(url)
    return proxy_of("https", parts.netloc) if parts.scheme == "https" else None


def proxy_of(scheme: str, host: str) -> str | None:
    if urllib.request.proxy_bypass(host):
        return None
    proxies = urllib.request.getproxies()
    proxy = proxies.get(scheme) or proxies.get("all")
    return proxy if not proxy or "://" in proxy else f"http://{proxy}"


def tls_context() -> ssl.SSLContext:
    return _trusting(ca_bundle())


@functools.cache
def _trusting(bundle: str) -> ssl.SSLContext:
    return ssl.create_default_context(cafile=bundle)


def ca_bundle() -> str:
    """A file with every authority that is trusted. Left alone, litellm would trust only certifi's."""
    system = ssl.get_default_verify_paths()
    files = [Path(system.cafile or certifi.where())]
    if folder := os.getenv("SSL_CERT_DIR"):
        files += [path for part in folder.split(os.pathsep) for path in Path(part).glob("*") if path.is_file()]
    for variable in EXTRA_CA_VARIABLES:
        if name := os.getenv(variable):
            if not Path(name).is_file():
                raise InputError(f"{variable}: {name} is not a file")
            files.append(Path(name))
    return _joined(*files)


@functools.cache
def _joined(*files: Path) -> str:
    certificates = dict.fromkeys(found for path in files for found in CERTIFICATE.findall(path.read_bytes()))
    with tempfile.NamedTemporaryFile(prefix="skilltrial-ca-", suffix=".pem", delete=False) as bundle:
        bundle.write(b"\n".join(certificates))
    atexit.register(Path(bundle.name).unlink, missing_ok=True)
    return bundle.name
