"""Reads a plugin in Claude Code's layout as one subject: its skills, commands, sub-agents, hooks and MCP servers."""

import os
import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path, PurePosixPath

from skilltrial.errors import InputError
from skilltrial.model.cases import McpServer, Plugin
from skilltrial.suite.documents import errors_prefixed_with, read_document
from skilltrial.suite.evaluator_files import find_evaluator_files
from skilltrial.suite.fields import Fields
from skilltrial.suite.files import File, Tree, confine, is_private, read_tree
from skilltrial.suite.layouts import plugin_eval, walk
from skilltrial.suite.own_outputs import is_exported_case
from skilltrial.suite.reach import PLUGIN_MANIFEST
from skilltrial.suite.skills import (
    Skill,
    as_name,
    broken_links_note,
    hidden_datasets,
    is_hidden,
    manifest_of,
    read_skill,
)
from skilltrial.suite.variables import with_variables

NO_PLUGINS = frozenset({"node_modules", "evals", "tests"})  # A plugin in one of these is a dependency or a fixture.
OWN_DATASET = re.compile(r"(?:evals|dataset)\.(?:jsonl?|ya?ml)")
TEST_FOLDER = re.compile(r"evals?(?:[-_.].*)?|benchmarks?", re.IGNORECASE)
# Each part that only Claude Code takes has a field in the manifest, and a usual place.
OTHER_PARTS = {
    "commands": ("commands", "commands/"),
    "sub-agents": ("agents", "agents/"),
    "hooks": ("hooks", "hooks/hooks.json"),
    "workflows": ("workflows", "workflows/"),
    "output styles": ("outputstyles", "output-styles/"),
    "language servers": ("lspservers", ".lsp.json"),
    "programs": ("bin", "bin/"),
}


def is_plugin(folder: Path) -> bool:
    """A plugin that is one skill's own folder is measured as that skill."""
    return (folder / PLUGIN_MANIFEST).is_file() and manifest_of(folder) is None


def plugins_below(top: Path) -> Iterator[Path]:
    for parent, children, files in os.walk(top):
        folder = Path(parent)
        if any(name.lower() == "skill.md" for name in files):
            children.clear()
        elif ".claude-plugin" in children and is_plugin(folder):
            yield folder
        children[:] = sorted(name for name in children if name not in NO_PLUGINS and not is_private(folder / name))
        children[:] = [name for name in children if not is_exported_case(folder / name)]


def evals_folder(plugin: Path) -> Path:
    """Its manifest may name another than evals/. Whoever reads the plugin reports what is wrong with that."""
    try:
        named = _manifest(plugin, plugin.resolve()).child("experimental").text("evals")
        return _within(plugin, named) if named else plugin / "evals"
    except InputError:
        return plugin / "evals"


def has_own_cases(plugin: Path) -> bool:
    """Datasets that are named after its skills are theirs."""
    evals = evals_folder(plugin)
    return any(
        plugin_eval.is_case(folder, names) or (folder == evals and any(map(OWN_DATASET.fullmatch, names)))
        for folder, names, _ in walk(evals)
    )


def member_folders(plugin: Path, root: Path) -> list[Path]:
    manifest = _manifest(plugin, root)
    with errors_prefixed_with(plugin / PLUGIN_MANIFEST):
        homes = [plugin / "skills", *(_within(plugin, path) for path in manifest.texts("skills"))]
    folders = (folder for home in homes for folder in ([home] if manifest_of(home) else sorted(home.glob("*"))))
    return list(dict.fromkeys(folder for folder in folders if manifest_of(folder)))


