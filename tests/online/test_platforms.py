"""The base install needs no compiler on any laptop. These tests ask the package index, so they need the network."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from harness.tools import REPOSITORY

PLATFORMS = ["x86_64-pc-windows-msvc", "aarch64-manylinux_2_28", "x86_64-apple-darwin", "aarch64-apple-darwin"]


@pytest.mark.parametrize("platform", PLATFORMS)
def test_each_locked_package_has_a_wheel_or_is_marked_out(platform):
    resolve = [Path(sys.executable).with_name("uv"), "pip", "compile", "--quiet", "pyproject.toml", "--extra=dedup"]
    target = [f"--python-platform={platform}", "--python-version=3.11", "--only-binary=:all:"]
    done = subprocess.run(
        [*resolve, *target, "--constraints=requirements.lock"],
        cwd=REPOSITORY,
        env=os.environ | {"MACOSX_DEPLOYMENT_TARGET": "14.0"},
        capture_output=True,
        text=True,
        check=False,
    )
    assert done.returncode == 0, done.stderr
    assert ("uvloop==" in done.stdout) == ("windows" not in platform)
