"""How time and memory grow with input: the largest seen in public, and ten times that."""

import random
import sys
import tempfile
from pathlib import Path

from checks_speed import timed

from harness.local import COMMAND
from harness.skills import PARAPHRASES, cases, skill_files, write_files

WORDS = " ".join(first for first, _ in PARAPHRASES).split()
CHECKS = ["Names the code", "Reads SKILL.md", {"type": "contains_pattern", "pattern": "47+11"}]
RUN = ["run", "--model=unused", "--base-url=http://127.0.0.1:1", "--attempts=1"]


def prose(size):
    chance = random.Random(size)
    return "\n\n".join(" ".join(chance.choices(WORDS, k=80)) for _ in range(size // 450))


def large_skill(times):
    page = prose(100_000)
    return skill_files(cases(1)) | {f"references/{n}.md": f"# {n}\n{page}" for n in range(110 * times)}


def large_dataset(times):
    return skill_files(cases(81 * times, prose(1000), CHECKS))


def large_output(times):
    return skill_files(cases(1, f"for n in $(seq {100 * times}); do yes words | head -c 15000 > $n.txt; done"))


WORK = {
    "plan, a skill of 11 MB": (large_skill, ["plan"]),
    "validate, the same": (large_skill, ["validate"]),
    "run, the same": (large_skill, [*RUN, "--agent=command:true"]),
    "plan, 81 cases": (large_dataset, ["plan"]),
    "validate, the same cases": (large_dataset, ["validate"]),
    "run, 100 produced files of 1.5 MB in all": (large_output, [*RUN, "--agent=command:sh"]),
}

if __name__ == "__main__":
    for name, (files, arguments) in WORK.items():
        figures = []
        for size in (1, 10):
            with tempfile.TemporaryDirectory() as folder:
                skill = write_files(Path(folder, "demo"), files(size))
                seconds, memory, output = timed(COMMAND, *arguments, skill, XDG_CACHE_HOME=str(Path.home() / ".cache"))
                assert b"demo" in output
                figures.append(f"{seconds:.1f} s, {memory:.0f} MB")
        print(f"{name}: {'; ten times: '.join(figures)}")
