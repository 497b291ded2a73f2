"""Installs the programs that the tests need: `python -m harness.tools local` or `cluster`, from tests/."""

import functools
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from filelock import FileLock

REPOSITORY = Path(__file__).parents[2]
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "skilltrial-tests"

CONDA_INSTALL = REPOSITORY / "local/skilltrial_local/sandboxes/conda_install.py"
CONDA = {
    "clients": ["minio-server=2025.01.20", "kubernetes-helm", "kubernetes-client=1.34", "prometheus"],
    "node": ["kubernetes-server=1.34", "kubernetes-node=1.34", "etcd", "coredns"],
    "sign-in": ["oauth2-proxy"],
    "npm": ["nodejs"],
    "kind": ["kubernetes-kind"],
}
APT = [*(["sudo"] if os.geteuid() else []), "env", "DEBIAN_FRONTEND=noninteractive", "apt-get", "-qq"]
DEBIAN_LOCAL = {"bwrap": "bubblewrap", "chromium": "chromium", "curl": "curl"}
DEBIAN_FOR_NODE = [
    *("containerd", "runc", "containernetworking-plugins", "iproute2", "iptables", "nftables", "conntrack"),
    *("openssl", "busybox-static", "buildah", "mmdebstrap"),
]


def environment():
    folders = [str(CACHE / name / "bin") for name in CONDA]
    return os.environ | {"PATH": os.pathsep.join([*folders, os.environ["PATH"], "/usr/sbin", "/sbin"])}


def cluster_kind():
    """Which cluster the tests use. It is never the user's current context."""
    if os.environ.get("SKILLTRIAL_TEST_KUBECONFIG"):
        return "named"
    has_cgroup_v1 = Path("/sys/fs/cgroup/memory").is_dir()
    if os.geteuid() == 0 and has_cgroup_v1 and shutil.which("apt-get"):
        return "nested"
    if shutil.which("docker") and subprocess.run(["docker", "info"], capture_output=True, check=False).returncode == 0:
        return "kind"
    raise SystemExit(
        "The cluster tests need Docker (for kind), or root on Debian with cgroup v1, or a disposable cluster named by"
        " SKILLTRIAL_TEST_KUBECONFIG (see docs/development.md)."
    )


def turn_at(name):
    """`make test` prepares both suites at once, and they share some steps."""
    return FileLock(CACHE / f"{name}.lock")


def conda(name):
    receipt = CACHE / name / "installed"
    with turn_at("conda"):
        if not receipt.exists() or receipt.read_text() != str(CONDA[name]):
            subprocess.run([sys.executable, CONDA_INSTALL, CACHE / name, *CONDA[name]], check=True)
            receipt.write_text(str(CONDA[name]))


@functools.cache
def update_package_lists():
    subprocess.run([*APT, "update"], check=True)


def debian(packages):
    if not shutil.which("apt-get"):
        raise SystemExit(f"Install {', '.join(packages)} with your system's package manager, then run this again.")
    query = subprocess.run(["dpkg-query", "-Wf", "${db:Status-Status}\n", *packages], capture_output=True, check=False)
    if query.stdout.split() != [b"installed"] * len(packages):
        with turn_at("apt"):
            update_package_lists()
            subprocess.run(
                [*APT, "install", "--no-install-recommends", *packages], check=True, stdout=subprocess.DEVNULL
            )


@turn_at("debian")
def debian_files():
    """An archive of a small Debian with Python. It stands in for public images, so that the tests need no registry."""
    archive = CACHE / "debian.tar"
    if not archive.exists():
        packages = "--include=python3,python3-venv,python-is-python3,ca-certificates"
        mirrors = [path for path in [Path("/etc/apt/sources.list.d/debian.sources")] if path.exists()]
        mirrors = [path for path in mirrors if "bookworm" in path.read_text()]
        partial = CACHE / "debian.partial.tar"
        subprocess.run(["mmdebstrap", "-q", "--variant=minbase", packages, "bookworm", partial, *mirrors], check=True)
        partial.rename(archive)
    return archive


def program_of(package, program):
    """Taken out of Debian's package, which would start a server if it were installed."""
    if not shutil.which(program, path=environment()["PATH"]):
        with turn_at("apt"), tempfile.TemporaryDirectory() as folder:
            update_package_lists()
            subprocess.run(f"apt-get -qq download {package} && dpkg -x *.deb .", shell=True, cwd=folder, check=True)
            shutil.copy(Path(folder, "usr/bin", program), CACHE / "clients/bin")


def prepare(suite):
    conda("clients")
    if suite == "cluster":
        conda("sign-in")
        if not shutil.which("chromium"):
            debian(["chromium"])
    if suite == "local":
        from skilltrial.model.agents import CLI_PACKAGES
        from skilltrial.overlap.local_model import model_files
        from skilltrial_local.embedded.server import model_file
        from skilltrial_local.models import EMBEDDED_REPOSITORY
        from skilltrial_local.sandboxes import agent_programs

        if missing := [package for program, package in DEBIAN_LOCAL.items() if not shutil.which(program)]:
            debian(missing)
        program_of("prometheus", "promtool")
        model_file(EMBEDDED_REPOSITORY)
        model_files()
        if not shutil.which("npm"):
            conda("npm")
        os.environ["PATH"] = environment()["PATH"]
        for agent in CLI_PACKAGES:
            agent_programs.install(agent)
        subprocess.run([sys.executable, "-m", "harness.podman"], check=True)
    elif cluster_kind() == "nested":
        debian(DEBIAN_FOR_NODE)
        conda("node")
        program_of("docker-registry", "docker-registry")
    elif cluster_kind() == "kind":
        conda("kind")


if __name__ == "__main__":
    if sys.argv[1] == "cluster-kind":
        print(cluster_kind())
    else:
        prepare(sys.argv[1])
