"""waza's suites: `eval.yaml` has the graders of all tasks, and names their files or a table of them."""

import re
from pathlib import Path

from skilltrial.errors import InputError
from skilltrial.suite.check_kinds import Attempt, attempted
from skilltrial.suite.fields import Fields, as_text
from skilltrial.suite.layouts import lists, tables, waza_graders
from skilltrial.suite.omissions import NoEquivalent, Omission
from skilltrial.suite.reading import Entry, InputEntry, Reading

VARIABLE = re.compile(r"\{\{\s*\.Vars\.(\w+)\s*\}\}")


def is_spec(document: object, path: Path) -> bool:
    if not isinstance(document, dict) or path.suffix.lower() not in (".yaml", ".yml"):
        return False
    tasks = document.get("tasks")
    names_files = isinstance(tasks, list) and any(
        isinstance(task, str) and task.endswith(("ml", "*")) for task in tasks
    )
    return names_files or "tasks_from" in document


def read(document: object, path: Path, reading: Reading) -> None:
    spec = Fields(document)
    config, owners = spec.child("config"), spec.texts("skill")
    graders = [(item, f"{path}: {where}") for item, where in spec.items("graders")]
    shared = attempted(graders, lambda item, where: waza_graders.read(Fields(item, where), reading))
    usual = {"timeout_seconds": config.get("timeout_seconds") or None}
    if table := spec.text("tasks_from"):
        for cells, where in tables.read_rows(path.parent / table, reading):
            with reading.case(path.parent / table, where):
                fields = usual | _row(cells, where, spec.child("inputs").written)
                reading.entries.append(Entry(fields, path.parent / table, where, shared, (), owners=owners))
    for pattern, where in () if table else spec.items("tasks"):
        if not (files := _task_files(as_text(pattern, where), path.parent)):
            reading.left_out.append(Omission("dataset", path, where, f"no file matches {pattern!r}"))
        for file in files:
            with reading.case(file, "", file.stem):
                entry = _task(Fields(reading.document(file)), file, path.parent, shared, reading)
                if entry and isinstance(entry.fields, dict):
                    reading.entries.append(entry._replace(fields=usual | entry.fields, owners=owners))
    if (triggers := path.parent / "trigger_tests.yaml").is_file():
        with reading.case(triggers, "", triggers.stem):
            lists.read(reading.document(triggers), triggers, reading)
    reading.skip(spec, "name", "description", "version", "schema_version", "baseline", prefix="top-level ")
    reading.skip(config, "parallel", "workers", "max_workers", "fail_fast", "executor", prefix="config.")


def _task_files(pattern: str, folder: Path) -> list[Path]:
    try:
        return sorted(folder.glob(pattern.replace("**", "*")))  # In Go's globs, ** is no more than *.
    except (ValueError, NotImplementedError, OSError) as error:
        raise InputError(f"tasks: {pattern!r} must be a path from this file") from error


def _row(cells: dict[str, str], where: str, inputs: dict[str, object]) -> dict[str, object]:
    row = Fields(cells, where)
    values = inputs | cells
    prompt = VARIABLE.sub(lambda found: str(values.get(found[1], found[0])), row.required_text("prompt"))
    if "{{" in prompt:
        raise NoEquivalent(row.place("prompt"), "a template with more than variables")
    return {"id": row.text("id", "name"), "prompt": prompt}


def _task(task: Fields, file: Path, home: Path, shared: list[Attempt], reading: Reading) -> Entry | None:
    name = task.text("id") or file.stem
    if task.flag("enabled") is False:
        reading.left_out.append(Omission("case", file, "enabled", "is false", name, is_fault=False))
        return None
    inputs, expected = task.child("inputs"), task.child("expected")
    prompt_file = inputs.text("prompt_file")
    fields = {
        "id": name,
        "prompt": reading.text(file.parent / prompt_file) if prompt_file else inputs.text("prompt"),
        "follow_ups": inputs.get("follow_up_prompts"),
        "responder": inputs.get("responder"),
        "should_trigger": expected.flag("should_trigger"),
    }
    own = attempted(task.items("graders"), lambda item, where: waza_graders.read(Fields(item, where), reading))
    checks = [*shared, *own, *waza_graders.read_expected(expected)]
    fixtures = home / (task.text("context_dir") or "fixtures")
    files = tuple(_input(item, where, fixtures) for item, where in inputs.items("files"))
    reading.skip(inputs, prefix="inputs.")
    return Entry(fields | task.rest(), file, "", checks, files)


def _input(item: object, where: str, fixtures: Path) -> InputEntry:
    file = Fields(item if isinstance(item, dict) else {"path": item}, where)
    place, content = file.required_text("path"), file.text("content")
    return InputEntry(place, content, place) if content else InputEntry(str(fixtures / place), place=place)
