"""promptfoo's tests: variables for a prompt, and assertions on the answer."""

import itertools
import os
import re
from collections.abc import Iterator
from pathlib import Path

from skilltrial.errors import InputError
from skilltrial.suite.case_fields import REQUEST_KEYS
from skilltrial.suite.check_kinds import attempted
from skilltrial.suite.documents import parse_document
from skilltrial.suite.fields import FaultyObject, Fields, as_text, plain_key
from skilltrial.suite.layouts import promptfoo_assertions, tables
from skilltrial.suite.layouts.promptfoo_assertions import FILE, VARIABLE
from skilltrial.suite.omissions import NoEquivalent, Omission
from skilltrial.suite.reading import Entry, Reading, name_in

CODE_SUFFIXES = (".js", ".cjs", ".mjs", ".ts", ".py")
PROMPT_SUFFIXES = (".txt", ".md", ".j2", ".json", ".yaml", ".yml")
GIVES_SKILL = re.compile(r"skill|system", re.IGNORECASE)
# It has a variable for the skill, a skill's front matter, several prompts, or more of Nunjucks than variables.
NOT_PLAIN = re.compile(r"<[\w-]{0,40}(?i:skill|system)[\w-]{0,40}>|^name: |^---$|\{[{%]", re.MULTILINE)
VARIABLE_ALONE = "its `prompts` are no plain template without the skill, so each request is a test's variable alone"
MIN_REQUEST_CHARACTERS = 12  # A test's only variable is more likely a setting if it is shorter.
OWNER_VARIABLES = ("skill", "skill_name")
MAX_COMBINATIONS = 100
MAX_PROMPT_CHARACTERS = 2**20

Test = tuple[object, Path, str]  # It has its fields, its file and its place.


def is_spec(document: object, _: Path) -> bool:
    tests = document.get("tests") if isinstance(document, dict) else document
    has_tests = isinstance(tests, list) and any(isinstance(test, dict) and "vars" in test for test in tests)
    return has_tests or (
        isinstance(document, dict) and bool(tests) and not {"prompts", "providers"}.isdisjoint(document)
    )


def is_table(rows: list[tables.Row]) -> bool:
    return any(column.lower().startswith("__expected") for cells, _ in rows[:5] for column in cells)


def read_table(rows: list[tables.Row], path: Path, reading: Reading) -> None:
    _add([(_from_row(cells), path, where) for cells, where in rows], Fields({}), path, reading)


def read(document: object, path: Path, reading: Reading) -> None:
    config = Fields(document if isinstance(document, dict) else {"tests": document})
    if config.peek("providers") == ["echo"]:
        raise NoEquivalent("providers", "a test of the prompt's own text, which `echo` returns,")
    tests = [test for item, where in config.items("tests") for test in _tests(item, where, path, reading)]
    _add(tests, config, path, reading)
    reading.skip(config, "description", "providers", "$schema", "output_path", prefix="top-level ")


def _tests(item: object, where: str, path: Path, reading: Reading) -> Iterator[Test]:
    if not isinstance(item, str):
        yield item, path, where
        return
    try:
        name = item.removeprefix(FILE)
        if "://" in name or (any(suffix in Path(name).suffix for suffix in CODE_SUFFIXES) and ".json" not in name):
            raise NoEquivalent(where, "a list of tests that a program or a server makes")
        if name.startswith("/") or not name.isprintable() or not (files := sorted(path.parent.glob(name or "*/"))):
            raise InputError(f"{where}: no file matches {name!r}")
        for file in files:
            if file.suffix.lower() in tables.SUFFIXES:
                yield from ((_from_row(cells), file, place) for cells, place in tables.read_rows(file, reading))
            else:
                yield from ((test, file, place) for test, place in Fields({"": reading.document(file)}).items(""))
    except (InputError, ValueError, OSError) as error:
        cause = error if isinstance(error, InputError) else InputError(f"{where}: is no path")
        reading.left_out.append(Omission.of("dataset", cause, path, where))


def _from_row(cells: dict[str, str]) -> object:
    if isinstance(cells, FaultyObject):
        return cells
    expected = [cell for column, cell in cells.items() if column.lower().startswith("__expected") and cell]
    return {
        "vars": {column: cell for column, cell in cells.items() if not column.startswith("__")},
        "assert": list(map(promptfoo_assertions.from_cell, expected)),
        **{
            column[2:]: cell
            for column, cell in cells.items()
            if column.startswith("__") and "expected" not in column.lower()
        },
    }


def _add(tests: list[Test], config: Fields, path: Path, reading: Reading) -> None:
    default = config.get("default_test") or {}
    usual = Fields(
        reading.document(path.parent / default.removeprefix(FILE)) if isinstance(default, str) else default,
        "defaultTest",
    )
    template = _template(config, path.parent, reading)
    for number, (item, file, where) in enumerate(tests, 1):
        with reading.case(file, where, name_in(item) or str(number)):
            test = Fields(item, where)
            name = test.text("description") or str(number)
            options = usual.child("options").written | test.child("options").written
            combinations = _combinations(usual.child("vars").written | test.child("vars").written, where)
            for count, variables in enumerate(combinations, 1):
                fields = _conversation(template, variables, test, path.parent, reading)
                items = [*((item, f"{path}: {place}") for item, place in usual.items("assert")), *test.items("assert")]
                context = promptfoo_assertions.Context(variables, "transform" in options, path.parent, reading)
                fields["id"] = name if len(combinations) == 1 else f"{name} ({count})"
                fields["should_trigger"] = routed = promptfoo_assertions.routing(test, file, reading)
                checks = attempted(items, context.checks) if routed is None else []
                owners = [
                    *test.child("metadata").texts("skill"),
                    *(str(variables[k]) for k in OWNER_VARIABLES if k in variables),
                ]
                reading.entries.append(Entry(fields, file, where, checks, (), owners=owners))
            reading.skip(test)
            reading.skip(Fields(options), "provider", "transform", prefix="options.")
    reading.skip(usual, "vars", "assert", "options", "metadata", prefix="defaultTest.")


