"""The packages that a skill needs, and those that its sandboxes are given."""

from skilltrial.util.schema import Schema

# A job names its installation in this variable, and the sandbox shows that one in the runner's folder of packages.
INSTALLATION_VARIABLE = "SKILLTRIAL_PACKAGES"
DEFAULT_IMAGE = "docker.io/library/python:3.11-slim-bookworm"
NODE_IMAGE = "docker.io/library/node:22-bookworm-slim"
IMAGE_FOLDER = "/opt/packages"  # An image that was built for its packages keeps the lists of them here.


class Requirements(Schema):
    """What must be installed. Each entry names a package of an index, and never a path, a URL or an option."""

    pip: tuple[str, ...] = ()
    npm: tuple[str, ...] = ()
    apt: tuple[str, ...] = ()

    @property
    def entries(self) -> list[str]:
        return [*self.pip, *(f"npm:{entry}" for entry in self.npm), *(f"apt:{entry}" for entry in self.apt)]

    def __bool__(self) -> bool:
        return bool(self.pip or self.npm or self.apt)


class Installation(Schema):
    """The packages that were installed for some requirements."""

    id: str  # It is the key of the requirements. Sandboxes find the files by it.
    versions: list[str]  # These include the dependencies, as `name==1.0` or `npm:name@1.0.0`.
