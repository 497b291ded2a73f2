"""Installs an arm's skills or plugin, with the files that they refer to."""

import contextlib
import os
from collections.abc import Callable
from pathlib import Path, PurePosixPath

from skilltrial_runner import workspace
from skilltrial_runner.trial import Files, Json

AGENT_FOLDER = ".agents/"  # In an archive of referenced files, it stands for the agent's own folder.
PLUGIN_ROOT = "CLAUDE_PLUGIN_ROOT"


def install_skills(job: Json, fetch: Callable[[list[Json]], Files]) -> Files:
    agent_folder = PurePosixPath(job["skillsFolder"]).parent
    plugin_root = str(Path.cwd() / agent_folder)
    own: Files = {}
    referenced: Files = {}
    for skill in () if job.get("callsToChoose") else job["skills"]:  # A catalog to choose from is one archive.
        files = fetch([skill])
        if name := skill.get("manifestName"):
            files[f"{skill['folder']}/{name}"] = files.pop(f"{skill['folder']}/SKILL.md")
        outside = fetch([{"digest": digest, "folder": "."}]) if (digest := skill.get("referencedDigest")) else {}
        if skill.get("usesPluginRoot"):
            os.environ[PLUGIN_ROOT] = plugin_root
            files, outside = _with_plugin_root(files, plugin_root), _with_plugin_root(outside, plugin_root)
        own |= files
        for path, file in outside.items():
            is_agents = path.startswith(AGENT_FOLDER)
            referenced[f"{agent_folder}/{path.removeprefix(AGENT_FOLDER)}" if is_agents else path] = file
    own |= fetch([*job.get("skillFiles", ()), *(job.get("plugins") or ())])
    workspace.write(own)
    return own | _write_where_free(referenced)


def _with_plugin_root(files: Files, root: str) -> Files:
    """Claude Code fills it in as it reads a plugin's pages. A script finds it among its variables."""
    variable = f"${{{PLUGIN_ROOT}}}".encode()
    return {
        path: (data.replace(variable, root.encode()) if path.endswith(".md") else data, is_executable)
        for path, (data, is_executable) in files.items()
    }


def _write_where_free(files: Files) -> Files:
    """A case's input or another skill's file stays, so that the arms differ only by what is added."""
    written: Files = {}
    for path, file in files.items():
        with contextlib.suppress(OSError):
            if not os.path.lexists(path):
                workspace.write({path: file})
                written[path] = file
    return written
