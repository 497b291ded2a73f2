"""Every format, from one run whose agent and author write hostile text."""

import csv
import json
import os
import signal
from xml.etree import ElementTree

import jsonschema
import pytest
from markdown_it import MarkdownIt

from harness.cluster import eventually
from harness.local import Laptop, serving
from harness.scripted_model import ScriptedModel
from harness.skills import FACT, TOKEN, cases, catalog, write_files
from harness.tools import REPOSITORY

HOSTILE = "=1+1 | a | <img src=x onerror=document.title=1></script><b>bold</b> [link](https://x.test)"
JUDGED = ["Gives '4711'"]
IMPOSSIBLE = [{"type": "contains", "phrase": "nobody knows this"}]


@pytest.fixture(scope="module")
def ran(tmp_path_factory):
    hostile = {"id": HOSTILE, "prompt": f"A private prompt. FACT {HOSTILE}", "assertions": IMPOSSIBLE}
    skills = {
        "good": ([*cases(8, assertions=JUDGED), hostile], FACT),
        "bad": (cases(8, assertions=[{"type": "contains", "phrase": "not know"}]), FACT),
    }
    with serving(ScriptedModel().application()) as url:
        laptop = Laptop(tmp_path_factory.mktemp("reports"), url)
        write_files(laptop.folder, catalog(skills))
        laptop.output = laptop.run("skills", "--agent", "chat", "--price", "3,15", "--synthetic").json
    return laptop


def test_json_has_the_results_of_the_run_and_fits_the_published_schema(ran):
    report = ran.command("report", "--json").json
    jsonschema.validate(report, json.loads((REPOSITORY / "docs/report.schema.json").read_bytes()))
    assert [result for entry in report["evaluations"] for result in entry["results"]] == ran.output["results"]
    assert report["ranking"] == ran.output["ranking"]
    assert (
        sum(
            bool(t["transcript"])
            for e in ran.command("report", "--json", "--transcripts", 3).json["evaluations"]
            for t in e["trials"]
        )
        == 6
    )


def test_a_shared_report_has_no_prompt_answer_or_path(ran):
    shared = ran.command("report", "--json", "--share")
    for text in ("private prompt", "4711", "skills/good", ".skilltrial"):
        assert text not in shared.stdout
    assert shared.json["ranking"] == ran.output["ranking"]


def test_markdown_csv_and_junit_keep_text_as_text(ran):
    ran.command("report", "--output", "r.md", "--output", "r.csv", "--output", "r.xml")
    page = MarkdownIt("commonmark").enable("table").render((ran.folder / "r.md").read_text())
    assert "=1+1 | a | &lt;img" in page
    assert "<img" not in page
    assert "<a " not in page
    assert "<td>+88.9 [" in page
    with (ran.folder / "r.csv").open(encoding="utf-8-sig", newline="") as file:
        assert [(row["skill"], row["lift"], row["rank"]) for row in csv.DictReader(file)] == [
            ("bad", "-1.0", "2"),
            ("good", "0.888888889", "1"),
        ]
    trials = csv.DictReader(ran.command("report", "--format", "trials-csv").stdout.splitlines())
    assert f"'{HOSTILE}" in {row["case"] for row in trials}
    (suite,) = ElementTree.parse(ran.folder / "r.xml").getroot()
    assert [(case.get("classname"), case[0].tag) for case in suite] == [("bad", "failure"), ("good", "system-out")]


def test_exports_agree_with_the_result(ran):
    for _ in range(2):
        ran.command("report", "good", "--format", "agentskills", "--output", "workspace")
    folder = ran.folder / "workspace/iteration-2"
    summary = json.loads((folder / "benchmark.json").read_bytes())["run_summary"]
    assert summary["delta"]["pass_rate"] == pytest.approx(8 / 9)
    assert summary["without_skill"]["pass_rate"]["mean"] == 0
    grading = json.loads((folder / "eval-0/with_skill/grading.json").read_bytes())
    assert grading["assertion_results"] == [{"text": "Gives '4711'", "passed": True, "evidence": "4711"}]
    assert len(list(folder.glob("eval-*/*/outputs/response.txt"))) == 18
    nvidia = ran.command("report", "--format", "nvidia").json
    assert [(s["verdict"], s["average_uplift_pct"]) for s in nvidia["skills"]] == [("FAIL", -100), ("PASS", 88.9)]


def test_a_run_under_way_is_reported_without_a_verdict_and_passes_no_gate(laptop, make_skill, hold):
    slow = {"id": "slow", "prompt": hold.direction, "assertions": IMPOSSIBLE}
    with laptop.start(
        "run", make_skill([*cases(8), slow]), *laptop.model, "--agent", "chat", "--attempts", 1
    ) as process:
        try:
            eventually(lambda: len(laptop.records("grades")) == 16)
            done = laptop.command("report", "--json", "--min-lift", 0)
            refused = laptop.command("bless", "skills", "--reviewer", "me")
        finally:
            os.kill(process.pid, signal.SIGKILL)
    (evaluation,) = done.json["evaluations"]
    assert done.returncode == 3
    assert evaluation["phase"] == "Unfinished"
    assert evaluation["results"][0]["verdict"] is None
    assert refused.returncode == 3
    assert "not complete" in refused.stderr


def test_secrets_are_in_no_record_and_what_the_task_holds_in_no_report(laptop, make_skill):
    given, passed = f"ghp_{TOKEN[:3:-1]}", "opaque-value-77"
    agent = f"command:cat; echo $OPENAI_API_KEY $PGPASSWORD ghp_'{TOKEN[4:]}' | tee out.txt"
    skill = make_skill(cases(1, f"Repeat {given}", [{"type": "contains", "phrase": given}]))
    done = laptop.run(skill, "--agent", agent, "--env", "PGPASSWORD", PGPASSWORD=passed)
    assert done.result["score"] == {"with": 1, "without": 1}
    stored = "".join(path.read_text() for path in laptop.store.rglob("*.json"))
    for secret in (TOKEN, passed, '"trial-', " trial-"):
        assert secret not in stored
    assert laptop.records("executions")[0]["report"]["files"][0]["text"] == "[redacted] [redacted] [redacted]\n"
    assert given not in laptop.command("report", "--json").stdout


def test_an_example_password_in_an_answer_is_graded_as_written(laptop, make_skill):
    address = "mongodb://admin:admin@localhost:27017/app?authSource=admin"
    skill = make_skill(cases(1, assertions=[{"type": "contains", "phrase": "authSource"}]))
    assert laptop.run(skill, "--agent", f"command:echo '{address}'").result["score"] == {"with": 1, "without": 1}
