"""Large libraries that few commands need. They are an extra of the package, and are otherwise fetched on first use."""

import importlib.metadata
import importlib.util
import logging
import subprocess
import sys
import sysconfig
from pathlib import Path

from packaging.requirements import Requirement

from skilltrial.errors import Blocked
from skilltrial.util.cache import atomic_folder, cache_folder
from skilltrial.util.schema import fingerprint

log = logging.getLogger(__name__)


def require_dedup_libraries() -> None:
    """Call it before importing `skilltrial.overlap`'s embeddings."""
    if not all(map(importlib.util.find_spec, ("numpy", "onnxruntime"))):
        sys.path.append(str(fetched("dedup")))


def fetched(extra: str) -> Path:
    """A folder of the cache with the extra's packages. The user's own environment is left as it is."""
    requirements = _requirements_of(extra)
    folder = cache_folder() / "extras" / fingerprint(requirements, sys.version_info[:2], sysconfig.get_platform())
    if folder.exists():
        return folder
    log.warning("Fetching the libraries for %s into %s. This is done once.", extra, folder.parent)
    remedy = f"Install skilltrial with its extra `{extra}` instead."
    try:
        with atomic_folder(folder) as new:
            options = ["--quiet", "--disable-pip-version-check", "--no-input", "--no-user", "--only-binary=:all:"]
            command = [sys.executable, "-P", "-m", "pip", "install", *options, f"--target={new}", *requirements]
            done = subprocess.run(command, capture_output=True, text=True, errors="replace", check=False)
            if done.returncode:
                cause = done.stderr.strip().rpartition("\n")[2]
                raise Blocked(f"cannot fetch the libraries for {extra} ({cause}). {remedy}")
    except OSError as error:
        raise Blocked(f"cannot write {folder}: {error.strerror}. {remedy}") from error
    return folder


def _requirements_of(extra: str) -> list[str]:
    declared = map(Requirement, importlib.metadata.requires("skilltrial") or ())
    return [
        f"{each.name}{each.specifier}"
        for each in declared
        if each.marker and each.marker.evaluate({"extra": extra}) and not each.marker.evaluate({"extra": ""})
    ]
