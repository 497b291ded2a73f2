"""The few calls that the records service makes to the Kubernetes API, as its own service account."""

import json
import os
import ssl
from pathlib import Path
from typing import Any

import aiohttp
from yarl import URL

from skilltrial.errors import Blocked, Unavailable

Json = dict[str, Any]
ACCOUNT = Path("/var/run/secrets/kubernetes.io/serviceaccount")
TIMEOUT = aiohttp.ClientTimeout(total=10)


class Kube:
    def __init__(self, session: aiohttp.ClientSession) -> None:
        host, port = os.environ["KUBERNETES_SERVICE_HOST"], int(os.environ["KUBERNETES_SERVICE_PORT"])
        self._session, self._url = session, str(URL.build(scheme="https", host=host, port=port))
        self._tls = ssl.create_default_context(cafile=ACCOUNT / "ca.crt")
        self._tls.verify_flags &= ~ssl.VERIFY_X509_STRICT  # Older clusters' authorities lack an extension.

    async def call(self, method: str, path: str, body: Json | None = None) -> Json:
        """Empty if there is no such object. A PATCH is a server-side apply."""
        headers = {
            "Authorization": f"Bearer {(ACCOUNT / 'token').read_text()}",  # The kubelet renews it.
            "Content-Type": "application/apply-patch+yaml" if method == "PATCH" else "application/json",
        }
        data = body and json.dumps(body)
        try:
            async with self._session.request(
                method, self._url + path, data=data, headers=headers, ssl=self._tls, timeout=TIMEOUT
            ) as response:
                document: Json = json.loads(await response.read())
        except (aiohttp.ClientError, TimeoutError, ValueError) as error:
            raise Unavailable(f"the Kubernetes API is unavailable: {str(error) or 'no answer'}") from error
        if response.ok or response.status == 404:
            return document if response.ok else {}
        will_pass = response.status in (401, 409, 429) or response.status >= 500
        raise (Unavailable if will_pass else Blocked)(str(document.get("message", response.reason)))
