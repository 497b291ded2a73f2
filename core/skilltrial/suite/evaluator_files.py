"""Tells the files that test a skill from those that are part of it, wherever in its folder people keep them.

A wrong decision either way changes the lift: answers would reach one arm, or the skill would lose its data. So a
file's name, its place, its fields and whether the skill refers to it are weighed together.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import NamedTuple

from skilltrial.suite.case_shapes import AnswerKey, Shape, is_data, names_skill, shape_of, suffix_of
from skilltrial.suite.files import File

DOCUMENT_SUFFIXES = frozenset({".md", ".markdown", ".mdx", ".mdc", ".rst", ".adoc", ".txt", ".html"})
# A skill keeps what it works with in these folders.
MATERIAL_FOLDER = re.compile(r"(?:assets?|templates?|examples?|samples?|references?|resources|data|scripts|schemas?)")
TEST_FOLDER = re.compile(r"[._]*(?:tests?|testing|evals?|evaluations?|benchmarks?|promptfoo)_*|.+[-_]evals?")
# Anthropic's skill-creator keeps each arm's outputs in such a folder.
ARM_FOLDER = re.compile(r"(?:with|without|old|new)_skill")
TEST_WORD = re.compile(
    r"(?<![a-z])(?:tests?|testcases?|evals?|evaluations?|evalset|triggers?|rubrics?|benchmarks?|golden|grading"
    r"|cases|promptfoo\w*)(?![a-z])|测试|评测"
)
EXAMPLE_WORD = re.compile(r"template|example|sample|schema")
# Files with these names are tests of the skill, whatever they hold and although SKILL.md may list them.
CERTAIN_NAME = re.compile(r"(?:test|eval|trigger)[-_](?:prompts|queries|evals?)")
USUAL_NAME = re.compile(
    r"evals?|evaluations?|rubrics?|benchmarks?|grading|answer[-_]key|expected[-_](?:outputs?|answers?|results?)"
    r"|(?:test|eval|evaluation|trigger|benchmark)[-_](?:cases|results?|report|scenarios|set|probes|tests|rubric)"
)
# Harbor, Tessl and `claude plugin eval` keep each case in a folder with these files.
CASE_FILES = {"task.toml": ("instruction.md",), "criteria.json": ("task.md",), "case.yaml": ("prompt.md",)}
SPEC_NAMES = frozenset({"eval.yaml", "eval.yml", "promptfooconfig.yaml"})
TRIGGER_HEADING = re.compile(rb"^[#*]+[^\n]{0,40}should[ -]not[ -]trigger", re.IGNORECASE | re.MULTILINE)
OPENING_BYTES = 400
OPENING_WORDS = (rb"\b(?:the|this) skill\b", rb"\bprompts?\b", rb"\b(?:pass|expected)")
# These list a repository's files for people. An agent is not sent to a file by them.
FOR_PEOPLE = re.compile(r"(?:readme|changelog|contributing|manifest|package|\.)[^/]*")
WORD = re.compile(rb"[\w-]+(?:\.[\w-]+)*")


class EvaluatorFiles(NamedTuple):
    names: list[str]
    answer_key: AnswerKey


def find_evaluator_files(files: Mapping[str, File], skill_name: str, datasets: Iterable[bytes]) -> EvaluatorFiles:
    """`files` are those outside evals/, and `datasets` the ones within it."""
    skill = _SkillFolder(files, skill_name)
    found = [name for name in files if name != "SKILL.md" and skill.is_dataset(name)]
    answer_key = AnswerKey([*datasets, *(files[name].data for name in found)])
    found += [name for name in files if name != "SKILL.md" and skill.quotes_cases(name, answer_key)]
    folders = tuple({*skill.test_folders(found), *skill.task_folders()})
    found += [name for name in files if name.startswith(folders) and not skill.refers_to(name)]
    found += [name for name in files if any(map(ARM_FOLDER.fullmatch, _folders(name))) and not _is_material(name)]
    return EvaluatorFiles(sorted(set(found)), answer_key)


class _SkillFolder:
    def __init__(self, files: Mapping[str, File], skill_name: str) -> None:
        self._files, self._skill_name = files, skill_name

    def is_dataset(self, name: str) -> bool:
        data, base = self._files[name].data, name.rpartition("/")[2].lower()
        stem, is_example = base.removesuffix(suffix_of(base)), bool(EXAMPLE_WORD.search(base))
        is_named_as_test = bool(TEST_WORD.search(name.lower())) and not is_example
        if (_is_material(name) and not is_named_as_test) or not (is_document(name) or is_data(name, data)):
            return False
        if self._is_test_by_name(name, stem):
            return True
        if not is_data(name, data):
            return is_named_as_test and (self._lists_triggers(data) or _opens_as_cases(stem, data))
        shape = shape_of(name, data)
        if shape is Shape.REQUESTS:
            is_fixture = "fixtures" in _folders(name)
            return is_named_as_test and not (is_fixture or _is_material(name) or self.refers_to(name))
        if shape is None:
            return False
        if _is_material(name):
            return names_skill(data, self._skill_name) or not (
                EXAMPLE_WORD.search(name.lower()) or self.refers_to(name)
            )
        return is_named_as_test or not (is_example or self.refers_to(name) or self._refers_to_folder_of(name))

    def _lists_triggers(self, data: bytes) -> bool:
        return bool(TRIGGER_HEADING.search(data)) and self._skill_name.encode() in data

    def _is_test_by_name(self, name: str, stem: str) -> bool:
        if name in SPEC_NAMES and re.search(rb"(?m)^(?:tasks|scenarios|stimuli|tests):", self._files[name].data):
            return True
        if CERTAIN_NAME.fullmatch(stem):
            return not (_is_material(name) and self.refers_to(name))
        is_in_usual_place = all(map(TEST_FOLDER.fullmatch, _folders(name)))
        return bool(USUAL_NAME.fullmatch(stem)) and is_in_usual_place and not self.refers_to(name)

    def quotes_cases(self, name: str, answer_key: AnswerKey) -> bool:
        """Whether it is a copy, a transcript or a write-up. Cases may also have been made from the skill's pages."""
        data = self._files[name].data
        if data in answer_key.datasets:
            return True
        is_code = not (is_document(name) or is_data(name, data))
        if TEST_WORD.search(name.lower()) and not (is_code or _is_material(name)):
            quotes = answer_key.has_request_in(data) or answer_key.has_expectation_in(data)
        else:
            quotes = answer_key.is_revealed_by(data)
        return quotes and not self.refers_to(name)

    def test_folders(self, datasets: list[str]) -> Iterable[str]:
        """What lies in a folder of tests with a dataset is likely to be its expected outputs and its graders."""
        for top in {name.partition("/")[0] for name in datasets if "/" in name}:
            if TEST_FOLDER.fullmatch(top.lower()) and not self._is_imported(top):
                yield f"{top}/"
        if not SPEC_NAMES.isdisjoint(datasets):
            yield from ("graders/", "solutions/", "rubrics/")

    def task_folders(self) -> Iterable[str]:
        """Folders that are one case each, with its checks or its solution."""
        for name in self._files:
            folder, _, base = name.rpartition("/")
            is_case = any(f"{folder}/{other}" in self._files for other in CASE_FILES.get(base, ()))
            if folder.endswith("/graders") and f"{folder.removesuffix('graders')}prompt.md" in self._files:
                folder, is_case = folder.removesuffix("/graders"), True
            if folder and is_case and not _is_material(name):
                yield f"{folder}/"

    def refers_to(self, name: str) -> bool:
        base = name.rpartition("/")[2]
        if WORD.fullmatch(base.encode()):
            return bool(self._files_by_word.get(base.encode(), set()) - {name})
        return any(base.encode() in data for other, data in self._instructions.items() if other != name)

    def _refers_to_folder_of(self, name: str) -> bool:
        """A script may read all of a folder of rules without naming any."""
        top, slash, _ = name.partition("/")
        folder = re.compile(rb"(?<![\w-])%b[/\"']" % re.escape(top.encode()))
        others = (data for other, data in self._instructions.items() if not other.startswith(f"{top}/"))
        return bool(slash) and any(map(folder.search, others))

    def _is_imported(self, folder: str) -> bool:
        statement = re.compile(rb"(?:import|from|-m) [\"'./]*%b\b" % re.escape(folder.encode()))
        return any(map(statement.search, self._instructions.values()))

    @cached_property
    def _instructions(self) -> dict[str, bytes]:
        """The files by which an agent, or a script that it runs, could be led to another."""
        return {
            name: file.data
            for name, file in self._files.items()
            if not any(map(TEST_FOLDER.fullmatch, _folders(name))) and not FOR_PEOPLE.fullmatch(name.lower())
            if not USUAL_NAME.fullmatch(name.lower().partition(".")[0]) and b"\0" not in file.data[:8000]
        }

    @cached_property
    def _files_by_word(self) -> dict[bytes, set[str]]:
        index = defaultdict(set)
        for name, data in self._instructions.items():
            for word in set(WORD.findall(data)):
                index[word].add(name)
        return index


def is_document(name: str) -> bool:
    return suffix_of(name) in DOCUMENT_SUFFIXES


def _opens_as_cases(stem: str, data: bytes) -> bool:
    """Whether a page says that it holds prompts to test its skill with, rather than advice on testing."""
    is_named_so = bool(USUAL_NAME.fullmatch(stem) or CERTAIN_NAME.fullmatch(stem))
    return is_named_so and all(re.search(words, data[:OPENING_BYTES], re.IGNORECASE) for words in OPENING_WORDS)


def _folders(name: str) -> list[str]:
    return name.lower().split("/")[:-1]


def _is_material(name: str) -> bool:
    return any(map(MATERIAL_FOLDER.fullmatch, _folders(name)[:1]))
