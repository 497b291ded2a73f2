"""Recognises test cases, and the results of running them, by their fields.

Nothing is parsed: a dataset that skilltrial cannot read, in another tool's dialect or with a syntax error, still
holds the answers.
"""

import contextlib
import json
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from enum import Enum
from functools import cached_property

from skilltrial.util.text_search import TextSearch

START_BYTES, OPENING_BYTES = 2**18, 2048
DATA_SUFFIXES = frozenset({".json", ".jsonl", ".ndjson", ".jsonc", ".json5", ".yaml", ".yml", ".toml", ".xml"})
TABLE_SUFFIXES = frozenset({".csv", ".tsv"})
# Names are compared in lower case, without `_`, `-` and spaces.
REQUEST = re.compile(
    r"(?:user|test|eval)?(?:prompt|question|query|task|input|request|message|utterance|instruction|scenario)"
    r"|prompts|queries|stimuli|vars|提示词|问题|输入"
)
EXPECTATION = re.compile(
    r"expect\w*|assert(?:ions?|s)?|toolassertions|checks|(?:success|pass|grading|acceptance)?criteria|rubrics?"
    r"|groundtruth|graders?|ideal|(?:gold|golden|reference|ideal|correct)(?:answer|output|response)"
    r"|(?:must|should)(?:not)?(?:contain|include|mention|have)|mustnot|预期\w*|期望\w*"
)
TRIGGER = re.compile(r"should(?:not)?(?:trigger|activate|load|invoke)|expectedskills?")
RESULT = re.compile(r"with(?:out)?skill|gradingresult|eval(?:id|name)|evalsrun")
FIELD = re.compile(r"""(?:^[ \t-]*+|[{,][ \t]*+)["']?+(\w[\w-]{0,40}+)["']?+[ \t]*+[:=]|<(\w++)>""", re.MULTILINE)
# This matches a string in JSON, keys included so that quotes stay paired, or the rest of a line in YAML.
VALUE = re.compile(r'"((?:[^"\\\n]|\\.)*+)"|^[ \t-]*+(?:[\w-]++: ++)?+(\w[^\n]*+)', re.MULTILINE)
REQUEST_BEFORE = re.compile(r"""(?i:prompt|question|query|task|input)["']?[ \t]*[:=][\s|>+-]*"?$""")
QUOTED_CHARACTERS, MIN_QUOTED_BYTES = 60, 20
MAX_REQUESTS, MAX_EXPECTATIONS = 100, 1000


class Shape(Enum):
    REQUESTS = "requests, perhaps with plain answers, as a skill's own data may be too"
    CASES = "requests with what is expected of them, or grades"


def shape_of(name: str, data: bytes) -> Shape | None:
    is_long = len(data) > OPENING_BYTES and suffix_of(name) in DATA_SUFFIXES
    if is_long and shape_of(name, data[:OPENING_BYTES]) is Shape.CASES:
        return Shape.CASES  # The first case usually shows it, and more fields could not undo it.
    fields = _fields(name, data)
    has_requests = any(map(REQUEST.fullmatch, fields))
    is_graded = {"passed", "evidence"} <= fields and not fields.isdisjoint({"expectations", "assertions", "text"})
    if is_graded or any(TRIGGER.fullmatch(field) or RESULT.fullmatch(field) for field in fields):
        return Shape.CASES
    if has_requests and any(map(EXPECTATION.fullmatch, fields)):
        return Shape.CASES
    return Shape.REQUESTS if has_requests or not fields.isdisjoint({"rubric", "criteria", "assertions"}) else None


def names_skill(data: bytes, skill_name: str) -> bool:
    """Whether a field says that the cases are for this skill."""
    field = rb"""(?:skill|skill_?name|skills)["']?\s*[:=]\s*\[?\s*["']?"""
    return bool(re.search(field + re.escape(skill_name.encode()) + rb"(?![\w-])", data[:START_BYTES], re.IGNORECASE))


def suffix_of(name: str) -> str:
    """In lower case. pathlib would take most of the time that a catalog's files need."""
    stem, dot, ending = name.rpartition("/")[2].rpartition(".")
    return f".{ending.lower()}" if stem and dot and ending else ""


def is_data(name: str, data: bytes) -> bool:
    suffix = suffix_of(name)
    if suffix in DATA_SUFFIXES or suffix in TABLE_SUFFIXES:
        return True
    return suffix != ".ipynb" and bool(re.match(rb'\s*(?:\[\s*)?\{\s*"', data[:200]))


