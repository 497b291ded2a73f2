"""Asks a registry which image it holds for a build's content. Engines and builders do the pushing."""

import base64
import re
from typing import NamedTuple, Self
from urllib.parse import urlsplit
from urllib.request import getproxies, parse_http_list, parse_keqv_list, proxy_bypass

import aiohttp

from skilltrial.cluster.installation import REPOSITORY_PATTERN
from skilltrial.cluster.logins import DOCKER_HUB, Login
from skilltrial.errors import Blocked, InputError, Unavailable

SECONDS = 30
DIGEST = re.compile(r"sha256:[0-9a-f]{64}|sha512:[0-9a-f]{128}")
MANIFEST_TYPES = (
    "application/vnd.oci.image.index.v1+json",
    "application/vnd.oci.image.manifest.v1+json",
    "application/vnd.docker.distribution.manifest.list.v2+json",
    "application/vnd.docker.distribution.manifest.v2+json",
)


class Repository(NamedTuple):
    scheme: str
    host: str
    path: str

    @classmethod
    def parse(cls, text: str) -> Self:
        if not re.fullmatch(REPOSITORY_PATTERN, text):
            raise InputError("expected HOST/PATH in lower case and without a tag, such as registry.example/trials/team")
        scheme, _, name = text.rpartition("://")
        host, _, path = name.partition("/")
        return cls(scheme or "https", host, path)

    @property
    def name(self) -> str:
        return f"{self.host}/{self.path}"

    def __str__(self) -> str:
        return self.name if self.scheme == "https" else f"{self.scheme}://{self.name}"

    async def find(self, content: str, login: Login | None, actions: str = "pull") -> str | None:
        """The image with this tag, named by its digest. Raises Blocked or Unavailable."""
        host = "registry-1.docker.io" if self.host == DOCKER_HUB else self.host
        url = f"{self.scheme}://{host}/v2/{self.path}/manifests/{content}"
        headers, has_logged_in = {"Accept": ", ".join(MANIFEST_TYPES)}, False
        try:
            async with aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(total=SECONDS)) as http:
                answer = await http.head(url, headers=headers, allow_redirects=True, proxy=_proxy_for(url))
                kind, _, challenge = answer.headers.get("WWW-Authenticate", "").partition(" ")
                if answer.status == 401 and kind.lower() == "bearer":
                    headers["Authorization"] = f"Bearer {await self._token(http, challenge, login, actions)}"
                    has_logged_in = login is not None
                elif answer.status == 401 and login:
                    headers["Authorization"] = _basic(login)
                if "Authorization" in headers:
                    answer = await http.head(url, headers=headers, allow_redirects=True, proxy=_proxy_for(url))
        except aiohttp.ClientSSLError as error:
            raise Blocked(f"{self.host}: {error}. If it has no TLS, write http://{self.name}") from error
        except (aiohttp.ClientError, TimeoutError) as error:
            raise Unavailable(f"the registry {self.host} is unavailable: {str(error) or 'no answer'}") from error
        # Several registries refuse a valid login, rather than say that a repository does not exist yet.
        if answer.status == 404 or (has_logged_in and answer.status in (401, 403)):
            return None
        self._require_success(answer, login)
        if not DIGEST.fullmatch(digest := answer.headers.get("Docker-Content-Digest", "")):
            raise Blocked(f"{self.host} names no digest for {self.name}:{content}; is it a registry?")
        return f"{self.name}@{digest}"

    async def _token(self, http: aiohttp.ClientSession, challenge: str, login: Login | None, actions: str) -> str:
        fields = parse_keqv_list([field for field in parse_http_list(challenge) if field.partition("=")[2]])
        realm = fields.get("realm", "")
        if not realm.startswith(("https://", f"{self.scheme}://")):
            raise Blocked(f"{self.host} asks for the login at {realm[:200]!r}, which has no TLS")
        query = {"service": fields.get("service", ""), "scope": f"repository:{self.path}:{actions}"}
        if login and login.is_identity_token:
            form = query | {"grant_type": "refresh_token", "refresh_token": login.secret, "client_id": "skilltrial"}
            answer = await http.post(realm, data=form, allow_redirects=False, proxy=_proxy_for(realm))
        else:
            headers = {"Authorization": _basic(login)} if login else {}
            answer = await http.get(realm, params=query, headers=headers, proxy=_proxy_for(realm))
        self._require_success(answer, login)
        try:
            granted = await answer.json(content_type=None)
            return str(granted.get("token") or granted["access_token"])
        except (ValueError, KeyError, AttributeError) as error:
            raise Blocked(f"{realm[:200]} gave no token for {self.name}") from error

    def _require_success(self, answer: aiohttp.ClientResponse, login: Login | None) -> None:
        if answer.status in (401, 403):
            raise LoginRefused(f"{self.host} {'refuses the' if login else 'needs a'} login for {self.path}")
        if answer.status != 200:
            failure = Unavailable if answer.status == 429 or answer.status >= 500 else Blocked
            raise failure(f"the registry {self.host} answered {answer.status} for {self.path}")


class LoginRefused(Blocked):
    """Whoever catches it knows where the login comes from, and adds the remedy."""


def _basic(login: Login) -> str:
    return f"Basic {base64.b64encode(f'{login.username}:{login.secret}'.encode()).decode()}"


def _proxy_for(url: str) -> str | None:
    """aiohttp's own reading of the environment would also send the logins in ~/.netrc."""
    parts = urlsplit(url)
    return None if proxy_bypass(parts.netloc) else getproxies().get(parts.scheme)
