"""Reads the gateway's ConfigMap and the providers' Secrets from the Kubernetes API.

Mounted copies would not do. A kubelet takes a minute to update them, never does so for a pod that is draining, and
mounts a further Secret only in a new pod.
"""

import base64
from pathlib import Path
from typing import Self
from urllib.parse import quote

import aiohttp
from pydantic_core import from_json

from skilltrial.cluster.kubernetes_api import (
    SERVICE_ACCOUNT,
    TOKEN_FILE,
    Json,
    authorization,
    expecting_answer,
    server_url,
    trusting_server,
)
from skilltrial.errors import InputError, Unavailable

CALL_SECONDS = 5


class KubeSettings:
    def __init__(self, http: aiohttp.ClientSession, token_file: Path, config_map: str) -> None:
        """The base URL of `http` is that of the release's namespace."""
        self._http, self._token_file, self._config_map = http, token_file, config_map

    @classmethod
    def in_cluster(cls, config_map: str) -> Self:
        namespace = (SERVICE_ACCOUNT / "namespace").read_text()
        http = aiohttp.ClientSession(
            server_url().with_path(f"/api/v1/namespaces/{namespace}/"),
            connector=aiohttp.TCPConnector(ssl=trusting_server()),
            timeout=aiohttp.ClientTimeout(total=CALL_SECONDS),
        )
        return cls(http, TOKEN_FILE, config_map)

    async def document(self) -> str:
        return (await self._data("ConfigMap", self._config_map)).get("settings.json", "")

    async def secret(self, name: str) -> dict[str, bytes]:
        return {key: base64.b64decode(value) for key, value in (await self._data("Secret", name)).items()}

    async def aclose(self) -> None:
        await self._http.close()

    async def _data(self, kind: str, name: str) -> dict[str, str]:
        headers = authorization(self._token_file)
        with expecting_answer():
            async with self._http.get(f"{kind.lower()}s/{quote(name, safe='')}", headers=headers) as response:
                resource: Json = from_json(await response.read())
        if response.status == 404:
            raise InputError(f"the release's namespace has no {kind} named {name!r}")
        if response.status != 200:  # An upgrade grants the right to a new Secret a moment after it names it.
            raise Unavailable(f"cannot read the {kind} {name!r}: {resource.get('message', response.status)}")
        return resource.get("data") or {}
