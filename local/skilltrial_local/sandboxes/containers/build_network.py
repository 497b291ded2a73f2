"""Leads the build of a user's Dockerfile to the proxy and the indexes of the user's own tools."""

import contextlib
import re
from pathlib import Path, PurePosixPath

from skilltrial_local.packages.indexes import CERTIFICATE_VARIABLES, npm_indexes, pip_indexes

CERTIFICATES = PurePosixPath("/etc/ssl/.skilltrial-certificates.pem")
PASSED_ON = re.compile(r"(?i:(?:https?|all|no)_proxy)|PIP_TRUSTED_HOST|npm_config_registry")
INDEX_VARIABLES = {"PIP_INDEX_URL": "UV_DEFAULT_INDEX", "PIP_EXTRA_INDEX_URL": "UV_INDEX"}
# These name all the authorities to trust. The others name further ones, and would cut a build off from the usual.
BUNDLE_VARIABLES = ("PIP_CERT", "SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE")


def users_network() -> tuple[dict[str, str], bytes]:
    """The build's arguments, and the certificates that they name.

    They hold no login: the Dockerfile may be a stranger's, and an image's history keeps its arguments.
    """
    variables = npm_indexes(Path("/usr")).anonymous.variables | pip_indexes().anonymous.variables
    arguments = {name: value for name, value in variables.items() if PASSED_ON.fullmatch(name)}
    for names in INDEX_VARIABLES.items():
        if remote := [url for url in variables.get(names[0], "").split() if url.startswith("http")]:
            arguments |= dict.fromkeys(names, " ".join(remote))
    for path in filter(None, map(variables.get, BUNDLE_VARIABLES)):
        with contextlib.suppress(OSError):
            names_of_files = {*BUNDLE_VARIABLES, *CERTIFICATE_VARIABLES} - {"SSL_CERT_DIR"}
            return arguments | dict.fromkeys(sorted(names_of_files), str(CERTIFICATES)), Path(path).read_bytes()
    return arguments, b""
