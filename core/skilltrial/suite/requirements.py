"""Reads the packages that a skill needs from its manifests, without running any of its code.

Only names and versions are taken. A path or a URL could bring the skill itself to the baseline, and an index of the
skill's choice could be sent the user's credentials.
"""

import codecs
import posixpath
import re
from collections.abc import Mapping, Sequence
from pathlib import Path, PurePosixPath

from skilltrial.errors import InputError
from skilltrial.model.packages import Requirements
from skilltrial.suite.documents import errors_prefixed_with, parse_document
from skilltrial.suite.fields import Fields
from skilltrial.suite.files import File

MAX_REQUIREMENTS = 1000
MAX_ENTRY_CHARACTERS = 1000
MAX_CHARACTERS_IN_ALL = 2**20
# Elsewhere, a manifest belongs to an example or a template that the skill hands out.
OWN_PLACE = re.compile(r"[^/]+|scripts/(?!(?:.*/)?(?:node_modules|examples?|templates?|tests?|fixtures)/).+")
INCLUDE = re.compile(r"(?:-r|--requirement)[ =]*(\S+)")
ARCHIVE = re.compile(r"\.(?:whl|zip|tar|tgz|tbz|txz|tlz|gz|bz2|xz|lz|lzma)$", re.IGNORECASE)
NPM_ENTRY = re.compile(r"((?:@\w[\w.-]*/)?\w[\w.-]*)(?:@([\w^~<>=*][\w^~<>=*|. +-]*))?", re.ASCII)
# To apt, a final hyphen means that the package is to be removed.
APT_ENTRY = re.compile(r"[a-z0-9][a-z0-9+.-]{0,100}[a-z0-9+](?:=\d[\w.+~:-]{0,100}(?<!-))?", re.ASCII)
HOST_CREDENTIALS = re.compile(r"(?<=://)[^/\s]*@")


def pip_entry(written: str) -> str | None:
    """The requirement in its normal form, unless it is something other than a package of an index."""
    # This import is slow, and few skills need it.
    from packaging.requirements import InvalidRequirement, Requirement

    try:
        requirement = Requirement(written) if len(written) <= MAX_ENTRY_CHARACTERS else None
    except (InvalidRequirement, RecursionError):
        return None
    if requirement is None or requirement.url or "/" in written or ARCHIVE.search(requirement.name):
        return None
    requirement.name = pip_name(requirement.name)
    return str(requirement)


def npm_entry(written: str) -> str | None:
    match = NPM_ENTRY.fullmatch(written.strip()) if len(written) <= MAX_ENTRY_CHARACTERS else None
    return match[0] if match and not any(ARCHIVE.search(part or "") for part in match.groups()) else None


def apt_entry(written: str) -> str | None:
    return written if APT_ENTRY.fullmatch(written) and not written.endswith(".deb") else None


def pip_name(entry: str) -> str:
    return re.sub(r"[-_.]+", "-", re.split(r"[^\w.-]", entry, maxsplit=1)[0]).lower()


def npm_name(entry: str) -> str:
    return entry[:1] + entry[1:].partition("@")[0]


def read_listed(packages: Fields) -> Requirements:
    """The packages that evals/config.yml names."""
    listed = {}
    managers = (("pip", pip_entry, "pypdf>=5"), ("npm", npm_entry, "docx@9"), ("apt", apt_entry, "poppler-utils"))
    for manager, entry_of, example in managers:
        entries = [entry_of(written) for written in packages.texts(manager)]
        if None in entries:
            place = f"{packages.place(manager)}[{entries.index(None)}]"
            raise InputError(f"{place}: must name a package, as in {example}, and not a path, a URL or an option")
        listed[manager] = entries
    return Requirements.model_validate(listed)


def combined(parts: Sequence[Requirements]) -> Requirements:
    """Where several parts name a package, the first decides its version."""
    pip: list[str] = []
    npm: dict[str, str] = {}
    for part in parts:
        decided = set(map(pip_name, pip))
        pip += [entry for entry in part.pip if pip_name(entry) not in decided]
        npm = {npm_name(entry): entry for entry in part.npm} | npm
    apt = {entry for part in parts for entry in part.apt}
    if len(pip) + len(npm) + len(apt) > MAX_REQUIREMENTS:
        raise InputError(f"it asks for more than the limit of {MAX_REQUIREMENTS:,} packages")
    return Requirements(pip=tuple(sorted(set(pip))), npm=tuple(sorted(npm.values())), apt=tuple(sorted(apt)))


