"""The few calls that the records service and the viewer make to the Kubernetes API, each as its own account."""

import json
import os
import ssl
from pathlib import Path

import aiohttp
from yarl import URL

from skilltrial.cluster.kubernetes_api import Json, is_transient
from skilltrial.errors import Blocked, Unavailable
from skilltrial.store.cluster.protocol import REQUEST_SECONDS

ACCOUNT = Path("/var/run/secrets/kubernetes.io/serviceaccount")
CALL_SECONDS = 10


class Kube:
    def __init__(self, session: aiohttp.ClientSession) -> None:
        host, port = os.environ["KUBERNETES_SERVICE_HOST"], int(os.environ["KUBERNETES_SERVICE_PORT"])
        self._session, self._url = session, str(URL.build(scheme="https", host=host, port=port))
        self._tls = ssl.create_default_context(cafile=ACCOUNT / "ca.crt")
        self._tls.verify_flags &= ~ssl.VERIFY_X509_STRICT  # Older clusters' authorities lack an extension.

    async def call(self, method: str, path: str, body: Json | None = None) -> Json:
        """Empty if there is no such object. A PATCH is a server-side apply."""
        status, content = await self._request(method, path, body, CALL_SECONDS)
        try:
            document: Json = json.loads(content)
        except ValueError as error:
            raise Unavailable(f"the Kubernetes API is unavailable: it answered {status}") from error
        if status < 300:
            return document
        if status == 404:
            return {}
        raise (Unavailable if is_transient(status) else Blocked)(str(document.get("message", status)))

    async def get(self, path: str) -> tuple[int, bytes]:
        return await self._request("GET", path, None, REQUEST_SECONDS)

    async def _request(self, method: str, path: str, body: Json | None, seconds: float) -> tuple[int, bytes]:
        headers = {
            "Authorization": f"Bearer {(ACCOUNT / 'token').read_text()}",  # The kubelet renews it.
            "Content-Type": "application/apply-patch+yaml" if method == "PATCH" else "application/json",
        }
        url, timeout = URL(self._url + path, encoded=True), aiohttp.ClientTimeout(total=seconds)
        try:
            async with self._session.request(
                method, url, data=body and json.dumps(body), headers=headers, ssl=self._tls, timeout=timeout
            ) as response:
                return response.status, await response.read()
        except (aiohttp.ClientError, TimeoutError) as error:
            raise Unavailable(f"the Kubernetes API is unavailable: {str(error) or 'no answer'}") from error
