"""The agents' descriptors, and what must agree with them."""

import re
import shutil
import subprocess
import sys
from types import SimpleNamespace

import pytest

from harness.skills import write_files
from harness.tools import REPOSITORY
from skilltrial.model.agents import AGENTS, CLI_PACKAGES
from skilltrial.util.ldd import is_loader, libraries_of
from skilltrial_local.sandboxes import agent_programs
from skilltrial_local.sandboxes.containers import recipes
from skilltrial_local.sandboxes.containers.scripts import install_agents
from skilltrial_runner import agents, not_output, workspace
from skilltrial_runner.programs import Executables


@pytest.mark.parametrize("kind", AGENTS)
def test_the_runner_starts_the_program_that_the_descriptor_installs(kind):
    package = AGENTS[kind].cli
    expected = package and Executables(package.program, ("rg",) if package.needs_ripgrep else ())
    assert getattr(agents.module_of(kind), "EXECUTABLES", None) == expected


@pytest.mark.parametrize("kind", CLI_PACKAGES)
def test_the_docs_give_the_pinned_version_and_the_skills_folder(kind):
    (row,) = [
        line for line in (REPOSITORY / "docs/agents.md").read_text().split("\n") if line.startswith(f"| `{kind}`")
    ]
    assert f" {CLI_PACKAGES[kind].version} | `{AGENTS[kind].skills_folder}` |" in row


def test_the_skills_of_an_agent_with_a_folder_of_its_own_are_not_its_output(tmp_path):
    homes = workspace.skill_homes(".new/skills")
    before = workspace.snapshot(write_files(tmp_path, {".new/skills/demo/SKILL.md": "skill"}), homes, others=())
    write_files(tmp_path, {".new/skills/demo/SKILL.md": "edited", "answer.txt": "4711"})
    produced = workspace.collect(tmp_path, before)
    assert [file["path"] for file in produced] == ["answer.txt"]


def test_the_files_that_an_agents_module_calls_its_own_are_not_its_output(tmp_path, monkeypatch):
    monkeypatch.setattr(not_output, "_own_files", [])
    not_output.leave_out([r"~/\.new/sessions", r"~/new-\d+\.log"], tmp_path)
    before = workspace.snapshot(tmp_path, frozenset(), others=())
    write_files(tmp_path, dict.fromkeys([".new/sessions/1", ".new/settings", "new-1.log", "new-1.log.txt"], "4711"))
    assert [file["path"] for file in workspace.collect(tmp_path, before)] == ["new-1.log.txt", ".new/settings"]


def errors_of_importing(script, folder):
    command = [sys.executable, "-E", "-S", "-c", f"import {script}"]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False).stderr


@pytest.mark.parametrize(("name", "script"), [("agent-programs", "install_agents"), ("sandbox", "portable_python")])
def test_an_images_script_needs_only_the_files_that_the_dockerfile_copies(tmp_path, name, script):
    stage = (REPOSITORY / "Dockerfile").read_text().partition(f"AS {name}\n")[2].partition("\nFROM ")[0]
    for source, place in re.findall(r"^COPY (\S+) (\S+)$", stage, re.MULTILINE):
        (folder := tmp_path / place.removeprefix("/tmp/")).mkdir(parents=True, exist_ok=True)
        shutil.copy(REPOSITORY / source, folder)
    assert errors_of_importing(script, tmp_path) == ""


def test_a_containers_scripts_need_only_the_files_of_their_recipes(tmp_path):
    base = SimpleNamespace(id="base")
    for script, recipe in (
        ("portable_python", recipes.python(base)),
        ("install_agents", recipes.agent("pi", base, base)),
    ):
        folder = write_files(tmp_path / script, {**recipe.files, **recipe.unnamed_files})
        assert errors_of_importing(script, folder) == ""


def test_a_library_is_found_in_a_folder_whose_name_has_a_space(tmp_path, monkeypatch):
    usual = next(path for path in libraries_of("/bin/sh") if not is_loader(path))
    (folder := tmp_path / "My Programs").mkdir()
    shutil.copy(usual, folder)
    monkeypatch.setenv("LD_LIBRARY_PATH", str(folder))
    assert folder / usual.name in libraries_of("/bin/sh")


def test_a_build_takes_other_versions_by_the_agents_names_and_stops_at_a_misspelt_one():
    assert install_agents.versions_in(" codex=1.2.3 claude-code=4.5.6") == {"codex": "1.2.3", "claude-code": "4.5.6"}
    for words in ("claude=4.5.6", "codex"):
        with pytest.raises(SystemExit, match="for these agents: claude-code, codex"):
            install_agents.versions_in(words)


@pytest.mark.parametrize("beside", ["node_modules", "node_modules/@openai/codex/node_modules"], ids=["local", "global"])
def test_a_launcher_on_the_path_leads_to_its_native_program_and_its_ripgrep(tmp_path, monkeypatch, beside):
    home = tmp_path / beside / "@openai/codex-linux-x64/vendor/x86_64"
    write_files(home, {"bin/codex": b"\x7fELF", "codex-path/rg": ""})
    launcher = write_files(tmp_path / "node_modules/@openai/codex/bin", {"codex.js": "#!/bin/node"}) / "codex.js"
    launcher.chmod(0o755)
    (tmp_path / "codex").symlink_to(launcher)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setattr(agent_programs, "_version_of", lambda _: "1.0.0")
    assert agent_programs.locate("codex").files == {
        "bin/codex": home / "bin/codex",
        "bin/rg": home / "codex-path/rg",
        "codex-path": home / "codex-path",
    }
