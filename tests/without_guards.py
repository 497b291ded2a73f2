"""Each test of a guard fails without it. `make soak` runs this, and `make test` shows that they pass with it."""

import subprocess
import sys

import pytest

from harness import guards
from harness.tools import REPOSITORY

TESTS_FAILED = 1


@pytest.mark.parametrize("guard", guards.LOCAL, ids=lambda guard: guard.name)
def test_fails_without(guard, tmp_path):
    """The edited file is mounted over the real one, for this run alone."""
    (edited := tmp_path / "edited.py").write_text(guard.source_without_it)
    compile(edited.read_text(), guard.file, "exec")
    mounted = ["bwrap", "--dev-bind", "/", "/", "--cap-add", "ALL", "--ro-bind", edited, guard.path]
    # In a PID namespace, so that nothing outlives the missing guard.
    mounted += ["--unshare-pid", "--proc", "/proc", "--die-with-parent"]
    test = [sys.executable, "-B", "-m", "pytest", "-qx", "--tb=line", "--timeout=40", f"tests/{guard.test}"]
    done = subprocess.run([*mounted, *test], cwd=REPOSITORY, capture_output=True, text=True, check=False)
    print(done.stdout[-500:])
    assert (done.returncode, "1 failed" in done.stdout) == (TESTS_FAILED, True)
