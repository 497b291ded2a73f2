"""The bubblewrap command line: the system's programs or an image's, read-only, and nothing of the user's."""

import asyncio
import contextlib
import os
import shutil
import signal
import subprocess
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import skilltrial_runner
from skilltrial.errors import Blocked, InputError
from skilltrial.model.agents import kind_name
from skilltrial.model.packages import INSTALLATION_VARIABLE
from skilltrial.ports import HOME, Job
from skilltrial.util.ldd import is_loader, libraries_of
from skilltrial_local.packages import cache
from skilltrial_local.sandboxes.agent_programs import Program
from skilltrial_runner.programs import FOLDER as AGENTS_FOLDER
from skilltrial_runner.workspace import NODE_PACKAGES, PACKAGES

PYTHON = Path(sys.executable).resolve()
PYTHON_HOME = Path(sys.base_prefix).resolve()
SEARCH_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
SYSTEM = ["/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64"]
SETTINGS = ["/etc/alternatives", "/etc/ld.so.cache", "/etc/ssl/certs", "/etc/fonts"]
# Debian keeps a part of these programs outside /usr, and they do not start without it.
PROGRAM_SETTINGS = [
    *("etc/chromium.d", "etc/libreoffice", "etc/java-*", "etc/ImageMagick-*", "etc/matplotlibrc", "etc/mime.types"),
    *("etc/ghostscript", "var/lib/ghostscript", "etc/texmf", "var/lib/texmf", "var/lib/libreoffice", "etc/papersize"),
]
NETWORK_SETTINGS = ["/etc/resolv.conf", "/etc/hosts", "/etc/nsswitch.conf", "/etc/pki/tls/certs", "/etc/pki/ca-trust"]
IDENTITY = {
    "passwd": f"agent:x:10001:10001::{HOME}:/bin/bash\n",
    "group": "agent:x:10001:\n",
    "hosts": "127.0.0.1 localhost trial\n",
}
WRITABLE_BYTES = 2**30
MAX_MOUNTS = 2000  # Each takes up to four of the 9,000 arguments that bubblewrap accepts.
ISOLATION = [
    *("--unshare-all", "--unshare-user", "--uid", "10001", "--gid", "10001", "--cap-drop", "ALL"),
    *("--as-pid-1", "--die-with-parent", "--new-session", "--hostname", "trial"),
    *("--proc", "/proc", "--remount-ro", "/proc", "--dev", "/dev"),
]
REMEDY = (
    "On Linux, install bubblewrap 0.7 or later (apt install bubblewrap) and allow it to make user namespaces."
    " Otherwise use --sandbox container, with Docker or Podman, or --agent chat, which runs no code."
)


class Mount(NamedTuple):
    arguments: list[str]
    covers: Path | None = None  # A mask is put on this file or folder of the host.


