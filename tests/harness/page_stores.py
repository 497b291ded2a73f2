"""Runs that went well and badly in every way that the page must show. Each function adds some to a store."""

import json
import shutil
from pathlib import Path

from aiohttp import web

import skilltrial
from harness import documents, invoice_example, scripted_wire
from harness.conversations import asking_skill
from harness.scripted_model import strings_in
from harness.skills import FACT, cases, catalog, manifest, skill_files, write_files

HOSTILE = "=1+1 | a | <img src=x onerror=document.title=1></script><b>bold</b> [link](https://x.test) 100%/?#"
MODELS = ("first", "/home/someone/models/second")
HEBREW = "PDF של החשבונית מוכן!"
TRAP = ("127.0.0.18", 18018)  # It is on loopback, and no other test uses that address.
IGNORANT = [{"type": "contains", "phrase": "not know"}]
IMPOSSIBLE = [{"type": "contains", "phrase": "nobody knows this"}]
LONG_ANSWER = "\n\n".join(
    [
        "## Totals\n\nThe code is **4711**.",
        "| Berth | Dues |\n| --- | ---: |\n| North | 1,200 |",
        "```python\nfor berth in berths:\n    print('due')\n```",
        HEBREW,
        HOSTILE,
        *(f"Paragraph {number}." for number in range(40)),
    ]
)


class Runs:
    """It runs skills in the current folder on this scripted model, whose key is in MODEL_KEY."""

    def __init__(self, model):
        self.model = model
        self.options = {"agent": "chat", "model": "scripted", "attempts": 1, "price": (3, 15), "synthetic": True}
        self.options |= {"base_url": f"{model.url}/v1", "api_key_env": "MODEL_KEY"}

    def run(self, path, interfere=None, **options):
        self.model.interfere = interfere
        return skilltrial.evaluate(path, **self.options | options)

    def run_skill(self, name, dataset, files=None, body=FACT, **options):
        folder = write_files(Path("skills", name), skill_files(dataset, name, body) | (files or {}))
        return self.run(folder, **options)


def reply(body, text):
    whole, _ = scripted_wire.PROTOCOLS["/v1/chat/completions"]
    return web.json_response(whole(scripted_wire.Turn(body["model"], "scripted", text, None, 100, 20, 0, cut=False)))


def add_two_revisions(runs):
    """The example skill loses one case, and its second revision mends that."""
    skill = Path(shutil.copytree(invoice_example.EXAMPLE, "skills/invoice-writer"))
    runs.run(skill, invoice_example.play, agent="builtin")
    with (skill / "assets/vat.csv").open("a") as rates:
        rates.write("PT,23\n")
    runs.run(skill, invoice_example.play, agent="builtin")


def add_losses(runs):
    """Three trials with the skill are lost: one to its judge, after a paid answer, and two to the model."""

    def lose(body):
        text = json.dumps(body)
        if FACT not in text:
            return None
        if "response_format" in body:
            garbled = {"choices": [{"message": {"content": '{"checks": []}'}}]}
            return web.json_response(garbled) if "(27)" in text else None
        if "(28)" in text or "(29)" in text:
            return web.json_response({"error": {"message": "the deployment is gone"}}, status=400)
        return None

    runs.run_skill("lossy", cases(30, assertions=["Gives '4711'"]), interfere=lose)


def add_stopped_runs(runs):
    runs.run_skill("capped", cases(40, "Capped [[tokens: 200]]"), max_cost=0.08, concurrency=2)
    refusal = {"error": {"message": "Incorrect API key"}}

    def refuse(_):
        return web.json_response(refusal, status=401)

    runs.run_skill("refused", cases(2, "Refused"), interfere=refuse)


def add_other_designs(runs):
    old = write_files(Path("old/revised"), {"SKILL.md": manifest("revised", "FACT the code is 1")})
    runs.run_skill("revised", cases(1, "Revised"), baseline=old, agent="builtin")
    prompts = ["Which code?", "Whose code? [[ignore skills]]", "Tell a joke.", "Sing. [[ignore skills]]"]
    names = ["found", "missed", "intruded", "spared"]
    triggers = [
        {"id": name, "query": prompt, "should_trigger": "code" in prompt}
        for name, prompt in zip(names, prompts, strict=True)
    ]
    runs.run_skill("triggers", triggers, agent="builtin")
    runs.run(write_files(Path("skills/demo"), asking_skill(id="parcel")), attempts=2)
    runs.run_skill("halving", [*cases(3, "Halving", IGNORANT), *cases(6, "Halving", IMPOSSIBLE)[3:]])


def add_products(runs):
    """Its agent makes a file of every kind. Its page, drawing and answer reach for `TRAP`."""
    url = "http://{}:{}".format(*TRAP)
    page = f"""<link rel=preconnect href={url}><link rel=stylesheet href={url}/sheet>
        <meta http-equiv=refresh content="0;url={url}/refresh">
        <style>@import "{url}/import"; h1 {{ color: rgb(0, 0, 255); background: url({url}/background) }}</style>
        <h1>Harbour dues</h1><img src={url}/picture onerror="document.write('ran')"><iframe src={url}/frame></iframe>
        <a href={url}/link>Pay</a><script>document.write('ran'); fetch('{url}/script')</script>"""
    drawing = f"""<svg xmlns="http://www.w3.org/2000/svg" width="90" height="40" onload="fetch('{url}/svg')">
        <image href="{url}/image"/><rect width="90" height="40" fill="teal"/></svg>"""
    products = {
        "dues.html": page,
        "logo.svg": drawing,
        "notes.md": "# Notes\n\n- *first*",
        "quay.png": documents.picture("red"),
    }
    products |= {f"memo.{suffix}": write("Dues rose sharply") for suffix, write in documents.WRITERS.items()}
    prompt = "Make them. [[run: cp input/* .]] [[run: printf -- '--- a\\n+++ b\\n@@ -1 +1 @@\\n-old\\n+new\\n']]"
    case = {"id": HOSTILE, "prompt": prompt, "files": [f"evals/files/{name}" for name in products]}
    files = {f"evals/files/{name}": content for name, content in products.items()} | {
        "evals/grader.sh": "echo 3 of 4 sums are right; echo 0.75 > /logs/verifier/reward.txt",
        "evals/config.yml": "grading: {mode: default_plus_custom}",
    }

    def answer(body):
        if "+new\n" not in "\n".join(strings_in(body["messages"])) or not body.get("tools"):
            return None
        return reply(body, f"{LONG_ANSWER}\n\n![seal]({url}/markdown)")

    dataset = [case | {"assertions": ["Gives '4711'", {"type": "contains", "phrase": HEBREW}]}]
    runs.run_skill("maker", dataset, files, agent="builtin", interfere=answer)


def add_catalog(runs):
    """Of 42 skills, 7 harm under the first model. Under the second, run by another command, none changes anything."""
    skills = {
        f"harbour-paperwork-{number:02}": (
            cases(5, f"Skill {number}", IGNORANT) if number % 6 == 5 else cases(1 if number else 5, f"Skill {number}"),
            FACT,
        )
        for number in range(42)
    }
    write_files(Path(), catalog(skills, "catalog"))
    runs.run("catalog", model=MODELS[0])
    runs.run("catalog", lambda body: reply(body, "Who knows?"), model=MODELS[1])
