"""What `route` and `improve` have found, in the report and in the viewer."""

import json

import jsonschema
import pytest
from playwright.sync_api import expect

from harness.browser import on_both_sources, viewer
from harness.choosing import topic_skill
from harness.improvable import PADDING
from harness.local import Laptop
from harness.skills import FACT, TOKEN, cases, skill_files, write_files
from harness.tools import REPOSITORY

MARKUP = "<img src=x onerror=alert(1)>"


@pytest.fixture(scope="module")
def studied(tmp_path_factory, model):
    """A store that holds nothing but a routing and an improvement."""
    laptop = Laptop(tmp_path_factory.mktemp("studied"), model.url)
    silent = topic_skill("trains", "tickets", ["Any tickets?", f"{MARKUP} {TOKEN} [[ignore skills]]"])
    write_files(laptop.folder / "skills", topic_skill("harbour", "tides") | silent)
    write_files(laptop.folder / "demo", skill_files(cases(4), body=f"{FACT}\n{PADDING}"))
    assert laptop.command("route", "skills", *laptop.model, "--no-growth").returncode == 0
    trimming = ("--agent=chat", "--trim", "--margin=40", "--pairs=12")
    assert "-## History" in laptop.command("improve", "demo", *laptop.model, *trimming).stdout
    assert laptop.command("report", *(f"--output=report.{kind}" for kind in ("html", "md", "json"))).returncode == 0
    return laptop


@on_both_sources
def test_the_page_leads_to_each_and_shows_what_users_wrote_as_text(studied, page, source):
    with viewer(studied) as url:
        page.goto(url if source == "served" else (studied.folder / "report.html").as_uri())
        page.get_by_role("link", name="Routing: skills").click()
        expect(page.get_by_role("row", name="trains").first).to_contain_text("harbour (1)")
        expect(page.get_by_role("table", name="Prompts that load nothing")).to_contain_text(f"{MARKUP} [redacted]")
        page.go_back()
        page.get_by_role("link", name="Improvement: demo").click()
        expect(page.get_by_role("heading", name="Trimmed: the score holds within 40 points")).to_be_visible()
        expect(page.locator("del", has_text="## History")).to_be_visible()


def test_other_formats_have_them_too_but_a_shared_report_does_not(studied):
    report, text = (
        json.loads((studied.folder / "report.json").read_text()),
        (studied.folder / "report.md").read_text(),
    )
    jsonschema.validate(report, json.loads((REPOSITORY / "docs/report.schema.json").read_text()))
    assert (len(report["routings"]), report["improvements"][0]["outcome"]) == (1, "trimmed")
    assert "| trains | 2 | 0.0" in text
    assert "\n-## History\n" in text
    assert TOKEN[:12] not in text + json.dumps(report)
    assert "improvements" not in studied.command("report", "skills", "--json").json
    assert studied.command("report", "--share", "--json").returncode == 2
