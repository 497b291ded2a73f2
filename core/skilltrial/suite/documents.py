"""JSON, JSON Lines, YAML and TOML files, read under limits and with no value silently changed or dropped."""

import contextlib
import json
import re
import tomllib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import yaml

from skilltrial.errors import InputError
from skilltrial.suite.fields import FaultyObject, TypedNumber
from skilltrial.suite.files import read_file

MAX_BYTES = 16 * 2**20
MAX_YAML_BYTES = 2 * 2**20
YAML_SUFFIXES = (".yaml", ".yml")
MAX_VALUES = 2_000_000
MAX_DEPTH = 64
MAX_SHARED_FILES, MAX_SHARED_CHARACTERS = 1000, 8 * 2**20
TOO_DEEP = f"is nested too deeply; the limit is {MAX_DEPTH} levels"
DEEP_KEY = re.compile(rf"""(?:\.[ \t]*+(?:[\w-]++|"(?:[^"\\\n]|\\.)*+"|'[^'\n]*+')[ \t]*+){{{MAX_DEPTH}}}""")

_shared_cases: dict[tuple[Path, str], object] = {}


class PlainLoader(yaml.SafeLoader):
    """Reads `no`, `007`, `1.10` and dates as the text that was typed."""

    yaml_implicit_resolvers: dict[Any, Any] = {}
    _keys = 0

    def compose_mapping_node(self, anchor: Any) -> yaml.MappingNode:
        node = super().compose_mapping_node(anchor)
        _without_repeats([(key.value, None) for key, _ in node.value if isinstance(key, yaml.ScalarNode)])
        return node

    def flatten_mapping(self, node: yaml.MappingNode) -> None:
        super().flatten_mapping(node)
        self._keys += len(node.value)
        if self._keys > MAX_VALUES // 2:  # A merge copies keys, and a chain of merges copies the copies.
            raise InputError(f"expands to more than {MAX_VALUES:,} values")


for tag, pattern in {
    "null": "~|null|Null|NULL|",
    "bool": "true|True|TRUE|false|False|FALSE",
    "int": "0|-?[1-9][0-9]{0,17}",
    "merge": "<<",
}.items():
    PlainLoader.add_implicit_resolver(f"tag:yaml.org,2002:{tag}", re.compile(f"(?:{pattern})$"), None)


@contextlib.contextmanager
def errors_prefixed_with(path: Path) -> Iterator[None]:
    """Put the file's name before any error about its content."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{path}: {error}") from error


def read_text(path: Path, limit: int = MAX_BYTES) -> str:
    try:
        return re.sub(r"\r\n?", "\n", read_file(path, limit).data.decode("utf-8-sig"))
    except UnicodeDecodeError as error:
        raise InputError(f"{path}: is not UTF-8 (byte {error.start}); save it as UTF-8") from error


def read_document(path: Path, holds_cases: bool = False) -> object:
    return parse_document(read_text(path, _limit_of(path)), path, holds_cases)


def _limit_of(path: Path) -> int:
    return MAX_YAML_BYTES if path.suffix.lower() in YAML_SUFFIXES else MAX_BYTES


def read_shared_cases(path: Path) -> object:
    """Every skill of a catalog may read this file, and parsing it again for each would take minutes."""
    key = path, read_text(path, _limit_of(path))
    if (parsed := _shared_cases.get(key)) is None:
        try:
            parsed = parse_document(key[1], path, holds_cases=True)
        except InputError as error:
            parsed = InputError(str(error))  # The first one would keep its traceback's memory.
        if (
            sum(len(text) for _, text in list(_shared_cases)) > MAX_SHARED_CHARACTERS
            or len(_shared_cases) > MAX_SHARED_FILES
        ):
            _shared_cases.clear()
        _shared_cases[key] = parsed
    if isinstance(parsed, InputError):
        raise InputError(str(parsed))
    return parsed


def parse_document(text: str, path: Path, holds_cases: bool = False) -> object:
    """Among cases, a number keeps its digits, and a fault of one JSON object or line is left to whoever reads that."""
    suffix = path.suffix.lower()
    is_yaml = suffix in YAML_SUFFIXES
    with errors_prefixed_with(path):
        try:
            if is_yaml:
                document = yaml.load(text, PlainLoader)
            elif suffix == ".toml":
                if DEEP_KEY.search(text):  # tomllib's memory grows with the square of a key's length.
                    raise RecursionError
                document = tomllib.loads(text)
            elif suffix == ".jsonl":
                lines = ((line.rstrip(), number) for number, line in enumerate(text.split("\n"), 1))
                document = [_json_line(*each) for each in lines if each[0] and not each[0].startswith(("#", "//"))]
            elif holds_cases:
                document = CASES_JSON.decode(text)
            else:
                document = json.loads(text, object_pairs_hook=_without_repeats)
            _require_bounded(document)
        except (ValueError, yaml.YAMLError) as error:
            language = "YAML" if is_yaml else "TOML" if suffix == ".toml" else "JSON"
            raise InputError(f"is not valid {language}: {parser_message(error)}") from error
        except RecursionError as error:
            raise InputError(TOO_DEEP) from error
    return document


def parser_message(error: Exception, lines_before: int = 0) -> str:
    """The parser's error without the line that YAML quotes, which may hold a secret."""
    if isinstance(error, yaml.MarkedYAMLError) and (mark := error.problem_mark):
        return f"{error.problem}: line {lines_before + mark.line + 1}, column {mark.column + 1}"
    return " ".join(str(error).split())


def _json_line(line: str, number: int) -> object:
    try:
        return CASES_JSON.decode(line)
    except json.JSONDecodeError as error:
        return FaultyObject({"line": number}, f"is not valid JSON: {error.msg}: line {number} column {error.colno}")


def _marked_if_repeated(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    try:
        return _without_repeats(pairs)
    except InputError as error:
        return FaultyObject(dict(pairs), str(error))


CASES_JSON = json.JSONDecoder(object_pairs_hook=_marked_if_repeated, parse_float=TypedNumber.parse)


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    fields: dict[str, Any] = {}
    for key, value in pairs:
        if key in fields:
            raise InputError(f"{key}: appears twice in one object")
        fields[key] = value
    return fields


def _require_bounded(document: object) -> None:
    """Measures the document as it is with its aliases expanded."""
    level, values, size = [document], 0, 0
    for _ in range(MAX_DEPTH):
        below: list[object] = []
        for value in level:
            if isinstance(value, str):
                size += len(value.encode())  # Encoding also refuses half of a surrogate pair.
            elif isinstance(value, dict):
                below += [*value, *value.values()]
            elif isinstance(value, list):
                below += value
            if values + len(below) > MAX_VALUES or size > MAX_BYTES:
                raise InputError(f"expands to more than {MAX_VALUES:,} values or {MAX_BYTES:,} bytes")
        if not below:
            return
        level, values = below, values + len(below)
    raise InputError(TOO_DEEP)
