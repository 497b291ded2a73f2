"""The skills whose prompts a new description must leave alone."""

import itertools
from collections.abc import Iterable
from pathlib import Path

from skilltrial.evaluation.catalog import SkillInput
from skilltrial.studies.routing.catalog import Catalog, CatalogReader
from skilltrial.suite import Suite


def read_neighbours(reader: CatalogReader, folder: Path, suite: Suite, others: Iterable[SkillInput]) -> Catalog:
    """The skill itself is among them, for its negative cases. Another version of it is not."""
    different = (skill for skill in others if skill.name != suite.skill.name)
    return reader.read(itertools.chain([SkillInput(folder, suite)], different))
