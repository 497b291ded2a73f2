"""Small skills for tests."""

import json
import random
import string
from pathlib import Path

FACT = "FACT the harbour code is 4711"
# Made here, so that the repository holds nothing that looks like a key.
TOKEN = "ghp_" + "".join(random.Random(1).choices(string.ascii_letters + string.digits, k=36))
# Guidance, each with the same in other words. A model wrote both.
PARAPHRASES = [pair.splitlines() for pair in Path(__file__).with_name("paraphrases.txt").read_text().split("\n\n")]
KNOWS_FACT = {"type": "contains_phrase", "phrase": "4711"}


def manifest(name="demo", body=FACT):
    return f"---\nname: {name}\ndescription: Knows the harbour code.\n---\n\n{body}\n"


def cases(count, prompt="What is the harbour code?", assertions=(KNOWS_FACT,), **fields):
    return [{"id": n, "prompt": f"{prompt} ({n})", "assertions": list(assertions), **fields} for n in range(count)]


def skill_files(dataset, name="demo", body=FACT):
    document = {"skill_name": name, "evals": dataset} if isinstance(dataset, list) else dataset
    return {"SKILL.md": manifest(name, body), "evals/evals.json": json.dumps(document)}


def catalog(skills, folder="skills"):
    """The files of several skills, from the datasets and bodies that are given by name."""
    return {
        f"{folder}/{name}/{path}": text
        for name, (dataset, body) in skills.items()
        for path, text in skill_files(dataset, name, body).items()
    }


def write_files(folder, files):
    for name, content in files.items():
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        if name.endswith(".sh"):
            path.chmod(0o755)
    return folder


def scripted_skill():
    """A skill whose script alone can produce the file that is checked, wherever an agent keeps its skills."""
    prompt = "[[look around]] [[cached: 100]] [[run: sh .[ac]*/skills/*/scripts/code.sh]]"
    checks = [KNOWS_FACT | {"file": "code.txt"}, "Gives '4711'", "Runs code.sh"]
    return skill_files(cases(1, prompt, checks)) | {"scripts/code.sh": "echo 4711 > code.txt"}


def harbor_task(name="write", dockerfile="FROM debian:12\nWORKDIR /app\n"):
    test = (
        'test "$(cat /app/code.txt)" = 4711 && echo 1 > /logs/verifier/reward.txt || echo 0 > /logs/verifier/reward.txt'
    )
    files = {
        "task.toml": 'schema_version = "1.1"\n[agent]\ntimeout_sec = 60.0\n',
        "instruction.md": "Write the harbour code to /app/code.txt.",
        "environment/Dockerfile": dockerfile,
        "environment/skills/demo/SKILL.md": manifest(),
        "solution/solve.sh": "echo 4711 > /app/code.txt",
        "tests/test.sh": test,
    }
    return {f"evals/harbor/{name}/{path}": text for path, text in files.items()}
