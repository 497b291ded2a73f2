"""What the page says of runs that went wrong, or that are not one skill against none."""

import re

from playwright.sync_api import expect

from harness.browser import on_both_sources
from harness.page_stores import HOSTILE, MODELS
from harness.simulated_suites import task_result
from skilltrial.reports.html import html
from skilltrial.reports.model import Evaluated, Report
from skilltrial.scoring.results import Result, Soundness

FIRST_SKILL = "harbour-paperwork-00"


def arm(page, name):
    return page.get_by_role("region", name=name, exact=True)


def notice(page, text):
    return page.get_by_role("note").filter(has_text=text)


@on_both_sources
def test_every_cause_of_lost_trials_stands_above_the_verdict_with_its_arm(visit):
    page = visit("skill/lossy")
    lost, verdict = notice(page, "3 trials"), page.get_by_role("region", name="Verdict")
    expect(verdict).to_contain_text("helps")
    expect(lost.get_by_role("listitem")).to_contain_text(["the deployment is gone", "reply is unusable"])
    expect(lost).to_contain_text("with the skill")
    expect(lost).to_contain_text("--retry-lost")
    assert lost.bounding_box()["y"] < verdict.bounding_box()["y"]
    expect(page.locator(".chip", has_text="lost")).to_have_count(3)


@on_both_sources
def test_a_trial_that_lost_its_judge_is_called_lost_and_shows_its_paid_answer(visit):
    trial = arm(visit("skill/lossy/case/27"), "With the skill")
    expect(trial.locator("header .badge")).to_have_text("lost")
    expect(trial).to_contain_text("lost after its agent ran")
    expect(trial).to_contain_text("reply is unusable")
    expect(trial.locator(".part-answer")).to_contain_text("the harbour code is 4711")


@on_both_sources
def test_the_catalog_begins_with_failed_capped_and_lost_work_and_leads_to_its_cause(visit):
    page = visit()
    expect(page.get_by_role("note").get_by_role("link")).to_have_text(["refused", "capped", "lossy"])
    for text in ("the deployment is gone", "reply is unusable", "--retry-lost"):
        expect(notice(page, "lossy")).to_contain_text(text)
    page.get_by_role("note").get_by_role("link", name="refused").click()
    expect(page.locator("h1")).to_have_text("refused")
    expect(page.get_by_role("note").first).to_contain_text("Incorrect API key")
    expect(page.get_by_role("note").first).to_contain_text("repeat the command")


def test_a_capped_run_gives_its_cap_its_spend_and_its_remedy(visit):
    capped = visit("skill/capped").get_by_role("note").first
    expect(capped).to_contain_text("$0.08")
    expect(capped).to_contain_text(re.compile(r"\$0\.0[1-7]"))
    expect(capped).to_contain_text("a higher --max-cost, such as")


def test_an_older_version_is_not_called_without_the_skill(visit):
    page = visit("skill/revised/case/0")
    expect(arm(page, "Old version").locator("header")).to_contain_text("loaded the skill")
    expect(arm(page, "New version")).to_contain_text("100 points")
    expect(page.locator("main")).not_to_contain_text("Without the skill")
    expect(visit("skill/revised").locator("main")).not_to_contain_text("Without")


@on_both_sources
def test_a_skill_opened_from_an_agents_list_shows_that_agents_verdict(visit):
    page = visit(store="catalog")
    assert page.title() == "Skill Lift: 42 skills"
    for model, lift in zip(MODELS, ("+100.0", "0.0"), strict=True):
        page.get_by_role("table", name=model).get_by_role("link", name=FIRST_SKILL).click()
        expect(page.get_by_role("region", name="Verdict")).to_contain_text(model)
        expect(page.locator(".figure strong")).to_have_text(lift)
        page.go_back()


def test_a_skill_at_minus_50_is_not_said_to_add_little(visit):
    listed = visit("?agent=chat on scripted").locator(".unearned li", has_text="halving")
    expect(listed).to_contain_text("-50.0")
    expect(listed).not_to_contain_text("adds less")
    expect(listed).to_contain_text("it scored 50 points lower")


def test_a_shared_page_says_so_and_has_no_path_and_no_link_that_leads_nowhere(page, folder):
    page.goto((folder / "catalog/shared.html").as_uri())
    expect(notice(page, "This is a shared report")).to_be_visible()
    assert "someone" not in page.locator("#page").inner_html()
    page.get_by_role("table").get_by_role("link", name=FIRST_SKILL).first.click()
    cases = page.get_by_role("table", name="Cases")
    expect(cases.locator(".chip")).to_have_count(5)
    expect(cases.locator("a")).to_have_count(0)
    expect(notice(page, "This is a shared report")).to_be_visible()
    assert "someone" not in page.locator("#page").inner_html()


