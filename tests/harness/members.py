"""A member of a team: someone who has one role in one namespace, and nothing but a kubeconfig."""

import json
from concurrent.futures import ThreadPoolExecutor

from harness.local import COMMAND, Finished


class Member:
    def __init__(self, team, folder, name="alice"):
        """The token is a service account's. A sign-in proxy knows the same person as the user `name`."""
        self.team, self.name, self.folder, self._cluster = team, name, folder, team.cluster
        team.kubectl("create", "serviceaccount", name)
        own = json.loads(team.kubectl("config", "view", "--minify", "--flatten", "--output=json"))
        own["users"][0]["user"] = {"token": team.kubectl("create", "token", name).strip()}
        own["contexts"][0]["context"]["namespace"] = team.namespace
        self.kubeconfig = folder / f"{name}.kubeconfig"
        self.kubeconfig.write_text(json.dumps(own))
        self.prefix = ["env", f"--chdir={folder}", f"KUBECONFIG={self.kubeconfig}"]

    def bind(self, role):
        subjects = [f"--serviceaccount={self.team.namespace}:{self.name}", f"--user={self.name}"]
        self.team.kubectl("create", "rolebinding", self.name, role, *subjects)
        return self

    def run(self, *command):
        done = self._cluster.run(*self.prefix, *command, check=False)
        assert "Traceback" not in done.stderr
        return Finished(command, done.returncode, done.stdout, done.stderr)

    def command(self, *arguments):
        return self.run(COMMAND, *arguments)

    def commands(self, *lines):
        """They run at the same time."""
        with ThreadPoolExecutor(len(lines)) as threads:
            return list(threads.map(lambda arguments: self.command(*arguments), lines))
