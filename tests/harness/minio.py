"""A real S3 server on loopback, with one bucket."""

import subprocess
from contextlib import suppress
from urllib.request import urlopen

from harness.cluster import eventually
from harness.local import free_port
from harness.tools import environment

USER, PASSWORD = "tester", "tester-secret"


class Minio:
    def __init__(self, folder, megabytes=None):
        """With `megabytes`, it has a disk of that size, which ends with it."""
        self._folder, self._address = folder, f"127.0.0.1:{free_port()}"
        (folder / "minio/bucket").mkdir(parents=True, exist_ok=True)
        disk = ["--size", str((megabytes or 0) * 2**20), "--tmpfs", folder / "minio", "--dir", folder / "minio/bucket"]
        self._wrapper = ["bwrap", "--die-with-parent", "--dev-bind", "/", "/", *disk] if megabytes else []
        self.client = {"AWS_ACCESS_KEY_ID": USER, "AWS_SECRET_ACCESS_KEY": PASSWORD}
        self.client["AWS_ENDPOINT_URL"] = f"http://{self._address}"

    def start(self):
        settings = {"ROOT_USER": USER, "ROOT_PASSWORD": PASSWORD, "UPDATE": "off", "BROWSER": "off"}
        variables = {f"MINIO_{name}": value for name, value in settings.items()}
        variables |= {"PATH": environment()["PATH"], "HOME": str(self._folder)}
        command = ["minio", "server", "--quiet", "--address", self._address, self._folder / "minio"]
        self._process = subprocess.Popen([*self._wrapper, *command], env=variables)
        eventually(self._is_ready, seconds=60)

    def kill(self):
        self._process.kill()
        self._process.wait()

    def _is_ready(self):
        with suppress(OSError), urlopen(f"http://{self._address}/minio/health/cluster"):
            return True
        return False
