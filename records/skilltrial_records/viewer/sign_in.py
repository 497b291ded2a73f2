"""The team's own sign-in proxy: its key vouches for the user whom its headers name."""

import base64
import hmac

from aiohttp import hdrs, web

from skilltrial.errors import InputError
from skilltrial_records.rights import User
from skilltrial_records.settings import ViewerSettings

KEY_HEADER = "X-Proxy-Key"
MIN_KEY_BYTES = 16
RESERVED = "system:"  # The cluster's own users and groups begin so, and no identity provider may claim them.


class SignInProxy:
    def __init__(self, settings: ViewerSettings) -> None:
        self._settings = settings
        self._key()

    def user_of(self, request: web.Request) -> User:
        settings = self._settings
        if not any(hmac.compare_digest(offered, self._key()) for offered in _offered_keys(request)):
            raise web.HTTPForbidden(text="Open the viewer through its sign-in proxy, which must send its key.")
        names = request.headers.getall(settings.user_header, [])
        if len(names) != 1 or not names[0]:
            raise web.HTTPForbidden(text=f"The sign-in proxy must name one user, in {settings.user_header}.")
        if (name := settings.username_prefix + names[0]).startswith(RESERVED):
            raise web.HTTPForbidden(text=f"No one can sign in under a name that begins with {RESERVED}")
        listed = (each for line in request.headers.getall(settings.groups_header, []) for each in line.split(","))
        groups = {settings.groups_prefix + group.strip() for group in listed if group.strip()}
        return User(name, tuple(sorted(group for group in groups if not group.startswith(RESERVED))))

    def _key(self) -> bytes:
        """It is read each time, so a new one needs no restart."""
        if len(key := self._settings.key_file.read_bytes().strip()) < MIN_KEY_BYTES:
            raise InputError(f"viewer.proxySecret: its key must have at least {MIN_KEY_BYTES} characters")
        return key


def _offered_keys(request: web.Request) -> list[bytes]:
    scheme, _, credentials = request.headers.get(hdrs.AUTHORIZATION, "").partition(" ")
    try:
        basic = base64.b64decode(credentials) if scheme.lower() == "basic" else b""
    except ValueError:
        basic = b""
    # Against the standard, the user's name may hold a colon. Then the key must not.
    passwords = basic.partition(b":")[2], basic.rpartition(b":")[2]
    return [request.headers.get(KEY_HEADER, "").encode(errors="replace"), *passwords]