class Bubblewrap:
    def __init__(
        self,
        scratch: Path,
        image: Path | None = None,
        shown: Sequence[Path] = (),
        hidden: frozenset[Path] = frozenset(),
        hidden_in_system: frozenset[Path] = frozenset(),
    ) -> None:
        """`scratch` holds the gateway's socket. Raises Blocked unless a sandbox can really be made."""
        program = shutil.which("bwrap")
        if program is None:
            raise Blocked(f"this agent runs code and needs a sandbox, but bwrap is not on PATH. {REMEDY}")
        self._program, self._scratch, self._image = program, scratch, image
        self._agents: dict[str, list[str]] = {}
        self.environment = {
            "PATH": SEARCH_PATH if image else f"{PYTHON_HOME}/bin:{SEARCH_PATH}",
            "HOME": HOME,
            "LANG": "C.UTF-8",
            "SKILLTRIAL_GATEWAY": "unix:/run/gateway",
        }
        host_root = "/run/host" if image else ""  # under an image, the host's Python runs from out of the way
        host = _host_paths()
        system = [*(_image_mounts(image) if image else _identity_mounts(scratch)), *_host_mounts(host, host_root)]
        self._hidden_in_system, self._empty = hidden_in_system, scratch / "empty"
        self._empty.touch()
        self._system = [Mount(system), *_masks(hidden_in_system, _system_places(host_root, image), self._empty)]
        self._shown = [Mount(["--ro-bind", str(path), str(path.absolute())]) for path in shown]
        self._shown += _masks(hidden, [(path, path.absolute()) for path in shown], self._empty)
        if (count := len(self._system) + len(self._shown)) > MAX_MOUNTS:
            raise InputError(f"--mount: {count:,} files would have to be masked, of {MAX_MOUNTS:,} at most: mount less")
        self._python = [*(_foreign_python(host_root) if image else [str(PYTHON)]), "-I", "-S", "-X", "utf8"]
        trial = Job(agent="command:", timeout_seconds=1, workdir="/workspace")
        done = subprocess.run(
            [*self.command(trial)[:-1], "-c", ""], env=self.environment, capture_output=True, check=False
        )
        if done.returncode:
            cause = done.stderr.decode(errors="replace").strip()
            raise Blocked(f"this agent runs code and needs a sandbox, but none can be made ({cause}). {REMEDY}")

    @property
    def masks_mounted_files(self) -> bool:
        return any(mount.covers for mount in self._shown)

    def add_agent(self, program: Program) -> None:
        version = self._scratch / f"{program.agent}.version"
        version.write_text(program.version)
        files = program.files | {"version": version}
        places = ((str(path), str(AGENTS_FOLDER / program.agent / name)) for name, path in files.items())
        self._agents[program.agent] = [word for place in places for word in ("--ro-bind", *place)]

    def command(self, job: Job) -> list[str]:
        # A Python in /tmp or /root is mounted after it, and a working folder such as /usr/src/app after the system.
        around_python = (f for f in job.writable_folders if not self._image and PYTHON.is_relative_to(f))
        first = list(dict.fromkeys(["/tmp", "/dev/shm", *around_python]))
        last = [folder for folder in job.writable_folders if folder not in first]
        early, late = (
            [word for folder in folders for word in _memory(folder, WRITABLE_BYTES)] for folders in (first, last)
        )
        seed = self._image / job.workdir.lstrip("/") if self._image and kind_name(job.agent) != "grader" else None
        return [
            *(self._program, *ISOLATION, *early, *_arguments(self._system), *late, *_arguments(self._shown)),
            *self._agents.get(job.agent, ()),
            *_package_mounts(job),
            *(("--ro-bind-try", str(seed), "/run/seed") if seed else ()),
            *_arguments(_masks(self._hidden_in_system, [(seed, Path("/run/seed"))], self._empty) if seed else ()),
            *("--ro-bind", str(Path(skilltrial_runner.__file__).parent), "/run/runner/skilltrial_runner"),
            *("--symlink", "skilltrial_runner/start.py", "/run/runner/__main__.py"),
            *("--ro-bind-try", str(self._scratch / "gateway"), "/run/gateway"),
            *("--remount-ro", "/dev", "--remount-ro", "/", "--chdir", job.workdir),
            *("--", *self._python, "/run/runner"),
        ]

    def install_command(
        self, command: list[str], readable: Mapping[Path, Path], writable: Mapping[Path, Path], has_network: bool
    ) -> list[str]:
        """A sandbox for a package manager. Each mapping has folders of this machine by their places in the sandbox."""
        network = ["--share-net", *(word for path in NETWORK_SETTINGS for word in ("--ro-bind-try", path, path))]
        return [
            *(self._program, *ISOLATION, *_memory("/dev/shm", WRITABLE_BYTES)),
            *(word for place, path in writable.items() for word in ("--bind", str(path), str(place))),
            *_arguments(self._system),
            *(network if has_network else ()),
            *(word for place, path in readable.items() for word in ("--ro-bind", str(path), str(place))),
            *("--remount-ro", "/", "--chdir", "/tmp", "--", *command),
        ]


async def end_sandbox(process: asyncio.subprocess.Process) -> None:
    """Kills bubblewrap if it is still running, and waits until it is gone."""
    if process.returncode is None:
        with contextlib.suppress(ProcessLookupError):
            os.kill(process.pid, signal.SIGKILL)  # Process.kill may reap it before asyncio does.
    await process.communicate()


def system_folders(image: Path | None) -> list[Path]:
    """What every sandbox is shown of this machine, and of the image."""
    return [*_host_paths(), *([image] if image else [])]


