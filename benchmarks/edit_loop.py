"""From an edit of examples/invoice-writer to one case's result on screen, with `builtin` in bubblewrap.

The scripted model answers at once. Its time, and that of the skill's script, are counted as ours.
"""

import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from measuring import medians, timed

from harness.invoice_example import EXAMPLE, play
from harness.local import COMMAND, serving
from harness.scripted_model import KEY, ScriptedModel

ROUNDS = int(sys.argv[1]) if sys.argv[1:] else 15
SCRATCH = tempfile.TemporaryDirectory()


class Author:
    """Has measured the example once, and now edits it before each try."""

    def __init__(self, url, model_flags):
        self.folder = Path(tempfile.mkdtemp(dir=SCRATCH.name))
        self.skill = shutil.copytree(EXAMPLE, self.folder / EXAMPLE.name)
        self.variables = {"ANTHROPIC_API_KEY": KEY, "ANTHROPIC_BASE_URL": url, "HOME": self.folder}
        self.line = [COMMAND, "run", self.skill, *model_flags]
        self.run("--attempts=1")

    def run(self, *flags):
        done = timed(*self.line, *flags, folder=self.folder, **self.variables)
        assert done.code == 0, done.output
        return done

    def edit(self):
        with (self.skill / "SKILL.md").open("a") as manifest:
            manifest.write("Be brief.\n")

    def edit_and_try(self, *flags):
        self.edit()
        done = self.run("--case=germany", *flags)
        assert b"germany  100.0" in done.output, done.output
        return done.seconds, done.cpu_seconds

    def seconds_under_watch(self):
        line, variables = [*self.line, "--case=germany", "--watch"], self.variables | {"PATH": os.environ["PATH"]}
        streams = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        with subprocess.Popen(line, cwd=self.folder, env=variables, **streams) as process:
            try:
                for _ in range(ROUNDS):
                    read_until(process, b"Watching for edits")
                    time.sleep(0.5)  # Nobody saves again at once.
                    began = time.monotonic()
                    self.edit()
                    read_until(process, b"germany  100.0")
                    yield time.monotonic() - began
            finally:
                process.kill()


def read_until(process, start):
    assert any(line.startswith(start) for line in process.stdout), "the command has ended"


if __name__ == "__main__":
    model = ScriptedModel()
    model.interfere = play
    with serving(model.application()) as url:
        models = {
            "a listed model": ["--model=anthropic/claude-sonnet-5-5"],
            "--base-url": ["--model=scripted", f"--base-url={url}/v1", "--api-key-env=ANTHROPIC_API_KEY"],
        }
        for name, flags in models.items():
            author = Author(url, flags)
            tries = (lambda more=more, author=author: author.edit_and_try(*more) for more in ([], ["--arm=with"]))
            both, one = medians(ROUNDS, *tries)
            watched = sorted(author.seconds_under_watch())
            print(
                f"{name}: a new command {both[0]:.2f} s ({both[1]:.2f} s of CPU), with one arm {one[0]:.2f} s"
                f" ({one[1]:.2f} s); under --watch {statistics.median(watched):.2f} s"
                f" ({watched[0]:.2f} to {watched[-1]:.2f})"
            )
