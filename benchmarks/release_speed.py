"""Beside the first release: a `builtin` trial, a `run` with nothing left to do, a large `report`, and the install.

Usage: release_speed.py [install | trial | idle | report]...
"""

import json
import shutil
import sys
import tempfile
from pathlib import Path

from measuring import in_turns, quick_model, timed
from peers import BASE_INSTALL, FIRST_RELEASE

from harness.skills import KNOWS_FACT, cases, catalog, write_files

ROUNDS = 3
COMMANDS = (BASE_INSTALL, FIRST_RELEASE)
FEW_TRIALS, MANY_TRIALS = 20, 220
SCRATCH = tempfile.TemporaryDirectory()  # It is emptied last: ext4 is slow to make files just after many were deleted.


def project(skills, count, check="Gives '4711'"):
    dataset = cases(count, assertions=[check])
    files = catalog({f"skill-{n}": (dataset, f"The code is 4711. ({n})") for n in range(skills)})
    return write_files(Path(tempfile.mkdtemp(dir=SCRATCH.name)), files)


def succeeding(command, folder, *arguments):
    done = timed(command, *arguments, folder=folder, XDG_CACHE_HOME=str(Path.home() / ".cache"))
    assert done.code == 0, (command, arguments, done.code)
    return done


def run(command, folder, url, agent="chat", concurrency=32):
    options = [f"--agent={agent}", f"--concurrency={concurrency}", "--model=quick", f"--base-url={url}", "--price=1,1"]
    done = succeeding(command, folder, "run", "skills", "--attempts=1", "--json", *options)
    assert all(result["pairs"] == result["plannedPairs"] > 0 for result in json.loads(done.output)["results"])
    return done


def show(work, unit, ours, first):
    print(f"{work}: {ours.median:.1f} {unit}, first release {first.median:.1f}: {first.ratio_to(ours)}", flush=True)


def trial(url):
    """Trials run one at a time on a model that answers at once. The difference of two runs leaves out the start."""

    def milliseconds(command):
        folders = (project(1, trials // 2, KNOWS_FACT) for trials in (FEW_TRIALS, MANY_TRIALS))
        few, many = (run(command, folder, url, "builtin", concurrency=1).seconds for folder in folders)
        return [1000 * (many - few) / (MANY_TRIALS - FEW_TRIALS)]

    def empty_sandbox():
        bare = [shutil.which("bwrap"), "--unshare-all", "--ro-bind", "/", "/", "--proc", "/proc", "--dev", "/dev"]
        return [10 * sum(succeeding(bare[0], None, *bare[1:], *python).seconds for _ in range(100))]

    python = [
        Path(sys.executable).resolve(),
        "-I",
        "-S",
        "-c",
        "import http.client, json, pathlib, subprocess, tarfile",
    ]
    contenders = (lambda command=command: milliseconds(command) for command in COMMANDS)
    (ours,), (first,), (floor,) = in_turns(ROUNDS, *contenders, empty_sandbox)
    show("a builtin trial", "ms", ours, first)
    print(f"bubblewrap with a Python that only imports five standard modules: {floor.median:.1f} ms")


def on_filled_stores(work, url, skills, count, step):
    folders = {command: project(skills, count) for command in COMMANDS}
    filling = [run(command, folder, url).seconds for command, folder in folders.items()]
    print(
        f"run, {skills:,} skills and {2 * skills * count:,} trials: {filling[0]:.1f} s, first release {filling[1]:.1f}"
    )
    (ours,), (first,) = in_turns(ROUNDS, *(lambda each=each: [step(*each).seconds] for each in folders.items()))
    show(work, "s", ours, first)


def idle(url):
    on_filled_stores("run with nothing left to do", url, 5000, 1, lambda command, folder: run(command, folder, url))


def report(url):
    on_filled_stores("report", url, 5, 5000, lambda command, folder: succeeding(command, folder, "report", "skills"))


def install(_):
    """Compiled files are left out, as uv leaves them out."""

    def megabytes(command):
        files = (path for path in command.parents[1].rglob("*") if path.is_file() and not path.is_symlink())
        return sum(path.stat().st_size for path in files if path.suffix != ".pyc") / 1e6

    print("the base install: {:.0f} MB, first release {:.0f}".format(*map(megabytes, COMMANDS)))


if __name__ == "__main__":
    parts = {part.__name__: part for part in (install, trial, idle, report)}
    with quick_model() as model_url:
        for name in sys.argv[1:] or parts:
            parts[name](model_url)
