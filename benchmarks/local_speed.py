"""The installed command: its start, and judged `chat` trials beside agent-skills-eval on the same files and model."""

import json
import sys
import tempfile
from functools import partial
from pathlib import Path

from measuring import in_turns, medians, quick_model, timed
from peers import AGENT_SKILLS_EVAL

from harness.local import COMMAND
from harness.skills import cases, skill_files, write_files
from harness.tools import REPOSITORY

TRIALS = 2000
SCRATCH = tempfile.TemporaryDirectory()  # emptied last: ext4 is slow to make files just after many were deleted


def seconds(*command):
    done = timed(COMMAND, *command)
    assert done.code == 0
    return [done.seconds]


def with_skill(contender, *arguments):
    folder = Path(tempfile.mkdtemp(dir=SCRATCH.name))
    write_files(folder / "skills/demo", skill_files(cases(TRIALS // 2, assertions=["Gives '4711'"])))
    done = contender(folder, *arguments)
    return done.seconds, 1000 * done.cpu_seconds / TRIALS


def ours(folder, *shared):
    done = timed(
        COMMAND, "run", *shared, "--agent=chat", "--attempts=1", "--model=quick", "--json", folder=folder, KEY="k"
    )
    (result,) = json.loads(done.output)["results"]
    assert (result["pairs"], result["lift"]["value"]) == (TRIALS // 2, 1)
    return done


def theirs(folder, *shared):
    options = ["--baseline", "--target=quick", "--no-report", "--log-format=silent"]
    done = timed(AGENT_SKILLS_EVAL, *shared, *options, folder=folder, KEY="k")
    passed = [json.loads(path.read_bytes())["summary"]["passed"] for path in folder.glob("**/grading.json")]
    assert (len(passed), sum(passed)) == (TRIALS, TRIALS // 2)
    return done


def bare(url, concurrency):
    script = Path(__file__).with_name("bare_trials.py")
    done = timed(sys.executable, script, url, TRIALS, concurrency, folder=tempfile.mkdtemp(dir=SCRATCH.name))
    assert done.code == 0
    return [done.seconds]


if __name__ == "__main__":
    plan = ["plan", REPOSITORY / "examples/skills/office-facts"]
    priced = [*plan, "--model=anthropic/claude-sonnet-5-5"]
    figures = medians(15, *(lambda line=line: seconds(*line) for line in (["--help"], plan, priced)))
    print("--help {:.3f} s; plan on one skill {:.3f} s, with listed prices {:.3f} s".format(*(f for (f,) in figures)))
    with quick_model() as url:
        for concurrency in (8, 32):
            line = ["skills", "--base-url", url, "--api-key-env=KEY", f"--concurrency={concurrency}"]
            contenders = [partial(with_skill, contender, *line) for contender in (ours, theirs)]
            (wall, cpu), peer, (floor,) = in_turns(3, *contenders, partial(bare, url, concurrency))
            print(
                f"{TRIALS} trials, concurrency {concurrency}: {wall.median:.2f} s and {cpu.median:.2f} ms of CPU a"
                f" trial; agent-skills-eval {peer[0].median:.2f} s and {peer[1].median:.2f} ms:"
                f" {peer[0].ratio_to(wall)}; bare calls and records {floor.median:.2f} s: {peer[0].ratio_to(floor)}"
            )
