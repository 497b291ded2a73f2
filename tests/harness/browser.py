"""Chromium, and `skilltrial view` for it to open."""

import contextlib
import shutil

import pytest
from playwright.sync_api import sync_playwright

QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]
on_both_sources = pytest.mark.parametrize("source", ["static", "served"])


@contextlib.contextmanager
def chromium():
    """While it is open, this thread can run no event loop of its own."""
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"), args=QUIET)


@contextlib.contextmanager
def viewer(laptop, *arguments):
    """Gives the page's URL."""
    with laptop.start("view", "--no-open", *arguments) as process:
        url = process.stdout.readline().strip()
        assert url, process.stderr.read()
        yield url
        process.terminate()
