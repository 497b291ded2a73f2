"""Makes docs/images/viewer.png: the viewer on the example skill, which the scripted model has played.

    PYTHONPATH=tests python tests/harness/offline.py python scripts/screenshot.py

It needs Chromium and bubblewrap, and looks as committed with the fonts Inter and JetBrains Mono installed.
"""

import contextlib
import io
import os
import shutil
import tempfile
from pathlib import Path

from PIL import Image

from harness import check_classifier, invoice_example
from harness.browser import chromium, viewer
from harness.local import Laptop, serving
from harness.page_stores import Runs
from harness.scripted_model import KEY, ScriptedModel
from harness.tools import REPOSITORY

PICTURE = REPOSITORY / "docs/images/viewer.png"
WIDTH, SCALE, COLOURS = 1280, 1.25, 256


def run_example(folder: Path) -> Laptop:
    model = ScriptedModel()
    application = model.application()
    application.middlewares.append(check_classifier.routed_to(ScriptedModel()))
    os.environ["MODEL_KEY"] = KEY
    with serving(application) as model.url, contextlib.chdir(folder):
        skill = Path(shutil.copytree(invoice_example.EXAMPLE, "invoice-writer"))
        Runs(model).run(skill, invoice_example.play, agent="builtin", attempts=3)
        return Laptop(folder, model.url)


def screenshot(laptop: Laptop) -> bytes:
    with viewer(laptop) as url, chromium() as browser:
        page = browser.new_page(viewport={"width": WIDTH, "height": 600}, device_scale_factor=SCALE)
        page.goto(f"{url}#/skill/invoice-writer/case/germany")
        page.wait_for_selector(".preview table")
        for _ in range(2):
            page.get_by_role("button", name="Close the 2 calls").first.click()
        page.mouse.move(0, 0)
        page.add_style_tag(content="main { padding-bottom: 24px }")
        return page.screenshot(full_page=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        picture = Image.open(io.BytesIO(screenshot(run_example(Path(scratch)))))
    PICTURE.parent.mkdir(exist_ok=True)
    picture.convert("RGB").quantize(COLOURS, dither=Image.Dither.NONE).save(PICTURE, optimize=True)
