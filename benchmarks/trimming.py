"""`improve --trim` with the real embedded model, on the example skill with planted padding."""

import shutil
import tempfile
import time
from pathlib import Path

from harness.improvable import PADDING
from harness.local import Laptop
from harness.tools import REPOSITORY

with tempfile.TemporaryDirectory() as scratch:
    laptop = Laptop(Path(scratch), "")
    manifest = shutil.copytree(REPOSITORY / "examples/skills/office-facts", laptop.folder / "skill") / "SKILL.md"
    original = manifest.read_text()
    manifest.write_text(original + PADDING)
    began = time.monotonic()
    finished = laptop.command("improve", "skill", "--trim", "--apply")
    print(
        finished.stdout,
        finished.stderr,
        f"{len(laptop.records('executions'))} trials, {time.monotonic() - began:.0f} s",
    )
    print("It is the original again:", manifest.read_text().strip() == original.strip())