def text_of(file: File) -> str:
    """`pip freeze` in PowerShell writes UTF-16."""
    encoding = "utf-16" if file.data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) else "utf-8-sig"
    return file.data.decode(encoding, errors="replace").replace("\r\n", "\n")


class Manifests:
    """What one skill's own files ask for. Whatever is not applied is noted, and never stops the skill from running."""

    def __init__(self, files: Mapping[str, File]) -> None:
        self._files = files
        self._pip: list[str] = []
        self._npm: list[str] = []
        self._own_pip: set[str] = set()
        self._own_npm: set[str] = set()
        self._not_applied: dict[str, list[str]] = {}
        self._unreadable: list[str] = []
        self._seen: set[str] = set()
        self._characters = 0
        for path in sorted(filter(OWN_PLACE.fullmatch, files)):
            try:
                self._read(path)
            except InputError as error:
                self._unreadable.append(f"no packages are installed from {error}")

    @property
    def requirements(self) -> Requirements:
        """A skill that is a package itself may depend on its own extras."""
        return Requirements(
            pip=tuple(entry for entry in self._pip if pip_name(entry) not in self._own_pip),
            npm=tuple(entry for entry in self._npm if npm_name(entry) not in self._own_npm),
        )

    @property
    def notes(self) -> list[str]:
        return self._unreadable + [
            f"{path}: only packages of your own indexes are installed, so this is not applied: {', '.join(lines[:5])}"
            for path, lines in self._not_applied.items()
        ]

    def _read(self, path: str) -> None:
        name = PurePosixPath(path).name
        if name == "requirements.txt":
            self._read_requirements(path)
        elif name in ("pyproject.toml", "package.json"):
            document = parse_document(self._counted(path, text_of(self._files[path])), Path(path))
            with errors_prefixed_with(Path(path)):
                (self._read_pyproject if name == "pyproject.toml" else self._read_package_json)(path, Fields(document))
        elif name.endswith(".py") and b"# /// script" in self._files[path].data:
            self._read_script(path)

    def _read_requirements(self, first: str) -> None:
        pending = [first]
        while pending:
            if (path := pending.pop()) in self._seen:
                continue
            self._seen.add(path)
            for written in self._counted(path, text_of(self._files[path])).replace("\\\n", " ").split("\n"):
                line = re.split(r"(?:^|\s)#|\s--hash[= ]", written, maxsplit=1)[0].strip()
                include = INCLUDE.fullmatch(line)
                included = include and posixpath.normpath(posixpath.join(posixpath.dirname(path), include[1]))
                if included and included in self._files:
                    pending.append(included)
                elif line:
                    self._add_pip(path, [line])

    def _read_pyproject(self, path: str, document: Fields) -> None:
        project, tool = document.child("project"), document.child("tool")
        self._own_pip.add(pip_name(project.text("name") or ""))
        # An index may hold a stranger's package under the name of one that comes from a folder or a repository.
        elsewhere = {
            pip_name(name)
            for name, source in tool.child("uv").child("sources").written.items()
            if isinstance(source, dict) and "index" not in source
        }
        for written in project.texts("dependencies"):
            if pip_name(written) in elsewhere:
                self._leave_out(path, written)
            else:
                self._add_pip(path, [written])
        if "dependencies" in tool.child("poetry"):
            self._leave_out(path, "tool.poetry.dependencies")

    def _read_script(self, path: str) -> None:
        block, end, _ = f"\n{text_of(self._files[path])}".partition("\n# /// script\n")[2].partition("\n# ///")
        if end:
            text = re.sub(r"(?m)^# ?", "", self._counted(path, block))
            with errors_prefixed_with(Path(path)):
                document = parse_document(text, Path("metadata.toml"))
                self._add_pip(path, Fields(document).texts("dependencies"))

    def _read_package_json(self, path: str, document: Fields) -> None:
        self._own_npm.add(document.text("name") or "")
        for name, version in document.child("dependencies").written.items():
            if entry := npm_entry(f"{name}@{version or '*'}"):
                self._npm.append(entry)
            else:
                self._leave_out(path, f"{name}@{version}")

    def _counted(self, path: str, text: str) -> str:
        self._characters += len(text)
        if self._characters > MAX_CHARACTERS_IN_ALL:
            raise InputError(f"{path}: the manifests hold more than {MAX_CHARACTERS_IN_ALL:,} characters in all")
        return text

    def _add_pip(self, path: str, lines: list[str]) -> None:
        for written in lines:
            if entry := pip_entry(written):
                self._pip.append(entry)
            else:
                self._leave_out(path, written)

    def _leave_out(self, path: str, written: str) -> None:
        self._not_applied.setdefault(path, []).append(HOST_CREDENTIALS.sub("", written)[:80])
