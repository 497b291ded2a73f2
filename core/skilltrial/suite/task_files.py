"""What a task's folder says, in Harbor's form (`task.toml`) or in BenchFlow's (`task.md`)."""

import math
import re
from dataclasses import dataclass
from pathlib import Path

from skilltrial.errors import InputError
from skilltrial.suite.documents import errors_prefixed_with, read_document, read_text
from skilltrial.suite.environment_folders import EnvironmentFolder, read_environment_folder
from skilltrial.suite.fields import Fields
from skilltrial.suite.files import confine
from skilltrial.suite.hosts import read_hosts
from skilltrial.suite.markdown_files import parse_markdown_file
from skilltrial.suite.settings import Settings, as_workdir, read_mcp_servers
from skilltrial.suite.variables import variables_in

SECTION = re.compile(r"^##\s+(prompt|role:[\w.-]+|scene:[\w.-]+|user-persona)\s*$", re.IGNORECASE | re.MULTILINE)
# A benchmark marks its text so that it can be kept out of training data. Harbor shows no agent that mark.
CANARY = re.compile(r"\A(?:[ \t]*(?:<!--[^\n]*canary[^\n]*-->|#[^\n]*canary[^\n]*)[ \t]*\n)+\s*", re.IGNORECASE)
SIZE = re.compile(r"(\d{1,6}(?:\.\d+)?) ?([GM])I?B?")
# The sandbox decides these, or they only describe the task.
IGNORED_FIELDS = (
    *("cpus", "storage", "storage_mb", "gpu_types", "skills_dir", "bugswarm_image_tag"),
    *("network_mode", "allowed_hosts"),
)


@dataclass
class Task:
    folder: Path
    name: str
    prompt: str
    environment: EnvironmentFolder
    agent_seconds: float | None
    grader_seconds: float | None
    build_seconds: float | None
    mebibytes: int | None
    grader_variables: dict[str, str]
    solution_variables: dict[str, str]

    def subfolder(self, *names: str) -> Path | None:
        return next((self.folder / name for name in names if (self.folder / name).is_dir()), None)


def read_task(folder: Path, owner: Path, root: Path, settings: Settings) -> Task:
    """Notes name a file by its path from `owner`. What is not one case's alone is added to `settings`."""
    source, document, prompt = _read_description(folder, root)
    environment = read_environment_folder(folder / "environment", owner, root)
    with errors_prefixed_with(source):
        config = Fields(document)
        sandbox = config.child("sandbox" if "sandbox" in config else "environment")
        verifier, solution = config.child("verifier"), config.child("oracle" if "oracle" in config else "solution")
        if stated := sandbox.text("workdir"):
            environment.workdir = as_workdir(stated, sandbox.place("workdir"))
        if (image := sandbox.text("docker_image", "image") or config.text("image")) and not environment.needs_build:
            environment.use_image(image)
        environment.variables |= variables_in(sandbox, "env")
        servers = read_mcp_servers(sandbox, settings)
        settings.mcp_servers += [server for server in servers if server not in settings.mcp_servers]
        settings.setup += [Fields(*item).required_text("command") for item in sandbox.items("setup_commands")]
        settings.hosts += [host for host in _hosts(sandbox, config.child("agent")) if host not in settings.hosts]
        task = Task(
            folder,
            name=config.child("metadata").text("entry_id") or folder.name,
            prompt=prompt,
            environment=environment,
            agent_seconds=config.child("agent").number("timeout_sec", 1, 86_400),
            grader_seconds=verifier.number("timeout_sec", 1, 86_400),
            build_seconds=sandbox.number("build_timeout_sec", 1, 86_400),
            mebibytes=_mebibytes(sandbox),
            grader_variables=variables_in(verifier, "env"),
            solution_variables=variables_in(solution, "env"),
        )
        place = folder.relative_to(owner).as_posix() if folder != owner else source.name
        environment.unsupported += [
            f"{place}: {what} are not supported" for what in _unsupported(task, config, sandbox)
        ]
        environment.notes += [f"{source.name}: {note}" for note in _not_applied(config, sandbox)]
    return task


def _read_description(folder: Path, root: Path) -> tuple[Path, object, str]:
    if (source := folder / "task.toml").exists():
        return source, read_document(confine(source, root)), read_text(confine(folder / "instruction.md", root))
    source = folder / "task.md"
    document, text = parse_markdown_file(read_text(confine(source, root)), source)
    if document is None:
        raise InputError(f"{source}: does not open with front matter between two '---' lines")
    preamble, *rest = SECTION.split(text)
    sections = {heading.lower(): body for heading, body in zip(rest[::2], rest[1::2], strict=True)}
    return source, document, sections.get("prompt", preamble).strip()


def _hosts(*tables: Fields) -> list[str]:
    """Only what the task states, because most tasks leave Harbor's default of the internet without needing it."""
    is_public = any(each.flag("allow_internet") or each.text("network_mode") == "public" for each in tables)
    return ["*"] if is_public else [host for table in tables for host in read_hosts(table, "allowed_hosts")]


def _mebibytes(sandbox: Fields) -> int | None:
    if (written := sandbox.text("memory")) is None:
        return sandbox.whole_number("memory_mb", 1, 2**24)
    if not (size := SIZE.fullmatch(written.strip().upper())):
        raise InputError(f"{sandbox.place('memory')}: must be a size such as 4G or 512M")
    return math.ceil(float(size[1]) * (1024 if size[2] == "G" else 1))


def _unsupported(task: Task, config: Fields, sandbox: Fields) -> list[str]:
    verifier = config.child("verifier")
    kinds = {
        "tasks with several steps": task.subfolder("steps") or config.get("steps"),
        "tasks with scenes or a simulated user": config.get("scenes") or config.get("user"),
        "tasks for Windows": (sandbox.text("os") or "").lower() == "windows",
        "tests in an image of their own": verifier.get("environment") or verifier.get("sandbox"),
        "tests that call a judge": verifier.text("type") == "llm-judge",
    }
    return [kind for kind, applies in kinds.items() if applies]


def _not_applied(config: Fields, sandbox: Fields) -> list[str]:
    notes = []
    if sandbox.number("gpus", 0, 1024):
        notes.append("it asks for a GPU, which only a cluster's profile can give")
    if users := {user for part in ("agent", "verifier") if (user := config.child(part).text("user"))} - {"root", "0"}:
        notes.append(f"it does not run as the user {min(users)}")
    if unread := sandbox.unread("memory_mb", *IGNORED_FIELDS):
        notes.append(f"these settings are not applied: {', '.join(map(sandbox.place, unread))}")
    return notes
