"""`route` on a public catalog with planted thieves: routing_catalog.py FOLDER AGENT [SKILLS].

The stand-in chooses the listed skill whose name and description lie nearest to the prompt, by real embeddings. A thief
is a further skill whose name and description are made of three other skills' prompts.
"""

import functools
import json
import random
import shutil
import sys
import tempfile
import time
from pathlib import Path

from harness.choosing import Chooser
from harness.local import Laptop, serving
from harness.scripted_model import ScriptedModel
from harness.skills import write_files
from skilltrial.overlap.embedding import unit
from skilltrial.overlap.local_model import LocalModel
from skilltrial.studies.routing.catalog import CatalogReader
from skilltrial_local.discovery import LocalSource

LEAST_SIMILARITY = 0.25
THIEVES, SAMPLE = 3, 6
WORK_CALLS = 15  # With loading and answering, that is the median of the transcripts in routing_transcripts.py.


@functools.cache
def vector(text):
    return unit(LocalModel().embed([text]))[0]


def by_similarity(prompt, skills):
    near = {name: vector(f"{name.replace('-', ' ')}: {text}") @ vector(prompt) for name, text in skills.items()}
    return max((name for name in near if near[name] >= LEAST_SIMILARITY), key=near.get, default=None)


def copy_catalog(source, target, count):
    folders = sorted(path.parent for path in source.glob("*/SKILL.md"))
    for folder in random.Random(0).sample(folders, count or len(folders)):
        shutil.copytree(folder, target / folder.name)
    return CatalogReader().read(LocalSource((target,), (), "unused").skills())


def plant_thieves(catalog, target):
    """Codex lists no descriptions, so a thief's name too is made of a prompt."""
    prompts = random.Random(0).sample([p.case.prompt for p in catalog.prompts if p.wanted], THIEVES)
    names = [
        "-".join("".join(c if c.isascii() and c.isalnum() else " " for c in p.lower()).split())[:60].strip("-")
        for p in prompts
    ]
    for name, prompt in zip(names, prompts, strict=True):
        description = json.dumps(" ".join(prompt.split())[:500])
        write_files(target, {f"{name}/SKILL.md": f"---\nname: {name}\ndescription: {description}\n---\n\nNothing.\n"})
    return names


def tokens_in_full(laptop, agent, catalog):
    """For a sample of prompts, the agent's tokens in `route`, and in `run` with the same catalog."""
    routed = {e["trial"]["case"]: e["usage"] for e in laptop.records("executions")}
    sample = random.Random(0).sample([p.case.id for p in catalog.prompts if p.wanted], SAMPLE)
    both = []
    for skill, case in (each.split("/", 1) for each in sample):
        folder = next(p.parent for p in (laptop.folder / "skills").glob("*/SKILL.md") if p.parent.name == skill)
        chosen = ("--case", case, "--arm=with", "--catalog=skills", "--store=full", "--image=default")
        results = laptop.command("run", folder, "--json", "--agent", agent, *laptop.model, *chosen).json["results"]
        if full := results[0]["agentSpend"]["inputTokens"]:
            usage = routed[f"{skill}/{case}"]
            both.append((usage["inputTokens"] + usage["outputTokens"], full + results[0]["agentSpend"]["outputTokens"]))
    return len(both), *map(sum, zip(*both, strict=True))


def main(source, agent, count):
    model = ScriptedModel()
    model.act, model.requests = Chooser(by_similarity, WORK_CALLS), Forgetful()
    with tempfile.TemporaryDirectory() as scratch, serving(model.application()) as url:
        laptop = Laptop(Path(scratch), url)
        catalog = copy_catalog(source, laptop.folder / "skills", count)
        thieves = plant_thieves(catalog, laptop.folder / "skills")
        route = ("route", "skills", "--json", "--agent", agent, "--price=3,15", "--concurrency=3", *laptop.model)
        began = time.monotonic()
        first = laptop.command(*route, "--no-growth").json
        seconds, (figures,) = time.monotonic() - began, first["agents"]
        print(f"{agent}: {seconds:.0f} s, ${first['costUsd']:.2f}", json.dumps(figures), first["problems"])
        print(len(first["unrouted"]), "prompts load nothing")
        compared, routed, full = tokens_in_full(laptop, agent, catalog)
        print(f"{compared} prompts: {routed:,} tokens, and {full:,} in full: {routed / full:.3f}")
        whole = laptop.command(*route, *(f"--new={name}" for name in thieves))
        print(f"with growth and the gate: ${whole.json['costUsd']:.2f}, exit code {whole.returncode}")
        print("growth:", [(point["skills"], point["recall"]) for point in whole.json["agents"][0]["growth"]])
        for name in thieves:
            taken = sum(skill["takenBy"].get(name, 0) for skill in first["skills"])
            fails = any(failure.startswith(f"{name} ") for failure in whole.json["gateFailures"])
            print(f"{name}: takes {taken} prompts, and {'fails' if fails else 'passes'} the gate")
        began = time.monotonic()
        laptop.command(*route)
        print(f"again, with nothing left to run: {time.monotonic() - began:.1f} s")


class Forgetful(list):
    """Thousands of requests with a whole catalog would fill the memory."""

    def append(self, _request):
        super().append(None)


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2], int(sys.argv[3]) if sys.argv[3:] else None)
