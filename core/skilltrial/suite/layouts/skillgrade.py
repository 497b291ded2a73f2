"""skillgrade's `eval.yaml`: tasks with a workspace, rubrics, and commands that print a score."""

import re
from pathlib import Path, PurePosixPath

from skilltrial.model.cases import WORKSPACE, Check
from skilltrial.suite.check_kinds import MAX_WEIGHT, Attempt
from skilltrial.suite.fields import Fields, as_text
from skilltrial.suite.omissions import NoEquivalent
from skilltrial.suite.reading import Entry, InputEntry, Reading, ScriptGrader, name_in

NAMED_PATH = re.compile(r"(?<![\w./-])(?:\./)?([\w-][\w.-]*)/[\w./-]+\.\w{1,4}")
GRADERS_FOLDER = re.compile(r"graders?|tests?|evals?")
# As skillgrade does, it runs each command in the working folder, beside the folders that the command names.
GRADER = """\
import json, os, re, shutil, subprocess, sys

if os.path.isdir("/tests/files"):
    shutil.copytree("/tests/files", ".", dirs_exist_ok=True, copy_function=shutil.copyfile)
with open(os.environ["HARBOR_ENTRY_JSON"]) as entry:
    commands = json.load(entry)["commands"]
total = 0
for command, weight in commands:
    done = subprocess.run(["bash", "-c", command], capture_output=True, text=True, errors="replace")
    print(done.stdout, done.stderr)
    found = re.search(r"\\{.*\\}", done.stdout, re.DOTALL)
    if not found:
        sys.exit("a grader printed no JSON")
    total += weight * min(max(float(json.loads(found[0]).get("score") or 0), 0), 1)
with open(os.environ["HARBOR_REWARD_TXT"], "w") as reward:
    reward.write(str(min(total / sum(weight for _, weight in commands), 1)))
"""


def is_spec(document: object, _: Path) -> bool:
    tasks = document.get("tasks") if isinstance(document, dict) else None
    return isinstance(tasks, list) and any(
        isinstance(t, dict) and {"instruction", "graders"} <= t.keys() for t in tasks
    )


def read(document: object, path: Path, reading: Reading) -> None:
    spec = Fields(document)
    defaults = spec.child("defaults")
    owners = [
        (path.parent / name.removesuffix("SKILL.md")).resolve().name for name in spec.texts("skill") if "\0" not in name
    ]
    for item, where in spec.items("tasks"):
        with reading.case(path, where, name_in(item)):
            task = Fields(item, where)
            fields = {
                "id": task.text("name"),
                "prompt": _file_or_text(task.required_text("instruction"), path.parent, reading),
                "timeout_seconds": task.get("timeout") or defaults.get("timeout"),
            }
            if (solution := task.peek("solution")) and _is_file(path.parent, str(solution)):
                reading.source(path.parent / solution)
            checks, grader = _graders(task, path.parent, reading)
            files = tuple(_input(*item) for item in task.items("workspace"))
            reading.entries.append(Entry(fields | task.rest(), path, where, checks, files, grader, owners))
    reading.skip(spec, "version", prefix="top-level ")
    reading.skip(defaults, "agent", "provider", "timeout", prefix="defaults.")


def _is_file(folder: Path, text: str) -> bool:
    return len(text) < 200 and text.isprintable() and (folder / text).is_file()


def _file_or_text(written: str, folder: Path, reading: Reading) -> str:
    text = written.strip()
    return reading.text(folder / text).strip() if _is_file(folder, text) else text


def _input(item: object, where: str) -> InputEntry:
    if not isinstance(item, dict):
        return InputEntry(as_text(item, where), place=PurePosixPath(as_text(item, where)).name)
    file = Fields(item, where)
    source, place = file.required_text("src"), file.required_text("dest")
    if place.startswith("/") and not PurePosixPath(place).is_relative_to(WORKSPACE):
        raise NoEquivalent(file.place("dest"), "a file outside the working folder")
    return InputEntry(
        source,
        place=f".{place.removeprefix(WORKSPACE)}" if place.startswith("/") else place,
        executable=bool(file.text("chmod")),
    )


def _graders(task: Fields, folder: Path, reading: Reading) -> tuple[list[Attempt], ScriptGrader | None]:
    checks: list[Attempt] = []
    commands: list[tuple[str, float]] = []
    for grader in (Fields(*item) for item in task.items("graders")):
        kind, weight = grader.required_text("type"), grader.number("weight", 0, MAX_WEIGHT)
        weight = 1.0 if weight is None else weight
        if kind == "llm_rubric" and weight:
            checks.append(Check(text=_file_or_text(grader.required_text("rubric"), folder, reading), weight=weight))
            reading.notes.append("each llm_rubric passes or fails; skillgrade gives it a score from 0 to 1")
        elif kind == "deterministic" and weight:
            commands.append((_file_or_text(grader.required_text("run"), folder, reading), weight))
        elif weight:
            checks.append(NoEquivalent(grader.where, f"the grader {kind!r}"))
        reading.skip(grader, "model", "run", "rubric", prefix="graders.")
    named = {name for command, _ in commands for name in NAMED_PATH.findall(command) if (folder / name).is_dir()}
    files = tuple(InputEntry(name, place=f"files/{name}") for name in sorted(named))
    for name in filter(GRADERS_FOLDER.fullmatch, named):
        reading.hidden.add(folder / name)
    total = sum(weight for _, weight in commands)
    return checks, ScriptGrader(GRADER, files, {"commands": commands}, total) if commands else None
