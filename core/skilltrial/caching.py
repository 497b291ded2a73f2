"""Where downloads and derived data are kept. Deleting the folder loses nothing."""

import os
from pathlib import Path


def cache_folder() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "skilltrial"


def rules_folder() -> Path:
    """For compiled rules. An image has them ready."""
    return Path(os.environ.get("SKILLTRIAL_COMPILED_RULES") or cache_folder() / "rules")