def _fields(name: str, data: bytes) -> set[str]:
    if not is_data(name, data):
        return set()
    text = _text(data)
    if suffix_of(name) in TABLE_SUFFIXES:
        written = re.split(r"[,;\t]", text.partition("\n")[0])
    elif re.search(r'"\$schema":\s*"https?://json-schema\.org|^\W*(?:openapi|swagger)"?:', text[:2000], re.MULTILINE):
        written = []  # It describes fields, and holds none.
    else:
        written = [key or tag for key, tag in set(FIELD.findall(text))]
    return {re.sub(r'[\s"_-]', "", field).lower() for field in written}


def _text(data: bytes) -> str:
    return data[:START_BYTES].replace(b"\0", b"").decode("utf-8-sig", "ignore")


class AnswerKey:
    """What some datasets ask and expect, by which to know a copy, a transcript or a write-up of them."""

    def __init__(self, datasets: Iterable[bytes]) -> None:
        self.datasets = frozenset(filter(None, datasets))

    @cached_property
    def _values(self) -> list[tuple[bool, str]]:
        return [value for data in sorted(self.datasets) for value in _values(_text(data))]

    @cached_property
    def requests(self) -> list[bytes]:
        return self._spelled(are_requests=True)[:MAX_REQUESTS]

    @cached_property
    def _expectations(self) -> list[bytes]:
        """Most skills have no file that quotes a request, and then these are never needed."""
        requests = set(self._spelled(are_requests=True))
        return [text for text in self._spelled(are_requests=False) if text not in requests][:MAX_EXPECTATIONS]

    def _spelled(self, are_requests: bool) -> list[bytes]:
        values = (value for is_request, value in self._values if is_request == are_requests)
        return list(dict.fromkeys(text for value in values for text in _spellings(value)))

    def is_revealed_by(self, data: bytes) -> bool:
        """A request alone may be an example in a manual. With what is expected of it, it is a case."""
        return data in self.datasets or (self.has_request_in(data) and self.has_expectation_in(data))

    def is_dataset(self, name: str, data: bytes) -> bool:
        """Whether it is one of the datasets in any form. Other inputs may fairly hold a question and its answer."""
        return data in self.datasets or (self.is_revealed_by(data) and shape_of(name, data) is Shape.CASES)

    def has_request_in(self, data: bytes) -> bool:
        start = data[:START_BYTES]
        return any(text in start for text in self.requests)

    def has_expectation_in(self, data: bytes) -> bool:
        start = data[:START_BYTES]
        return any(text in start for text in self._expectations)


class AnswerKeys:
    """Those of a catalog. One search for all their requests tells which of them a file could reveal."""

    def __init__(self, keys: Iterable[AnswerKey]) -> None:
        self._datasets: set[bytes] = set()
        self._keys_by_request: dict[bytes, list[AnswerKey]] = defaultdict(list)
        for key in keys:
            self._datasets |= key.datasets
            for request in key.requests:
                self._keys_by_request[request].append(key)
        self._requests = TextSearch(self._keys_by_request)

    def any_is_revealed_by(self, data: bytes) -> bool:
        asked = {key for found in self._requests.found_in(data[:START_BYTES]) for key in self._keys_by_request[found]}
        return data in self._datasets or any(key.has_expectation_in(data) for key in asked)


def _values(text: str) -> Iterator[tuple[bool, str]]:
    """Each sentence in JSON or YAML, and whether it is a request."""
    for found in VALUE.finditer(text):
        group = 1 if found[1] is not None else 2
        value = found[group]
        if len(value.encode()) >= MIN_QUOTED_BYTES and (value.count(" ") > 2 or not value.isascii() or "\\u" in value):
            if "\\" in value:
                with contextlib.suppress(ValueError):
                    value = json.loads(f'"{value}"')
            start = found.start(group)
            yield bool(REQUEST_BEFORE.search(text[max(start - 40, 0) : start])), value


def _spellings(value: str) -> list[bytes]:
    """The start of the text as it is, and as JSON writers escape it."""
    start = value.strip().strip("'")[:QUOTED_CHARACTERS]
    spellings = (start, *(json.dumps(start, ensure_ascii=escapes)[1:-1] for escapes in (False, True)))
    return [text for text in (s.encode(errors="ignore") for s in spellings) if len(text) >= MIN_QUOTED_BYTES]
