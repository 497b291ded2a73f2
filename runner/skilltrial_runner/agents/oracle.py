"""The `oracle` agent: it runs a task's reference solution if its job has one, and otherwise does nothing."""

import shutil

from skilltrial_runner import shell
from skilltrial_runner.gateway import GatewayConnection
from skilltrial_runner.trial import TrialContext


def run(trial: TrialContext, _: GatewayConnection) -> None:
    if script := trial.job["request"].get("solution"):
        # The tests decide, whatever the exit code. Without a #! line, the shell runs the script itself.
        command = f"chmod +x {script} && {script}" if shutil.which("chmod") else f"sh {script}"
        finished = shell.run(f"exec 2>&1; {command}", "", {"DEBIAN_FRONTEND": "noninteractive"}, trial.deadline, 20_000)
        trial.say(finished.stdout + (f"\nexit code {finished.code}" if finished.code else ""))
        if finished.code is None:
            raise trial.out_of_time()
