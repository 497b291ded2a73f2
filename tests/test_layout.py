import ast
import subprocess
import sys

import pytest

from harness.tools import REPOSITORY
from skilltrial.cluster import crd
from skilltrial.cluster.kinds import KINDS


@pytest.mark.parametrize("folder", ["crds", "helm/skilltrial/files"])
def test_the_crds_match_the_models(folder):
    written = {path.stem: path.read_text(encoding="utf-8") for path in (REPOSITORY / folder).glob("skill*.yaml")}
    assert written == {kind.plural: crd.render(kind) for kind in KINDS}, "run `make crds`"


def test_the_runner_imports_the_standard_library_only():
    nodes = [node for path in (REPOSITORY / "runner").rglob("*.py") for node in ast.walk(ast.parse(path.read_bytes()))]
    modules = [node.module for node in nodes if isinstance(node, ast.ImportFrom)]
    modules += [alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names]
    assert {module.partition(".")[0] for module in modules} - sys.stdlib_module_names == {"skilltrial_runner"}


def test_the_runner_refuses_to_run_outside_a_sandbox():
    done = subprocess.run([sys.executable, "-m", "skilltrial_runner"], capture_output=True, text=True, check=False)
    assert (done.returncode, done.stderr) == (1, "the runner must be the first process of a sandbox\n")
