"""What an image of packages needs besides its build: downloads that take a login, and the versions that it got."""

import contextlib
import shlex
from collections.abc import Mapping, Sequence

from skilltrial.errors import Blocked
from skilltrial.model.packages import IMAGE_FOLDER, Requirements
from skilltrial.suite.requirements import HOST_CREDENTIALS
from skilltrial.util.atomic_write import atomic_write
from skilltrial.util.cache import cache_folder
from skilltrial.util.schema import fingerprint
from skilltrial_local.defaults import DEFAULT_MEMORY
from skilltrial_local.sandboxes.containers.build_network import CERTIFICATES, private_settings, users_network
from skilltrial_local.sandboxes.containers.building import Image
from skilltrial_local.sandboxes.containers.engine import ContainerEngine, output_of
from skilltrial_local.sandboxes.containers.reaper import reaping
from skilltrial_local.sandboxes.containers.spec import Confinement

# Neither runs any code of a package. npm would run that of a dependency from git, whatever it is told.
DOWNLOADS = {
    "pip": "python3 -m pip download --quiet --no-input --no-cache-dir --disable-pip-version-check --only-binary=:all:",
    "npm": "npm install --prefix=. --ignore-scripts --git=false --no-audit --no-fund --no-update-notifier",
}
# The addresses in npm's lock files may hold a login.
PACKING = "rm -f package-lock.json node_modules/.package-lock.json; tar -cf - ."


async def downloaded(engine: ContainerEngine, packages: Requirements, bases: Sequence[Image]) -> dict[str, bytes | str]:
    """For each manager that has a login, an archive of its packages, or else the cause of the failure.

    A build keeps its arguments and its files, so a container that is thrown away uses the login instead.
    """
    results: dict[str, bytes | str] = {}
    for manager, entries, image in (("pip", packages.pip, bases[0]), ("npm", packages.npm, bases[-1])):
        if entries and (settings := private_settings(manager)):
            script = _download_script([*DOWNLOADS[manager].split(), "--", *entries], settings)
            try:
                results[manager] = await _run(engine, image, script, has_network=True)
            except Blocked as error:
                results[manager] = HOST_CREDENTIALS.sub("", str(error))
    return results


async def versions_in(engine: ContainerEngine, image: Image) -> list[str]:
    """They are cached, so that a later run starts no container for them."""
    cached = cache_folder() / "versions" / fingerprint(image.id)
    with contextlib.suppress(FileNotFoundError):
        return cached.read_text().split()
    listed = await _run(engine, image, f"cat {IMAGE_FOLDER}/versions && echo", has_network=False)
    versions = sorted(set(listed.decode("ascii", errors="ignore").split()))
    with atomic_write(cached) as partial:
        partial.write_text("\n".join(versions))
    return versions


def _download_script(command: list[str], settings: Mapping[str, str]) -> str:
    """`env` takes the variables, because a shell drops those that are named after a registry."""
    arguments, certificates = users_network()
    variables = [f"{name}={value}" for name, value in {**arguments, **settings}.items()]
    steps = [
        f"mkdir -p {CERTIFICATES.parent} /downloads; cd /downloads",
        f"printf %s {shlex.quote(certificates.decode('ascii', errors='ignore'))} > {CERTIFICATES}",
        f"{shlex.join(['env', *variables, *command])} < /dev/null >&2",
        PACKING,
    ]
    return "\n".join(steps)


async def _run(engine: ContainerEngine, image: Image, script: str, has_network: bool) -> bytes:
    """The script goes to stdin, because the engine stores a container's command and variables."""
    with reaping(engine.address) as owner:
        config = Confinement(engine, owner, DEFAULT_MEMORY).root_config(image, ["sh", "-es"])
        if has_network:  # It reaches whatever index the engine's machine does, and runs no package's code.
            config["HostConfig"]["NetworkMode"] = "host"
        return await output_of(engine, config, f"{script}\nexit\n".encode())
