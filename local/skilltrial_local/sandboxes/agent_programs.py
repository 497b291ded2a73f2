"""The agent CLIs on this machine: the pinned version if it has been installed, or else the user's own.

The image's build uses this module too, with only the files that the Dockerfile copies beside it.
"""

import re
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from skilltrial.errors import Blocked
from skilltrial.model.agents import CLI_PACKAGES, CliPackage
from skilltrial.util.cache import atomic_folder, cache_folder
from skilltrial_local.sandboxes import node_programs


class Program(NamedTuple):
    agent: str
    version: str
    files: dict[str, Path]  # A sandbox is shown these, each at its path within the agent's folder.

    @property
    def difference(self) -> str | None:
        """A note for the user, if this is not the pinned version."""
        pinned = CLI_PACKAGES[self.agent].version
        if self.version == pinned:
            return None
        return f"{self.agent} is {self.version}, not {pinned}: `skilltrial doctor --install {self.agent}` adds that one"


def install(agent: str, version: str | None = None) -> None:
    """Install this version into the cache, or else the pinned one."""
    folder, package = _install_folder(agent, version), CLI_PACKAGES[agent]
    folder.parent.mkdir(parents=True, exist_ok=True)
    if package.script:
        node_programs.install_node(agent, package.script)
    if folder.exists():
        return
    if shutil.which("npm") is None:
        raise Blocked(f"installing {agent} needs npm: install Node.js 18 or later")
    with atomic_folder(folder) as new:
        scratch, wanted = new.parent, [f"{package.name}@{version or package.version}"]
        if package.script:
            _npm(package, "pack", "--prefix", str(scratch), "--pack-destination", str(scratch), *wanted)
            wanted = node_programs.unpack(next(scratch.glob("*.tgz")), new, package, package.script)
        if wanted:
            _npm(package, "install", "--prefix", str(new), "--no-audit", "--no-fund", *wanted)


def _npm(package: CliPackage, *arguments: str) -> None:
    done = subprocess.run(["npm", *arguments], capture_output=True, text=True, check=False)
    if done.returncode:
        raise Blocked(f"npm could not install {package.name}: {done.stderr.strip()[-500:]}")


def locate(agent: str, version: str | None = None, is_for_image: bool = False) -> Program:
    """Find what `install` installed, or else the program on PATH."""
    package, program = CLI_PACKAGES[agent], _program(agent, version)
    script = node_programs.locate(agent, program, package, package.script) if package.script else None
    files = script.files if script else _native_files(package, program)
    # In a user's image, a ripgrep of this system's might lack its libraries.
    own_ripgrep = None if is_for_image else shutil.which("rg")
    if ripgrep := Path(own_ripgrep).resolve() if own_ripgrep else next(_bundled_ripgreps(program), None):
        files["bin/rg"] = ripgrep
    elif package.needs_ripgrep:
        raise Blocked(
            f"{agent} cannot load skills without ripgrep, and would not say so: install it (apt install ripgrep)"
        )
    return Program(agent, script.version if script else _version_of(program), files)


def _native_files(package: CliPackage, program: Path) -> dict[str, Path]:
    if package.native_folder and program.match(f"{package.native_folder}/bin/{package.program}"):
        home = program.parents[1]
        # The entries of bin/ are listed one by one, so that ripgrep can be added to them.
        entries = [*home.iterdir(), *home.glob("bin/*")]
        return {str(entry.relative_to(home)): entry for entry in entries if entry != program.parent}
    return {f"bin/{package.program}": program}


def _program(agent: str, version: str | None) -> Path:
    package, remedy = CLI_PACKAGES[agent], f"run `skilltrial doctor --install {agent}`"
    installed = _install_folder(agent, version) / ("bin" if package.script else "node_modules/.bin")
    found = shutil.which(package.program, path=installed) or shutil.which(package.program)
    if found is None:
        raise Blocked(f"{agent} is not installed: {remedy}")
    program = Path(found).resolve()
    if package.native_folder and not _is_native(program):
        program = next(_in_native_folder(package, _module_folders(program), f"bin/{package.program}"), program)
    if not (package.script or _is_native(program)):
        raise Blocked(f"{program} is not a program that can run in a sandbox: {remedy}")
    return program


def _is_native(program: Path) -> bool:
    with program.open("rb") as file:
        return file.read(4) == b"\x7fELF"


def _bundled_ripgreps(program: Path) -> Iterator[Path]:
    """The copies that installed agents bring."""
    for agent, package in CLI_PACKAGES.items():
        if package.bundled_ripgrep:
            installed = sorted(cache_folder().glob(f"agents/{agent}-*/node_modules"))
            yield from _in_native_folder(package, [*installed, *_module_folders(program)], package.bundled_ripgrep)


def _module_folders(program: Path) -> list[Path]:
    """The node_modules folders in which Node would look for this program's dependencies, nearest first."""
    return [above / "node_modules" for above in program.parents if (above / "node_modules").is_dir()]


def _in_native_folder(package: CliPackage, module_folders: list[Path], path: str) -> Iterator[Path]:
    """The package for the platform is named after its launcher's. A global install puts it inside that one."""
    for modules in module_folders:
        for around in (modules, modules / package.name / "node_modules"):
            yield from around.glob(f"{package.name}*/{package.native_folder}/{path}")


def _version_of(program: Path) -> str:
    with tempfile.TemporaryDirectory() as home:
        done = subprocess.run([program, "--version"], env={"HOME": home}, capture_output=True, text=True, check=False)
    if not (version := re.search(r"\d+\.\d+\.\d+\S*", done.stdout)):
        raise Blocked(f"{program} --version failed: {done.stderr.strip()[-300:]}")
    return version[0]


def _install_folder(agent: str, version: str | None) -> Path:
    return cache_folder() / "agents" / f"{agent}-{version or CLI_PACKAGES[agent].version}"
