"""The agent CLIs. Each lies in its own folder: bin/PROGRAM, bin/rg and a file with its version."""

import json
import os
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from skilltrial_runner import shell
from skilltrial_runner.trial import CannotStart, Json, TrialContext, exit_failure

FOLDER = Path("/opt/skilltrial/agents")
MAX_EVENT_BYTES = 64 * 2**20
# Two days outlast any trial, so that a CLI never gives up on a call that waits at the gateway.
CALL_TIMEOUT_MILLISECONDS = 2 * 86_400_000


class Executables(NamedTuple):
    """What an agent's bin/ must hold."""

    main: str
    helpers: tuple[str, ...] = ()


def require(agent: str, executables: Executables) -> str:
    """Confirm that the agent is installed, put its helpers on PATH, and return its version."""
    folder = FOLDER / agent
    programs = [folder / "bin" / name for name in (executables.main, *executables.helpers)]
    for path in (*programs, folder / "version"):
        if not path.exists():
            remedy = "build the trials' image with `docker build --target trial-agents`"
            raise CannotStart("AgentMissing", f"{agent} needs {path}, which is missing: {remedy}")
    os.environ["PATH"] = f"{os.environ.get('PATH', os.defpath)}:{folder / 'bin'}"
    return (folder / "version").read_text().strip()


def run_cli(
    trial: TrialContext,
    command: list[str],
    message: str,
    environment: dict[str, str],
    token: str,
    on_event: Callable[[Json], None],
) -> None:
    """Run a program of the trial's agent with a message on its standard input. Each line of JSON is an event."""
    name, *arguments = command
    shown = {variable: value.replace(token, "[token]") for variable, value in environment.items()}
    if "arguments" not in trial.settings:  # Later turns only add the session to resume.
        trial.settings |= {"arguments": arguments, "environment": shown}
    program = str(FOLDER / trial.kind / "bin" / name)
    finished = shell.run([program, *arguments], message, environment, trial.deadline, MAX_EVENT_BYTES)
    for line in finished.stdout.split("\n"):
        try:
            on_event(json.loads(line))
        except (ValueError, KeyError, TypeError, AttributeError):
            continue  # The line is no event, or was cut off.
    if finished.code is None:
        raise trial.out_of_time()
    if trial.failure:
        raise trial.failure
    if finished.code:
        raise exit_failure(finished)
