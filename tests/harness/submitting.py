"""`skilltrial submit`, into a team's namespace."""

import json

from harness.local import COMMAND, ExitCode


def submit(team, path, *arguments):
    """Its exit code, its JSON and its notes."""
    done = team.cluster.run(COMMAND, "submit", path, "-n", team.namespace, "--json", *arguments, check=False)
    assert "Traceback" not in done.stderr
    return ExitCode(done.returncode, done.stdout, done.stderr), json.loads(done.stdout or "{}"), done.stderr
