"""Time and memory of `validate` and `dedup`.

Usage: checks_speed.py validate FOLDER-OF-SKILLS [SKILLEVALUATOR-COMMAND]
       checks_speed.py dedup FOLDER-OF-SKILLS | NUMBER-OF-MADE-UP-SKILLS
"""

import json
import random
import statistics
import sys
import tempfile
from pathlib import Path

from measuring import timed

from harness.local import COMMAND
from harness.skills import PARAPHRASES, write_files
from skilltrial.overlap.local_model import model_files

PASSAGES = 6


def validate(cache, folder, peer=None):
    skills = sorted(path.parent for path in Path(folder).resolve().glob("*/SKILL.md"))
    first, *_ = timed(COMMAND, "validate", skills[0], XDG_CACHE_HOME=cache)
    alone = sorted(timed(COMMAND, "validate", s, XDG_CACHE_HOME=cache)[0] for s in random.Random(0).sample(skills, 40))
    print(
        f"one skill: median {statistics.median(alone):.2f} s, slowest of 40 {alone[-1]:.2f} s; first use {first:.1f} s"
    )
    seconds, _, memory, _, output = timed(COMMAND, "validate", Path(folder).resolve(), "--json", XDG_CACHE_HOME=cache)
    passed = sum(skill["passed"] for skill in json.loads(output)["skills"])
    print(f"{len(skills)} skills: {seconds:.1f} s, {memory:.0f} MB, {passed} passed")
    if peer:
        offline = ["--no-dedup", "--no-llm", "--continue-on-failure", "--report", "json"]
        theirs, _, memory, *_ = timed(peer, "validate", Path(folder).resolve(), *offline)
        print(f"SkillEvaluator: {theirs:.1f} s, {memory:.0f} MB; ratio {theirs / seconds:.1f}")


def made_up(folder, count):
    """Skills of shuffled words, of which the first two hold the same guidance in other words."""
    vocabulary = json.loads(model_files()[0].read_bytes())["model"]["vocab"]
    chance, words = random.Random(0), sorted(word for word in vocabulary if word.isascii() and word.isalpha())
    for number in range(count):
        description, *passages = (" ".join(chance.sample(words, 18)) for _ in range(PASSAGES + 1))
        passages = [pair[number] for pair in PARAPHRASES] if number < 2 else passages
        manifest = f"---\nname: skill-{number}\ndescription: {description}\n---\n" + "\n\n".join(passages)
        write_files(folder / f"skill-{number}", {"SKILL.md": manifest})
    return folder


def dedup(cache, source):
    folder = made_up(Path(cache, "skills"), int(source)) if source.isdecimal() else Path(source).resolve()
    variables = {"XDG_CACHE_HOME": cache, "SKILLTRIAL_EMBEDDING_MODEL": str(model_files()[0].parent)}
    for state in ("empty cache", "again"):
        seconds, _, memory, _, output = timed(COMMAND, "dedup", folder, "--json", **variables)
        skills = json.loads(output)["skills"]
        rules = [finding["rule"] for skill in skills for finding in skill["findings"]]
        print(
            f"{len(skills)} skills, {state}: {seconds:.0f} s, {memory:.0f} MB;", {r: rules.count(r) for r in set(rules)}
        )
    print("the first skill:", *(finding["message"] for finding in skills[0]["findings"][:3]))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as empty:
        {"validate": validate, "dedup": dedup}[sys.argv[1]](empty, *sys.argv[2:])
