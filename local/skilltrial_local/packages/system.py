"""What a bubblewrap sandbox finds on this machine before anything is installed. None of it is run or imported."""

import os
import re
import shutil
import site
import sys
from collections.abc import Iterable
from functools import cache, cached_property
from importlib import metadata
from pathlib import Path

from skilltrial_local.options import EngineOptions
from skilltrial_local.sandboxes.bubblewrap import PYTHON_HOME, SEARCH_PATH, system_folders
from skilltrial_local.sandboxes.settings import mounts_from

DPKG_STATUS = Path("/var/lib/dpkg/status")


class SystemSoftware:
    def __init__(self, options: EngineOptions) -> None:
        self._shown = [path.resolve() for path in (*system_folders(None), *mounts_from(options))]
        passed = os.environ.get("PYTHONPATH", "").split(":") if "PYTHONPATH" in options.variables else []
        sites = [*passed, *site.getsitepackages([sys.base_prefix])]
        self._sites = [folder for folder in sites if folder and self._is_shown(Path(folder))]

    def program(self, name: str) -> Path | None:
        found = shutil.which(name, path=f"{PYTHON_HOME}/bin:{SEARCH_PATH}")
        return Path(found) if found and self._is_shown(Path(found)) else None

    @cached_property
    def modules(self) -> set[str]:
        return modules_in(map(Path, self._sites))

    def meets(self, entries: Iterable[str]) -> bool:
        """Whether the sandbox's Python has these packages, with all that they depend on."""
        from packaging.requirements import Requirement  # This import is slow, and few skills need it.

        pending, seen = [(entry, "") for entry in entries], set()
        while pending:
            if (item := pending.pop()) in seen:
                continue
            seen.add(item)
            try:
                wanted = Requirement(item[0])
                if wanted.marker and not wanted.marker.evaluate({"extra": item[1]}):
                    continue
                found = next(iter(metadata.distributions(name=wanted.name, path=self._sites)), None)
                if found is None or not wanted.specifier.contains(found.version, prereleases=True):
                    return False
            except (ValueError, KeyError):  # pip then says what is wrong with it.
                return False
            pending += [(entry, extra) for entry in found.requires or () for extra in ("", *wanted.extras)]
        return True

    def lacking_of_debian(self, entries: Iterable[str]) -> tuple[str, ...]:
        return tuple(entry for entry in entries if entry not in _debian_packages(DPKG_STATUS))

    def _is_shown(self, path: Path) -> bool:
        return path.exists() and any(path.resolve().is_relative_to(folder) for folder in self._shown)


@cache
def _debian_packages(status: Path) -> set[str]:
    """Those that are installed, each by its name, by `name=version` and by the names that it provides."""
    names: set[str] = set()
    for paragraph in status.read_text(errors="replace").split("\n\n") if status.exists() else ():
        fields = dict(re.findall(r"(?m)^(Package|Status|Version|Provides): (.*)$", paragraph))
        if fields.get("Status", "").endswith(" installed"):
            names |= {fields["Package"], f"{fields['Package']}={fields.get('Version')}"}
            names |= set(re.findall(r"(?:^|, )([^ ,]+)", fields.get("Provides", "")))
    return names


def modules_in(sites: Iterable[Path]) -> set[str]:
    """PYTHONPATH may also name a zip file, which is passed over."""
    return {entry.name.partition(".")[0] for folder in sites for entry in folder.glob("*")}
