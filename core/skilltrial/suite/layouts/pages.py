"""A folder for each case, with its request in a page such as `prompt.md`, and what is expected in a file beside it."""

import re
from collections.abc import Sequence
from pathlib import Path

from skilltrial.suite.reading import Entry, InputEntry, Reading

REQUEST_PAGE = re.compile(r"(?i)(?:prompt|task|query|request)\.(?:md|txt)")
EXPECTED_FILE = re.compile(
    r"(?i)(?:expected(?:[-_](?:output|answer|behaviou?r))?|expectations|assertions|checks|criteria|rubric|scenario)"
    r"\.(?:md|txt|json|ya?ml)"
)
PROSE_SUFFIXES = (".md", ".txt")
# Each folder of inputs, with its place in the working folder.
INPUTS = {"input": "input", "inputs": "inputs"} | dict.fromkeys(
    ("files", "fixture", "fixtures", "workspace", "context"), "."
)


def is_case(names: Sequence[str]) -> bool:
    return any(map(REQUEST_PAGE.fullmatch, names)) and any(map(EXPECTED_FILE.fullmatch, names))


def read(folder: Path, names: Sequence[str], name: str, reading: Reading) -> None:
    page = folder / next(filter(REQUEST_PAGE.fullmatch, names))
    with reading.case(page, "", name):
        files = [folder / each for each in names if EXPECTED_FILE.fullmatch(each)]
        prose = [reading.text(file).strip() for file in files if file.suffix.lower() in PROSE_SUFFIXES]
        documents = [reading.document(file) for file in files if file.suffix.lower() not in PROSE_SUFFIXES]
        fields = {
            "id": name,
            "prompt": reading.text(page).strip(),
            "expected_output": "\n\n".join(prose),
            "assertions": [check for each in documents for check in (each if isinstance(each, list) else [each])],
        }
        inputs = tuple(InputEntry(each, place=place) for each, place in INPUTS.items() if (folder / each).is_dir())
        reading.entries.append(Entry(fields, page, "", files=inputs))
        others = {path.name for path in folder.iterdir()} - {page.name, *INPUTS, *(file.name for file in files)}
        if others:
            reading.notes.append(f"no agent gets these files of a case's folder: {', '.join(sorted(others))}")
