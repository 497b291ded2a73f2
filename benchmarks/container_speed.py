"""Trials a second in containers, beside Harbor's Docker environment on the same task folder and the same engine.

A trial runs the task's solution and then its tests. No model is called, and each time is the whole command's.
Our oracle does nothing in every second trial, which saves it one `sh`. Harbor is given no network, which saves it a
bridge for each trial. It is measured again with the task's image named in task.toml, which saves it the builds.
"""

import asyncio
import json
import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from measuring import in_turns, timed
from peers import DOCKER, HARBOR

from harness import podman as podman_service
from harness.local import COMMAND
from harness.skills import cases, skill_files, write_files
from harness.tasks import task_files
from skilltrial.util.cache import cache_folder
from skilltrial_local.events import ignore
from skilltrial_local.options import SandboxOptions
from skilltrial_local.sandboxes.containers.sandbox import ContainerSandbox

CONCURRENCY = 8
COMMAND_WITHOUT_TESTS = "echo 4711 > /tmp/answer.txt && cat /tmp/answer.txt"
PREBUILT = "localhost/benchmark-task:1"


def our_command(podman, *arguments):
    variables = {"DOCKER_HOST": podman.address, "XDG_CACHE_HOME": str(cache_folder().parent)}
    done = timed(COMMAND, "run", *arguments, f"--concurrency={CONCURRENCY}", "--json", **variables)
    (result,) = json.loads(done.output)["results"]
    return result, done.seconds


def ours(podman, trials, task):
    result, seconds = our_command(podman, task, "--agent=oracle", f"--attempts={trials // 2}")
    assert (result["pairs"], result["score"]) == (trials // 2, {"with": 1, "without": 0})
    return [trials / seconds]


def harbor(podman, trials, task):
    jobs = Path(tempfile.mkdtemp(dir=task.parent))
    options = ["--agent=oracle", "--env=docker", f"--n-attempts={trials}", f"--n-concurrent={CONCURRENCY}", "--quiet"]
    variables = {
        "PATH": f"{DOCKER.parent}:{os.defpath}",
        "DOCKER_HOST": podman.address,
        "DOCKER_CONFIG": str(task.parent / "docker"),
        "DOCKER_BUILDKIT": "0",  # Podman has none.
        "HARBOR_TELEMETRY": "off",
        "LITELLM_LOCAL_MODEL_COST_MAP": "True",
    }
    offline = f"--extra-docker-compose={task.parent}/offline.yaml"
    done = timed(HARBOR, "run", f"--path={task}", f"--jobs-dir={jobs}", offline, "--yes", *options, **variables)
    assert [path.read_text() for path in jobs.glob("*/*/verifier/reward.txt")] == ["1\n"] * trials, done.output.decode()
    return [trials / done.seconds]


def ours_without_tests(podman, trials, folder):
    skill = write_files(folder / "demo", skill_files(cases(trials // 2)))
    options = ["--sandbox=container", f"--agent=command:{COMMAND_WITHOUT_TESTS}", "--attempts=1"]
    result, seconds = our_command(podman, skill, *options)
    assert (result["pairs"], result["score"]) == (trials // 2, {"with": 1, "without": 1})
    return [trials / seconds]


def bare(podman, trials, image):
    command = podman.command("run", "--rm", "--network=none", image, "sh", "-c", COMMAND_WITHOUT_TESTS)
    began = time.monotonic()
    with ThreadPoolExecutor(CONCURRENCY) as pool:
        outputs = list(
            pool.map(lambda _: subprocess.check_output(command, env=podman_service.ENVIRONMENT), range(trials))
        )
    assert set(outputs) == {b"4711\n"}
    return [trials / (time.monotonic() - began)]


async def trial_image(podman):
    os.environ["DOCKER_HOST"] = podman.address
    async with ContainerSandbox.opened(SandboxOptions(), ignore) as sandbox:
        return (await sandbox.examine(None)).id


def write_tasks(podman, folder):
    """The task, and the same with the name of its built image."""
    write_files(folder, {"offline.yaml": "services: {main: {network_mode: none}}", "docker/cli-plugins/.keep": ""})
    (folder / "docker/cli-plugins/docker-compose").symlink_to(DOCKER.with_name("docker-compose"))
    task = write_files(folder / "task", task_files())
    podman.build(PREBUILT, task / "environment")
    settings = f'{(task / "task.toml").read_text()}[environment]\ndocker_image = "{PREBUILT}"\n'
    return task, write_files(folder / "prebuilt", task_files(settings=settings))


def main(trials=16, rounds=3):
    # Harbor mounts its logs into the containers, and the engine has a /tmp of its own.
    with podman_service.running() as podman, tempfile.TemporaryDirectory(dir="/var/tmp") as scratch:
        (task, prebuilt), load = write_tasks(podman, folder := Path(scratch)), os.getloadavg()[0]
        # These build the images and fill the caches, if they must.
        ours(podman, 2, task), harbor(podman, 1, task), ours_without_tests(podman, 2, folder)
        image, our_images = asyncio.run(trial_image(podman)), ["images", "-q", "--filter=label=dev.skilltrial.image"]
        before = podman(*our_images)
        (own,), (peer,), (peer_prebuilt,), (own_without_tests,), (floor,) = in_turns(
            rounds,
            lambda: ours(podman, trials, task),
            lambda: harbor(podman, trials, task),
            lambda: harbor(podman, trials, prebuilt),
            lambda: ours_without_tests(podman, 3 * trials, folder),
            lambda: bare(podman, 3 * trials, image),
        )
        assert podman(*our_images) == before
        assert podman.containers() == []
    print(f"{trials} trials of a task, concurrency {CONCURRENCY}: {own.median:.2f} a second")
    print(f"  Harbor {peer.median:.2f}: {own.ratio_to(peer)}")
    print(f"  with a prebuilt image {peer_prebuilt.median:.2f}: {own.ratio_to(peer_prebuilt)}")
    print(f"{3 * trials} trials without tests: {own_without_tests.median:.2f} a second")
    print(f"  bare `run --rm` {floor.median:.2f}: {own_without_tests.ratio_to(floor)}")
    print(f"Nothing was built again. The load was {load:.1f} before and {os.getloadavg()[0]:.1f} after.")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
