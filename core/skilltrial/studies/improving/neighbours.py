"""The skills whose prompts a new description must leave alone."""

import contextlib
import itertools
from collections.abc import Iterable
from pathlib import Path

from skilltrial.evaluation.catalog import SkillInput
from skilltrial.studies.routing.catalog import Catalog, CatalogReader
from skilltrial.suite import Suite
from skilltrial.suite.skills import manifest_of


def skills_beside(folder: Path) -> list[Path]:
    """Beside a repository lie other projects, whose prompts nobody has agreed to send to a model."""
    if (folder / ".git").exists():
        return []
    found = []
    for path in sorted(folder.parent.glob("*")):
        with contextlib.suppress(OSError):  # Another user's folder cannot be read.
            if path.is_dir() and not path.is_symlink() and manifest_of(path):
                found.append(path)
    return found


def read_neighbours(reader: CatalogReader, folder: Path, suite: Suite, others: Iterable[SkillInput]) -> Catalog:
    """The skill itself is among them, for its negative cases. Another version of it is not."""
    different = (skill for skill in others if skill.name != suite.skill.name)
    return reader.read(itertools.chain([SkillInput(folder, suite)], different))
