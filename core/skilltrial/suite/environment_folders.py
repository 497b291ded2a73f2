"""An `environment/` folder: its Dockerfile, or the one service of its Compose file."""

import re
from dataclasses import dataclass, field
from pathlib import Path

from skilltrial.errors import InputError
from skilltrial.suite.dockerfiles import Dockerfile, expanded
from skilltrial.suite.documents import errors_prefixed_with, read_document, read_text
from skilltrial.suite.fields import Fields
from skilltrial.suite.files import confine
from skilltrial.suite.variables import variables_in

MAX_DOCKERFILE_BYTES = 2**20
# These only name the container, keep it alive, or set what the sandbox decides.
IGNORED_FIELDS = ("container_name", "tty", "stdin_open", "restart", "init", "deploy", "network_mode", "networks")
IDLE_COMMAND = re.compile(r"sleep\W+inf|tail\W+f\b|^\W*(?:/bin/)?(?:ba)?sh\W*$")
LOG_VOLUME = re.compile(r"_LOGS_PATH|:/logs")


@dataclass
class EnvironmentFolder:
    context: Path
    dockerfile: Dockerfile | None = None
    has_compose_file: bool = False
    arguments: dict[str, str] = field(default_factory=dict)
    variables: dict[str, str] = field(default_factory=dict)
    workdir: str | None = None
    unsupported: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    @property
    def needs_build(self) -> bool:
        """An image that is only named is the one exception, because the first release ran without it."""
        return self.dockerfile is not None and (self.has_compose_file or not self.dockerfile.only_names_an_image)

    def use_image(self, name: str) -> None:
        self.dockerfile = Dockerfile(f"FROM {name}")


def read_environment_folder(folder: Path, owner: Path, root: Path) -> EnvironmentFolder:
    """Notes name a file by its path from `owner`."""
    environment, dockerfile = EnvironmentFolder(folder), folder / "Dockerfile"
    for compose in sorted(folder.glob("*compose.y*ml"))[:1]:
        document = read_document(confine(compose, root))
        with errors_prefixed_with(compose):
            dockerfile = _read_compose(Fields(document or {}), compose.relative_to(owner), environment)
        if environment.context != folder and not dockerfile.exists():
            raise InputError(f"{compose}: build: there is no {dockerfile}")
    if dockerfile.exists():
        text = read_text(confine(dockerfile, root), MAX_DOCKERFILE_BYTES)
        environment.dockerfile = Dockerfile(text, environment.arguments)
        environment.workdir = environment.workdir or environment.dockerfile.workdir
        if (environment.dockerfile.last("ENTRYPOINT") or "[]").replace(" ", "") != "[]":
            environment.notes.append(f"{dockerfile.relative_to(owner).as_posix()}: its ENTRYPOINT is not run")
    return environment


def _read_compose(document: Fields, name: Path, environment: EnvironmentFolder) -> Path:
    """Returns the place of the Dockerfile."""
    services, usual = document.child("services"), environment.context / "Dockerfile"
    names = [str(key).lower() for key in services.written]
    if not names:
        return usual
    service = services.child(names[0])
    # Harbor adds a service `main` for the Dockerfile, so one that only names another image runs beside it.
    if len(names) > 1 or (names != ["main"] and "build" not in service and usual.exists()):
        sidecars = ", ".join(each for each in names if each != "main")
        environment.unsupported.append(f"{name.as_posix()}: sidecar containers are not supported ({sidecars})")
        return usual
    environment.has_compose_file = True
    environment.variables, environment.workdir = variables_in(service, "environment"), service.text("working_dir")
    if image := expanded(service.text("image") or "", {}):
        environment.use_image(image)
    written = service.get("build")
    build = Fields({"context": written} if isinstance(written, str) else written or {}, service.place("build"))
    environment.context /= expanded(build.text("context") or ".", {})
    environment.arguments = {key: expanded(value, {}) for key, value in variables_in(build, "args").items()}
    dockerfile = environment.context / (build.text("dockerfile") or "Dockerfile")
    if unread := build.unread("network", "platforms", "tags", "labels", "cache_from"):
        environment.unsupported.append(f"{name.as_posix()}: a build with {', '.join(unread)} is not supported")
    if unread := _not_applied(service):
        environment.notes.append(f"{name.as_posix()}: these are not applied: {', '.join(unread)}")
    return dockerfile


def _not_applied(service: Fields) -> list[str]:
    is_idle = IDLE_COMMAND.search(str(service.get("command") or "sh"))
    has_volumes = any(not LOG_VOLUME.search(str(volume)) for volume, _ in service.items("volumes"))
    return [*([] if is_idle else ["command"]), *(["volumes"] if has_volumes else []), *service.unread(*IGNORED_FIELDS)]
