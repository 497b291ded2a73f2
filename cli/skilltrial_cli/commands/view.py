"""The `view` command."""

import asyncio
import contextlib
import html
import json
import os
import signal
import sys
import tempfile
import threading
import webbrowser
from pathlib import Path
from typing import Any

from skilltrial.checks.secret_rules import scanner
from skilltrial.reports.viewer.library import Library
from skilltrial.reports.viewer.loopback import serving
from skilltrial.util import event_loop
from skilltrial_cli.output.terminal import note
from skilltrial_local.options import ReadOptions
from skilltrial_local.run_refs import open_finder, skills_named


class ViewOptions(ReadOptions):
    as_json: bool
    port: int
    opens: bool


def view_command(**given: Any) -> int:
    event_loop.run(_serve(ViewOptions.of(**given)))
    return 0


async def _serve(options: ViewOptions) -> None:
    finder = await open_finder(options)
    library = Library(finder.store, finder.url, await skills_named(finder, options))
    threading.Thread(target=scanner, daemon=True).start()  # The first transcript would otherwise wait for its rules.
    if not await library.has_runs():
        note(f"{finder.url} holds no such trials yet. They appear as they finish.")
    stopped = asyncio.Event()
    for name in () if sys.platform == "win32" else ("SIGINT", "SIGTERM"):  # Its loops take no handlers.
        asyncio.get_running_loop().add_signal_handler(getattr(signal, name), stopped.set)
    async with serving(library, options.port) as address:
        print(json.dumps({"url": address}) if options.as_json else address, flush=True)
        note("Only this machine can connect, and only with that whole address. Ctrl-C stops the viewer.")
        with contextlib.ExitStack() as stack:
            if options.opens and _has_screen():
                _open_browser(address, Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="skilltrial-"))))
            await stopped.wait()


def _has_screen() -> bool:
    """Without one, Python would start a text browser in this terminal."""
    return sys.platform in ("win32", "darwin") or any(map(os.environ.get, ("DISPLAY", "WAYLAND_DISPLAY")))


def _open_browser(address: str, private_folder: Path) -> None:
    """Other users can read a browser's command line, so it gets a private file that leads to the secret address."""
    link, page = html.escape(address), private_folder / "viewer.html"
    page.write_text(f'<meta http-equiv="refresh" content="0;url={link}"><a href="{link}">Open the viewer</a>\n')
    threading.Thread(target=webbrowser.open, args=(page.as_uri(),), daemon=True).start()  # It may wait for the browser.
