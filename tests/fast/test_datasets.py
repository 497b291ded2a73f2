"""Every shape and spelling gives the one case model."""

import json

import pytest
import yaml

from harness.layouts import read
from skilltrial.errors import InputError

CASE = {"id": 7, "prompt": "Q", "expected_output": "G", "assertions": ["A"]}


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("evals/evals.json", [CASE]),
        ("evals/evals.json", CASE),
        ("evals/evals.json", {"skill": "demo", "cases": [CASE]}),
        ("evals/evals.json", [{"id": "7", "question": "Q", "ground_truth": "G", "expected_behavior": "A"}]),
        (
            "evals/evals.json",
            [{"id": 7, "task": "Q", "ground_truth": "G", "expectations": [{"name": "n", "description": "A"}]}],
        ),
        ("evals/evals.json", [CASE | {"assertions": [{"type": "semantic", "text": "A", "trap": "T"}]}]),
        ("evals/evals.jsonl", f"\ufeff{json.dumps(CASE)}\r\n\r\n"),
        ("evals/evals.yaml", yaml.safe_dump({"evals": [CASE]})),
        ("eval/dataset.yml", yaml.safe_dump([CASE])),
        ("evals.json", [CASE]),
        (
            "../../evals/demo-evals.json",
            {"evals": [{"id": 7, "query": "Q", "expected_output": "G", "expected": ["A"]}]},
        ),
        ("evals/evals.json", {"expects": [{"id": 7, "query": "Q", "expected_output": "G", "checks": ["A"]}]}),
    ],
)
def test_each_shape_gives_the_same_case(tmp_path, name, content):
    suite = read(tmp_path, {name: content})
    (case,) = suite.cases
    assert case.id == "7"
    assert case.prompt == "Q"
    assert case.reference == "G"
    assert case.should_load is True
    assert [(check.kind, check.text[0]) for check in case.checks] == [("prose", "A"), ("reference", "T")]
    assert suite.problems == []


def test_yaml_keeps_what_was_typed(tmp_path):
    text = (
        "- id: 007\n  prompt: no\n  assertions:\n    - {type: contains, phrase: 1.10, weight: 2.5}\n    - 2024-01-01\n"
    )
    (case,) = read(tmp_path, {"evals/evals.yml": text}).cases
    assert case.id == "007"
    assert case.prompt == "no"
    assert case.checks[0].value == "1.10"
    assert case.checks[0].weight == 2.5
    assert case.checks[1].text == "2024-01-01"


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (
            "a: &a [x, x]\n"
            + "".join(f"{chr(98 + n)}: &{chr(98 + n)} [{f'*{chr(97 + n)}, ' * 9}]\n" for n in range(12)),
            "expands to",
        ),
        ("&a [*a]", "nested too deeply"),
        ("- prompt: a\n  prompt: b\n", "prompt: appears twice"),
        ("- prompt: [", "is not valid YAML"),
    ],
    ids=["aliases", "cycle", "repeat", "syntax"],
)
def test_bad_yaml_is_refused(tmp_path, text, cause):
    with pytest.raises(InputError, match=rf"evals\.yaml: .*{cause}"):
        read(tmp_path, {"evals/evals.yaml": text})


@pytest.mark.parametrize(
    ("fields", "should_load"),
    [
        ({}, True),
        ({"expected_skill": None}, False),
        ({"expected_skill": "demo", "should_trigger": False}, False),
        ({"expected_skill": None, "should_trigger": True}, True),
        ({"bucket": "Negative"}, False),
        ({"id": "negative-1"}, True),
        ({"expected_skill": "sibling"}, None),
        ({"expected_skill": "sibling", "acceptable_skills": ["demo"]}, True),
    ],
)
def test_negatives(tmp_path, fields, should_load):
    assert read(tmp_path, {"evals/evals.json": [CASE | fields]}).cases[0].should_load is should_load


def test_every_files_convention(tmp_path):
    files = {"evals/files/a.txt": "a", "evals/files/deep/b.txt": "b", "assets/c.txt": "c", "../../shared/d.txt": "d"}
    conventions = {
        "omitted": ({}, ["a.txt", "deep/b.txt"]),
        "null": ({"files": None}, []),
        "from evals": ({"files": "files/a.txt"}, ["a.txt"]),
        "folder": ({"files": ["evals/files/deep"]}, ["deep/b.txt"]),
        "in the skill": ({"files": ["assets/c.txt"]}, ["assets/c.txt"]),
        "from the root": ({"files": ["shared/d.txt"]}, ["shared/d.txt"]),
        "inline": ({"files": [{"path": "src/e.py", "content": "e"}]}, ["src/e.py"]),
    }
    dataset = [CASE | fields | {"id": name} for name, (fields, _) in conventions.items()]
    suite = read(tmp_path, files | {"evals/evals.json": [*dataset, CASE | {"files": ["gone.txt"]}]})
    assert [case.inputs for case in suite.cases] == [[f"input/{n}" for n in names] for _, names in conventions.values()]
    assert suite.problems[0].startswith("case '7' is not run: evals/evals.json: [7].files: 'gone.txt'")


def test_nothing_in_a_dataset_is_dropped_without_a_word(tmp_path):
    checks = [{"type": "not_contains", "text": "password"}, {"type": "file_exists", "file": "a", "contains": "x"}]
    entries = [CASE | {"question": "Another", "assertions": checks, "skill": "Demo"}, CASE | {"skill": "dmeo"}]
    suite = read(tmp_path, {"evals/evals.json": {"evals": entries, "assertions": ["For all"]}})
    assert suite.cases[0].checks[0].text == "not contains: password"
    assert suite.problems == [
        "evals.json: 1 case names another skill, and is left out",
        "evals.json: these fields are not checked or applied: contains of a check, prompt, top-level assertions",
    ]
