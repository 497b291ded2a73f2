"""The user's own package indexes, as pip, uv and npm are configured for them.

Settings of the current folder are not read, because they may have come with the skill.
"""

import configparser
import contextlib
import netrc
import os
import re
import sys
import tomllib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import quote, unquote, urlsplit

from skilltrial.errors import Blocked
from skilltrial.suite.requirements import ARCHIVE, HOST_CREDENTIALS

PROXY_VARIABLES = [
    spelling for name in ("http", "https", "all", "no") for spelling in (f"{name}_proxy", f"{name.upper()}_PROXY")
]
CERTIFICATE_VARIABLES = ["SSL_CERT_FILE", "SSL_CERT_DIR", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "NODE_EXTRA_CA_CERTS"]
PIP_SETTINGS = re.compile(
    r"(?:extra-)?index-url|no-index|find-links|trusted-host|(?:client-)?cert|proxy|(?:default-)?timeout|retries|constraint"
)
NPM_SETTINGS = re.compile(r"(?:@[\w.-]+:)?registry|(?:https-|no)?proxy|cafile|strict-ssl|nodedir|fetch-[\w-]+|//.+:\w+")
SECRET_SETTING = re.compile(r"PIP_CLIENT_CERT|npm_config_//.+")
NAMES_FILES = re.compile(r"PIP_(?:.*INDEX_URL|FIND_LINKS|.*CERT|CONSTRAINT)|npm_config_(?:cafile|.*:(?:cert|key)file)")
MAC_SETTINGS = "Library/Application Support"
MIRROR_FOLDERS = ("files", "packages")  # The pages of an index on a disk link to such a folder beside it.
PROXY_CREDENTIALS = re.compile(r"^[^/\s]*@")  # A proxy may be written without a scheme.


@dataclass(frozen=True)
class Indexes:
    """The variables that lead one tool to the user's indexes."""

    variables: dict[str, str]

    @property
    def anonymous(self) -> "Indexes":
        """The same without credentials, for steps that run a package's code."""
        kept = {name: value for name, value in self.variables.items() if not SECRET_SETTING.fullmatch(name)}
        return Indexes({name: _without_credentials(name, value) for name, value in kept.items()})

    @property
    def remote(self) -> "Indexes":
        """The same without this machine's files, which no container sees. No public index stands in for one of them."""
        kept = {}
        for name, value in self.variables.items():
            if not _names_files(name):
                kept[name] = value
            elif urls := [place for place in value.split() if place.startswith(("http://", "https://"))]:
                kept[name] = " ".join(urls)
            elif name == "PIP_INDEX_URL":
                kept["PIP_NO_INDEX"] = "1"
        return Indexes(kept)

    @property
    def paths(self) -> list[Path]:
        """The files and folders of this machine that the variables name."""
        paths: list[Path] = []
        for name, value in self.variables.items():
            if _names_files(name):
                for path in _local_paths(value):
                    paths += _archives_in(path) if name == "PIP_FIND_LINKS" and path.is_dir() else [path]
                    if name.endswith("INDEX_URL"):
                        paths += filter(Path.is_dir, (path.parent / beside for beside in MIRROR_FOLDERS))
        return list(dict.fromkeys(paths))


def pip_indexes() -> Indexes:
    """uv's settings apply where pip has none of its own."""
    settings = {"retries": "2"} | _uv_settings() | dict(_pip_files()) | _from_variables("PIP_")
    for name in settings.keys() & {"index-url", "extra-index-url", "find-links"}:
        settings[name] = " ".join(_with_netrc(_with_home(place)) for place in settings[name].split())
    variables = {f"PIP_{n.upper().replace('-', '_')}": v for n, v in settings.items() if PIP_SETTINGS.fullmatch(n)}
    return Indexes(_network_variables() | variables)


def npm_indexes(prefix: Path) -> Indexes:
    """`prefix` is the folder that npm is installed in."""
    overrides = _from_variables("NPM_CONFIG_")
    files = [overrides.get("globalconfig", prefix / "etc/npmrc"), overrides.get("userconfig", Path.home() / ".npmrc")]
    settings = {name: value for file in files for name, value in _npmrc(Path(file))} | overrides
    return Indexes(
        _network_variables() | {f"npm_config_{n}": v for n, v in settings.items() if NPM_SETTINGS.fullmatch(n)}
    )


def _names_files(variable: str) -> bool:
    return variable in CERTIFICATE_VARIABLES or bool(NAMES_FILES.fullmatch(variable))


def _without_credentials(name: str, value: str) -> str:
    return HOST_CREDENTIALS.sub("", PROXY_CREDENTIALS.sub("", value) if name.lower().endswith("proxy") else value)


def _network_variables() -> dict[str, str]:
    return {name: os.environ[name] for name in (*PROXY_VARIABLES, *CERTIFICATE_VARIABLES) if name in os.environ}


def _from_variables(prefix: str) -> dict[str, str]:
    given = {name[len(prefix) :]: value for name, value in os.environ.items() if name.upper().startswith(prefix)}
    return {name if "//" in name else name.lower().replace("_", "-"): value for name, value in given.items() if value}


