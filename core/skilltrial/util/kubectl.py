"""The user's cluster, reached through kubectl and so with every kind of login that it knows."""

import json
import shutil
import subprocess
from typing import Any

from skilltrial.errors import Blocked

Json = dict[str, Any]


def failure(stderr: str) -> Blocked:
    return Blocked(f"kubectl says: {' '.join(stderr.split())[-400:]}")


class Kubectl:
    def __init__(self, context: str | None, namespace: str | None = None) -> None:
        if shutil.which("kubectl") is None:
            raise Blocked("kubectl is not installed; it is needed only for a cluster")
        chosen = {"context": context, "namespace": namespace, "request-timeout": "30s"}
        self.command = ["kubectl", *(f"--{flag}={value}" for flag, value in chosen.items() if value)]
        try:  # Without a context, kubectl would try localhost.
            own = self.run("config", "view", "--minify", "--output=jsonpath={.contexts[0].context.namespace}")
        except Blocked as error:
            raise Blocked(f"{error}; to use a cluster, choose a --context") from error
        self.namespace = namespace or own or "default"

    def run(self, *arguments: str, stdin: str = "") -> str:
        done = self._call(arguments, stdin)
        if done.returncode:
            raise failure(done.stderr)
        return done.stdout

    def may(self, *action: str) -> bool:
        done = self._call(("auth", "can-i", *action))
        if not done.stdout.startswith(("yes", "no")):
            raise failure(done.stderr)
        return done.returncode == 0

    def get(self, *arguments: str) -> Json:
        """Empty if there is no such object."""
        return dict(json.loads(self.run("get", *arguments, "--ignore-not-found", "--output=json") or "{}"))

    def create(self, manifest: Json) -> Json:
        return dict(json.loads(self.run("create", "--filename=-", "--output=json", stdin=json.dumps(manifest))))

    def _call(self, arguments: tuple[str, ...], stdin: str = "") -> "subprocess.CompletedProcess[str]":
        line = [*self.command, *arguments]
        return subprocess.run(line, input=stdin, capture_output=True, encoding="utf-8", check=False)
