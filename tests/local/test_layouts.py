"""The parts of other tools' cases that run code: set-up scripts, and graders."""

import json

import yaml

from harness.layouts import page
from harness.skills import manifest, write_files


def test_a_scaffold_prepares_its_own_case_and_is_gone_when_the_agent_starts(laptop):
    files = {
        "SKILL.md": manifest(),
        "evals/a/prompt.md": "Look.",
        "evals/a/case.yaml": yaml.safe_dump({"context": {"scaffold_script": "make.sh"}}),
        "evals/a/make.sh": 'ls -A > seen.txt; cp "$(dirname "$0")"/seed.txt "$(dirname "$0")"/../shared/more.txt .',
        "evals/a/seed.txt": "seed",
        "evals/shared/more.txt": "more",
        "evals/a/graders/a.md": page(type="regex", pattern="seed"),
        "evals/b/prompt.md": "Look again.",
        "evals/b/graders/a.md": page(type="regex", pattern="seed"),
    }
    laptop.run(write_files(laptop.folder / "demo", files), "--agent", "command:cat *.txt; echo; find . /tmp -type f")
    answers = {e["trial"]["case"]: e["report"]["answer"] for e in laptop.records("executions")}
    assert answers["a"].split("\n")[0] == "moreseedseen.txt"
    assert "make.sh" not in answers["a"]
    assert "seed" not in answers["b"]


def test_skillgrades_commands_are_weighed_and_never_shown_to_the_agent(laptop):
    graders = [
        {"type": "deterministic", "run": "sh graders/code.sh", "weight": 0.6},
        {"type": "deterministic", "run": """echo '{"score": 0.5}'""", "weight": 0.4},
    ]
    task = {
        "name": "a",
        "instruction": "Write the code.",
        "workspace": [{"src": "fixtures/a.txt", "dest": "b.txt"}],
        "graders": graders,
    }
    files = {
        "SKILL.md": manifest(),
        "eval.yaml": yaml.safe_dump({"tasks": [task]}),
        "fixtures/a.txt": "given",
        "graders/code.sh": 'echo "{\\"score\\": $(grep -c "given.*4711" b.txt)}"',
    }
    agent = "command:grep -rh FACT . ~ >> b.txt; find . ~ -type f"
    result = laptop.run(write_files(laptop.folder / "demo", files), "--agent", agent).result
    assert (result["score"]["with"], result["score"]["without"]) == (0.8, 0.2)
    assert "code.sh" not in json.dumps(laptop.records("executions"))