def _template(config: Fields, folder: Path, reading: Reading) -> str | None:
    """The first prompt that is plain text with variables. Others are how promptfoo gives the skill to a model."""
    prompts = config.items("prompts")
    texts = (
        _users_words(item.get("raw") or item.get("id") if isinstance(item, dict) else item, folder, reading)
        for item, _ in prompts
    )
    template = next(
        (text for text in texts if VARIABLE.search(text) and not NOT_PLAIN.search(VARIABLE.sub(r"<\1>", text))), None
    )
    if prompts and template is None:
        reading.notes.append(VARIABLE_ALONE)
    elif len(prompts) > 1:
        reading.notes.append("of its `prompts`, only the first plain template is used")
    return template


def _users_words(prompt: object, folder: Path, reading: Reading) -> str:
    """The text of a prompt, or of the user's one message if it is a chat. It is empty if a program makes it."""
    text, suffix = prompt if isinstance(prompt, str) else "", ""
    if text.startswith(FILE) or re.fullmatch(r"[\w./-]+\.\w+", text):
        file = folder / text.removeprefix(FILE)
        if (suffix := file.suffix) not in PROMPT_SUFFIXES or file.name == "SKILL.md" or not os.path.isfile(file):  # noqa: PTH113
            return ""
        text = reading.text(file)
    if suffix not in (".json", ".yaml", ".yml") and not re.match(r"\s*\[\s*\{", text):
        return text
    try:
        messages = Fields({"": parse_document(text, folder / "prompt.yaml")}).items("")
        said = [Fields(*message) for message in messages if Fields(*message).text("role") != "system"]
        if len(said) < len(messages):
            reading.notes.append("the system message of its prompt is not given to the agent")
        return said[0].required_text("content") if len(said) == 1 else ""
    except InputError:
        return ""


def _combinations(variables: dict[str, object], where: str) -> list[dict[str, object]]:
    """promptfoo runs a test once for each value of a variable that is a list."""
    choices = [value if isinstance(value, list) and value else [value] for value in variables.values()]
    combinations = list(itertools.islice(itertools.product(*choices), MAX_COMBINATIONS + 1))
    if len(combinations) > MAX_COMBINATIONS:
        raise InputError(f"{where}.vars: its lists make more than {MAX_COMBINATIONS} tests")
    return [dict(zip(variables, values, strict=True)) for values in combinations]


def _conversation(
    template: str | None, variables: dict[str, object], test: Fields, folder: Path, reading: Reading
) -> dict[str, object]:
    where = test.place("vars")
    if template and any(str(variables.get(name)).endswith("SKILL.md") for name in VARIABLE.findall(template)):
        reading.notes.append(VARIABLE_ALONE)
        template = None
    if template is None:
        by_key = {plain_key(name): name for name in variables}
        name = next((by_key[key] for key in map(plain_key, REQUEST_KEYS) if key in by_key), None)
        others = [other for other, value in variables.items() if not GIVES_SKILL.search(f"{other} {str(value)[-9:]}")]
        if name is None and len(others) == 1 and len(str(variables[others[0]])) >= MIN_REQUEST_CHARACTERS:
            name = others[0]
        if name is None:
            raise NoEquivalent(where, "a request that only promptfoo's `prompts` can make")
        template = f"{{{{{name}}}}}"
        reading.unread += [f"vars.{other}" for other in variables if other not in (name, *OWNER_VARIABLES)]

    def value(found: re.Match[str]) -> str:
        text = as_text(variables.get(found[1], ""), f"{where}.{found[1]}")
        if text.startswith(FILE) and text.endswith((*CODE_SUFFIXES, "SKILL.md")):
            raise NoEquivalent(f"{where}.{found[1]}", "a request with a program's output or the skill's text in it")
        return reading.text(folder / text.removeprefix(FILE)) if text.startswith(FILE) else text

    size = 0
    for found in VARIABLE.finditer(template):
        if (size := size + len(value(found))) > MAX_PROMPT_CHARACTERS:
            raise InputError(f"{where}: make a request of more than {MAX_PROMPT_CHARACTERS:,} characters")
    fields: dict[str, object] = {"prompt": VARIABLE.sub(value, template).strip()}
    provider = test.peek("provider")
    if isinstance(provider, dict) and provider.get("id") == "promptfoo:simulated-user":
        settings = test.child("provider").child("config")
        persona = VARIABLE.sub(value, settings.text("instructions") or "{{instructions}}")
        fields["user"] = {"persona": persona, "max_turns": settings.get("max_turns")}
    return fields
