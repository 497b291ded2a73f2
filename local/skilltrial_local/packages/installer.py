"""Installs packages in a bubblewrap sandbox that has the network, and nothing of the user's or the skill's.

A step either has the credentials of the user's indexes or runs a package's code, and never both.
"""

import asyncio
import importlib.util
import json
import re
import shutil
import tempfile
from collections.abc import Callable, Mapping
from pathlib import Path

from skilltrial.errors import Blocked
from skilltrial.evaluation.packages import named
from skilltrial.model.packages import Installation, Requirements
from skilltrial.suite.requirements import HOST_CREDENTIALS, pip_name
from skilltrial.util.cache import cache_folder
from skilltrial.util.threads import in_thread
from skilltrial.util.wording import counted
from skilltrial_local.events import Note, OnEvent
from skilltrial_local.options import EngineOptions
from skilltrial_local.packages import cache
from skilltrial_local.packages.indexes import Indexes, npm_indexes, pip_indexes
from skilltrial_local.packages.system import SystemSoftware
from skilltrial_local.sandboxes.bubblewrap import PYTHON, Bubblewrap, end_sandbox, system_folders
from skilltrial_local.sandboxes.masks import Masks
from skilltrial_runner.workspace import NODE_PACKAGES, PYTHON_PACKAGES

STEP_SECONDS = 3600
PROGRESS_SECONDS = 15
LINES_SHOWN = 5
CAUSE = re.compile(r"(?i)error|ERR!|conflict|requested|depends on")
PIP_RETRY = re.compile(r"WARNING: Retrying .*? after connection broken by (?:.*>[:,] )?")
PIP_FOLDER, WHEELS = Path("/run/pip"), Path("/run/wheels")
PIP_OPTIONS = ["--disable-pip-version-check", "--no-input", "--no-cache-dir", "--no-color"]
# With this, an agent's `pip install` finds that the requirement is met.
PIP_SCRIPT = f'#!/bin/sh\nexec {PYTHON_PACKAGES}/bin/python -m pip "$@"\n'
NO_INDEXES = Indexes({})


class BubblewrapInstaller:
    def __init__(self, options: EngineOptions, on_event: OnEvent) -> None:
        self._options, self._on_event = options, on_event
        self.system = SystemSoftware(options)
        self._failures: dict[Requirements, str] = {}  # The skills of a catalog often have the same requirements.

    def lacking(self, requirements: Requirements) -> Requirements:
        pip = () if self.system.meets(requirements.pip) else requirements.pip
        return requirements.with_changes(pip=pip, apt=self.system.lacking_of_debian(requirements.apt))

    def find(self, requirements: Requirements) -> Installation | None:
        return cache.find(requirements)

    async def files(self, installation: Installation) -> list[Path]:
        return await in_thread(cache.files_in, cache.folder_of(installation.id))

    async def install(self, requirements: Requirements, skill: str) -> Installation:
        def say(message: str) -> None:
            self._on_event(Note(f"{skill}: {message}"))

        if found := cache.find(requirements):
            return found
        if requirements not in self._failures:
            try:
                async with cache.locked(
                    cache.id_of(requirements), lambda: say("another command installs its packages")
                ):
                    return cache.find(requirements) or await self._install(requirements, say)
            except (Blocked, OSError) as error:
                self._failures[requirements] = str(error)
        raise Blocked(self._failures[requirements])

    async def _install(self, requirements: Requirements, say: Callable[[str], None]) -> Installation:
        say(f"installing {named(requirements.entries)}")
        folder = cache.folder_of(cache.id_of(requirements))
        hidden = await in_thread(lambda: Masks(self._options).in_system(system_folders(None)))
        scratch = folder.with_suffix(".scratch")
        for place in (folder, scratch):
            shutil.rmtree(place, ignore_errors=True)  # A command that was killed may have left a part.
            place.mkdir(mode=0o700)
        try:
            steps = _Steps(Bubblewrap(scratch, hidden_in_system=hidden), scratch, say)
            versions = await _install_pip(steps, requirements.pip, folder) if requirements.pip else []
            versions += await _install_npm(steps, requirements.npm, folder, self.system) if requirements.npm else []
            cache.remove_shipped_skills(folder)
        except BaseException:
            shutil.rmtree(folder, ignore_errors=True)
            raise
        finally:
            shutil.rmtree(scratch, ignore_errors=True)
        cache.record(installation := Installation(id=folder.name, versions=sorted(set(versions))))
        say(f"installed {counted(len(installation.versions), 'package')} for both arms")
        return installation


