"""Installs what the benchmarks run beside skilltrial: its peers, and its first release."""

import subprocess
import sys
import tempfile
from pathlib import Path

from harness.image import check_out
from harness.tools import CACHE, CONDA_INSTALL, REPOSITORY, environment

HARBOR = CACHE / "harbor-0.26.0/bin/harbor"
DOCKER = CACHE / "docker-clients/bin/docker"  # Harbor drives an engine through this client and Compose.
AGENT_SKILLS_EVAL = CACHE / "agent-skills-eval-0.1.1/node_modules/.bin/agent-skills-eval"
FIRST_COMMIT = "48de90f"
FIRST_RELEASE = CACHE / f"skilltrial-{FIRST_COMMIT}/bin/skilltrial"
BASE_INSTALL = CACHE / "skilltrial-base/bin/skilltrial"  # It is this checkout, as a user installs it.
UV = Path(sys.executable).with_name("uv")


def run(*command):
    subprocess.run(command, env=environment(), check=True)


def install_base(source, command):
    """Installs a checkout without extras into a new environment, from its own lock."""
    run(UV, "venv", "--quiet", "--clear", "--no-project", "--python", sys.executable, command.parents[1])
    options = ["--quiet", "--compile-bytecode", "--reinstall-package=skilltrial", f"--python={command.parents[1]}"]
    run(UV, "pip", "install", *options, "--constraints", source / "requirements.lock", source)


if __name__ == "__main__":
    if not HARBOR.exists():
        run(sys.executable, CONDA_INSTALL, HARBOR.parents[1], "python=3.12")
        install = [UV, "pip", "install", "--quiet", "--compile-bytecode"]
        run(*install, "--no-config", "--python", HARBOR.with_name("python"), "harbor[gke]==0.26.0")
    if not DOCKER.exists():
        run(sys.executable, CONDA_INSTALL, DOCKER.parents[1], "docker-cli", "docker-compose")
    if not AGENT_SKILLS_EVAL.exists():
        quiet = ["--silent", "--no-audit", "--no-fund", "--ignore-scripts"]
        run("npm", "install", *quiet, "--prefix", AGENT_SKILLS_EVAL.parents[2], "agent-skills-eval@0.1.1")
    install_base(REPOSITORY, BASE_INSTALL)
    if not FIRST_RELEASE.exists():
        with tempfile.TemporaryDirectory() as scratch:
            install_base(check_out(FIRST_COMMIT, Path(scratch)), FIRST_RELEASE)
