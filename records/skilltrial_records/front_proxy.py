"""The API server as the front proxy: its client certificate vouches for the user whom its headers name."""

import json
import ssl
from dataclasses import dataclass
from urllib.parse import unquote

from aiohttp import web

from skilltrial.errors import Blocked
from skilltrial_records.kube import Kube
from skilltrial_records.rights import User

CONFIG_MAP = "/api/v1/namespaces/kube-system/configmaps/extension-apiserver-authentication"


@dataclass(frozen=True)
class FrontProxy:
    authority: str  # in PEM
    allowed_names: list[str]  # With none, every certificate of that authority is the front proxy's.
    username_headers: list[str]
    uid_headers: list[str]
    group_headers: list[str]
    extra_prefixes: list[str]

    @classmethod
    async def read(cls, kube: Kube) -> "FrontProxy":
        data = (await kube.call("GET", CONFIG_MAP)).get("data", {})
        if not (authority := data.get("requestheader-client-ca-file")):
            raise Blocked("the cluster's aggregation layer is off: its API server needs --requestheader-client-ca-file")
        lists = ("allowed-names", "username-headers", "uid-headers", "group-headers", "extra-headers-prefix")
        return cls(authority, *(json.loads(data.get(f"requestheader-{name}") or "[]") or [] for name in lists))

    def require_its_certificate(self, tls: ssl.SSLContext) -> None:
        tls.load_verify_locations(cadata=self.authority)
        tls.verify_mode = ssl.CERT_REQUIRED
        tls.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN  # The authority may be an intermediate one.

    def user_of(self, request: web.Request) -> User | None:
        """None unless the request has come from the front proxy, on behalf of someone."""
        certificate = request.get_extra_info("peercert")
        if not certificate:
            return None
        names = [value for part in certificate["subject"] for field, value in part if field == "commonName"]
        if self.allowed_names and not (names and names[-1] in self.allowed_names):
            return None

        def values(headers: list[str]) -> list[str]:
            return [value for header in headers for value in request.headers.getall(header, ()) if value]

        extra = [
            (unquote(header[len(prefix) :].lower()), value)
            for prefix in self.extra_prefixes
            for header, value in request.headers.items()
            if header.lower().startswith(prefix.lower())
        ]
        usernames, uids = values(self.username_headers), values(self.uid_headers)
        if not usernames:
            return None
        return User(usernames[0], tuple(values(self.group_headers)), next(iter(uids), ""), tuple(sorted(extra)))
