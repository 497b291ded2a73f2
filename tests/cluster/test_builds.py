"""Tasks as root in their own images, which a user has pushed or a Job has built."""

import gzip
import json
import re
import shlex
from pathlib import Path

import pytest

from harness import podman
from harness.node import REGISTRY
from harness.registry import PASSWORD, docker_config, real_registry
from harness.release import BUILDS, TRIALS, registry_login
from harness.skills import cases, skill_files, write_files
from harness.submitting import submit
from harness.tasks import DOCKERFILE, task_files

# It needs no base, so the builds need no network. Its last step needs more than one user.
BUSYBOX = """\
FROM scratch
COPY busybox.sh /bin/busybox
RUN ["/bin/busybox", "--install", "-s", "/bin"]
RUN mkdir /srv && touch /srv/theirs && chown 1234 /srv/theirs
"""
INDEX_PASSWORD = "the-indexes-password"


def busybox(folder, steps):
    """`write_files` makes the program executable because of its name."""
    return {f"{folder}/Dockerfile": BUSYBOX + steps, f"{folder}/busybox.sh": Path("/bin/busybox").read_bytes()}


@pytest.fixture(scope="module")
def blobs(release, tmp_path_factory):
    """Starts the registry, and gives a function that returns all that it holds."""
    cluster, folder = release.cluster, tmp_path_factory.mktemp("registry")
    if not cluster.is_nested:
        pytest.skip("the registry runs on the nested cluster's own node")
    cluster.apply(registry_login(TRIALS), registry_login(BUILDS))

    def read():
        stored = (path.read_bytes() for path in folder.glob("docker/**/blobs/**/data"))
        return b"".join(gzip.decompress(data) if data.startswith(b"\x1f\x8b") else data for data in stored)

    with cluster.on_its_network(), real_registry(REGISTRY, folder):
        yield read


@pytest.fixture
def engine(monkeypatch, blobs):
    """It may push without TLS. Its settings lie outside /tmp, which it does not see."""
    settings = podman.STORAGE / "registries.conf"
    settings.parent.mkdir(parents=True, exist_ok=True)
    settings.write_text(f'[[registry]]\nlocation = "{REGISTRY}"\ninsecure = true\n')
    monkeypatch.setitem(podman.ENVIRONMENT, "CONTAINERS_REGISTRIES_CONF", str(settings))
    with podman.running() as running:
        yield running


def test_a_task_runs_as_root_in_the_image_that_the_named_command_pushes(blobs, engine, team, history, laptop):
    steps = DOCKERFILE.partition("\n")[2] + "RUN env > /srv/variables\n"
    folder = write_files(laptop.folder / "a task", task_files() | busybox("environment", steps))
    code, _, said = submit(team, folder, "--agent=oracle", "--profile=root")
    assert code == 3
    _, *command = shlex.split(re.search("submit again: (.*)", said)[1])
    assert command == ["build", str(folder), "--push", f"http://{REGISTRY}/trials/{team.namespace}"]

    machine = {"DOCKER_HOST": engine.address, "PIP_INDEX_URL": f"https://me:{INDEX_PASSWORD}@index.test/simple"}
    machine |= {"DOCKER_CONFIG": str(laptop.folder / "docker")}
    assert f"run `docker login {REGISTRY}`" in laptop.command(*command, **machine).stderr
    write_files(laptop.folder, {"docker/config.json": docker_config(REGISTRY)})
    done = laptop.command(*command, "--json", **machine)
    assert done.returncode == 0
    (pushed,) = json.loads(done.stdout)["skills"][0]["images"]
    assert pushed["state"] == "pushed"
    assert b"https://index.test/simple" in blobs()
    assert not re.search(f"{INDEX_PASSWORD}|{PASSWORD}".encode(), blobs())

    code, output, _ = submit(team, folder, "--agent=oracle", "--profile=root")
    assert code == 0
    assert output["results"][0]["score"] == {"with": 1, "without": 0}
    assert {pod["spec"]["containers"][0]["image"] for pod in history.created} == {pushed["image"]}


def test_a_job_builds_an_image_without_seeing_the_login_and_a_failure_shows_its_log(blobs, team, tmp_path):
    looks = "RUN env; cat /login/.dockerconfigjson; [ $MIRROR = of-the-administrator ]\n"
    write_files(tmp_path / "good", skill_files(cases(1), "good") | busybox("evals/environment", looks))
    fails = "RUN echo no such $((6 * 7)) && exit 7\n"
    write_files(tmp_path / "broken", skill_files(cases(1), "broken") | busybox("evals/environment", fails))
    agent = "command:[ $(whoami)$(stat -c %u /srv/theirs) = agent1234 ] && cat .agents/skills/*/SKILL.md; true"
    code, output, _ = submit(team, tmp_path, f"--agent={agent}", "--attempts=1", "--profile=builds")
    broken, good = sorted(output["results"], key=lambda result: result["skill"])
    assert code == 3
    assert good["score"] == {"with": 1, "without": 0}
    assert "no such 42" in broken["problems"][-1]
    own = ["-n", BUILDS, "-l", f"skilltrial.dev/namespace={team.namespace}"]
    assert len(team.cluster.get("jobs", *own)["items"]) == 2
    logs = team.cluster.kubectl("logs", *own, "--container=build", "--tail=-1")
    assert "can't open '/login/.dockerconfigjson'" in logs
    assert not re.search("auths|AWS_|SKILLTRIAL_SECRET", logs)