def test_a_trigger_set_has_recall_and_precision_and_names_the_prompts_that_missed(visit):
    page = visit("skill/triggers")
    verdict = page.get_by_role("region", name="Verdict")
    expect(verdict).to_contain_text(re.compile(r"50.0 recall.*50.0 precision"))
    expect(verdict).not_to_contain_text(re.compile(r"not-run|interval \W to"))
    assert set(page.locator("tr.loser .name a").all_inner_texts()) == {"missed", "intruded"}
    expect(page.locator("tr", has_text="negative, but loaded the skill").locator(".name a")).to_have_text(["intruded"])


@on_both_sources
def test_a_pair_without_its_transcript_looks_different_and_the_viewer_has_them_all(visit, source):
    page = visit("skill/harbour-paperwork-41?agent=chat on first", "catalog")
    expect(page.locator(".chip")).to_have_count(5)
    if source == "served":
        expect(page.locator("a.chip")).to_have_count(5)
        return
    expect(page.locator("span.chip").first).to_have_css("border-style", "dashed")
    expect(page.locator("a.chip")).not_to_have_count(0)
    expect(notice(page, "no room").locator("code")).to_contain_text("skilltrial view")


def test_a_skills_page_gives_what_measuring_cost_and_counts_one_case_as_one(visit):
    page = visit("skill/revised")
    expect(page.locator(".key-figures")).to_contain_text(re.compile(r"Spent on measuring\$0\.0\d+"))
    expect(page.get_by_role("heading", name="1 case", exact=True)).to_be_visible()
    expect(page.locator("main")).not_to_contain_text(re.compile(r"\b1 (cases|pairs|trials)"))


def test_a_skills_page_explains_pass_at_k_and_says_what_was_frozen_and_not_tested(visit):
    page = visit("skill/demo")
    expect(page.get_by_role("region", name="Points out of 100")).to_contain_text(
        "pass@2The chance that any of 2 attempts"
    )
    expect(page.get_by_role("region", name="What was frozen")).to_contain_text("Skill digest")
    expect(page.get_by_role("region", name="What was not tested")).to_contain_text("chat runs no code")
    expect(page.get_by_role("region", name="What measuring cost")).to_contain_text(re.compile("imulated user"))


def test_a_report_on_one_skill_opens_on_it_with_the_reports_caveats(page, folder):
    page.goto((folder / "work/halving.html").as_uri())
    expect(page.locator(".figure strong")).to_have_text("-50.0")
    expect(notice(page, "scripted model")).to_be_visible()
    expect(notice(page, "The gate")).to_contain_text("halving")
    assert page.title() == "Skill Lift: halving"


def test_without_scripts_a_report_still_gives_its_verdicts(browser, folder):
    with browser.new_context(java_script_enabled=False) as context:
        page = context.new_page()
        page.goto((folder / "work/report.html").as_uri())
        expect(page.get_by_role("row", name="lossy")).to_contain_text(
            re.compile(r"helps\s+\+100.0.*Lost trials: 3", re.S)
        )


def test_a_suites_page_gives_its_lift_and_the_oracles_findings_and_leads_to_each_task(page, tmp_path):
    found = Soundness(finding="unsound", reason="its solution does not pass", tests_output=f"first\n{HOSTILE}")
    oracle = Result(skill="t0", agent="oracle", planned_pairs=1, soundness=found)
    results = [[task_result(f"t{number}", [(1, 0)] * 3)] for number in range(4)]
    results[0].append(oracle)
    evaluations = [Evaluated(skill=own[0].skill, phase="Complete", results=own) for own in results]
    message = "not built\n\x1b[91mno such package"
    unbuilt = Evaluated(skill="t9", phase="Failed", reason="ImageNotBuilt", message=message)
    (tmp_path / "r.html").write_text(html(Report.of([*evaluations, unbuilt], [])))
    page.goto((tmp_path / "r.html").as_uri())
    expect(page.locator(".figure")).to_have_text("+100.0 points of lift")
    assert page.title() == "Skill Lift: 5 tasks"
    expect(page.get_by_text("1 task left out (image not built): t9")).to_be_visible()
    page.get_by_role("table", name="0 of 2 tasks sound, 1 unsound, 1 not run").get_by_role("link", name="t0").click()
    expect(page.locator("pre")).to_have_text([f"first\n{HOSTILE}"])
    page.go_back()
    page.get_by_role("link", name="t9").first.click()
    expect(page.locator("pre")).to_have_text(["no such package"])
