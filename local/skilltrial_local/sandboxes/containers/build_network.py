"""Leads a build to the proxy and the indexes of the user's own tools."""

import contextlib
import re
from pathlib import Path, PurePosixPath

from skilltrial_local.packages.indexes import CERTIFICATE_VARIABLES, Indexes, npm_indexes, pip_indexes

CERTIFICATES = PurePosixPath("/etc/ssl/.skilltrial-certificates.pem")
PASSED_ON = re.compile(
    r"(?i:(?:https?|all|no)_proxy)|PIP_(?:.*INDEX_URL|NO_INDEX|FIND_LINKS|TRUSTED_HOST)|npm_config_registry"
)
UV_VARIABLES = {"PIP_INDEX_URL": "UV_DEFAULT_INDEX", "PIP_EXTRA_INDEX_URL": "UV_INDEX"}
# These name all the authorities to trust. The others name further ones, and would cut a build off from the usual.
BUNDLE_VARIABLES = ("PIP_CERT", "SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE")
NODE_CERTIFICATES = "NODE_EXTRA_CA_CERTS"
# A proxy's file may hold its key beside its certificate.
PRIVATE_KEY = re.compile(rb"-----BEGIN ([A-Z ]*PRIVATE KEY)-----.*?-----END \1-----\s*", re.DOTALL)


def users_network() -> tuple[dict[str, str], bytes]:
    """The build's arguments, and the certificates that they name.

    They hold no login: the Dockerfile may be a stranger's, and an image's history keeps its arguments.
    """
    both = Indexes(_indexes_of("npm").variables | _indexes_of("pip").variables)
    arguments = {name: value for name, value in both.remote.anonymous.variables.items() if PASSED_ON.fullmatch(name)}
    arguments |= {own: arguments[name] for name, own in UV_VARIABLES.items() if name in arguments}
    for_all = sorted({*BUNDLE_VARIABLES, *CERTIFICATE_VARIABLES} - {"SSL_CERT_DIR"})
    for source in (*BUNDLE_VARIABLES, "npm_config_cafile", NODE_CERTIFICATES):
        with contextlib.suppress(KeyError, OSError):
            names = for_all if source in BUNDLE_VARIABLES else [NODE_CERTIFICATES]
            certificates = PRIVATE_KEY.sub(b"", Path(both.variables[source]).read_bytes())
            return arguments | dict.fromkeys(names, str(CERTIFICATES)), certificates
    return arguments, b""


def private_settings(manager: str) -> dict[str, str]:
    """All the manager's settings, if a build cannot be given some: a login, or the registry of one of npm's scopes."""
    indexes = _indexes_of(manager).remote
    has_scopes = any(name.endswith(":registry") for name in indexes.variables)
    return indexes.variables if has_scopes or indexes != indexes.anonymous else {}


def _indexes_of(manager: str) -> Indexes:
    return pip_indexes() if manager == "pip" else npm_indexes(Path("/usr"))
