"""The service's own certificate. The first replica makes it, so rendering the chart again changes nothing."""

import base64
import ssl
import tempfile
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import NamedTuple

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import ExtendedKeyUsageOID

from skilltrial.errors import Blocked
from skilltrial_records.kube import Kube
from skilltrial_records.settings import Settings

LIFETIME, RENEWED_BEFORE = timedelta(days=3650), timedelta(days=30)
CLOCK_SKEW = timedelta(days=1)
SECRET_KEYS = ("tls.crt", "tls.key")


class Certificate(NamedTuple):
    """It is its own authority. Both parts are in PEM."""

    public: bytes
    private_key: bytes

    def server_context(self) -> ssl.SSLContext:
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        with tempfile.TemporaryDirectory() as folder:  # `ssl` loads a key only from a file.
            Path(folder, "both.pem").write_bytes(self.public + self.private_key)
            tls.load_cert_chain(Path(folder, "both.pem"))
        return tls


async def shared_certificate(kube: Kube, settings: Settings) -> Certificate:
    """Of replicas that make one at the same time, all but the first get a conflict, and so Unavailable."""
    path = f"/api/v1/namespaces/{settings.namespace}/secrets/{settings.name}"
    if not (secret := await kube.call("GET", path)):
        raise Blocked(f"the Secret {settings.name} is gone: apply the chart again")
    host = f"{settings.name}.{settings.namespace}.svc"
    certificate = Certificate(*(base64.b64decode(secret.get("data", {}).get(key, "")) for key in SECRET_KEYS))
    if not _is_usable(certificate, host):
        certificate = _self_signed(host)
        data = {key: base64.b64encode(part).decode() for key, part in zip(SECRET_KEYS, certificate, strict=True)}
        await kube.call("PUT", path, secret | {"data": data})
    return certificate


def _is_usable(certificate: Certificate, host: str) -> bool:
    try:
        parsed = x509.load_pem_x509_certificate(certificate.public)
        names = parsed.extensions.get_extension_for_class(x509.SubjectAlternativeName).value
    except (ValueError, x509.ExtensionNotFound):
        return False
    return x509.DNSName(host) in names and datetime.now(UTC) + RENEWED_BEFORE < parsed.not_valid_after_utc


def _self_signed(host: str) -> Certificate:
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC)
    name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, "skilltrial-records")])
    certificate = (
        x509.CertificateBuilder()
        .subject_name(name)
        .issuer_name(name)
        .public_key(key.public_key())
        .serial_number(x509.random_serial_number())
        .not_valid_before(now - CLOCK_SKEW)
        .not_valid_after(now + LIFETIME)
        .add_extension(x509.SubjectAlternativeName([x509.DNSName(host)]), critical=False)
        .add_extension(x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH]), critical=False)
        .sign(key, hashes.SHA256())
    )
    pem = serialization.Encoding.PEM
    private_key = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    return Certificate(certificate.public_bytes(pem), private_key)