def read_plugin(folder: Path, root: Path) -> Skill:
    """The tree is the plugin as it is installed, without what tests it or its skills."""
    folder = confine(folder, root)
    manifest, places, evals = _manifest(folder, root), member_folders(folder, root), evals_folder(folder)
    members = [
        replace(read_skill(place, root, as_name(place.name)), place=place.relative_to(folder).as_posix())
        for place in places
    ]

    def is_left_out(path: Path) -> bool:
        is_test = path == evals or (path.parent == folder and bool(TEST_FOLDER.fullmatch(path.name)))
        return is_test or is_hidden(path) or path.name == "node_modules"

    own_outputs: dict[str, Path] = {}
    broken_links: list[str] = []
    files = read_tree(folder, root, is_left_out, own_outputs, broken_links=broken_links)
    of_a_member = tuple(f"{member.place}/" for member in members)
    files = {name: file for name, file in files.items() if not name.startswith(of_a_member)}
    of_members = {
        f"{member.place}/{member.manifest_name if name == 'SKILL.md' else name}": file
        for member in members
        for name, file in member.tree.files.items()
    }
    with errors_prefixed_with(folder / PLUGIN_MANIFEST):
        name, description = as_name(manifest.text("name") or folder.name), manifest.text("description") or ""
        commands = sorted(set(_commands(manifest, files)))
    datasets = [*hidden_datasets(folder, root), *(data for member in members for data in member.answer_key.datasets)]
    tests, answer_key = find_evaluator_files(files | of_members, name, datasets)
    plugin = Plugin(
        commands=commands,
        mcp_servers=list(_mcp_servers(folder, root, manifest, name)),
        other_parts=[
            part
            for part, (key, place) in OTHER_PARTS.items()
            if key in manifest or any(path.startswith(place) for path in files)
        ],
    )
    notes = [f"{member.name}: {note}" for member in members for note in member.notes]
    notes += broken_links_note([link for link in broken_links if not link.startswith(of_a_member)])
    whole = Skill(name, description, Tree(files | of_members), notes, own_outputs, {}, answer_key, tuple(members))
    return replace(whole, plugin=plugin).without_evaluator_files(name for name in tests if name not in of_members)


def _manifest(plugin: Path, root: Path) -> Fields:
    document = read_document(confine(plugin / PLUGIN_MANIFEST, root))
    with errors_prefixed_with(plugin / PLUGIN_MANIFEST):
        return Fields(document)


def _within(plugin: Path, path: str) -> Path:
    if (inner := PurePosixPath(path)).is_absolute() or ".." in inner.parts or "\0" in path:
        raise InputError(f"{path!r} must be a path inside the plugin")
    return plugin / inner


def _commands(manifest: Fields, files: Mapping[str, File]) -> Iterator[str]:
    """A command in a subfolder has that folder's name before its own."""
    named = manifest.get("commands")
    yield from named if isinstance(named, dict) else ()
    for home in map(PurePosixPath, ["commands", *([] if isinstance(named, dict) else manifest.texts("commands"))]):
        for path in (path for path in map(PurePosixPath, files) if path.suffix == ".md" and path.is_relative_to(home)):
            yield path.stem if path == home else ":".join(path.relative_to(home).with_suffix("").parts)


def _mcp_servers(folder: Path, root: Path, manifest: Fields, plugin_name: str) -> Iterator[McpServer]:
    """They are named as Claude Code names them. A packed server, which is no JSON file, is left to Claude Code."""
    servers: dict[str, McpServer] = {}
    for given in (".mcp.json", *(item for item, _ in manifest.items("mcpservers"))):
        path = folder / PLUGIN_MANIFEST
        if isinstance(given, str) and not (given.endswith(".json") and (path := _within(folder, given)).is_file()):
            continue
        document = read_document(confine(path, root)) if isinstance(given, str) else given
        with errors_prefixed_with(path):
            table = Fields(document)
            for name, server in (table.child("mcpservers") if "mcpservers" in table else table).written.items():
                if isinstance(server, dict):
                    servers[name] = _mcp_server(as_name(f"plugin_{plugin_name}_{name}"), Fields(server, name))
    yield from servers.values()


def _mcp_server(name: str, server: Fields) -> McpServer:
    if "url" in server:
        transport = "sse" if server.text("type") == "sse" else "http"
        return McpServer.model_validate({"name": name, "transport": transport, "url": server.text("url")})
    command = with_variables(server, [server.required_text("command"), *server.texts("args")])
    return McpServer(name=name, transport="stdio", command=command)
