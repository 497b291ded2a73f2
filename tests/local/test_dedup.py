"""With the real embedding model, unless said otherwise."""

import hashlib
import random

import pytest
from aiohttp import web

from harness.in_process_laptop import InProcessLaptop
from harness.local import serving
from harness.skills import PARAPHRASES, TOKEN, write_files
from harness.tasks import task_files

FIRST, SECOND = zip(*PARAPHRASES, strict=True)


@pytest.fixture
def laptop(tmp_path, model):
    return InProcessLaptop(tmp_path, model.url)


def write_skill(laptop, name, description, passages, folder="skills", **files):
    manifest = f"---\nname: {name}\ndescription: {description}\n---\n\n" + "\n\n".join(passages)
    return write_files(laptop.folder / folder / name, {"SKILL.md": manifest, **files})


def found(done, rule):
    return {
        (entry["name"], f["message"]): f
        for entry in done.json["skills"]
        for f in entry["findings"]
        if f["rule"] == rule
    }


def test_paraphrases_within_a_skill_are_shown_and_nothing_else(laptop):
    write_skill(laptop, "wordy", "Rules.", [*FIRST, "```\n" + FIRST[0] + "\n```", *SECOND])
    write_skill(laptop, "tidy", "Other rules.", FIRST, folder="tidy")
    repeats = found(laptop.command("dedup", "skills", "--json"), "dedup/repeated").values()
    assert sorted([quote["text"] for quote in finding["quotes"]] for finding in repeats) == sorted(PARAPHRASES)
    assert laptop.command("dedup", "tidy", "--json").json["skills"][0]["findings"] == []


def test_a_reworded_skill_overlaps_a_copy_fails_and_like_descriptions_compete(laptop):
    write_skill(laptop, "a-original", "Keeps deployments safe.", FIRST[:6])
    write_skill(laptop, "b-reworded", "Coaches new engineers.", SECOND[:6])
    write_skill(laptop, "c-copy", "Keeps deployments safe.", FIRST[:6])
    write_skill(laptop, "pdf-tables", "Extracts tables from PDF files. Use when a PDF holds a table.", FIRST[6:9])
    write_skill(laptop, "pdf-reader", "Pulls tables out of PDF documents. Use for tables in a PDF.", FIRST[9:])
    done = laptop.command("dedup", "skills", "--json")
    assert done.returncode == 1
    assert [name for name, _ in found(done, "dedup/duplicate")] == ["c-copy"]
    assert {name for name, _ in found(done, "dedup/overlap")} == {"a-original", "b-reworded", "c-copy"}
    assert {name for name, _ in found(done, "dedup/competing")} == {"a-original", "c-copy", "pdf-reader", "pdf-tables"}
    assert f"> a-original/SKILL.md:6: {FIRST[0]}" in laptop.command("dedup", "skills").stdout


def test_tasks_may_bring_the_same_skill_but_not_twice(laptop):
    for task, names in {"one": ["safe"], "two": ["safe"], "twice": ["a-safe", "b-copy"], "bare": []}.items():
        write_files(laptop.folder / "tasks" / task, {n: t for n, t in task_files().items() if "skills/" not in n})
        for name in names:
            write_skill(laptop, name, "Keeps deployments safe.", FIRST[:6], folder=f"tasks/{task}/environment/skills")
    done = laptop.command("dedup", "tasks", "--json")
    assert [entry["name"] for entry in done.json["skills"] if not entry["findings"]] == ["bare", "one", "two"]
    assert [f["file"] for f in found(done, "dedup/duplicate").values()] == ["environment/skills/b-copy/SKILL.md"]


def test_a_new_skill_is_checked_against_a_saved_catalog(laptop):
    write_skill(laptop, "old", "Keeps deployments safe.", FIRST[:6])
    write_skill(laptop, "other", "Writes minutes.", FIRST[6:])
    assert laptop.command("dedup", "skills", "--save", "catalog.npz").returncode == 0
    new = write_skill(laptop, "new", "Coaches new engineers.", SECOND[:6], folder="drafts")
    ((_, message),) = found(laptop.command("dedup", new, "--against", "catalog.npz", "--json"), "dedup/overlap")
    assert "is also in old (skills/old)" in message
    assert laptop.command("dedup", "skills/old", "--against", "catalog.npz", "--fail-on", "warning").returncode == 0
    refused = laptop.command("dedup", new, "--save", new / "SKILL.md")
    assert refused.returncode == 2
    assert SECOND[0] in (new / "SKILL.md").read_text()


def test_a_secret_in_a_passage_is_neither_shown_nor_saved(laptop):
    write_skill(laptop, "demo", '"Charts \\ud83d\\udcca"', [f"{FIRST[0]} Use {TOKEN}."] * 2)
    done = laptop.command("dedup", "skills", "--save", "catalog.npz")
    assert "Use [redacted]" in done.stdout
    assert TOKEN.encode() not in (laptop.folder / "catalog.npz").read_bytes()


def test_a_litellm_model_embeds_each_text_once(laptop, tmp_path):
    """The model is scripted: equal texts alone are alike."""
    asked = []

    async def embeddings(request):
        asked.extend(texts := (await request.json())["input"])
        vectors = (
            [random.Random(hashlib.sha256(f"{n}{t}".encode()).digest()).gauss() for n in range(64)] for t in texts
        )
        data = [{"object": "embedding", "index": index, "embedding": vector} for index, vector in enumerate(vectors)]
        return web.json_response({"data": data, "model": "e", "usage": {"prompt_tokens": 1, "total_tokens": 1}})

    application = web.Application()
    application.router.add_post("/v1/embeddings", embeddings)
    with serving(application) as url:
        command = ["dedup", "skills", "--json", "--model", "e", "--base-url", f"{url}/v1"]
        for passages in ([*FIRST, FIRST[3]], [*FIRST, FIRST[3], SECOND[0]]):
            write_skill(laptop, "demo", "Rules.", passages)
            assert len(found(laptop.command(*command, XDG_CACHE_HOME=str(tmp_path)), "dedup/repeated")) == 1
    assert asked == ["Rules.", *FIRST, SECOND[0]]