def _package_mounts(job: Job) -> list[str]:
    """Node.js looks for /node_modules from every file, which it does not do with NODE_PATH for an `import`."""
    if (installation_id := job.variables.get(INSTALLATION_VARIABLE)) is None:
        return []
    shown = ["--ro-bind-try", str(cache.folder_of(installation_id)), str(PACKAGES)]
    return [*shown, "--symlink", f"{NODE_PACKAGES}/node_modules", "/node_modules"]


def _memory(folder: str, size: int) -> list[str]:
    return ["--size", str(size), "--tmpfs", folder]


def _host_paths() -> list[Path]:
    paths = [Path(path) for path in (*SYSTEM, *SETTINGS)]
    paths += [path for pattern in PROGRAM_SETTINGS for path in sorted(Path("/").glob(pattern))]
    if not PYTHON_HOME.is_relative_to("/usr"):
        paths += [PYTHON_HOME / "bin", PYTHON_HOME / "lib"]
    return paths if any(PYTHON.is_relative_to(path) for path in paths) else [*paths, PYTHON]


def _host_mounts(paths: list[Path], root: str) -> Iterator[str]:
    for path in paths:
        yield from _shown_as(path, f"{root}{path}", keep_link=str(path) in SYSTEM)


def _shown_as(path: Path, place: str, keep_link: bool) -> list[str]:
    if keep_link and path.is_symlink():
        return ["--symlink", str(path.readlink()), place]
    return ["--ro-bind-try", str(path), place]


def _identity_mounts(scratch: Path) -> Iterator[str]:
    for name, text in IDENTITY.items():
        (scratch / name).write_text(text)
        yield from ("--ro-bind", str(scratch / name), f"/etc/{name}")


def _image_entries(image: Path) -> list[Path]:
    """Folders that a trial writes to, or that the sandbox fills, are left out."""
    own = {"proc", "dev", "sys", "run", "tmp", "home", "root", "opt", "logs", "tests", "workspace"}
    return [*(path for path in image.iterdir() if path.name not in own), *image.glob("opt/*")]


def _image_mounts(image: Path) -> Iterator[str]:
    for path in _image_entries(image):
        yield from _shown_as(path, f"/{path.relative_to(image)}", keep_link=True)


def _foreign_python(root: str) -> list[str]:
    """The host's Python, started by the host's loader with the host's libraries."""
    libraries = [path.resolve() for path in libraries_of(PYTHON)]
    loader = next(filter(is_loader, libraries), None)
    if loader is None:
        return [f"{root}{PYTHON}"]
    folders = ":".join(dict.fromkeys(f"{root}{path.parent}" for path in libraries))
    return [f"{root}{loader}", "--library-path", folders, f"{root}{PYTHON}"]


def _system_places(host_root: str, image: Path | None) -> list[tuple[Path, Path]]:
    """Each of the system's folders with its place in a sandbox. One that is shown as a link needs no masks."""
    host = [path for path in _host_paths() if not (str(path) in SYSTEM and path.is_symlink())]
    places = [(path, Path(f"{host_root}{path}")) for path in host]
    if image:
        places += [(path, "/" / path.relative_to(image)) for path in _image_entries(image) if not path.is_symlink()]
    return places


def _masks(hidden: Iterable[Path], visible: list[tuple[Path, Path]], empty: Path) -> Iterator[Mount]:
    """Each hidden path shows as empty. `visible` has each folder that is shown, with its place in a sandbox."""
    real_folders = [(folder.resolve(), place) for folder, place in visible]
    places = {
        place / path.relative_to(folder): path
        for path in hidden
        for folder, place in real_folders
        if path.is_relative_to(folder) and not PYTHON.is_relative_to(path)
    }
    for place, path in sorted(places.items()):
        if places.keys().isdisjoint(place.parents):
            yield Mount(_memory(str(place), 4096) if path.is_dir() else ["--ro-bind", str(empty), str(place)], path)


def _arguments(mounts: Iterable[Mount]) -> list[str]:
    """Nothing can be put on a file that has been deleted meanwhile."""
    return [word for mount in mounts if mount.covers is None or mount.covers.exists() for word in mount.arguments]
