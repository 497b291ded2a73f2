"""The manual's commands run."""

import re
import shlex
import subprocess
import sys
import urllib.request
from pathlib import Path

import docx

from harness.docs import blocks
from harness.in_process import command
from harness.invoice_example import play
from harness.local import Laptop
from harness.scripted_model import KEY
from harness.skills import cases, manifest, write_files
from harness.tools import REPOSITORY

QUICK_START = [REPOSITORY / "docs/quickstart.md"]


def test_the_quick_start_walks_the_loop_and_quotes_what_it_prints(model, tmp_path, monkeypatch):
    model.interfere, printed = play, []
    (tmp_path / "examples").symlink_to(REPOSITORY / "examples")
    monkeypatch.chdir(tmp_path)
    for name, value in Laptop(tmp_path, model.url).environment.items() | {("ANTHROPIC_BASE_URL", model.url)}:
        monkeypatch.setenv(name, value)
    for line in "".join(blocks("sh", QUICK_START)).splitlines():
        match shlex.split(line):
            case ["pip", *_]:
                continue
            case ["cd", folder]:
                monkeypatch.chdir(folder)
                (project,) = blocks("toml", QUICK_START)
                write_files(Path.cwd(), {"skilltrial.toml": project, "skills/pdf/SKILL.md": manifest("pdf")})
            case ["export", setting]:
                monkeypatch.setenv(setting.removesuffix("=..."), KEY)
            case ["skilltrial", "view"]:
                assert "<title>" in page_of_viewer(Laptop(Path.cwd(), model.url))
            case ["skilltrial", *words]:
                done = command(*words)
                assert done.returncode == 0
                printed.append(done.stdout)
            case _:
                subprocess.run(["sh", "-c", line], check=True)
    assert [quote for quote in blocks("text", QUICK_START) if quote not in "".join(printed)] == []
    assert "1,476.00" in docx.Document("made/invoice.docx").element.xml
    assert command("report", "invoice-writer", "--min-lift", 5).returncode == 0
    assert command("plan", "skills/pdf", "--json").json["skills"][0]["cases"] == 10


def test_the_guide_to_cases_quotes_what_plan_prints(tmp_path, monkeypatch):
    guide = [REPOSITORY / "docs/writing-cases.md"]
    (skill,), (dataset,), (line,), (quote,) = (blocks(kind, guide) for kind in ("markdown", "json", "sh", "text"))
    write_files(tmp_path / "skills/expenses", {"SKILL.md": skill, "evals/evals.json": dataset})
    monkeypatch.chdir(tmp_path)
    done = command(*shlex.split(line)[1:])
    assert done.returncode == 0
    assert done.stdout.endswith(quote)


def page_of_viewer(laptop):
    with laptop.start("view") as process:
        with urllib.request.build_opener(urllib.request.HTTPCookieProcessor).open(process.stdout.readline()) as page:
            text = page.read().decode()
        process.terminate()
    assert process.returncode == 0
    return text


def test_the_examples_of_the_python_api_run(laptop, make_skill, model):
    make_skill(cases(3), "pdf")
    script = "".join(blocks("python", [REPOSITORY / "docs/python.md"]))
    environment = laptop.environment | {"ANTHROPIC_API_KEY": KEY, "ANTHROPIC_BASE_URL": model.url}
    line = [sys.executable, "-c", script]
    done = subprocess.run(line, cwd=laptop.folder, env=environment, capture_output=True, text=True, check=False)
    assert done.stderr == ""
    assert re.fullmatch(r"pdf helps 1\.0 0\.\d+\nmessage FACT .*\n1\.0\nhelps\n", done.stdout)
