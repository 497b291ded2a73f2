"""What users install and copy."""

import shlex
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from harness.scripted_model import KEY
from harness.skills import cases
from harness.tools import REPOSITORY

EXAMPLES = REPOSITORY / "examples/ci"


def test_the_wheel_runs_and_reports_without_the_checkout(laptop, make_skill, tmp_path):
    """Its dependencies are borrowed from this environment, without the links to the checkout."""
    build = [sys.executable, "-m", "hatchling", "build", "--target", "wheel", "--directory", tmp_path]
    subprocess.run(build, cwd=REPOSITORY, check=True, capture_output=True)
    uv, python = Path(sys.executable).with_name("uv"), tmp_path / "venv/bin/python"
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path / "venv"], check=True)
    install = [uv, "pip", "install", "--quiet", "--offline", "--no-deps", "--python", python, *tmp_path.glob("*.whl")]
    subprocess.run(install, check=True)
    (packages,) = tmp_path.glob("venv/lib/*/site-packages")
    (packages / "borrowed.pth").write_text(str(Path(yaml.__file__).parents[1]))
    for arguments in (["run", make_skill(cases(7)), *laptop.model, "--attempts", "1"], ["report", "--min-lift", "50"]):
        subprocess.run([python.with_name("skilltrial"), *arguments], cwd=tmp_path, env=laptop.environment, check=True)
    assert '<span class="badge helps">helps</span>' in (page := (tmp_path / "report.html").read_text())
    laptop.command("report", "--min-lift", "50")
    assert (tmp_path / "report.html").read_text() == page  # The wheel has all of the page's files.


def ci_steps(name):
    document = yaml.safe_load((EXAMPLES / name).read_bytes())
    if "jobs" in document:
        return [step["run"] for step in document["jobs"]["measure"]["steps"] if "skilltrial " in step.get("run", "")]
    return document["skills"]["script"]


@pytest.mark.parametrize("name", ["github-actions.yml", "gitlab-ci.yml"])
def test_the_commands_of_a_ci_example_pass_a_good_skill_and_fail_a_harmful_one(laptop, make_skill, model, name):
    variables = laptop.environment | {"ANTHROPIC_API_KEY": KEY, "ANTHROPIC_BASE_URL": model.url}
    variables |= {
        "MODEL": "anthropic/claude-sonnet-5-5",
        "GITHUB_STEP_SUMMARY": "summary",
        "PATH": f"{Path(sys.executable).parent}:{variables['PATH']}",
    }
    for phrase, code in (("4711", 0), ("not know", 1)):
        make_skill(cases(2, assertions=[{"type": "contains", "phrase": phrase}]))
        script = " && ".join(f"bash -ec {shlex.quote(step)}" for step in ci_steps(name))
        assert subprocess.run(["sh", "-c", script], cwd=laptop.folder, env=variables, check=False).returncode == code
        (laptop.folder / "report.html").unlink()
