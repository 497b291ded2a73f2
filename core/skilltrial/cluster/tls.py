"""TLS between a cluster's services. It is on if SKILLTRIAL_TLS names a folder with tls.crt, tls.key and ca.crt.

The files are looked at for each connection, so a renewed certificate needs no restart.
"""

import functools
import os
import ssl
from pathlib import Path
from typing import Literal, TypedDict

from skilltrial.errors import InputError

SERVER_NAME = "skilltrial"  # Replicas are called by their addresses, so every service is verified under this name.


class ClientOptions(TypedDict):
    """Arguments of a request with aiohttp. An http:// URL ignores them."""

    ssl: ssl.SSLContext | Literal[False]
    server_hostname: str


def certificate_and_key() -> tuple[Path, Path] | None:
    folder = os.environ.get("SKILLTRIAL_TLS")
    return (Path(folder, "tls.crt"), Path(folder, "tls.key")) if folder else None


def server_context() -> ssl.SSLContext | None:
    if (files := certificate_and_key()) is None:
        return None

    def take_latest(connection: ssl.SSLObject | ssl.SSLSocket, *_: object) -> None:
        connection.context = _serving(*files, _version(*files))

    context = _serving(*files, _version(*files))
    context.sni_callback = take_latest
    return context


def client_options() -> ClientOptions:
    """A client with TLS off meets it only while an upgrade switches it, and would have sent the same in the clear."""
    if not (folder := os.environ.get("SKILLTRIAL_TLS")):
        return ClientOptions(ssl=False, server_hostname=SERVER_NAME)
    authority = Path(folder, "ca.crt")
    return ClientOptions(ssl=_trusting(authority, _version(authority)), server_hostname=SERVER_NAME)


def _version(*files: Path) -> bytes:
    try:
        return b"".join(file.read_bytes() for file in files)
    except OSError as error:
        raise InputError(f"tls.secretName: cannot read {error.filename}: {error.strerror}") from error


@functools.lru_cache(maxsize=1)
def _serving(certificate: Path, key: Path, _version: bytes) -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    try:
        context.load_cert_chain(certificate, key)
    except ssl.SSLError as error:
        raise InputError(f"tls.secretName: {certificate} and {key} are no certificate with its key: {error}") from error
    return context


@functools.lru_cache(maxsize=1)
def _trusting(authority: Path, _version: bytes) -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    try:
        context.load_verify_locations(authority)
    except ssl.SSLError as error:
        raise InputError(f"tls.secretName: {authority} holds no certificate: {error}") from error
    return context
