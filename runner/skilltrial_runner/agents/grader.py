"""A skill's own grader or a Harbor task's tests, in a sandbox of their own."""

import json
import re
import shutil
from pathlib import Path

from skilltrial_runner import shell
from skilltrial_runner.gateway import GatewayConnection
from skilltrial_runner.trial import AgentFailure, TrialContext

REWARD_JSON, REWARD_TEXT = Path("/logs/verifier/reward.json"), Path("/logs/verifier/reward.txt")
PYTEST_RAN = re.compile(r"= test session starts =|\b\d+ (?:passed|failed|errors?)\b.* in \d")
NO_TEST_RUNNER = re.compile(
    r"\b(?:uvx?|pytest): (?:command )?not found|No module named '?pytest'?$|^error: (?:Failed to fetch|Request failed)",
    re.MULTILINE,
)


def run(trial: TrialContext, _: GatewayConnection) -> None:
    script = f"/tests/{trial.script}"
    environment = {
        "HARBOR_ATIF_PATH": "/logs/agent/trajectory.json",
        "HARBOR_ENTRY_JSON": "/tests/entry.json",
        "HARBOR_REWARD_JSON": str(REWARD_JSON),
        "HARBOR_REWARD_TXT": str(REWARD_TEXT),
        "HARBOR_LOGS_DIR": "/logs",
        "HARBOR_TESTS_DIR": "/tests",
        "HARBOR_GRADER": script,
    }
    REWARD_JSON.parent.mkdir(parents=True, exist_ok=True)
    interpreter = "python3" if script.endswith(".py") else shutil.which("bash") or "sh"
    # In one stream the output keeps its order, and so ends with the tests' own summary.
    finished = shell.run(f"{interpreter} {script} 2>&1", "", environment, trial.deadline, 20_000)
    trial.say(finished.stdout)
    if finished.code is None:
        raise trial.out_of_time()
    has_run = PYTEST_RAN.search(trial.answer)
    try:
        # Under `set -e`, a failed test ends the script before it has written its 0.
        is_cut_short = finished.code and has_run and not (REWARD_JSON.exists() or REWARD_TEXT.exists())
        rewards = {"overall": 0.0} if is_cut_short and trial.job.get("asRoot") else _rewards()
    except (OSError, ValueError) as error:
        raise AgentFailure(f"{trial.script} left no usable reward ({error}): {trial.answer.strip()[-500:]}") from error
    if rewards.get("overall") == 0 and not has_run and (cause := NO_TEST_RUNNER.search(trial.answer)):
        remedy = "If it installs them, allow its hosts with --allow-grader-host (or a profile's graderHosts)"
        raise AgentFailure(f"{trial.script} could not start its tests ({cause[0]}). {remedy}")
    trial.extra_fields = {"rewards": rewards}


def _rewards() -> dict[str, float]:
    written = json.loads(REWARD_JSON.read_bytes()) if REWARD_JSON.exists() else {}
    if isinstance(written, int | float):
        written = {"overall": written}
    if not isinstance(written, dict) or not isinstance(metrics := written.get("custom_metrics", {}), dict):
        raise ValueError("reward.json must hold a number, or an object of named numbers")
    numbers = {name: value for name, value in (written | metrics).items() if isinstance(value, int | float)}
    if "reward" in numbers and "overall" not in numbers:
        numbers["overall"] = numbers.pop("reward")
    if "overall" not in numbers and (REWARD_TEXT.exists() or not numbers):
        numbers["overall"] = float(REWARD_TEXT.read_text())
    if not 0 <= numbers.get("overall", 0) <= 1:
        raise ValueError(f"{numbers['overall']} is not from 0 to 1")
    rewards = {name: float(value) for name, value in numbers.items() if 0 <= value <= 1}
    # A number beyond 1 shows that these are counts, whose mean says nothing.
    if "overall" not in numbers and "custom_metrics" not in written and rewards.keys() == numbers.keys():
        rewards["overall"] = sum(rewards.values()) / len(rewards)
    return rewards
