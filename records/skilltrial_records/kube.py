"""The few calls that the records service and the viewer make to the Kubernetes API, each as its own account."""

import json

import aiohttp
from yarl import URL

from skilltrial.cluster.kubernetes_api import (
    TOKEN_FILE,
    Json,
    authorization,
    expecting_answer,
    is_transient,
    server_url,
    trusting_server,
)
from skilltrial.errors import Blocked, Unavailable
from skilltrial.store.cluster.protocol import REQUEST_SECONDS

CALL_SECONDS = 10


class Kube:
    def __init__(self, session: aiohttp.ClientSession) -> None:
        self._session, self._url, self._tls = session, str(server_url()), trusting_server()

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
        content_type = "application/apply-patch+yaml" if method == "PATCH" else "application/json"
        headers = authorization(TOKEN_FILE) | {"Content-Type": content_type}
        url, timeout = URL(self._url + path, encoded=True), aiohttp.ClientTimeout(total=seconds)
        with expecting_answer():
            async with self._session.request(
                method, url, data=body and json.dumps(body), headers=headers, ssl=self._tls, timeout=timeout
            ) as response:
                return response.status, await response.read()
