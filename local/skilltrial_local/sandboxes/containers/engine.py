"""Finds Docker or Podman, and runs containers through Docker's API, which both serve."""

import asyncio
import contextlib
import json
import os
import sys
import tempfile
from collections.abc import AsyncIterator, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import aiohttp
from aiodocker import Docker, DockerError
from aiodocker.stream import Stream

from skilltrial.errors import Blocked

Json = dict[str, Any]
ENGINE_ERRORS = (DockerError, aiohttp.ClientError, OSError)
CLOSED_STREAM_ERRORS = (AssertionError, RuntimeError, OSError)  # aiodocker asserts that its connection is open.
ANSWER_SECONDS = 30  # Docker Desktop has to wake its VM.
REMOVAL_SECONDS = 60
STDOUT = 1
REMEDY = (
    "Install and start Docker, or Podman with its socket (podman machine start; on Linux, systemctl --user start"
    " podman.socket), or name one with DOCKER_HOST"
)
OTHER_REMEDIES = (
    "On Linux you can install bubblewrap instead (apt install bubblewrap). --agent chat runs no code, and needs none of"
    " these."
)


class ContainerEngine(NamedTuple):
    address: str | None  # Without one, the current context of Docker's client has it.
    api_version: str
    name: str
    version: str

    @property
    def is_podman(self) -> bool:
        return self.name == "Podman"

    def client(self) -> Docker:
        return Docker(self.address, api_version=self.api_version)


async def find_engine(need: str | None = None) -> ContainerEngine:
    """The first that answers. Raises Blocked. `need` says why no other kind of sandbox would do."""
    causes = []
    for address in _addresses():
        try:
            async with asyncio.timeout(ANSWER_SECONDS), Docker(address) as client:
                about = await client.version()
            if about["Os"] != "linux":
                raise ValueError("switch it to Linux containers")
            is_podman = any("Podman" in part["Name"] for part in about.get("Components") or ())
            name = "Podman" if is_podman else "Docker"
            return ContainerEngine(address, f"v{about['ApiVersion']}", name, about["Version"])
        except (*ENGINE_ERRORS, ValueError, ImportError) as error:  # An ssh:// address needs a further package.
            causes.append(f"{address or 'the current Docker context'}: {cause_of(error)}")
    found = f"no container engine answers ({'; '.join(causes)})" if causes else "no container engine is running"
    if need:
        raise Blocked(f"{need}, but {found}. {REMEDY}")
    raise Blocked(f"this agent runs code and needs a sandbox, but {found}. {REMEDY}. {OTHER_REMEDIES}")


def cause_of(error: Exception) -> str:
    if isinstance(error.__context__, aiohttp.ClientConnectorError):
        return error.__context__.os_error.strerror or str(error)
    return (error.message if isinstance(error, DockerError) else str(error) or type(error).__name__).strip()


def _addresses() -> Iterator[str | None]:
    """An engine that the user has chosen is never replaced by another."""
    if address := os.environ.get("DOCKER_HOST"):
        yield address
    elif _docker_context() != "default":
        yield None
    elif sys.platform == "win32":
        yield from (f"npipe:////./pipe/{name}" for name in ("docker_engine", "podman-machine-default"))
    else:
        yield from (f"unix://{path}" for path in _usual_sockets() if os.path.exists(path))  # noqa: PTH110 (no errors)


def _docker_context() -> str:
    with contextlib.suppress(OSError, ValueError, KeyError):
        settings = Path.home() / ".docker/config.json"
        return os.environ.get("DOCKER_CONTEXT") or json.loads(settings.read_bytes())["currentContext"] or "default"
    return "default"


def _usual_sockets() -> Iterator[Path]:
    """The user's own engines come before the system's."""
    if runtime := os.environ.get("XDG_RUNTIME_DIR"):
        yield from (Path(runtime, name) for name in ("docker.sock", "podman/podman.sock"))
    in_home = (
        *(".docker/run/docker.sock", ".docker/desktop/docker.sock", ".colima/default/docker.sock", ".rd/docker.sock"),
        *(".orbstack/run/docker.sock", ".local/share/containers/podman/machine/podman.sock"),
    )
    yield from map(Path.home().joinpath, in_home)
    if sys.platform == "darwin":
        yield Path(tempfile.gettempdir(), "podman/podman-machine-default-api.sock")
    yield from map(Path, ("/var/run/docker.sock", "/run/podman/podman.sock"))


class Container:
    """One container with its standard streams. Whoever makes it must call `remove`."""

    def __init__(self, engine: ContainerEngine, config: Json) -> None:
        self._client = engine.client()  # A client has at most 100 connections, and each container holds one.
        # The engine goes on creating a container although the request is cancelled, and only its answer has the id.
        self._creation = asyncio.ensure_future(self._client.containers.create(config))
        self._stream: Stream | None = None
        self.errors = b""  # This is the end of its stderr.

    async def start(self) -> None:
        container = await asyncio.shield(self._creation)
        self._stream = await container.attach(stdin=True, stdout=True, stderr=True).__aenter__()
        await container.start()

    async def write(self, data: bytes) -> None:
        """Once it has ended, this does nothing. Its output then tells why."""
        assert self._stream
        with contextlib.suppress(*CLOSED_STREAM_ERRORS):
            await self._stream.write_in(data)

    async def output(self) -> AsyncIterator[bytes]:
        """Its stdout, until it ends."""
        assert self._stream
        while message := await self._stream.read_out():
            if message.stream == STDOUT:
                yield message.data
            else:
                self.errors = (self.errors + message.data)[-500:]

    async def remove(self) -> None:
        """If the engine fails at this, the container still ends and removes itself once its stdin is closed."""
        try:
            with contextlib.suppress(*ENGINE_ERRORS):
                await delete(self._client, (await self._creation).id)
        finally:
            if self._stream:
                with contextlib.suppress(*CLOSED_STREAM_ERRORS):
                    await self._stream.close()
            await self._client.close()


async def output_of(engine: ContainerEngine, config: Json, given: bytes = b"") -> bytes:
    """Runs a container that has something to print. Raises Blocked."""
    container = Container(engine, config)
    try:
        await container.start()
        if given:
            await container.write(given)
        if output := b"".join([chunk async for chunk in container.output()]):
            return output
        cause = container.errors.decode(errors="replace").strip()
    except ENGINE_ERRORS as error:
        cause = cause_of(error)
    finally:
        await container.remove()
    raise Blocked(f"a container of {engine.name} failed: {cause}")


async def delete(client: Docker, container_id: str) -> None:
    """Returns once the container is gone. An engine refuses to delete one that it is already removing."""
    async with asyncio.timeout(REMOVAL_SECONDS):
        while True:
            try:
                return await client.containers.container(container_id).delete(force=True, v=True)
            except DockerError as error:
                if error.status == 404:
                    return None
                if error.status not in (409, 500):
                    raise
            await asyncio.sleep(0.1)
