"""A small dataset in each other tool's layout, and a way to see what its checks make of an answer."""

import json

import yaml

from harness.skills import manifest, write_files
from skilltrial.grading.mechanical import grade_answer
from skilltrial.suite import read_suite

PROMPT = "What is the harbour code?"


def read(root, files, *datasets):
    """The files are named from the skill's folder, which is skills/demo."""
    texts = {name: as_file(name, content) for name, content in files.items()}
    return read_suite(write_files(root / "skills/demo", {"SKILL.md": manifest(), **texts}), root, datasets)


def as_file(name, content):
    if isinstance(content, str | bytes):
        return content
    return yaml.safe_dump(content) if name.endswith(".yaml") else json.dumps(content)


def page(body="", **front):
    return f"---\n{yaml.safe_dump(front)}---\n\n{body}\n"


def passes(case, answer):
    """The outcome of each check on the answer that needs no model."""
    return [grade_answer(c, answer)[0] for c in case.checks if c.kind.startswith("contains") and not c.file]


def staged(suite, case):
    return {name: file.data.decode() for name, file in suite.trees[case.inputs_digest].files.items()}


WAZA = {"name": "demo-eval", "skill": "demo", "tasks": ["tasks/*.yaml"]}
# Each asks PROMPT and wants 4711.
LAYOUTS = {
    "plugin eval": {
        "evals/one/prompt.md": page(PROMPT, timeout_seconds=90),
        "evals/one/graders/code.md": page(type="regex", pattern="4711", target={"source": "file", "path": "a"}),
    },
    "plugin eval in YAML": {
        "../../evals/one/case.yaml": {
            "schema_version": "1.1",
            "name": "one",
            "execution": {"prompt": PROMPT},
            "graders": [{"name": "code", "type": "llm", "criteria": "Gives 4711"}],
        },
    },
    "waza": {
        "../../evals/demo/eval.yaml": WAZA
        | {"graders": [{"type": "code", "config": {"assertions": ["'4711' in output"]}}]},
        "../../evals/demo/tasks/one.yaml": {
            "id": "one",
            "inputs": {"prompt": PROMPT, "files": [{"path": "a", "content": "a"}]},
        },
    },
    "waza beside the skill": {
        "eval.yaml": WAZA,
        "tasks/one.yaml": {"id": "one", "inputs": {"prompt": PROMPT}, "expected": {"output_contains": ["4711"]}},
    },
    "dotnet": {
        "../../tests/plugin/demo/eval.yaml": {
            "scenarios": [
                {
                    "name": "one",
                    "prompt": PROMPT,
                    "assertions": [{"type": "output_contains", "value": "4711"}],
                    "timeout": 60,
                }
            ]
        }
    },
    "vally": {
        "tests/eval.yaml": {
            "stimuli": [
                {
                    "name": "one",
                    "prompt": PROMPT,
                    "graders": [{"type": "output-matches", "config": {"pattern": "4711"}}],
                }
            ]
        }
    },
    "skillgrade": {
        "eval.yaml": {
            "tasks": [
                {"name": "one", "instruction": "ask.md", "graders": [{"type": "llm_rubric", "rubric": "right.md"}]}
            ]
        },
        "ask.md": PROMPT,
        "right.md": "Gives 4711",
    },
    "skill-up": {
        "evals/eval.yaml": {"schema_version": "v1alpha1", "cases": {"files": ["evals/cases/one.yaml"]}},
        "evals/cases/one.yaml": {
            "input": {"prompt": PROMPT},
            "judge": {"type": "rule_based", "success": [{"output_contains": {"all": ["4711"]}}, {"exit_code": 0}]},
        },
    },
    "tessl": {
        "evals/one/task.md": PROMPT,
        "evals/one/criteria.json": {
            "type": "weighted_checklist",
            "checklist": [{"name": "Code", "description": "Gives 4711", "max_score": 60}],
        },
    },
    "promptfoo": {
        "promptfooconfig.yaml": {
            "prompts": ["What is the {{thing}}?"],
            "providers": ["openai:gpt"],
            "tests": ["file://more/*.yaml"],
        },
        "more/a.yaml": [
            {"description": "one", "vars": {"thing": "harbour code"}, "assert": [{"type": "contains", "value": 4711}]}
        ],
    },
    "promptfoo's table": {"evals/tests.csv": f"question,__description,__expected\n{PROMPT},one,contains: 4711\n"},
    "table": {"evals/prompts.csv": f"id,prompt,expected_behavior\none,{PROMPT},Gives 4711\n"},
    "a folder for each case": {"evals/one/eval.json": {"prompt": PROMPT, "assertions": ["Gives 4711"]}},
    "pages": {"evals/one/prompt.md": PROMPT, "evals/one/expected.yaml": {"must_contain": ["4711"]}},
    "checks filed under the ids": {
        "evals/tasks.json": {"tasks": [{"id": "one", "prompt": PROMPT}]},
        "evals/assertions.json": {"tasks": {"one": [{"kind": "contains", "value": 4711}]}},
    },
    "checks listed with the ids": {
        "evals/evals.json": [{"id": "one", "prompt": PROMPT, "assertions": None}],
        "evals/rubric.yaml": [{"id": "one", "assertions": ["Gives 4711"]}],
    },
    "a file for each case": {"evals/cases/one.yaml": {"query": PROMPT, "expected_behavior": ["Gives 4711"]}},
    "named after the skill": {
        "../../evaluations/demo.json": {
            "output_evals": [{"id": "one", "prompt": PROMPT, "expected_behaviors": ["Gives 4711"]}]
        }
    },
    "skill-creator's workspace": {
        "../demo-workspace/evals/evals.json": [{"id": "one", "prompt": PROMPT, "assertions": ["Gives 4711"]}]
    },
    "in a folder with the skill's name": {
        "../../tuning-workspace/demo/test-prompts.json": [{"id": "one", "prompt": PROMPT, "assertions": ["Gives 4711"]}]
    },
    "among the repository's tests": {
        "../../tests/evals.json": [{"id": "one", "prompt": PROMPT, "assertions": ["Gives 4711"]}]
    },
    "among the fixtures of those tests": {
        "../../tests/fixtures/demo/evals/behaviour.json": [
            {"id": "one", "prompt": PROMPT, "assertions": ["Gives 4711"]}
        ]
    },
    "beside SKILL.md": {
        "test-cases.json": {"testCases": [{"id": "one", "query": PROMPT, "expectedBehavior": ["Gives 4711"]}]}
    },
}
