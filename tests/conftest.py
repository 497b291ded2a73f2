import asyncio
import inspect
import signal

import pytest
from hypothesis import settings

from harness import check_classifier
from harness.local import ExitCode, Laptop, serving
from harness.minio import Minio
from harness.scripted_model import KEY, ScriptedModel
from harness.skills import FACT, skill_files, write_files

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=200)
settings.register_profile("long", settings.get_profile("seeded"), max_examples=5000)
settings.load_profile("seeded")


def pytest_configure(config):
    """Commands would inherit the signals that `nohup` or a background job ignores, and tests stop them with those."""
    for number, handler in ((signal.SIGHUP, signal.SIG_DFL), (signal.SIGINT, signal.default_int_handler)):
        signal.signal(number, handler)
    config.addinivalue_line("markers", "long: runs only under --long")


def pytest_collection_modifyitems(config, items):
    if not config.getoption("--long"):
        config.hook.pytest_deselected(items=[item for item in items if item.get_closest_marker("long")])
        items[:] = [item for item in items if not item.get_closest_marker("long")]


def pytest_addoption(parser):
    parser.addoption("--long", action="store_true", help="run the faults at full length, and each CLI in every test")
    parser.addoption("--seed", type=int, default=0, help="for the order and the moments of the faults")


def pytest_pyfunc_call(pyfuncitem):
    """Runs each coroutine test in an event loop of its own."""
    if not inspect.iscoroutinefunction(pyfuncitem.obj):
        return None
    asyncio.run(
        pyfuncitem.obj(**{name: pyfuncitem.funcargs[name] for name in inspect.signature(pyfuncitem.obj).parameters})
    )
    return True


def pytest_assertrepr_compare(op, left, right):
    for side in (left, right):
        if isinstance(side, ExitCode):
            return [f"exit code {left!r} {op} {right!r}", *side.output_lines()]
    return None


@pytest.fixture
def model():
    scripted = ScriptedModel()
    # Requests to class checks have `requests`, `interfere` and holds of their own, but are counted in the same totals.
    scripted.classifier = ScriptedModel()
    scripted.classifier.totals = scripted.totals
    application = scripted.application()
    application.middlewares.append(check_classifier.routed_to(scripted.classifier))
    with serving(application) as scripted.url:
        yield scripted


@pytest.fixture
def hold(model):
    return model.hold("test")


@pytest.fixture
def laptop(tmp_path, model):
    return Laptop(tmp_path, model.url)


@pytest.fixture
def minio(tmp_path):
    server = Minio(tmp_path)
    server.start()
    yield server
    server.kill()


@pytest.fixture
def make_skill(tmp_path):
    def make(dataset, name="demo", body=FACT, files=None):
        return write_files(tmp_path / "skills" / name, skill_files(dataset, name, body) | (files or {}))

    return make


@pytest.fixture
def options(model, tmp_path, monkeypatch):
    """The Python API's options for a run on the scripted model."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MODEL_KEY", KEY)
    monkeypatch.setenv("DOCKER_HOST", f"unix://{tmp_path}/no-engine")  # The developer's own engine is never used.
    server = {"base_url": f"{model.url}/v1", "api_key_env": "MODEL_KEY"}
    return {"agent": "chat", "model": "scripted", "attempts": 1, **server}
