"""The page's documents, as the viewer makes them and as a static report holds them."""

import asyncio
import base64
import gzip
import json
import re
from pathlib import Path

from harness.in_process import command
from skilltrial.reports.viewer.library import Library
from skilltrial.store.folder import FolderStore


class Viewer:
    """Keeps one library, and its event loop, for all that a test asks."""

    def __init__(self, folder=".skilltrial", store=None):
        self.library = Library(store or FolderStore(Path(folder).resolve()), str(folder))
        self._runner = asyncio.Runner()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._runner.close()

    def content(self, name):
        document = self._runner.run(self.library.document(name))
        return document and document.content

    def __getitem__(self, name):
        return json.loads(self.content(name))

    def catalog(self, is_ready=lambda catalog: True):
        """Asks again, as the page does, until every skill is computed from its grades and the catalog is ready."""
        for _ in range(1000):
            if not (catalog := self["catalog"])["unreadSkills"] and is_ready(catalog):
                return catalog
        raise AssertionError(catalog)


class StaticReport:
    def __init__(self, *arguments, text=None):
        """It runs `report` with the arguments, unless it is given a page."""
        if text is None:
            assert command("report", *arguments).returncode == 0
        self.text = text or Path("report.html").read_text(encoding="utf-8")
        index, *packs = (gzip.decompress(base64.b64decode(pack)) for pack in re.findall(r"H4sI[\w+/=]+", self.text))
        self.documents = {name: packs[pack - 1][start:end] for name, (pack, start, end) in json.loads(index).items()}

    def content(self, name):
        return self.documents.get(name)

    def __getitem__(self, name):
        return json.loads(self.documents[name])

    def catalog(self):
        return self["catalog"]


def only_result(source):
    (row,) = source.catalog()["results"]
    return source[row["document"]]


def trial_rows(result):
    """By case and arm, those of the first attempt."""
    firsts = ((case["id"], case["attempts"][0]) for case in result["cases"] if case["attempts"])
    return {(case, arm): trial for case, attempt in firsts for arm, trial in attempt["trials"].items()}
