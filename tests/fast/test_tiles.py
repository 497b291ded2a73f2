"""The scenarios of a Tessl tile test all of its skills together."""

import json

import pytest

from harness.layouts import LAYOUTS, as_file
from harness.skills import manifest, write_files
from skilltrial.suite import read_suite
from skilltrial.suite.task_folders import distinct_subjects

BY_NAME = {name: {"path": f"skills/{name}/SKILL.md"} for name in "ab"}


@pytest.mark.parametrize(("name", "skills"), [("tile.json", BY_NAME), (".tessl-plugin/plugin.json", "skills/")])
def test_a_tile_with_scenarios_is_one_subject(tmp_path, name, skills):
    files = {path: as_file(path, content) for path, content in LAYOUTS["tessl"].items()}
    files |= {f"skills/{skill}/SKILL.md": manifest(skill) for skill in "ab"} | {name: json.dumps({"skills": skills})}
    tile = write_files(tmp_path / "tile", files)
    suite = read_suite(tile, tile)
    assert distinct_subjects([tile]) == [(tile, tile)]
    assert (sorted(suite.skill.tree.files), len(suite.cases)) == (["a/SKILL.md", "b/SKILL.md"], 1)