def _config_folders() -> tuple[list[Path], Path]:
    """Those of the system, and the user's."""
    if sys.platform == "win32":
        return [Path(os.environ.get("PROGRAMDATA", "C:/ProgramData"))], Path(os.environ.get("APPDATA") or Path.home())
    system = [Path(folder) for folder in (os.environ.get("XDG_CONFIG_DIRS") or "/etc/xdg").split(":")]
    return system, Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config")


def _pip_files() -> Iterator[tuple[str, str]]:
    """In the order in which pip lets one override another."""
    (system, user), named = _config_folders(), os.environ.get("PIP_CONFIG_FILE")
    if named == os.devnull:
        return
    name, home = "pip.ini" if sys.platform == "win32" else "pip.conf", Path.home()
    files = [*(folder / "pip" / name for folder in (*system, Path("/", MAC_SETTINGS))), Path("/etc", name)]
    own = [home / ("pip" if sys.platform == "win32" else ".pip"), user / "pip", home / MAC_SETTINGS / "pip"]
    files += [] if named and Path(named).exists() else [folder / name for folder in own]
    parser = configparser.RawConfigParser()
    for file in (*files, Path(sys.prefix, name), *([Path(named)] if named else [])):
        try:
            parser.read(file, encoding="utf-8")
        except (configparser.Error, UnicodeError) as error:  # Its message quotes the line, which may hold a password.
            raise Blocked(f"{file}: is not a valid configuration of pip") from error
    for section in filter(parser.has_section, ("global", "install")):
        yield from ((key.replace("_", "-"), value) for key, value in parser.items(section))


def _uv_file() -> dict[str, Any]:
    (system, user), named = _config_folders(), os.environ.get("UV_CONFIG_FILE")
    files = [Path(named)] if named else [Path("/etc/uv/uv.toml"), *(each / "uv/uv.toml" for each in (*system, user))]
    settings: dict[str, Any] = {}
    for file in filter(Path.is_file, [] if os.environ.get("UV_NO_CONFIG") else files):
        try:
            document = tomllib.loads(file.read_text(encoding="utf-8"))
        except (OSError, ValueError) as error:
            raise Blocked(f"{file}: is not a valid configuration of uv") from error
        settings |= document | document.get("pip", {})
    return settings


def _uv_settings() -> dict[str, str]:
    written, given = _uv_file(), _from_variables("UV_")

    def url_of(entry: str) -> str:
        """An entry is a URL, or NAME=URL. A named index may have its credentials in variables."""
        name, url = named.groups() if (named := re.fullmatch(r"([\w.-]*)=(.+)", entry)) else ("", entry)
        prefix = f"index-{re.sub(r'[^a-z0-9]', '-', name.lower())}"
        return _with_login(url, given.get(f"{prefix}-username", ""), given.get(f"{prefix}-password", ""))

    tables = [table for table in written.get("index", []) if "url" in table and not table.get("explicit")]
    entries = {f"{table.get('name', '')}={table['url']}": table.get("default") for table in tables}
    defaults = [
        given.get("default-index"),
        given.get("index-url"),
        *filter(entries.get, entries),
        written.get("index-url"),
    ]
    extras = [*given.get("index", "").split(), *given.get("extra-index-url", "").split()]
    extras += [*(entry for entry in entries if not entries[entry]), *written.get("extra-index-url", [])]
    settings = {
        "index-url": next(map(url_of, filter(None, defaults)), ""),
        "extra-index-url": " ".join(map(url_of, extras)),
        "find-links": " ".join([*given.get("find-links", "").split(","), *written.get("find-links", [])]).strip(),
        "no-index": "1" if written.get("no-index") else "",
    }
    return {name: value for name, value in settings.items() if value}


def _npmrc(file: Path) -> Iterator[tuple[str, str]]:
    with contextlib.suppress(OSError):
        for line in file.read_text(encoding="utf-8", errors="replace").splitlines():
            name, _, value = (part.strip().strip("\"'") for part in line.partition("="))
            yield name, re.sub(r"\$\{(\w+)\??\}", lambda match: os.environ.get(match[1], ""), value)


def _with_home(place: str) -> str:
    return str(Path.home() / place[2:]) if place.startswith("~/") else place


def _with_netrc(url: str) -> str:
    """A sandbox gets the one login that the index needs, and not the whole file."""
    try:
        found = netrc.netrc(os.environ.get("NETRC") or Path.home() / ".netrc").authenticators(
            urlsplit(url).hostname or ""
        )
    except (OSError, ValueError, netrc.NetrcParseError):
        return url
    return _with_login(url, found[0], found[2]) if found else url


def _with_login(url: str, user: str, password: str) -> str:
    if not (user or password) or not url.startswith("http") or HOST_CREDENTIALS.search(url):
        return url
    return url.replace("://", f"://{quote(user, safe='')}:{quote(password, safe='')}@", 1)


def _local_paths(value: str) -> Iterator[Path]:
    for place in value.split():
        path = Path(unquote(urlsplit(place).path) if place.startswith("file:") else place)
        if path.is_absolute() and path.exists():
            yield path


def _archives_in(folder: Path) -> list[Path]:
    """A folder such as ~/Downloads holds much that a package's build must not see."""
    entries = sorted(folder.iterdir())
    archives = [entry for entry in entries if ARCHIVE.search(entry.name) and entry.is_file()]
    return [folder] if archives == entries and not any(map(Path.is_symlink, entries)) else archives
