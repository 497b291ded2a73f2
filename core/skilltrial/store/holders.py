"""A process holds a lock file while it lives, so that others on its machine learn at once that it was killed."""

import tempfile
from pathlib import Path

import filelock


def lock_path(holder: str) -> Path:
    return Path(tempfile.gettempdir(), f"skilltrial-{holder}.lock")


def is_locked_here(holder: str) -> bool | None:
    """Whether the holder's process lives, even if it is paused; None if it is not known on this machine."""
    path = lock_path(holder)
    try:
        if not path.exists():
            return None
        with filelock.FileLock(path, blocking=False):
            return False
    except filelock.Timeout:
        return True
    except OSError:  # It belongs to another user.
        return None
