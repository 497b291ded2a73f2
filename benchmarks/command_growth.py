"""Time and memory of each command as its input grows: command_growth.py [inputs | trials | skills]..."""

import json
import random
import sys
import tempfile
from pathlib import Path

from measuring import quick_model, timed

from harness.local import COMMAND
from harness.skills import PARAPHRASES, cases, catalog, skill_files, write_files

WORDS = " ".join(first for first, _ in PARAPHRASES).split()
CHECKS = ["Names the code", "Reads SKILL.md", {"type": "contains_pattern", "pattern": "47+11"}]
RUN = "run skills --attempts=1 --json --concurrency=32 --model=quick SERVER"
CHAT = f"{RUN} --agent=chat"
COMMANDS = {
    "plan": "plan skills --json",
    "validate": "validate skills --json",
    "run": CHAT,
    "run again": CHAT,
    "report": "report skills",
    "show": "show skills/skill-0 --case=0",
    "spend": "spend",
    "prune": "prune",
    "backup": "backup copy",
    "restore": "restore copy --store=restored",
    "regrade": "regrade skills --json --concurrency=32 --judge-model=other SERVER",
    "compare": "compare skills/skill-0 skills/skill-1",
    "bless": "bless skills --reviewer=benchmark",
    "generate": "generate skills",
    "doctor": "doctor --model=quick SERVER",
}


def prose(size):
    chance = random.Random(size)
    return "\n\n".join(" ".join(chance.choices(WORDS, k=80)) for _ in range(size // 450))


def one_skill(dataset, **files):
    return {f"skills/demo/{name}": text for name, text in (skill_files(dataset) | files).items()}


def measure(title, files, commands, url):
    figures, server = [], f"--base-url={url} --price=1,1"
    with tempfile.TemporaryDirectory() as folder:
        write_files(Path(folder), files)
        for name, line in commands.items():
            arguments = line.replace("SERVER", server).split()
            done = timed(COMMAND, *arguments, folder=folder, XDG_CACHE_HOME=str(Path.home() / ".cache"))
            assert done.code == 0, (name, done.code, done.output[-1000:])
            if name in ("run", "regrade"):
                assert all(r["pairs"] == r["plannedPairs"] > 0 for r in json.loads(done.output)["results"])
            figures.append(f"{name} {done}")
    print(f"{title}: {'; '.join(figures)}", flush=True)


def inputs(url):
    """The largest seen in public, and ten times that."""
    reading = {name: COMMANDS[name] for name in ("plan", "validate")}
    for times in (1, 10):
        pages = {f"references/{n}.md": f"# {n}\n{prose(100_000)}" for n in range(110 * times)}
        running = {"run": f"{RUN} --agent=command:true", "report": "report"}
        measure(f"a skill of {11 * times} MB", one_skill(cases(1), **pages), reading | running, url)
        measure(f"{81 * times} cases", one_skill(cases(81 * times, prose(1000), CHECKS)), reading, url)
        script = f"for n in $(seq {100 * times}); do yes words | head -c 15000 > $n.txt; done"
        running["run"] = f"{RUN} --agent=command:sh"
        measure(f"{100 * times} produced files of 15 kB", one_skill([cases(1)[0] | {"prompt": script}]), running, url)


def catalogs(sizes, url):
    for skills, count in sizes:
        dataset = cases(count, assertions=["Gives '4711'"])
        files = catalog({f"skill-{n}": (dataset, f"The code is 4711. ({n})") for n in range(skills)})
        commands = {name: line for name, line in COMMANDS.items() if skills > 1 or name != "compare"}
        measure(f"{skills} skills, {2 * skills * count} trials", files, commands, url)


PARTS = {
    "inputs": inputs,
    "trials": lambda url: catalogs([(1, 5), (5, 500), (5, 5000)], url),
    "skills": lambda url: catalogs([(500, 1), (5000, 1)], url),
}

if __name__ == "__main__":
    with quick_model() as model_url:
        for part in sys.argv[1:] or PARTS:
            PARTS[part](model_url)
