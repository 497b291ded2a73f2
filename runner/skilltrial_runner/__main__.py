"""Runs one trial: fetch the job, confirm isolation, set up, start the agent, report."""

import contextlib
import os
import signal
import sys
import time
from pathlib import Path

from skilltrial_runner import agents, not_output, preparation, programs, proxying, workspace
from skilltrial_runner.gateway import GatewayConnection, GatewayLost, forward_from_loopback
from skilltrial_runner.isolation import NOT_ISOLATED, is_isolated
from skilltrial_runner.pauses import PauseDetector
from skilltrial_runner.trial import AgentFailure, CannotStart, TrialContext
from skilltrial_runner.watchdog import Watchdog


def run_trial(gateway: GatewayConnection, probe_port: str | None) -> None:
    job = gateway.fetch_job()
    if probe_port and not is_isolated(gateway.host, gateway.port, int(probe_port)):
        raise CannotStart("NotIsolated", NOT_ISOLATED)
    trial, watchdog = TrialContext(job, gateway.ask_credit), Watchdog(os.environ.pop("SKILLTRIAL_MEMORY", None))
    agent = agents.module_of(trial.kind)
    if executables := getattr(agent, "EXECUTABLES", None):
        trial.version = programs.require(trial.kind, executables)
    not_output.leave_out(getattr(agent, "OWN_FILES", ()), Path.home())
    if grants := job.get("hosts"):
        proxying.use_proxy(gateway, grants)
    preparation.prepare(trial, gateway)
    workdir, skill_homes = Path.cwd(), workspace.skill_homes(job["skillsFolder"], trial.installed)
    before = workspace.snapshot(workdir, skill_homes)
    gateway.send("POST", "/trial/start")
    trial.started, pauses = time.monotonic(), PauseDetector()
    try:
        agent.run(trial, gateway)
    except AgentFailure as failure:
        trial.failure = failure
    if watchdog.violation:
        trial.failure = AgentFailure(watchdog.violation)
    elif seconds := pauses.longest:
        gateway.send("POST", f"/trial/paused/{seconds}")
    trial.ended = time.monotonic()
    _end_other_processes()
    if job["keepsWorkspace"] and not trial.failure:
        _send_what_is_left(trial, gateway, workdir, skill_homes)
    gateway.send("PUT", "/trial/report", trial.report(workspace.collect(workdir, before)))


def _end_other_processes() -> None:
    """A process that the agent left behind must not change files or spend."""
    with contextlib.suppress(ProcessLookupError, ChildProcessError):
        os.kill(-1, signal.SIGKILL)
        while True:
            os.wait()


def _send_what_is_left(trial: TrialContext, gateway: GatewayConnection, workdir: Path, homes: frozenset[str]) -> None:
    """What is too large is not sent, and the gateway then leaves the trial unscored."""
    if trial.image_listing is not None:
        from skilltrial_runner import filesystem

        filesystem.send_changes(trial.image_listing, gateway)
    elif archive := workspace.pack(workdir, homes):
        gateway.send("PUT", "/trial/workspace", archive)


def main() -> int:
    if os.getpid() != 1:
        # As the first process it gets no signal that it does not handle, so an agent's `pkill python` is harmless.
        sys.exit("the runner must be the first process of a sandbox")
    if sys.argv[1:2] == ["seed"]:
        workspace.copy_readable(Path(sys.argv[2]), Path(sys.argv[3]))
        return 0
    url = os.environ.pop("SKILLTRIAL_GATEWAY")
    if url.startswith("unix:"):
        url = forward_from_loopback(url.removeprefix("unix:"))
    # Bubblewrap may start a sandbox before its trial is known, so there the token comes on stdin.
    gateway = GatewayConnection(url, os.environ.pop("SKILLTRIAL_TOKEN", "") or input())
    try:
        try:
            run_trial(gateway, os.environ.pop("SKILLTRIAL_PROBE_PORT", None))
        except CannotStart as error:
            gateway.send("POST", f"/trial/cannot-start/{error.reason}", str(error).encode(errors="replace"))
    except GatewayLost as error:
        print(error, file=sys.stderr)
        return os.EX_TEMPFAIL
    return 0


if __name__ == "__main__":
    sys.exit(main())
