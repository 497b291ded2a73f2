"""Cost per trial of the installed command as a run grows, against a scripted model that answers at once."""

import resource
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from harness.local import Laptop, serving
from harness.scripted_model import ScriptedModel
from harness.skills import cases, skill_files, write_files

# Agent, skills, and cases for each skill.
WORK = [("chat", 1, 5), ("chat", 1, 1000), ("chat", 500, 2), ("chat", 500, 50), ("builtin", 1, 5), ("builtin", 1, 200)]


def timed(action):
    """Wall seconds, CPU seconds and the result."""
    before, began = resource.getrusage(resource.RUSAGE_CHILDREN), time.monotonic()
    done = action()
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    assert done.returncode == 0, done.stderr
    return time.monotonic() - began, after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime, done


def measure(laptop, agent, skills, count):
    for number in range(skills):
        files = skill_files(cases(count, assertions=["Gives '4711'"]), f"skill-{number}")
        write_files(laptop.folder / "skills" / str(number), files)
    arguments = ["skills", "--agent", agent, "--price", "1,1", "--concurrency", 32 if agent == "chat" else 8]
    planning, *_ = timed(lambda: laptop.plan(*arguments))
    wall, cpu, done = timed(lambda: laptop.run(*arguments))
    resuming, *_ = timed(lambda: laptop.run(*arguments))
    reporting, *_ = timed(lambda: laptop.command("report"))
    trials = 2 * sum(result["pairs"] for result in done.json["results"])
    assert trials == 2 * skills * count
    print(
        f"{agent:<8}{skills:>4} skills {trials:>6} trials: plan {planning:.2f} s, run {wall:.1f} s"
        f" ({1000 * wall / trials:.1f} ms a trial, {1000 * cpu / trials:.1f} ms of CPU), run again {resuming:.1f} s,"
        f" report {reporting:.1f} s, {(laptop.folder / 'report.html').stat().st_size / 1e6:.1f} MB"
    )


if __name__ == "__main__":
    for work in WORK:
        with tempfile.TemporaryDirectory() as folder, serving(ScriptedModel().application()) as url:
            measure(Laptop(Path(folder), url), *work)
