"""A container engine for the tests: Podman's API service, with a storage of its own.

`python -m harness.podman` installs it, and makes the images whose builds need the network.
"""

import contextlib
import json
import os
import resource
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest
from filelock import FileLock

from harness.cluster import eventually
from harness.local import COMMAND
from harness.tools import CACHE, conda, debian, debian_files
from skilltrial_local.sandboxes.containers.recipes import DEFAULT_IMAGE, NODE_IMAGE

NEEDS_ROOT = "The container tests start Podman in namespaces of its own, which needs root."
STORAGE = Path(os.environ.get("SKILLTRIAL_TEST_PODMAN_STORAGE") or CACHE / "podman")  # A long run can have its own.
NODE_LABEL = "stands-in-for=node"
OPEN_FILES = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
# Its default limits may be above this machine's. Builds use the machine's network, so that Podman makes no bridge.
SETTINGS = f"""
[containers]
default_ulimits = ["nofile={OPEN_FILES}:{OPEN_FILES}", "nproc=8192:8192"]
netns = "host"
[engine]
cgroup_manager = "cgroupfs"
runtime = "runc"
events_logger = "file"
lock_type = "file"
tmp_dir = "{STORAGE}/state"
"""
STORAGE_SETTINGS = f'[storage]\ndriver = "overlay"\ngraphroot = "{STORAGE}/images"\nrunroot = "{STORAGE}/run"\n'
ENVIRONMENT = {
    "PATH": f"{os.defpath}:/usr/sbin:/sbin",
    "HOME": str(STORAGE),
    "CONTAINERS_CONF": str(STORAGE / "containers.conf"),
    "CONTAINERS_STORAGE_CONF": str(STORAGE / "storage.conf"),
}
# With cgroup v1, this process's groups become the roots, so that containers stay within its limits.
OWN_CGROUPS = """
[ -d /sys/fs/cgroup/memory ] || exit 0
umount --recursive /sys/fs/cgroup
mount -t tmpfs cgroups /sys/fs/cgroup
for names in $(cut -d: -f2 /proc/self/cgroup); do
    group=/sys/fs/cgroup/${names#name=}
    mkdir $group
    mount -t cgroup -o "$(echo $names | sed 's/^name=/none,&/')" cgroup $group
done
"""


class Podman:
    def __init__(self, folder):
        self.socket = folder / "podman.sock"
        self.address = f"unix://{self.socket}"

    def command(self, *arguments):
        return ["podman", "--url", self.address, *map(str, arguments)]

    def __call__(self, *arguments):
        done = subprocess.run(self.command(*arguments), env=ENVIRONMENT, capture_output=True, text=True, check=False)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def containers(self):
        return self("ps", "--all", "--quiet").split()

    def inspect(self, container):
        return json.loads(self("inspect", container))[0]

    def build(self, name, folder):
        self("build", "--quiet", "--pull-never", "--tag", name, folder)


@contextlib.contextmanager
def running():
    """The service sees none of the tests' folders, as an engine in a VM does not. Only its socket leads to it."""
    if os.geteuid():
        pytest.skip(NEEDS_ROOT)
    STORAGE.mkdir(parents=True, exist_ok=True)
    with (
        FileLock(STORAGE / "lock"),  # Tests count its containers, so they take turns.
        tempfile.TemporaryDirectory(dir="/var/tmp") as folder,
        (STORAGE / "service.log").open("w") as log,
    ):
        (STORAGE / "containers.conf").write_text(SETTINGS)
        (STORAGE / "storage.conf").write_text(STORAGE_SETTINGS)
        podman = Podman(Path(folder))
        service = shlex.join(["podman", "system", "service", "--time=0", podman.address])
        script = f"({OWN_CGROUPS}); mount -t tmpfs private /tmp; exec {service}"
        command = ["unshare", "--cgroup", "--mount", "sh", "-ec", script]
        with subprocess.Popen(command, env=ENVIRONMENT, cwd="/", stdout=log, stderr=log) as process:
            try:
                eventually(lambda: podman.socket.exists() or process.poll() is not None)
                assert process.poll() is None, (STORAGE / "service.log").read_text()
                podman("rm", "--all", "--force", "--time=0")  # An interrupted test may have left some.
                yield podman
            finally:
                process.terminate()


def _import_stand_ins(podman):
    """They have the names of the public images, so the product pulls nothing."""
    present = podman("images", "--format", "{{.Repository}}:{{.Tag}}").split()
    if DEFAULT_IMAGE not in present:
        podman("import", "--change", "ENV PATH=/usr/local/bin:/usr/bin:/bin", debian_files(), DEFAULT_IMAGE)
    if not podman("images", "--quiet", f"--filter=label={NODE_LABEL}"):
        conda("npm")
        with tempfile.TemporaryDirectory() as folder:
            subprocess.run(["tar", "-cf", f"{folder}/node.tar", "-C", CACHE / "npm", "bin", "lib"], check=True)
            Path(folder, "Dockerfile").write_text(f"FROM {DEFAULT_IMAGE}\nADD node.tar /usr/local\nLABEL {NODE_LABEL}")
            podman.build(NODE_IMAGE, folder)


def prepare():
    if os.geteuid():
        sys.exit(NEEDS_ROOT if os.environ.get("SKILLTRIAL_TEST_EVERYTHING") else 0)
    debian(["podman", "runc", "mmdebstrap"])
    with running() as podman, tempfile.TemporaryDirectory() as folder:
        _import_stand_ins(podman)
        doctor = [COMMAND, "doctor", "--sandbox=container", "--install=claude-code"]
        variables = os.environ | {"DOCKER_HOST": podman.address, "KUBECONFIG": os.devnull}
        subprocess.run(doctor, env=variables, cwd=folder, check=True)


if __name__ == "__main__":
    prepare()
