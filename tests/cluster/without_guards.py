"""Each cluster test of a guard fails without it. `make soak` runs this."""

import contextlib
import inspect
import runpy

import pytest

from harness import guards
from harness.evaluations import Team
from harness.release import SYSTEM
from harness.tools import REPOSITORY


@contextlib.contextmanager
def removed(release, guard):
    """Edits the file in the nested node's copy of the image."""
    folder, _, module = guard.file.partition("/")
    copies = list(release.cluster.state.glob(f"containerd/*overlayfs/snapshots/*/fs/opt/skilltrial/*/{module}"))
    assert copies

    def install(source):
        for copy in copies:
            copy.write_text(source)
        for part in {"core": ["gateway", "operator"], "runner": []}.get(folder, [folder]):
            release.restart(part, "--grace-period=2")
        release.cluster.kubectl("rollout", "status", "deployments", "-n", SYSTEM)

    try:
        install(guard.source_without_it)
        yield
    finally:
        install(guard.path.read_text())


@pytest.mark.parametrize("guard", guards.CLUSTER, ids=lambda guard: guard.name)
def test_fails_without(guard, release, request, monkeypatch):
    file, _, name = guard.test.removesuffix("]").partition("::")
    name, _, fault = name.partition("[")
    test = runpy.run_path(f"{REPOSITORY}/tests/{file}")[name]
    given = {"names": [fault], "trials": 60, "seconds": 6} if fault else {}
    needed = [p.name for p in inspect.signature(test).parameters.values() if p.default is p.empty]
    given |= {name: request.getfixturevalue(name) for name in needed if name not in given}
    monkeypatch.setattr(Team, "patience", 40)
    with removed(release, guard), pytest.raises((AssertionError, TimeoutError)) as failure:
        test(**given)
    print(f"{failure.traceback[1].statement.lines[0].strip()}: {str(failure.value)[:200]}")
