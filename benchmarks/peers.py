"""Installs the peers that the benchmarks run beside skilltrial."""

import subprocess
import sys
from pathlib import Path

from harness.tools import CACHE, REPOSITORY, environment

HARBOR = CACHE / "harbor-0.26.0/bin/harbor"
DOCKER = CACHE / "docker-clients/bin/docker"  # Harbor drives an engine through this client and Compose.
AGENT_SKILLS_EVAL = CACHE / "agent-skills-eval-0.1.1/node_modules/.bin/agent-skills-eval"


def run(*command):
    subprocess.run(command, env=environment(), check=True)


if __name__ == "__main__":
    if not HARBOR.exists():
        run(sys.executable, REPOSITORY / "scripts/conda_install.py", HARBOR.parents[1], "python=3.12")
        install = [Path(sys.executable).with_name("uv"), "pip", "install", "--quiet", "--compile-bytecode"]
        run(*install, "--no-config", "--python", HARBOR.with_name("python"), "harbor[gke]==0.26.0")
    if not DOCKER.exists():
        run(sys.executable, REPOSITORY / "scripts/conda_install.py", DOCKER.parents[1], "docker-cli", "docker-compose")
    if not AGENT_SKILLS_EVAL.exists():
        quiet = ["--silent", "--no-audit", "--no-fund", "--ignore-scripts"]
        run("npm", "install", *quiet, "--prefix", AGENT_SKILLS_EVAL.parents[2], "agent-skills-eval@0.1.1")
