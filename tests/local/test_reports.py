"""Every format, from one run whose agent and author write hostile text."""

import csv
import json
import os
import shutil
import signal
from xml.etree import ElementTree

import jsonschema
import pytest
from markdown_it import MarkdownIt
from playwright.sync_api import expect, sync_playwright

from harness.cluster import eventually
from harness.conversations import asking_skill
from harness.local import Laptop, serving
from harness.scripted_model import ScriptedModel
from harness.simulated_suites import task_result
from harness.skills import FACT, TOKEN, cases, catalog, write_files
from harness.tools import REPOSITORY
from skilltrial.reports.html import html
from skilltrial.reports.model import Evaluated, Report
from skilltrial.scoring.results import Result, Soundness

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


@pytest.fixture
def page():
    quiet = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"), args=quiet).new_page()


@pytest.fixture
def open_report(ran, page):
    complaints = []
    page.on("console", lambda message: complaints.append(message.text))
    page.on("pageerror", lambda error: complaints.append(str(error)))
    page.on("request", lambda request: request.url.startswith(("file:", "blob:")) or complaints.append(request.url))

    def show(*arguments):
        assert ran.command("report", *arguments).returncode == 0
        page.goto((ran.folder / "report.html").as_uri())
        return page

    yield show
    assert complaints == []


def test_the_page_opens_with_the_verdict_and_shows_both_arms_with_hostile_text_as_text(open_report):
    page = open_report("skills/good")
    expect(page.locator(".headline")).to_contain_text("helps")
    expect(page.locator(".headline strong")).to_have_text("+88.9")
    expect(page.locator(".pair .check")).to_contain_text(["failed Gives '4711'", "passed Gives '4711'4711"])
    page.locator(".grid tr", has_text="onerror").locator(".chip").click()
    expect(page.locator(".pair .columns pre").first).to_contain_text(HOSTILE)
    assert page.locator("img, b:text('bold')").count() == 0
    assert page.title() == "Skill Lift: good"
    for text in ("scripted model", "Skill digest", "chat runs no code"):
        expect(page.get_by_text(text)).to_be_visible()


def test_a_catalog_is_ranked_sortable_and_leads_to_each_skill(open_report):
    page = open_report()
    names = page.locator(".ranking a")
    expect(names).to_have_text(["good", "bad"])
    page.get_by_role("button", name="Lift", exact=True).click()
    expect(names).to_have_text(["bad", "good"])
    expect(page.locator(".unearned tr")).to_contain_text(["makes the agent worse"])
    assert page.locator("circle").count() == 2
    names.first.click()
    expect(page.locator(".headline:visible strong")).to_have_text("-100.0")
    expect(page.locator(".chip:visible")).to_have_count(8)


def test_a_suites_page_gives_its_lift_and_the_oracles_findings_and_leads_to_each_task(page, tmp_path):
    found = Soundness(finding="unsound", reason="its solution does not pass", tests_output=f"first\n{HOSTILE}")
    oracle = Result(skill="t0", agent="oracle", planned_pairs=1, soundness=found)
    results = [[task_result(f"t{number}", [(1, 0)] * 3)] for number in range(4)]
    results[0].append(oracle)
    evaluations = [Evaluated(skill=own[0].skill, phase="Complete", results=own) for own in results]
    unbuilt = Evaluated(
        skill="t9", phase="Failed", reason="ImageNotBuilt", message="not built\n\x1b[91mno such package"
    )
    (tmp_path / "r.html").write_text(html(Report.of([*evaluations, unbuilt], [])))
    page.goto((tmp_path / "r.html").as_uri())
    assert page.title() == "Skill Lift: 5 tasks"
    expect(page.locator(".headline:visible")).to_contain_text(["+100.0 points of lift"])
    for text in ("1 task left out (image not built): t9", "0 of 2 tasks sound, 1 unsound, 1 not run"):
        expect(page.get_by_text(text)).to_be_visible()
    expect(page.locator("pre:visible")).to_have_text(["no such package"])
    page.locator("input").first.fill("t0")
    expect(page.locator(".ranking").first.locator("a:visible")).to_have_text(["t0"])
    page.get_by_role("link", name="t0").first.click()
    expect(page.locator(".finding pre:visible")).to_have_text([f"first\n{HOSTILE}"])


def test_a_conversation_is_shown_in_order_and_its_answer_once(laptop, page, tmp_path):
    laptop.run(write_files(tmp_path / "demo", asking_skill()), "--agent", "chat")
    laptop.command("report")
    page.goto((tmp_path / "report.html").as_uri())
    with_skill, fact = page.locator(".pair .columns > div").last, "FACT the depot is OSPREY-71"
    expect(with_skill.locator("h3")).to_have_text(["User", "Agent", "User", "Agent"])
    expect(with_skill.locator("pre")).to_have_text(["Send my parcel.", "Which depot?", fact, fact])
    expect(page.get_by_text("tokens for the simulated user")).to_be_visible()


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
