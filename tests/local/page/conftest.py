"""The stores are built once for all the tests. A test opens the static report, unless it asks for both sources."""

import contextlib
import functools
import os
from pathlib import Path

import pytest
from filelock import FileLock
from playwright.sync_api import expect

from harness import check_classifier, page_stores
from harness.browser import chromium, viewer
from harness.in_process import command
from harness.local import Laptop, serving
from harness.scripted_model import KEY, ScriptedModel

PATIENCE_MS = 60_000
STORES = ("work", "catalog")
expect.set_options(timeout=PATIENCE_MS)


@pytest.fixture(scope="module")
def model():
    scripted = ScriptedModel()
    application = scripted.application()
    application.middlewares.append(check_classifier.routed_to(ScriptedModel()))
    with serving(application) as scripted.url:
        yield scripted


@pytest.fixture(scope="module")
def folder(tmp_path_factory, model):
    """Each store is in a subfolder of its name, beside its report.html and shared.html."""
    base = tmp_path_factory.getbasetemp()
    folder = (base.parent if "PYTEST_XDIST_WORKER" in os.environ else base) / "page"
    with FileLock(f"{folder}.lock"), pytest.MonkeyPatch.context() as patch:
        patch.setenv("MODEL_KEY", KEY)
        patch.setenv("DOCKER_HOST", f"unix://{folder}/no-engine")  # The developer's own engine is never used.
        if not (folder / "built").exists():
            build(folder, page_stores.Runs(model), patch)
            (folder / "built").touch()
    model.interfere = None
    return folder


def build(folder, runs, patch):
    for name in STORES:
        (folder / name).mkdir(parents=True)
    patch.chdir(folder / "work")
    page_stores.add_two_revisions(runs)
    page_stores.add_losses(runs)
    page_stores.add_stopped_runs(runs)
    page_stores.add_other_designs(runs)
    page_stores.add_products(runs)
    command("report")
    command("report", "halving", "--output", "halving.html", "--min-lift", 5)
    patch.chdir(folder / "catalog")
    page_stores.add_catalog(runs)
    assert command("report", "--transcripts", 20).returncode == 0
    assert command("report", "--share", "--output", "shared.html").returncode == 0


@pytest.fixture(scope="module")
def browser(folder):
    """It needs the folder only so as to start after the runs, which have event loops."""
    with chromium() as browser:
        yield browser


@pytest.fixture(scope="module")
def served(folder, model):
    """Gives the address of a store's viewer, which starts when it is first wanted."""
    with contextlib.ExitStack() as stack:
        yield functools.cache(lambda store: stack.enter_context(viewer(Laptop(folder / store, model.url))))


@pytest.fixture(scope="module")
def context(browser):
    context = browser.new_context(viewport={"width": 1280, "height": 800})
    context.set_default_timeout(PATIENCE_MS)
    return context


@pytest.fixture
def page(context):
    """No test may make the page throw."""
    page, errors = context.new_page(), []
    page.on("pageerror", errors.append)
    yield page
    assert page.get_by_text("This view could not be drawn").count() == 0
    page.close()
    assert errors == []


@pytest.fixture
def source():
    return "static"


@pytest.fixture
def visit(source, page, folder, served):
    """Opens an address, and waits until the page has all the documents on view."""

    def visit(address="", store="work"):
        url = served(store) if source == "served" else Path(folder, store, "report.html").as_uri()
        page.goto("about:blank")
        page.goto(f"{url}#/{address}")
        page.wait_for_selector("main:has(h1):not(:has(.pending)):not(:has(.unread))")
        return page

    return visit
