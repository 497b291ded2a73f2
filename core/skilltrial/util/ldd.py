"""The shared libraries that programs load. The images' builds use it, so it may import the standard library only."""

import re
import shutil
import subprocess
from pathlib import Path

LIBRARY = re.compile(r"^\s*(?:\S+ => )?(/.+) \(0x", re.MULTILINE)


def libraries_of(*programs: Path | str, check: bool = False) -> list[Path]:
    """The loader is among them. A static program has none, which `check` makes an error."""
    ldd = shutil.which("ldd") or "/usr/bin/ldd"
    listing = subprocess.run([ldd, *programs], capture_output=True, text=True, check=check).stdout
    return list(dict.fromkeys(map(Path, LIBRARY.findall(listing))))


def is_loader(library: Path) -> bool:
    return library.name.startswith("ld-")
