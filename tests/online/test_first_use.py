"""What the base install leaves out is fetched when a command first needs it."""

import subprocess
import sys

import pytest

from skilltrial.errors import Blocked
from skilltrial_local.extras import fetched


@pytest.fixture(autouse=True)
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setenv("PIP_NO_COMPILE", "1")


def test_the_libraries_for_dedup_are_fetched_once_and_need_nothing_else(monkeypatch):
    folder = fetched("dedup")
    code = f"import sys; sys.path.append({str(folder)!r}); import numpy, onnxruntime"
    assert subprocess.run([sys.executable, "-I", "-S", "-c", code], check=False).returncode == 0
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    assert fetched("dedup") == folder


def test_without_an_index_the_extra_is_named_and_nothing_is_left(tmp_path, monkeypatch):
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    with pytest.raises(Blocked, match=r"No matching distribution.*with its extra `dedup`"):
        fetched("dedup")
    assert list(tmp_path.glob("skilltrial/extras/*")) == []
