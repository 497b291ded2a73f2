"""Registries for the tests: Debian's docker-registry, and a fake that only answers which tags it holds."""

import base64
import contextlib
import hashlib
import json
import socket
import subprocess

from aiohttp import web

from harness.cluster import eventually
from harness.local import serving
from harness.tools import environment

USERNAME, PASSWORD = "team", "the-registrys-password"
BCRYPT_OF_PASSWORD = "$2b$04$UAL/duuWoptrwRRi1F/OAumj5BybSWZoIOCZ3r0DZ7wLc.QHevWgi"
BASIC = base64.b64encode(f"{USERNAME}:{PASSWORD}".encode()).decode()


def docker_config(host):
    return json.dumps({"auths": {host: {"auth": BASIC}}})


@contextlib.contextmanager
def real_registry(address, folder):
    """It needs the login, and keeps its blobs below `folder`."""
    (folder / "htpasswd").write_text(f"{USERNAME}:{BCRYPT_OF_PASSWORD}\n")
    settings = {
        "version": 0.1,
        "log": {"level": "error", "accesslog": {"disabled": True}},
        "storage": {"filesystem": {"rootdirectory": str(folder)}},
        "http": {"addr": address},
        "auth": {"htpasswd": {"realm": "tests", "path": str(folder / "htpasswd")}},
    }
    (folder / "config.yml").write_text(json.dumps(settings))
    host, _, port = address.partition(":")

    def listens():
        with socket.socket() as probe:
            return probe.connect_ex((host, int(port))) == 0

    with subprocess.Popen(["docker-registry", "serve", folder / "config.yml"], env=environment()) as process:
        try:
            eventually(listens)
            yield
        finally:
            process.kill()


class FakeRegistry:
    """It follows the distribution specification and its token scheme. `challenge` is None, "Basic" or "Bearer"."""

    def __init__(self):
        self.tags, self.challenge, self.url, self.host, self.status = {}, None, None, None, None

    def put(self, path, tag, version=1):
        """Returns the image's name."""
        self.tags[path, tag] = f"sha256:{hashlib.sha256(f'{tag} {version}'.encode()).hexdigest()}"
        return f"{self.host}/{path}@{self.tags[path, tag]}"

    @contextlib.contextmanager
    def serving(self):
        application = web.Application()
        application.router.add_head("/v2/{path:.+}/manifests/{tag}", self._manifest)
        application.router.add_route("*", "/token", self._token)
        with serving(application) as self.url:
            self.host = self.url.removeprefix("http://")
            yield self

    async def _manifest(self, request):
        path = request.match_info["path"]
        wanted = {"Basic": f"Basic {BASIC}", "Bearer": f"Bearer for {path}"}.get(self.challenge)
        if request.headers.get("Authorization") != wanted and wanted:
            challenge = f'{self.challenge} realm="{self.url}/token",service="fake",scope="repository:{path}:pull,push"'
            return web.Response(status=401, headers={"WWW-Authenticate": challenge})
        digest = self.tags.get((path, request.match_info["tag"]))
        if self.status or not digest or "application/vnd.oci.image.manifest.v1+json" not in request.headers["Accept"]:
            return web.Response(status=self.status or 404)
        return web.Response(headers={"Docker-Content-Digest": digest})

    async def _token(self, request):
        fields = await request.post() if request.method == "POST" else request.query
        is_refreshed = (fields.get("grant_type"), fields.get("refresh_token")) == ("refresh_token", PASSWORD)
        if fields["service"] != "fake" or not (
            is_refreshed or request.headers.get("Authorization") == f"Basic {BASIC}"
        ):
            return web.Response(status=401)
        return web.json_response({"access_token" if is_refreshed else "token": f"for {fields['scope'].split(':')[1]}"})
