"""Guards of the product, each with the edit that removes it and the test that must then fail."""

import tomllib
from pathlib import Path
from typing import NamedTuple

from harness.tools import REPOSITORY


class Guard(NamedTuple):
    name: str
    file: str
    text: str
    without: str
    test: str  # below tests/

    @property
    def path(self):
        return REPOSITORY / self.file

    @property
    def source_without_it(self):
        return self.path.read_text().replace(self.text, self.without)


TABLE = tomllib.loads(Path(__file__).with_suffix(".toml").read_text())
GUARDS = [Guard(name, **fields) for name, fields in TABLE.items()]
CLUSTER = [guard for guard in GUARDS if guard.test.startswith("cluster/")]
LOCAL = [guard for guard in GUARDS if guard not in CLUSTER]
