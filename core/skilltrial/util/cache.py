"""Where downloads and derived data are kept. Deleting the folder loses nothing."""

import contextlib
import os
import tempfile
from collections.abc import Iterator
from pathlib import Path

from skilltrial.errors import Blocked


def cache_folder() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "skilltrial"


@contextlib.contextmanager
def atomic_folder(folder: Path) -> Iterator[Path]:
    """Gives a place to fill, which then becomes `folder`. Whatever is put beside that place is removed."""
    folder.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
        yield (new := Path(scratch, "new"))
        try:
            new.rename(folder)
        except OSError:
            if not folder.exists():  # Another command may have made it meanwhile.
                raise


def from_hugging_face(repository: str, revision: str, name: str) -> Path:
    os.environ.update(HF_HUB_DISABLE_TELEMETRY="1", HF_HUB_DISABLE_IMPLICIT_TOKEN="1")
    from huggingface_hub import hf_hub_download

    try:
        return Path(hf_hub_download(repository, name, revision=revision))
    except Exception as error:  # The hub's client raises those of its HTTP library too.
        raise Blocked(f"cannot fetch {repository}: {error}. Try again, or name a --model.") from error


def rules_folder() -> Path:
    """For compiled rules. An image has them ready."""
    return Path(os.environ.get("SKILLTRIAL_COMPILED_RULES") or cache_folder() / "rules")
