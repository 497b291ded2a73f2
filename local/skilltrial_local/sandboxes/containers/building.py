"""Pulls and builds images. A built image is named after its content, so each is built once."""

import hashlib
import io
import re
import tarfile
from collections import deque
from collections.abc import Mapping
from typing import NamedTuple

from aiodocker import Docker, DockerError

from skilltrial.errors import Blocked
from skilltrial_local.events import Note, OnEvent
from skilltrial_local.sandboxes.containers.engine import ENGINE_ERRORS, Json, cause_of

REPOSITORY = "localhost/skilltrial-sandbox"
IMAGE_LABEL = "dev.skilltrial.image"
SHOWN_LINES = 15
ANY_STEP = re.compile(r"(\[\d+/\d+\] )?step \d+/\d+ ?: ", re.IGNORECASE)
STEP = re.compile(rf"{ANY_STEP.pattern}RUN \w", re.IGNORECASE)  # Only shell commands take long.


class Image(NamedTuple):
    id: str
    variables: dict[str, str]
    volumes: list[str]
    has_health_check: bool
    workdir: str

    @classmethod
    def of(cls, description: Json) -> "Image":
        config = description.get("Config") or {}
        variables = {name: value for name, _, value in (entry.partition("=") for entry in config.get("Env") or ())}
        volumes, workdir = sorted(config.get("Volumes") or ()), config.get("WorkingDir") or "/"
        return cls(description["Id"], variables, volumes, bool(config.get("Healthcheck")), workdir)


class Recipe(NamedTuple):
    """A Dockerfile with its context. It names other images by their ids, so its digest covers them."""

    purpose: str
    files: Mapping[str, bytes]
    # These two change nothing in the result, so they are no part of its name. Most say how to reach the network.
    network_arguments: Mapping[str, str] = {}
    unnamed_files: Mapping[str, bytes] = {}
    executables: frozenset[str] = frozenset()

    @property
    def tag(self) -> str:
        return f"{REPOSITORY}:{hashlib.sha256(_archive(self.files)).hexdigest()[:24]}"


class Builder:
    def __init__(self, client: Docker, on_event: OnEvent) -> None:
        self._client, self._on_event = client, on_event

    async def find(self, name: str) -> Image | None:
        try:
            return Image.of(await self._client.images.inspect(name))
        except ENGINE_ERRORS as error:
            if isinstance(error, DockerError) and error.status == 404:
                return None
            raise Blocked(f"the container engine cannot look up {name}: {cause_of(error)}") from error

    async def pulled(self, name: str) -> Image:
        """An image that the engine has is never pulled again, because a newer one would repeat every trial."""
        if image := await self.find(name):
            return image
        self._on_event(Note(f"Pulling {name}."))
        try:
            await self._client.images.pull(name)
            return Image.of(await self._client.images.inspect(name))
        except ENGINE_ERRORS as error:
            remedy = f"Check the name. If it needs a login or a mirror, get it yourself: docker pull {name}"
            raise Blocked(f"cannot pull {name}: {cause_of(error)}. {remedy}") from error

    async def built(self, recipe: Recipe, tag: str | None = None) -> Image:
        tag = tag or recipe.tag
        if image := await self.find(tag):
            return image
        self._on_event(Note(f"Building the image of {recipe.purpose}. Later runs reuse it."))
        last_lines = deque[str](maxlen=SHOWN_LINES)
        try:
            async for progress in self._client.images.build(
                fileobj=io.BytesIO(_archive({**recipe.files, **recipe.unnamed_files}, recipe.executables)),
                encoding="identity",
                tag=tag,
                buildargs=recipe.network_arguments,
                labels={IMAGE_LABEL: "true"},
                forcerm=True,
                stream=True,
            ):
                for line in filter(str.strip, progress.get("stream", "").splitlines()):
                    if ANY_STEP.match(line):  # A failure shows the step that failed, and none before it.
                        last_lines.clear()
                    last_lines.append(line[-1000:])
                    if STEP.match(line):
                        self._on_event(Note(f"  {recipe.purpose}: {line[:100]}"))
            return Image.of(await self._client.images.inspect(tag))
        except ENGINE_ERRORS as error:
            output = "".join(f"\n  {line}" for line in last_lines)
            raise Blocked(f"the image of {recipe.purpose} cannot be built: {cause_of(error)}{output}") from error


def _archive(files: Mapping[str, bytes], executables: frozenset[str] = frozenset()) -> bytes:
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as archive:
        for name, data in sorted(files.items()):
            entry = tarfile.TarInfo(name)
            entry.size, entry.mode = len(data), 0o755 if name in executables else 0o644
            archive.addfile(entry, io.BytesIO(data))
    return buffer.getvalue()
