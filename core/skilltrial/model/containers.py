"""The container that a case brings: how its image is built, and how a trial runs in it."""

from collections.abc import Iterable

from skilltrial.model.packages import Requirements
from skilltrial.util.schema import Schema, fingerprint

IMAGE_WORKDIR = "."  # As a working folder, this stands for the one that the image sets.
DEFAULT_BUILD_SECONDS = 3600
# Package managers and servers need these of Docker's usual capabilities. Root gets no raw socket and no device.
ROOT_CAPABILITIES = ["CHOWN", "DAC_OVERRIDE", "FOWNER", "FSETID", "KILL", "NET_BIND_SERVICE", "SETGID", "SETUID"]


class Build(Schema):
    context: str  # This is the digest of its files, with `Dockerfile` at their top. No skill is among them.
    arguments: dict[str, str] = {}
    bases: list[str] = []  # The Dockerfile builds on these images.
    timeout_seconds: int = DEFAULT_BUILD_SECONDS
    packages: Requirements | None = None  # Its Dockerfile was generated from these, and is not the skill's own.

    @property
    def content(self) -> str:
        """The name of its image, which is the same on every machine."""
        return fingerprint(self.context, sorted(self.arguments.items()))


class Container(Schema):
    build: Build
    # Whoever provides the sandboxes sets this once the image exists. What follows an @, or else all, is in the keys.
    image: str | None = None
    as_root: bool = False  # The filesystem is then writable, and the tests get all that the agent has changed in it.
    variables: dict[str, str] = {}
    grader_variables: dict[str, str] = {}
    mebibytes: int | None = None  # The case asks for this much memory.
    withheld: list[str] = []  # No package may hold a file with one of these SHA-256 digests. They are in no key.

    @property
    def image_id(self) -> str:
        return (self.image or self.build.content).rpartition("@")[2]


def distinct_builds(containers: Iterable[Container]) -> list[Build]:
    """One for each image, however many cases run in it."""
    return list({container.build.content: container.build for container in containers}.values())
