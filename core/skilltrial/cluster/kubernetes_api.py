"""What the services that call the Kubernetes API share: how a pod reaches it, and what its answers mean."""

import contextlib
import os
import ssl
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import aiohttp
from yarl import URL

from skilltrial.errors import Unavailable

Json = dict[str, Any]
SERVICE_ACCOUNT = Path("/var/run/secrets/kubernetes.io/serviceaccount")
TOKEN_FILE = SERVICE_ACCOUNT / "token"


def server_url() -> URL:
    host, port = os.environ["KUBERNETES_SERVICE_HOST"], int(os.environ["KUBERNETES_SERVICE_PORT"])
    return URL.build(scheme="https", host=host, port=port)


def trusting_server() -> ssl.SSLContext:
    context = ssl.create_default_context(cafile=SERVICE_ACCOUNT / "ca.crt")
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT  # The authorities of older clusters lack an extension.
    return context


def authorization(token_file: Path) -> dict[str, str]:
    """Call it for each request, because the kubelet renews the token."""
    return {"Authorization": f"Bearer {token_file.read_text().strip()}"}


@contextlib.contextmanager
def expecting_answer() -> Iterator[None]:
    """Raises Unavailable if the request within gets no answer, or one that cannot be parsed."""
    try:
        yield
    except (aiohttp.ClientError, TimeoutError, ValueError) as error:
        raise Unavailable(f"the Kubernetes API is unavailable: {str(error) or 'no answer'}") from error


def condition_of(resource: Json, kind: str, status: str = "True") -> Json | None:
    """The resource's condition of this type, if it has this status."""
    conditions = resource.get("status", {}).get("conditions", ())
    return next((each for each in conditions if (each["type"], each["status"]) == (kind, status)), None)


def is_transient(http_status: int) -> bool:
    """A 401 passes once the kubelet has renewed the token, and a 409 once the resource has been read again."""
    return http_status in (401, 409, 429) or http_status >= 500
