"""What the reader of any layout hands over: entries for cases, and all that it could not use."""

import contextlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from skilltrial.errors import InputError
from skilltrial.suite.check_kinds import Attempt
from skilltrial.suite.documents import read_document, read_shared_cases, read_text
from skilltrial.suite.fields import Fields
from skilltrial.suite.files import confine
from skilltrial.suite.omissions import Omission

MAX_CASES = 10_000
MAX_FILES_READ = 50_000
# A case's set-up comes with its inputs, in this folder. SETUP_COMMAND runs it and removes it before the agent starts.
SETUP_FOLDER = ".skilltrial-setup"
SETUP_SCRIPT = f"{SETUP_FOLDER}/run.sh"
SETUP_COMMAND = (
    f'[ -d {SETUP_FOLDER} ] || exit 0; aside=$(mktemp -d) && mv {SETUP_FOLDER} "$aside/setup" && '
    'SETUP="$aside/setup" sh -e "$aside/setup/run.sh"; code=$?; rm -rf "$aside"; exit $code'
)


class InputEntry(NamedTuple):
    path: str
    content: str | None = None  # The dataset itself may give the content.
    place: str | None = None  # Other tools put an input at exactly this path of the working folder.
    executable: bool = False


class ScriptGrader(NamedTuple):
    """A grader that a layout makes for one case."""

    source: str
    files: tuple[InputEntry, ...]
    settings: dict[str, object]
    weight: float


class Entry(NamedTuple):
    """A case in skilltrial's own fields. A layout adds what it has read already."""

    fields: object
    file: Path
    where: str
    checks: Sequence[Attempt] = ()
    files: tuple[InputEntry, ...] | None = None  # If they are set, checks on files also see those that are unchanged.
    grader: ScriptGrader | None = None
    owners: Sequence[str] = ()  # The file says that it is for these skills.


@dataclass
class Reading:
    """The reading of one dataset, which may be many files."""

    folder: Path  # The skill's.
    root: Path
    name: str
    members: Sequence[str]  # These are the skills that an agent finds installed.
    entries: list[Entry] = field(default_factory=list)
    left_out: list[Omission] = field(default_factory=list)
    unread: list[str] = field(default_factory=list)  # These fields are neither applied nor known to be notes.
    notes: list[str] = field(default_factory=list)
    sources: dict[Path, None] = field(default_factory=dict)  # These files define the cases, and reach no agent.
    hidden: set[Path] = field(default_factory=set)  # These folders hold its graders, and reach no agent either.
    is_one_case: bool = False  # The file is a single case, so its neighbours may be the others.

    def source(self, path: Path) -> Path:
        if "\0" in str(path):
            raise InputError("a file's name holds a null character")
        self.sources[real := confine(path, self.root)] = None
        if len(self.sources) > MAX_FILES_READ:
            raise InputError(f"the cases take more than {MAX_FILES_READ:,} files to define")
        return real

    def text(self, path: Path) -> str:
        return read_text(self.source(path))

    def document(self, path: Path) -> object:
        real = self.source(path)
        return read_document(real, holds_cases=True) if real.is_relative_to(self.folder) else read_shared_cases(real)

    def skip(self, fields: Fields, *ignored: str, prefix: str = "") -> None:
        """Name what has not been read of these fields."""
        self.unread += [prefix + key for key in fields.unread(*ignored)]

    @contextlib.contextmanager
    def case(self, file: Path, where: str, name: str | None = None) -> Iterator[None]:
        """An error within leaves out this case alone."""
        try:
            yield
        except InputError as error:
            self.left_out.append(Omission.of("case", error, file, where, name or where or file.parent.name))


def name_in(item: object) -> str | None:
    """What a case is called, even if it cannot be read."""
    names = (item.get(key) for key in ("id", "name", "description")) if isinstance(item, dict) else ()
    return next((str(name).strip()[:80] for name in names if isinstance(name, str | int | float)), None)


def setup_entry(commands: Sequence[str]) -> tuple[InputEntry, ...]:
    """Commands that prepare the working folder. They find the other files of the set-up under $SETUP."""
    script = "".join(f"(\n{command}\n)\n" for command in commands)
    return (InputEntry(SETUP_SCRIPT, script, SETUP_SCRIPT),) if commands else ()
