"""A cluster reads the same cases from an upload as this machine reads from the repository."""

import pytest

from harness.layouts import LAYOUTS, read
from harness.skills import cases, write_files
from skilltrial.suite import read_suite
from skilltrial_cli.cluster.upload import gather

SHARED_FIXTURES = {
    "evals/evals.json": cases(1, files=["../../fixtures/a.txt", "fixtures/b.txt"]),
    "../../fixtures/a.txt": "a",
    "../../fixtures/b.txt": "b",
}


@pytest.mark.parametrize("files", [*LAYOUTS.values(), SHARED_FIXTURES], ids=[*LAYOUTS, "shared fixtures"])
def test_an_upload_holds_the_cases_and_inputs_above_a_skill(tmp_path, files):
    here = read(tmp_path / "repository", files)
    tree, (place,), _ = gather(tmp_path / "repository", ())
    checkout = write_files(tmp_path / "checkout", {name: file.data for name, file in tree.files.items()})
    there = read_suite(checkout / place, checkout)
    assert (there.cases, there.skill.tree.digest) == (here.cases, here.skill.tree.digest)
