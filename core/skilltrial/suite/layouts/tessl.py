"""Tessl's scenarios: a folder each, with `task.md`, a weighted checklist in `criteria.json`, and perhaps fixtures."""

import shlex
from collections.abc import Sequence
from pathlib import Path

from skilltrial.model.cases import Check
from skilltrial.suite.check_kinds import attempted, weight_of
from skilltrial.suite.fields import Fields
from skilltrial.suite.omissions import NoEquivalent
from skilltrial.suite.reading import SETUP_FOLDER, Entry, InputEntry, Reading, setup_entry


def is_case(names: Sequence[str]) -> bool:
    return "task.md" in names and "criteria.json" in names


def read(folder: Path, name: str, reading: Reading) -> None:
    file, settings = folder / "criteria.json", folder / "scenario.json"
    with reading.case(file, "", name):
        prompt, criteria = reading.text(folder / "task.md"), Fields(reading.document(file))
        scenario = Fields(reading.document(settings) if settings.exists() else {})
        if (folder / "capability.txt").exists():  # It says what the scenario tests.
            reading.source(folder / "capability.txt")
        checks = attempted(criteria.items("checklist", "criteria"), _checks)
        files = (*_fixtures(scenario, folder), *_setup(scenario, folder, reading))
        reading.entries.append(Entry({"id": name, "prompt": prompt.strip()}, file, "", checks, files))
        reading.notes.append("each item of a checklist passes or fails; Tessl may give a part of its score")
        if len(reading.members) > 1:
            reading.notes.append("of a tile, only the skills are installed, and no docs or rules")
        reading.skip(criteria, "type", "context")
        reading.skip(scenario, "description", "name", "type")


def _checks(item: object, where: str) -> list[Check]:
    fields = Fields(item, where)
    name, description = fields.text("name"), fields.required_text("description", "name")
    weight = weight_of(fields, "max_score", "weight")
    return [Check(text=f"{name}: {description}" if name and name != description else description, weight=weight)]


def _fixtures(scenario: Fields, folder: Path) -> list[InputEntry]:
    included = scenario.texts("include") or [name for name in ("resources", "inputs") if (folder / name).is_dir()]
    files = [InputEntry(name, place=name) for name in included]
    named = scenario.child("fixtures")
    for fixture in (*map(named.child, named.written), scenario.child("fixture")):
        if fixture.written and fixture.text("type") != "directory":
            raise NoEquivalent(fixture.where, f"a fixture of the type {fixture.text('type')!r}")
        if fixture.written:
            files.append(InputEntry(fixture.required_text("path"), place=fixture.text("install_path") or "."))
    return files


def _setup(scenario: Fields, folder: Path, reading: Reading) -> list[InputEntry]:
    scripts = scenario.texts("setup") or [name for name in ("setup.sh",) if (folder / name).is_file()]
    files = [InputEntry(name, reading.text(folder / name), f"{SETUP_FOLDER}/case/{name}") for name in scripts]
    return [*files, *setup_entry([f'bash "$SETUP"/case/{shlex.quote(name)}' for name in scripts])]
