"""Logins for registries, from Docker's config.json. Podman and Kubernetes' pull secrets have the same format."""

import base64
import subprocess
from dataclasses import dataclass, field
from pathlib import Path

from pydantic import BaseModel, Field

from skilltrial.errors import Blocked

DOCKER_HUB = "docker.io"
DOCKER_HUB_KEY = "https://index.docker.io/v1/"  # Docker files its login for that registry under this.
TOKEN_USER = "<token>"
HELPER_SECONDS = 120  # A keychain may ask its owner first.


@dataclass(frozen=True)
class Login:
    username: str
    secret: str = field(repr=False)

    @property
    def is_identity_token(self) -> bool:
        return self.username == TOKEN_USER


class _Entry(BaseModel):
    auth: str = ""
    username: str = ""
    password: str = ""
    identitytoken: str = ""

    def login(self) -> Login | None:
        if self.identitytoken:
            return Login(TOKEN_USER, self.identitytoken)
        username, _, password = base64.b64decode(self.auth).decode().partition(":")
        login = Login(username or self.username, password or self.password)
        return login if login.secret else None


class _Config(BaseModel):
    auths: dict[str, _Entry] = {}
    helpers: dict[str, str] = Field({}, alias="credHelpers")
    usual_helper: str = Field("", alias="credsStore")


class _HelperAnswer(BaseModel):
    username: str = Field(alias="Username")
    secret: str = Field(alias="Secret")


def read_login(file: Path, repository: str, runs_helpers: bool = False) -> Login | None:
    """The login for a repository, which is named with its host. The entry with the longest path wins."""
    host = repository.partition("/")[0]
    server = DOCKER_HUB_KEY if host == DOCKER_HUB else host
    try:
        config = _Config.model_validate_json(file.read_bytes())
        if runs_helpers and (helper := config.helpers.get(server) or config.usual_helper):
            return _ask(f"docker-credential-{helper}", server)
        entries = {_place_of(key): entry for key, entry in config.auths.items()}
        places = [place for place in entries if f"{repository}/".startswith(f"{place}/")]
        return entries[max(places, key=len)].login() if places else None
    except FileNotFoundError:
        return None
    except (OSError, ValueError):  # The cause may quote a password.
        raise Blocked(f"{file}: cannot be read as Docker's config.json") from None


def _place_of(key: str) -> str:
    """A key that is a URL stands for its whole host."""
    place = key.split("/")[2] if "://" in key else key.rstrip("/")
    return DOCKER_HUB if place == f"index.{DOCKER_HUB}" else place


def _ask(helper: str, server: str) -> Login | None:
    try:
        done = subprocess.run(
            [helper, "get"], input=server, capture_output=True, text=True, timeout=HELPER_SECONDS, check=False
        )
        if done.returncode == 0:
            answer = _HelperAnswer.model_validate_json(done.stdout)
            return Login(answer.username, answer.secret) if answer.secret else None
    except (OSError, subprocess.TimeoutExpired) as error:
        raise Blocked(f"{helper}, which Docker's config.json names, cannot be run: {error}") from error
    except ValueError:
        raise Blocked(f"{helper} answered with something other than a login") from None
    if "credentials not found" in done.stdout:
        return None
    raise Blocked(f"{helper} failed: {(done.stdout + done.stderr).strip()[:300]}")
