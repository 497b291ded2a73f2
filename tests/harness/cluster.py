"""A cluster for the tests: nested in this machine, made by kind, or named by the user."""

import contextlib
import ctypes
import functools
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
import uuid
from pathlib import Path

from harness import image, node
from harness.api_reader import ApiReader
from harness.tools import REPOSITORY, cluster_kind, environment

# The cluster's tests wait on it step by step. With the usual 1,024, all of it would count as one local test's sandbox.
CPU_SHARES = 4096


def eventually(probe, seconds=120, every=0.25):
    """The first true value that `probe` returns."""
    deadline = time.monotonic() + seconds
    while not (value := probe()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"still false after {seconds} s: {probe}")
        time.sleep(every)
    return value


class Cluster:
    def __init__(self, kubeconfig, image_name, users_image, node_process=None):
        self.image, self.users_image = image_name, users_image
        self.trial_image, self.small_image = f"{image_name}-trial", f"{image_name}-small"
        self._node_process = node_process
        self._enter = ["nsenter", f"--net=/proc/{node_process}/ns/net"] if node_process else []
        self._environment = {"PATH": environment()["PATH"], "HOME": str(Path.home()), "KUBECONFIG": str(kubeconfig)}

    @property
    def is_nested(self):
        return bool(self._enter)

    def run(self, *command, stdin=None, check=True):
        """Run a command where it can reach the API server."""
        line = [*self._enter, *map(str, command)]
        done = subprocess.run(line, input=stdin, env=self._environment, capture_output=True, text=True, check=False)
        if check and done.returncode:
            raise RuntimeError(f"{' '.join(map(str, command))[:300]} failed:\n{done.stdout}{done.stderr}")
        return done

    @contextlib.contextmanager
    def on_its_network(self):
        """This thread, and the processes that it starts meanwhile, have the nested node's network."""
        if not self.is_nested:
            yield
            return

        def enter(namespace):
            assert ctypes.CDLL(None).setns(namespace.fileno(), 0) == 0

        with Path("/proc/thread-self/ns/net").open() as own, Path(f"/proc/{self._node_process}/ns/net").open() as its:
            enter(its)
            try:
                yield
            finally:
                enter(own)

    @property
    def state(self):
        return Path(self._environment["KUBECONFIG"]).parent

    def run_on_node(self, *command, **options):
        spaces = f"/proc/{self._node_process}/ns"
        return self.run("nsenter", f"--mount={spaces}/mnt", f"--pid={spaces}/pid_for_children", *command, **options)

    def signal(self, pod, name):
        """Signal the first process of a pod's container. False if it has gone."""
        container = pod["status"]["containerStatuses"][0]["containerID"].removeprefix("containerd://")
        command = ["ctr", "--namespace", "k8s.io", "tasks", "kill", "--signal", name, container]
        return self.run_on_node(*command, check=False).returncode == 0

    @contextlib.contextmanager
    def background(self, *command, output=subprocess.DEVNULL):
        line = [*self._enter, *map(str, command)]
        with subprocess.Popen(line, env=self._environment, stdout=output, stderr=subprocess.DEVNULL) as process:
            try:
                yield process
            finally:
                process.kill()

    def kubectl(self, *arguments, **options):
        return self.run("kubectl", *arguments, **options).stdout

    def get(self, *arguments):
        return json.loads(self.kubectl("get", *arguments, "--output=json"))

    @functools.cached_property
    def _api(self):
        return ApiReader([*self._enter, "kubectl"], self._environment)

    def read(self, path):
        """As `kubectl get --raw`, for whatever is asked often."""
        return self._api.read(path)

    def pods(self, namespace, selector):
        return json.loads(self.read(f"/api/v1/namespaces/{namespace}/pods?labelSelector={selector}"))["items"]

    def apply(self, *documents):
        self.kubectl("apply", "--filename=-", stdin="\n".join(map(json.dumps, documents)))

    def enforce_policy(self, allowed):
        """The nested node ignores NetworkPolicy. Hold trial pods to these TCP ports of pods; None lifts it."""
        rules = "table inet trials {}\ndelete table inet trials\n"
        if allowed is not None:
            ports = ", ".join(map(str, allowed))
            rules += f"""table inet trials {{
                chain to_pods {{
                    type filter hook forward priority -1
                    ip saddr {node.TRIAL_PODS} ip daddr {node.PODS} tcp dport {{ {ports} }} accept
                    ip saddr {node.TRIAL_PODS} drop
                }}
                chain to_node {{
                    type filter hook input priority -1
                    ip saddr {node.TRIAL_PODS} drop
                }}
            }}\n"""
        self.run("nft", "--file", "-", stdin=rules)


