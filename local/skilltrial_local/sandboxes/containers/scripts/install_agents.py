"""Installs agent CLIs, by default all, as the runner expects them: install_agents.py FOLDER [AGENT...].

Words such as codex=1.2.3 in the variable AGENT_VERSIONS replace pinned versions.
"""

import os
import shutil
import sys
from pathlib import Path

from skilltrial.model.agents import CLI_PACKAGES
from skilltrial_local.sandboxes import agent_programs


def versions_in(words: str) -> dict[str, str]:
    versions = {agent: version for agent, _, version in (word.partition("=") for word in words.split())}
    if not all(agent in CLI_PACKAGES and version for agent, version in versions.items()):
        sys.exit(f"AGENT_VERSIONS must hold words such as codex=1.2.3, for these agents: {', '.join(CLI_PACKAGES)}")
    return versions


def main(target: Path, agents: list[str]) -> None:
    asked = versions_in(os.environ.get("AGENT_VERSIONS", ""))
    versions = {agent: asked.get(agent) for agent in agents}
    for agent, version in versions.items():
        agent_programs.install(agent, version)
    if any(CLI_PACKAGES[agent].needs_ripgrep for agent in agents):
        lender = next(agent for agent, package in CLI_PACKAGES.items() if package.bundled_ripgrep)
        agent_programs.install(lender, versions.get(lender))
    for agent, version in versions.items():
        lay_out(agent_programs.locate(agent, version, is_for_image=True), target / agent)


def lay_out(program: agent_programs.Program, folder: Path) -> None:
    for name, source in program.files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        copy = shutil.copytree if source.is_dir() else shutil.copy
        copy(source, folder / name)
    (folder / "version").write_text(program.version)


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2:] or list(CLI_PACKAGES))
