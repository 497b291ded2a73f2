"""The `trust` command."""

from pathlib import Path

from skilltrial.errors import InputError, printable
from skilltrial.suite.files import PROJECT_FILE
from skilltrial_cli.output.json_output import print_json
from skilltrial_cli.output.terminal import one_line
from skilltrial_local.project import trust
from skilltrial_local.project.file import find_project_file
from skilltrial_local.project.reading import read_project


def trust_command(named: Path | None, revoke: bool, as_json: bool) -> int:
    path = find_project_file(named)
    if path is None:
        raise InputError(f"there is no {PROJECT_FILE} in this folder or above it")
    if revoke:
        trust.revoke(path)
        digest, allowed, lines = None, [], [f"{printable(path)} is no longer trusted."]
    else:
        trust.trust(project := read_project(path))
        fields = [key for name in project.models for key in trust.risky_fields(project, name)]
        digest, allowed = project.digest, trust.with_lines(project, [*trust.risky_options(project), *fields])
        lines = [
            f"{printable(path)} is trusted until it changes.",
            *(f"  {key}" for key in allowed),
            f"To trust just this content in CI, set {trust.DIGEST_VARIABLE}={digest}",
        ]
    if as_json:
        print_json({"file": printable(path), "digest": digest, "allowed": allowed})
    else:
        print("\n".join(map(one_line, lines)))
    return 0
