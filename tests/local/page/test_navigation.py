"""Finding one's way: addresses, sorting, the keyboard, narrow screens, paper, and a run under way."""

import re

import pypdfium2
import pytest
from playwright.sync_api import expect

from harness.browser import on_both_sources, viewer
from harness.format_1 import unpack
from harness.local import Laptop
from harness.skills import cases, manifest, skill_files, write_files

VIEWS = ["", "skill/lossy", "skill/invoice-writer/case/germany", "skill/invoice-writer/history"]
# The narrowest line of any name that has to wrap, in its own letters.
SHORTEST_WRAPPED_LINE = """names => Math.min(99, ...names.map(name => {
    const lines = name.getClientRects().length;
    return lines > 1 ? name.textContent.length / lines : 99;
}))"""


def names(page, table="Cases"):
    return page.get_by_role("table", name=table).locator(".name bdi")


def printed_text(page):
    return "".join(sheet.get_textpage().get_text_range() for sheet in pypdfium2.PdfDocument(page.pdf(format="A4")))


def test_losing_cases_come_first_say_why_and_can_be_sorted(visit):
    page = visit("skill/halving")
    expect(page.get_by_role("heading", name="6 cases, 6 losing")).to_be_visible()
    page.get_by_role("button", name="Lift", exact=True).click()
    page.get_by_role("button", name="Lift", exact=True).click()
    expect(names(page)).to_have_text(["3", "4", "5", "0", "1", "2"])
    page = visit("skill/triggers")
    expect(page.locator("tbody tr:has(.chip)")).to_have_class(["loser", "loser", "", ""])
    expect(page.locator("tr.loser", has_text="missed").locator(".why")).to_contain_text("not loaded")
    assert page.locator(".listing").evaluate("box => box.scrollHeight == box.clientHeight")


@on_both_sources
def test_reload_back_and_forward_keep_sort_filter_and_case(visit):
    page = visit("?agent=chat on first", "catalog")
    page.get_by_role("searchbox").press_sequentially("work-1")
    for _ in range(2):
        page.get_by_role("button", name="Skill", exact=True).click()
    listed = [f"harbour-paperwork-{number}" for number in range(19, 9, -1)]
    expect(names(page, "first")).to_have_text(listed)
    page.get_by_role("link", name=listed[2]).click()
    page.get_by_role("link", name="3", exact=True).click()
    assert page.url.endswith("#/skill/harbour-paperwork-17/case/3?agent=chat+on+first")
    page.reload()
    expect(page.locator(".request")).to_contain_text("Skill 17 (3)")
    page.go_back()
    page.go_back()
    for _ in range(2):
        expect(page.get_by_role("searchbox")).to_have_value("work-1")
        expect(names(page, "first")).to_have_text(listed)
        page.reload()
    page.go_forward()
    page.go_forward()
    expect(page.locator(".request")).to_contain_text("Skill 17 (3)")


@on_both_sources
def test_back_returns_to_the_readers_place_in_a_long_list(visit):
    page = visit(store="catalog")
    link = page.get_by_role("table", name="second").get_by_role("link").last
    link.scroll_into_view_if_needed()
    link.click()
    expect(page.locator("h1")).to_be_in_viewport()
    page.go_back()
    expect(link).to_be_in_viewport()


def test_an_address_opens_the_same_skill_in_another_report_or_says_that_it_is_absent(visit, folder):
    page = visit()
    page.get_by_role("table").get_by_role("link", name="halving").click()
    page.goto(f"{(folder / 'work/halving.html').as_uri()}#{page.url.partition('#')[2]}")
    expect(page.locator("h1")).to_have_text("halving")
    for address in ("skill/100%", "skill/halving?agent=codex", "skill/halving/case/7"):
        expect(visit(address).locator("h1")).to_have_text("Not found")


def test_the_ranking_can_be_sorted_by_dollars_and_filtered_by_verdict(visit):
    page = visit("?agent=chat on first", "catalog")
    expect(page.get_by_role("img", name="Lift against cost").locator("circle")).to_have_count(42)
    page.get_by_role("button", name="Spent").click()
    expect(page.get_by_role("columnheader", name="Spent")).to_have_attribute("aria-sort", "ascending")
    spent = [float(text.strip("$")) for text in page.locator("[data-label=Spent]").all_inner_texts()]
    assert spent == sorted(spent)
    assert spent[0] < spent[-1]
    page.get_by_role("button", name="7 harms").click()
    expect(names(page, "first")).to_have_count(7)


def test_the_keyboard_soon_reaches_the_skills_to_delete_and_goes_on_to_a_transcript(visit):
    page = visit(store="catalog")
    for landmark in ("banner", "main", "navigation", "search"):
        expect(page.get_by_role(landmark)).to_have_count(1)

    def tab_to(selector):
        for _ in range(15):
            page.keyboard.press("Tab")
            if page.locator(f"{selector}:focus").count():
                return page.keyboard.press("Enter")
        raise AssertionError(f"{selector} is more than 15 stops away")

    tab_to(".tile:has-text('do not earn')")
    expect(page.locator(".why")).to_contain_text(["it makes the agent worse"] * 7)
    page.keyboard.press("Enter")
    page.get_by_role("button", name="chat on first").press("Enter")
    tab_to(".unearned a")
    expect(page.locator(".figure strong")).to_have_text("-100.0")
    expect(page.get_by_role("main")).to_be_focused()
    tab_to(".name a")
    expect(page.get_by_role("region", name="With the skill")).to_contain_text("0 points")
    for key, case in (("ArrowRight", "1"), ("ArrowRight", "2"), ("ArrowLeft", "1")):
        page.keyboard.press(key)
        expect(page.locator("h1")).to_have_text(case)


