"""The images that a trial needs. Python, each agent and the runner are made apart, and copied onto any base."""

import contextlib
import json
import os
import shutil
import subprocess
from collections.abc import Sequence
from importlib.resources import files
from pathlib import Path

from skilltrial.model import packages
from skilltrial.model.agents import CLI_PACKAGES
from skilltrial.util.schema import fingerprint
from skilltrial_local.sandboxes.containers.build_network import PRIVATE_KEY
from skilltrial_local.sandboxes.containers.building import Image, Recipe

DEFAULT_IMAGE, NODE_IMAGE = packages.DEFAULT_IMAGE, packages.NODE_IMAGE
RUNTIME = "/opt/skilltrial"
# This Python brings its own loader and libraries, so it runs in any image.
PYTHON = [
    *(f"{RUNTIME}/python/lib/loader", "--library-path", f"{RUNTIME}/python/lib", f"{RUNTIME}/python/bin/python3"),
    *("-I", "-S", "-X", "utf8"),
]
RUNNER = [*PYTHON, f"{RUNTIME}/runner"]
RUNNER_MAIN = b"from skilltrial_runner.start import start\nstart('skilltrial_runner.container')\n"
LDD = "skilltrial/util/ldd.py"
INSTALLER = ["skilltrial_local/sandboxes/agent_programs.py", "skilltrial_local/sandboxes/node_programs.py", LDD]
INSTALLER_IMPORTS = [
    "skilltrial/errors.py",
    "skilltrial/model/agents.py",
    "skilltrial/util/atomic_write.py",
    "skilltrial/util/cache.py",
]
PROXY_VARIABLES = [spell(f"{name}_proxy") for name in ("http", "https", "no") for spell in (str.lower, str.upper)]


def python(default: Image) -> Recipe:
    lines = [f"FROM {default.id}", "COPY . /src"]
    lines.append(f"RUN python3 /src/portable_python.py {RUNTIME}/python")
    return Recipe("the runner's Python", _dockerfile(lines) | _script("portable_python.py") | _modules([LDD]))


def agent(name: str, default: Image, node: Image) -> Recipe:
    """It is installed in the engine, so it is the program for the engine's system and processor."""
    lines = [
        f"FROM {default.id} AS installer",
        "ARG npm_config_registry",
        f"COPY --from={node.id} /usr/local /opt/node",
        "COPY . /src",
        "ENV PATH=/opt/node/bin:$PATH NODE_EXTRA_CA_CERTS=/src/certificates.pem",
        f"RUN python3 /src/install_agents.py /agents {name}",
        "FROM scratch",
        f"COPY --from=installer /agents {RUNTIME}/agents",
    ]
    # Of all that the installer imports, only these packages change the result.
    own = CLI_PACKAGES[name]
    pinned = [own, *(package for package in CLI_PACKAGES.values() if own.needs_ripgrep and package.bundled_ripgrep)]
    named = _modules(INSTALLER) | {"pinned.json": json.dumps(pinned).encode()}
    imports = _modules(INSTALLER_IMPORTS)
    return Recipe(name, _dockerfile(lines) | _script("install_agents.py") | named, unnamed_files=imports)


def with_users_network(recipe: Recipe) -> Recipe:
    """The build uses the proxy, the npm registry and the further certificates that the user's own npm would."""
    arguments = {name: os.environ[name] for name in PROXY_VARIABLES if name in os.environ}
    registry = os.environ.get("npm_config_registry") or os.environ.get("NPM_CONFIG_REGISTRY")  # noqa: SIM112
    if not registry and (npm := shutil.which("npm")):
        asked = [npm, "config", "get", "--global", "registry"]  # A project's .npmrc may be a stranger's.
        registry = subprocess.run(asked, capture_output=True, text=True, check=False).stdout.strip()
    certificates = b""
    with contextlib.suppress(KeyError, OSError):
        certificates = PRIVATE_KEY.sub(b"", Path(os.environ["NODE_EXTRA_CA_CERTS"]).read_bytes())
    arguments |= {"npm_config_registry": registry} if registry else {}
    unnamed = {**recipe.unnamed_files, "certificates.pem": certificates}
    return recipe._replace(network_arguments=arguments, unnamed_files=unnamed)


def trial(
    purpose: str, base: Image, parts: Sequence[Image], removed: Sequence[str] = (), workdirs: Sequence[str] = ()
) -> Recipe:
    """`base` with the runner and the `parts`, without the paths in `removed`, and with seeds of the `workdirs`."""
    changes = {"remove": sorted(removed), "copy": {workdir: seed_of(workdir) for workdir in sorted(workdirs)}}
    lines = [f"FROM {base.id}", *(f"COPY --from={part.id} {RUNTIME} {RUNTIME}" for part in parts)]
    lines += [f"COPY runtime {RUNTIME}", "USER 0:0", f"RUN {json.dumps([*PYTHON, f'{RUNTIME}/adapt_image.py'])}"]
    folder = Path(str(files("skilltrial_runner")))
    runtime = {f"runner/{p.relative_to(folder.parent).as_posix()}": p.read_bytes() for p in folder.rglob("*.py")}
    runtime |= {"runner/__main__.py": RUNNER_MAIN, "changes.json": json.dumps(changes).encode()}
    runtime |= _script("adapt_image.py") | _script("list_skills.py")
    return Recipe(purpose, _dockerfile(lines) | {f"runtime/{name}": data for name, data in runtime.items()})


def seed_of(workdir: str) -> str:
    """A trial's working folder is mounted over the image's, so the image keeps a copy of that here."""
    return f"{RUNTIME}/seeds/{fingerprint(workdir)}"


def _script(name: str) -> dict[str, bytes]:
    return {name: _source(f"{__package__}.scripts", name)}


def _modules(paths: Sequence[str]) -> dict[str, bytes]:
    return {path: _source(*path.split("/")) for path in paths}


def _source(package: str, *path: str) -> bytes:
    return files(package).joinpath(*path).read_bytes()


def _dockerfile(lines: list[str]) -> dict[str, bytes]:
    return {"Dockerfile": "\n".join([*lines, ""]).encode()}