class _Steps:
    """Runs each step of one installation in a fresh sandbox."""

    def __init__(self, bubblewrap: Bubblewrap, scratch: Path, say: Callable[[str], None]) -> None:
        self._bubblewrap, self._scratch, self._say = bubblewrap, scratch, say

    def new_folder(self) -> Path:
        return Path(tempfile.mkdtemp(dir=self._scratch))

    async def run(self, command: list[str], indexes: Indexes, writable: Mapping[Path, Path]) -> None:
        """`writable` has folders by their places in the sandbox. Without indexes there is no network."""
        readable = _readable(indexes)
        # Builds outgrow a folder in memory.
        writable = {Path("/tmp"): self.new_folder(), **writable}
        process = await asyncio.create_subprocess_exec(
            *self._bubblewrap.install_command(command, readable, writable, has_network=indexes is not NO_INDEXES),
            env=indexes.variables | self._bubblewrap.environment | {"HOME": "/tmp", "PYTHONPATH": str(PIP_FOLDER)},
            stdin=asyncio.subprocess.DEVNULL,
            stdout=asyncio.subprocess.PIPE,
            stderr=asyncio.subprocess.STDOUT,
            start_new_session=True,
        )
        try:
            async with asyncio.timeout(STEP_SECONDS):
                lines = await self._last_lines(process)
                code = await process.wait()
        except TimeoutError as error:
            raise Blocked(f"it took more than {STEP_SECONDS:,} s") from error
        finally:
            await end_sandbox(process)
        if code:
            causes = list(dict.fromkeys(filter(CAUSE.search, lines))) or lines
            # pip ends with its cause, and npm begins with it.
            shown = causes[:LINES_SHOWN] if Path(command[0]).name == "npm" else causes[-LINES_SHOWN:]
            raise Blocked("; ".join(shown) or f"{command[0]} ended with exit code {code}")

    async def _last_lines(self, process: asyncio.subprocess.Process) -> list[str]:
        assert process.stdout
        clock, tail = asyncio.get_running_loop().time, b""
        due = clock() + PROGRESS_SECONDS
        while chunk := await process.stdout.read(2**16):
            tail = (tail + chunk)[-(2**14) :]
            if clock() > due and (lines := _printable_lines(tail)):
                self._say(lines[-1])
                due = clock() + PROGRESS_SECONDS
        return _printable_lines(tail)


def _readable(indexes: Indexes) -> dict[Path, Path]:
    """By their places in the sandbox. The pip that skilltrial has serves a Python that has none."""
    readable = {path: path for path in indexes.paths}
    for private in (Path.home(), Path.cwd(), cache_folder()):
        if holder := next((path for path in readable if private.resolve().is_relative_to(path.resolve())), None):
            raise Blocked(f"your index {holder} holds {private}, which no package may see: give it its own folder")
    if (pip := importlib.util.find_spec("pip")) and pip.origin:
        readable[PIP_FOLDER / "pip"] = Path(pip.origin).parent
    return readable


def _printable_lines(output: bytes) -> list[str]:
    text = re.sub(r"[^\n -~]", "", HOST_CREDENTIALS.sub("", PIP_RETRY.sub("error: ", output.decode(errors="replace"))))
    return [line.strip()[:300] for line in text.split("\n") if line.strip()]


async def _install_pip(steps: _Steps, entries: tuple[str, ...], folder: Path) -> list[str]:
    """They go into a virtual environment over the sandbox's Python, which no PYTHONPATH of an agent can undo."""
    wheels = await _wheels(steps, entries)
    names = sorted(wheel.name for wheel in wheels.glob("*.whl"))
    (home := folder / PYTHON_PACKAGES.name).mkdir()
    writable = {PYTHON_PACKAGES: home, WHEELS: wheels}
    create = [str(PYTHON), "-m", "venv", "--without-pip", "--system-site-packages", str(PYTHON_PACKAGES)]
    await steps.run(create, NO_INDEXES, writable)
    for script in (home / "bin/pip", home / "bin/pip3"):
        script.write_text(PIP_SCRIPT)
        script.chmod(0o755)
    install = [f"{PYTHON_PACKAGES}/bin/python", "-m", "pip", *PIP_OPTIONS, "install", "--no-index", "--no-deps"]
    if names:
        await steps.run([*install, "--ignore-installed", *(f"{WHEELS}/{name}" for name in names)], NO_INDEXES, writable)
    return [f"{pip_name(name)}=={version}" for name, version, *_ in (name.split("-") for name in names)]


async def _wheels(steps: _Steps, entries: tuple[str, ...]) -> Path:
    async def fetch(choice: str, indexes: Indexes) -> Path:
        command = [str(PYTHON), "-m", "pip", *PIP_OPTIONS, "wheel", "--progress-bar=off", f"--wheel-dir={WHEELS}"]
        await steps.run([*command, choice, "--", *entries], indexes, {WHEELS: (wheels := steps.new_folder())})
        return wheels

    indexes, with_credentials = pip_indexes(), ""
    if indexes != indexes.anonymous:
        try:
            return await fetch("--only-binary=:all:", indexes)
        except Blocked as error:
            with_credentials = f"with your credentials, which allow only wheels: {error}. Without them: "
    try:
        return await fetch("--prefer-binary", indexes.anonymous)
    except Blocked as error:
        raise Blocked(f"{with_credentials}{error}") from error


async def _install_npm(steps: _Steps, entries: tuple[str, ...], folder: Path, system: SystemSoftware) -> list[str]:
    npm = system.program("npm")
    if npm is None:
        raise Blocked("sandboxes find no npm: install Node.js under /usr or /usr/local")
    (home := folder / NODE_PACKAGES.name).mkdir()
    indexes, writable = npm_indexes(npm.parents[1]), {NODE_PACKAGES: home}
    # npm runs the scripts of a dependency that comes from git, whatever it is told.
    command = [str(npm), f"--prefix={NODE_PACKAGES}", "--no-audit", "--no-fund", "--no-update-notifier", "--git=false"]
    await steps.run([*command, "install", "--ignore-scripts", "--", *entries], indexes, writable)
    locked = json.loads((home / "package-lock.json").read_bytes())["packages"]
    for lock in ("package-lock.json", "node_modules/.package-lock.json"):  # Their URLs may hold credentials.
        (home / lock).unlink(missing_ok=True)
    await steps.run([*command, "rebuild"], indexes.anonymous, writable)
    return [
        f"npm:{path.rpartition('node_modules/')[2]}@{about.get('version')}" for path, about in locked.items() if path
    ]
