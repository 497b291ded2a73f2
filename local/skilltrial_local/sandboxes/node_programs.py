"""Agent CLIs that are scripts for Node.js. Each is given a Node.js of its own, which runs in any Linux image.

The image's build uses this module too, with only the files that the Dockerfile copies beside it.
"""

import hashlib
import importlib.util
import json
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path
from typing import Any, NamedTuple

from skilltrial.errors import Blocked
from skilltrial.model.agents import CliPackage, NodeScript
from skilltrial.util.atomic_write import atomic_write
from skilltrial.util.cache import atomic_folder, cache_folder
from skilltrial.util.ldd import is_loader, libraries_of

# Like the runner's Python, Node.js brings its own loader and libraries. It would take the loader for itself when it
# starts another Node.js, so it is told of this script instead. It would not start if it were forbidden to read
# OpenSSL's settings, which it seeks where it was installed.
START_NODE = """\
#!/bin/sh
here=${0%/*}
exec "$here/lib/loader" --library-path "$here/lib" "$here/node" --openssl-config=/dev/null \\
  --import "data:text/javascript,process.execPath='$0'" "$@"
"""
START_SCRIPT = """\
#!/bin/sh
home=${0%/*}/..
exec "$home/node/start" "$home/package/"ENTRY "$@"
"""


class Script(NamedTuple):
    version: str
    files: dict[str, Path]


def install_node(agent: str, script: NodeScript) -> None:
    """The cache gets a link to the one on PATH, which may change later, or conda-forge's if that one is too old."""
    folder, node = _node_folder(script), _node(script)
    if node and node == (folder / "bin/node").resolve():
        return
    with atomic_folder(folder) as new:
        if node:
            (new / "bin").mkdir(parents=True)
            (new / "bin/node").symlink_to(node)
        else:
            _fetch_node(agent, script.least_node, new)
        shutil.rmtree(folder, ignore_errors=True)


def _fetch_node(agent: str, least: str, folder: Path) -> None:
    need = f"{agent} needs Node.js {least} or later"
    if importlib.util.find_spec("rattler") is None:
        raise Blocked(
            f"{need}: put one on PATH, or pip install '.[node]' in the checkout to have conda-forge's fetched"
        )
    command = [sys.executable, "-P", str(Path(__file__).with_name("conda_install.py")), str(folder), f"nodejs>={least}"]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode:
        raise Blocked(f"{need}, and conda-forge's cannot be fetched ({done.stderr.strip()[-300:]}): put one on PATH")


def unpack(archive: Path, folder: Path, package: CliPackage, script: NodeScript) -> list[str]:
    """Puts npm's archive of the package in the folder, and returns what npm has yet to install there."""
    root = folder / "package"
    root.mkdir(parents=True)
    subprocess.run(["tar", "-xzf", archive, "-C", root, "--strip-components=1", "--no-same-owner"], check=True)
    (entry := root / _entry(root, package)).chmod(0o755)
    (folder / "bin").mkdir()
    (folder / "bin" / package.program).symlink_to(".." / entry.relative_to(folder))
    return [f"{name}@{versions}" for name, versions in _dependencies(root, script.loads).items()]


def locate(agent: str, program: Path, package: CliPackage, script: NodeScript) -> Script:
    """`program` is what the package's command leads to. Node.js is kept out of bin/, which is on a trial's PATH."""
    remedy = f"run `skilltrial doctor --install {agent}`"
    root = next((above for above in program.parents if _manifest(above).get("name") == package.name), None)
    if root is None:
        raise Blocked(f"{program} is not from the npm package {package.name}: {remedy}")
    if (node := _node(script)) is None:
        raise Blocked(f"{agent} needs Node.js {script.least_node} or later: {remedy}")
    files = {"package": root}
    if missing := _add_dependencies(files, root, script.loads, set()):
        raise Blocked(f"{program} cannot be given its dependency {missing} in a sandbox: {remedy}")
    files |= {"node/node": node, **{f"node/lib/{name}": path for name, path in _libraries(node).items()}}
    start = START_SCRIPT.replace("ENTRY", shlex.quote(_entry(root, package)))
    files |= {"node/start": _launcher(START_NODE), f"bin/{package.program}": _launcher(start)}
    return Script(_manifest(root)["version"], files)


def _launcher(text: str) -> Path:
    """It lies in the cache, because programs in the temporary folder may be forbidden to run."""
    path = cache_folder() / "agents/launchers" / hashlib.sha256(text.encode()).hexdigest()[:16]
    if not path.exists():
        with atomic_write(path) as partial:
            partial.write_text(text)
            partial.chmod(0o755)
    return path


def _add_dependencies(files: dict[str, Path], root: Path, only: tuple[str, ...] | None, seen: set[Path]) -> str | None:
    """A user's other packages stay hidden, since one may hold the skill. Returns a dependency that cannot be added."""
    required = _dependencies(root, only)
    optional = _manifest(root).get("optionalDependencies", {})
    for name in (*required, *(name for name in optional if only is None or name in only)):
        places = (above / "node_modules" / name for above in (root, *root.parents))
        if (found := next((place.resolve() for place in places if place.is_dir()), None)) is None:
            if name in optional:
                continue
            return name
        if found in seen:
            continue
        seen.add(found)
        is_shown = any(map(found.is_relative_to, files.values()))
        if not is_shown and files.setdefault(f"node_modules/{name}", found) != found:
            return name
        if missing := _add_dependencies(files, found, None, seen):
            return missing
    return None


def _manifest(root: Path) -> dict[str, Any]:
    try:
        return dict(json.loads((root / "package.json").read_bytes()))
    except (OSError, ValueError, TypeError):
        return {}


def _dependencies(root: Path, only: tuple[str, ...] | None) -> dict[str, str]:
    declared = _manifest(root).get("dependencies", {})
    return {name: versions for name, versions in declared.items() if only is None or name in only}


def _entry(root: Path, package: CliPackage) -> str:
    commands = _manifest(root)["bin"]
    return str(commands if isinstance(commands, str) else commands[package.program])


def _node(script: NodeScript) -> Path | None:
    """The one in the cache, or else the one on PATH. That may be a version manager's shim, so it is asked."""
    for found in filter(None, [shutil.which("node", path=_node_folder(script) / "bin"), shutil.which("node")]):
        asked = [found, "--print", "process.versions.node + ' ' + process.execPath"]
        version, _, path = subprocess.run(asked, capture_output=True, text=True, check=False).stdout.partition(" ")
        if _numbers(version) >= _numbers(script.least_node):
            return Path(path.removesuffix("\n"))
    return None


def _numbers(version: str) -> list[int]:
    return [int(number) for number in re.findall(r"\d+", version)]


def _libraries(node: Path) -> dict[str, Path]:
    libraries = {"loader" if is_loader(path) else path.name: path.resolve() for path in libraries_of(node)}
    if "loader" not in libraries:
        raise Blocked(f"ldd names no loader for {node}, so it cannot run in a sandbox: put another Node.js on PATH")
    return libraries


def _node_folder(script: NodeScript) -> Path:
    return cache_folder() / "agents" / f"node-from-{script.least_node}"