@contextlib.contextmanager
def start_cluster():
    kind = cluster_kind()
    if kind == "named":
        yield Cluster(*(os.environ[f"SKILLTRIAL_TEST_{name}"] for name in ("KUBECONFIG", "IMAGE", "USERS_IMAGE")))
        return
    state = Path(tempfile.mkdtemp(prefix="skilltrial-cluster-", dir="/var/tmp"))
    try:
        with (_nested if kind == "nested" else _kind)(state) as cluster:
            yield cluster
    finally:
        shutil.rmtree(state)


@contextlib.contextmanager
def _kind(state):
    name, kubeconfig = f"skilltrial-{uuid.uuid4().hex[:8]}", state / "kubeconfig"

    def run(*command):
        subprocess.run(command, env=environment() | {"KUBECONFIG": str(kubeconfig)}, check=True)

    for tag, target in image.TARGETS.items():
        run("docker", "build", "--target", target, "--tag", tag, REPOSITORY)
    run("docker", "build", "--tag", image.USERS_IMAGE, image.USERS_CONTEXT)
    try:
        run("kind", "create", "cluster", "--name", name, "--wait", "3m")
        run("kind", "load", "docker-image", "--name", name, *image.TARGETS, image.USERS_IMAGE)
        yield Cluster(kubeconfig, image.IMAGE, image.USERS_IMAGE)
    finally:
        run("kind", "delete", "cluster", "--name", name)


@contextlib.contextmanager
def _nested(state):
    images = image.build_layout()
    namespaces = ["--net", "--mount", "--uts", "--ipc", "--cgroup", "--pid", "--mount-proc", "--kill-child"]
    with _child_cgroups(state.name) as groups, (state / "node.log").open("w") as log:
        join = "".join(f"echo $$ > {group}/cgroup.procs; " for group in groups)
        # The cluster ends with this process, however that ends.
        command = ["setpriv", "--pdeathsig", "KILL", "unshare", *namespaces, sys.executable, "-I", node.__file__]
        parent = subprocess.Popen(
            ["sh", "-ec", f'{join}exec "$@"', "sh", *command, state, images],
            env={"PATH": environment()["PATH"]},
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
        )
        try:
            eventually(lambda: (state / "ready").exists() or parent.poll() is not None, seconds=400)
            assert parent.poll() is None, (state / "node.log").read_text()
            cluster = Cluster(state / "kubeconfig", image.IMAGE, image.USERS_IMAGE, parent.pid)
            cluster.apply(*(_volume(state / f"volume-{number}") for number in range(2)))
            yield cluster
        finally:
            parent.kill()
            parent.wait()


def _volume(folder):
    folder.mkdir()
    folder.chmod(0o777)
    spec = {"capacity": {"storage": "20Gi"}, "accessModes": ["ReadWriteOnce"], "hostPath": {"path": str(folder)}}
    return {"apiVersion": "v1", "kind": "PersistentVolume", "metadata": {"name": folder.name}, "spec": spec}


@contextlib.contextmanager
def _child_cgroups(name):
    """Below this process's own, so that the cluster stays within its limits."""
    groups = []
    for line in Path("/proc/self/cgroup").read_text().splitlines():
        _, controllers, path = line.split(":", 2)
        if controllers:
            groups.append(Path("/sys/fs/cgroup", controllers.removeprefix("name="), path.lstrip("/"), name))
            groups[-1].mkdir()
            for shares in groups[-1].glob("cpu.shares"):
                shares.write_text(str(CPU_SHARES))
            for inherited in (*groups[-1].glob("cpuset.cpus"), *groups[-1].glob("cpuset.mems")):
                inherited.write_text((groups[-1].parent / inherited.name).read_text())
    try:
        yield groups
    finally:
        remove = ["find", *groups, "-depth", "-type", "d", "-delete"]
        eventually(
            lambda: subprocess.run(remove, capture_output=True, check=False) and not any(map(Path.exists, groups))
        )
