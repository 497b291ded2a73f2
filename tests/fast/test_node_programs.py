"""How a CLI that is a script for Node.js is found, and what a sandbox is given of it."""

import json
import os
import shutil
import subprocess
import sys

import pytest

from harness.skills import write_files
from skilltrial.errors import Blocked
from skilltrial.model.agents import CLI_PACKAGES, CliPackage, NodeScript
from skilltrial_local.sandboxes import agent_programs, node_programs
from skilltrial_local.sandboxes.containers.scripts import install_agents

SCRIPT = """#!/usr/bin/env node
const again = require("child_process").execFileSync(process.execPath, ["--print", "6 * 7"]).toString().trim();
console.log(JSON.stringify([require("near"), again, process.argv.slice(2), process.env.LD_LIBRARY_PATH]));
"""
pytestmark = pytest.mark.skipif(sys.platform != "linux" or not shutil.which("node"), reason="needs Node.js on Linux")


def package(name, *dependencies, **fields):
    manifest = {"name": name, "version": "1.2.3", "dependencies": dict.fromkeys(dependencies, "*")} | fields
    return {f"{name}/package.json": json.dumps(manifest)}


@pytest.fixture
def modules(tmp_path, monkeypatch):
    """The agent `new` is on PATH, and lies among the user's other packages."""
    files = package("@new/cli", "near", "bundled", bin={"new": "cli.js"}) | {"@new/cli/cli.js": SCRIPT}
    files |= package("near", "far") | {"near/index.js": 'module.exports = require("far")'}
    files |= package("far", "near", optionalDependencies={"absent": "*"}) | {"far/index.js": "module.exports = 4711"}
    modules = write_files(tmp_path / "node_modules", files | package("bundled") | package("unrelated"))
    (modules / "@new/cli/cli.js").chmod(0o755)
    (tmp_path / "new").symlink_to(modules / "@new/cli/cli.js")
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setitem(CLI_PACKAGES, "new", CliPackage("@new/cli", "1.2.3", "new", script=NodeScript("18", ("near",))))
    return modules


def test_a_script_runs_from_its_folder_with_its_own_node_and_none_of_the_users_other_packages(modules, tmp_path):
    install_agents.lay_out(agent_programs.locate("new"), folder := tmp_path / "agents/new")
    shutil.rmtree(modules)
    assert (folder / "version").read_text() == "1.2.3"
    assert sorted(path.name for path in (folder / "node_modules").iterdir()) == ["far", "near"]
    assert not (folder / "bin/node").exists()
    image = {"PATH": "", "OPENSSL_CONF": str(write_files(tmp_path, {"broken.cnf": "["}) / "broken.cnf")}
    printed = subprocess.run([folder / "bin/new", "two words"], env=image, capture_output=True, check=True).stdout
    assert json.loads(printed) == [4711, "42", ["two words"], None]


@pytest.mark.parametrize(("lost", "cause"), [("far", "its dependency far"), ("@new/cli", "not from the npm package")])
def test_a_broken_installation_or_another_program_of_that_name_is_refused(modules, lost, cause):
    (modules / lost / "package.json").unlink()
    shutil.rmtree(modules / "far")
    with pytest.raises(Blocked, match=f"{cause}.*doctor --install new"):
        agent_programs.locate("new")


def test_a_node_that_is_too_old_is_refused_with_the_ways_to_get_another(modules, monkeypatch):
    monkeypatch.setitem(CLI_PACKAGES, "new", CLI_PACKAGES["new"]._replace(script=NodeScript("100.1")))
    monkeypatch.setitem(sys.modules, "rattler", None)
    with pytest.raises(Blocked, match=r"needs Node\.js 100\.1 or later: run `skilltrial doctor --install new`"):
        agent_programs.locate("new")
    with pytest.raises(Blocked, match=r"put one on PATH, or pip install '\.\[node\]'"):
        agent_programs.install("new")


def test_the_node_that_was_on_the_path_at_the_installation_is_kept(modules, tmp_path, monkeypatch):
    node = agent_programs.locate("new").files["node/node"]
    node_programs.install_node("new", CLI_PACKAGES["new"].script)
    monkeypatch.setenv("PATH", str(tmp_path))
    assert agent_programs.locate("new").files["node/node"] == node


def test_a_node_that_another_command_installs_at_the_same_moment_is_no_error(modules, monkeypatch):
    def remove_and_be_overtaken(folder, **options):
        monkeypatch.setattr(shutil, "rmtree", remove)
        remove(folder, **options)
        node_programs.install_node("new", CLI_PACKAGES["new"].script)

    node, remove = agent_programs.locate("new").files["node/node"], shutil.rmtree
    monkeypatch.setattr(shutil, "rmtree", remove_and_be_overtaken)
    node_programs.install_node("new", CLI_PACKAGES["new"].script)
    assert agent_programs.locate("new").files["node/node"] == node