@pytest.mark.parametrize("width", [390, 820])
def test_on_a_narrow_screen_names_are_readable_and_nothing_runs_off_it(visit, page, width):
    page.set_viewport_size({"width": width, "height": 800})
    for address, store in [("", "catalog"), *((view, "work") for view in (*VIEWS, "skill/invoice-writer/changes"))]:
        visit(address, store)
        assert page.evaluate("document.documentElement.scrollWidth") == width, address
        assert page.locator("main bdi").evaluate_all(SHORTEST_WRAPPED_LINE) >= 10, address


def test_printing_keeps_every_skill_and_its_interval_bar(visit):
    page = visit(store="catalog")
    page.emulate_media(color_scheme="dark")
    text = printed_text(page)
    assert len(set(re.findall(r"paperwork-\d\d", re.sub(r"\s", "", text.replace("\ufffe", "-"))))) == 42
    page.emulate_media(media="print")
    page.set_viewport_size({"width": 720, "height": 1000})
    expect(page.locator("tbody .interval circle:visible")).to_have_count(84)
    expect(page.locator("h1")).to_have_css("color", "rgb(24, 27, 34)")
    assert page.locator(".listing").first.evaluate("box => box.scrollWidth == box.clientWidth")


def test_a_printed_transcript_is_whole(visit):
    page, last_line = visit("skill/invoice-writer/case/germany"), "Then tell the user the file's name"
    expect(page.locator(".part-steps").last).not_to_contain_text(last_line)
    page.get_by_role("button", name="Close the 2 calls").last.click()
    assert last_line in " ".join(printed_text(page).split())


@on_both_sources
def test_history_has_each_revision_and_leads_to_what_changed(visit):
    page = visit("skill/invoice-writer/history")
    expect(page.get_by_role("table", name="Runs").locator("[data-label=Lift]")).to_have_text(["+83.3", "+66.7"])
    for chart in ("Lift", "Cost"):
        expect(page.get_by_role("img", name=re.compile(f"^{chart}.*by revision")).locator("circle")).to_have_count(2)
    page.get_by_role("link", name="What changed").click()
    expect(page.get_by_role("table", name="Cases that changed").locator("tbody tr > *")).to_have_text(
        [re.compile("portugal.*before: script failed"), "0.0", "100.0", "+100.0"]
    )
    expect(page.locator(".file", has_text="assets/vat.csv").get_by_role("insertion")).to_have_text(["7+PT,23"])


def test_the_viewer_follows_a_run_without_moving_the_reader_and_says_when_it_has_stopped(page, model, tmp_path):
    laptop, hold = Laptop(tmp_path, model.url), model.hold("live")
    late = {"id": "late", "prompt": hold.direction, "assertions": [{"type": "contains", "phrase": "not know"}]}
    skill = write_files(tmp_path / "demo", skill_files([*cases(30), late]))
    laptop.store.mkdir()
    with viewer(laptop) as url:
        page.goto(url)
        expect(page.get_by_text("Nothing has been run yet")).to_be_visible()
        with laptop.start("run", skill, *laptop.model, "--agent", "chat", "--attempts", 1) as run:
            expect(page.get_by_text("30 of 31 pairs scored", exact=True)).to_be_visible()
            row = page.get_by_role("link", name="20", exact=True)
            row.evaluate("link => { link.scrollIntoView({block: 'center'}); link.focus(); }")
            before = row.bounding_box()["y"]
            hold.release()
            run.communicate()
        expect(names(page).first).to_have_text("late")
        expect(page.locator("progress")).to_have_count(0)
        expect(row).to_be_focused()
        assert row.bounding_box()["y"] == pytest.approx(before, abs=2)
        row.press("Enter")
        expect(page.locator("h1")).to_have_text("20")
        answer = page.locator(".part-answer")
        for edit in ("FACT the first edit", "FACT the second edit"):
            (skill / "SKILL.md").write_text(manifest(body=edit))
            laptop.run(skill, "--agent", "chat", "--case", 20, "--arm", "with")
            if "run=newest" not in page.url:
                page.get_by_role("link", name="Follow the newest run").click()
            expect(answer).to_have_text([f"Answer{edit}"])
    expect(page.get_by_role("note").first).to_contain_text("The server does not answer")
    expect(answer).to_be_visible()


@pytest.mark.parametrize(("name", "store"), [("local", ".skilltrial"), ("cluster", "results")])
def test_a_store_of_format_1_opens_down_to_a_transcript(page, model, tmp_path, name, store):
    with viewer(Laptop(unpack(name, tmp_path), model.url), "--store", store) as url:
        page.goto(f"{url}#/")
        page.locator("tbody tr:has(.interval) .name a").first.click()
        page.locator("a.chip").first.click()
        expect(page.locator(".part-answer")).to_have_count(2)
