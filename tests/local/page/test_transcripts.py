"""What an agent did and made is rendered, in order, and stays inert."""

import socket
from urllib.parse import quote

import pytest
from filelock import FileLock
from playwright.sync_api import expect

from harness.browser import on_both_sources
from harness.page_stores import HEBREW, HOSTILE, TRAP

MAKER = f"skill/maker/case/{quote(HOSTILE, safe='')}?arm=with"
# Where a letter of an element's only text is drawn.
LEFT_OF_LETTER = """(element, index) => {
    const range = new Range();
    range.setStart(element.firstChild, index);
    range.setEnd(element.firstChild, index + 1);
    return range.getBoundingClientRect().left;
}"""
READ = "([url, mode]) => fetch(url, {mode}).then(response => response.status, () => 'refused')"


def opened_file(visit, name):
    return visit(f"{MAKER}&file={name}").locator(".file")


@on_both_sources
def test_both_arms_stand_side_by_side_with_checks_then_steps_then_the_answer(visit):
    page = visit("skill/invoice-writer/case/germany")
    without, with_skill = (page.get_by_role("region", name=name) for name in ("Without the skill", "With the skill"))
    expect(with_skill.locator("h3")).to_have_text(["Checks", "Steps", "Answer", "Files"])
    expect(with_skill.locator(".check b")).to_contain_text(["passed"] * 3)
    expect(without.locator(".check b")).to_contain_text(["failed"] * 3)
    expect(with_skill.locator(".speaker")).to_have_text(["load_skill invoice-writer", "bash"], use_inner_text=True)
    expect(with_skill.locator(".token-string")).to_have_text(['"Nordlicht Werft"'])
    expect(without.locator(".call pre").first).to_have_text("cat input/lamps.csv")
    expect(with_skill.locator(".preview").get_by_role("row").last).to_have_text("VAT at 19%228.00")
    expect(with_skill.locator(".preview").get_by_role("heading")).to_have_text("Invoice")
    left, right = (arm.locator(".part-answer").bounding_box() for arm in (without, with_skill))
    assert left["y"] == right["y"]
    assert left["x"] + left["width"] < right["x"]


def test_markdown_code_and_diffs_are_rendered_and_a_long_answer_is_whole(visit):
    page = visit(MAKER)
    answer = page.locator(".part-answer")
    expect(answer.get_by_role("heading", name="Totals")).to_be_visible()
    expect(answer.locator("strong")).to_have_text("4711")
    expect(answer.get_by_role("cell")).to_have_text(["North", "1,200"])
    expect(answer.locator(".token-keyword")).to_have_text(["for", "in"])
    expect(page.locator(".steps").get_by_role("deletion")).to_contain_text("old")
    last = answer.get_by_text("Paragraph 39.").bounding_box()
    assert 1000 < last["y"] - answer.bounding_box()["y"] < answer.bounding_box()["height"]
    expect(page.locator(".part-grading")).to_contain_text("3 of 4 sums are right")


def test_right_to_left_text_is_in_order_although_it_begins_with_a_latin_word(visit):
    texts = visit(MAKER).get_by_text(HEBREW, exact=True)
    expect(texts).to_have_count(3)  # It is a check's phrase, its evidence and a paragraph of the answer.
    for text in texts.all():
        lefts = [text.evaluate(LEFT_OF_LETTER, index) for index in (0, 4, len(HEBREW) - 2, len(HEBREW) - 1)]
        assert lefts == sorted(lefts, reverse=True)


def test_a_conversation_is_shown_in_order_and_its_answer_once(visit):
    page, fact = visit("skill/demo/case/parcel?arm=with"), "FACT the depot is OSPREY-71"
    expect(page.locator(".speaker")).to_have_text(["User", "Agent", "User", "Agent"])
    expect(page.locator(".trial .prose")).to_have_text(["Send my parcel.", "Which depot?", fact, fact])


def test_documents_sheets_and_pictures_are_previewed(visit):
    word = opened_file(visit, "memo.docx")
    expect(word.get_by_role("heading", name="Memo")).to_be_visible()
    expect(word.get_by_role("cell")).to_have_text(["Berths", "12"])
    sheet = opened_file(visit, "memo.xlsx")
    expect(sheet.get_by_role("columnheader")).to_have_text(["A"])
    expect(sheet.get_by_role("cell", name="Dues rose sharply")).to_be_visible()
    expect(opened_file(visit, "memo.pptx")).to_contain_text("Dues rose sharply")
    expect(opened_file(visit, "notes.md").locator("li em")).to_have_text("first")
    for name in ("memo.pdf", "quay.png", "logo.svg"):
        expect(opened_file(visit, name).locator("img").first).not_to_have_js_property("naturalWidth", 0)


@on_both_sources
def test_a_file_is_downloaded_as_it_was_made(visit, page, folder):
    button = opened_file(visit, "memo.docx").get_by_role("button", name="Download memo.docx")
    with page.expect_download() as download:
        button.click()
    assert download.value.suggested_filename == "memo.docx"
    assert download.value.path().read_bytes() == (folder / "work/skills/maker/evals/files/memo.docx").read_bytes()


@on_both_sources
def test_whatever_an_agent_wrote_stays_inert_and_connects_nowhere(visit, folder):
    with FileLock(folder / "trap.lock"), socket.create_server(TRAP) as listener:
        page = visit(MAKER)
        expect(page.locator("h1")).to_have_text(HOSTILE)
        expect(page.locator(".part-answer")).to_contain_text("<img src=x onerror=document.title=1></script><b>bold</b>")
        expect(page.locator(".part-answer").locator("a, img, b")).to_have_count(0)
        expect(opened_file(visit, "logo.svg").locator("img")).to_have_js_property("naturalWidth", 90)
        preview = opened_file(visit, "dues.html").frame_locator("iframe")
        expect(preview.locator("h1")).to_have_css("color", "rgb(0, 0, 255)")
        preview.get_by_text("Pay").click()
        expect(preview.locator("body")).to_have_text("Harbour dues Pay")
        page.get_by_role("button", name="Show the source").click()
        expect(page.locator(".preview pre")).to_contain_text("<script>")
        listener.setblocking(False)
        with pytest.raises(BlockingIOError):
            listener.accept()
        page.goto("about:blank")  # Outside the page's guards, the same kind of request does arrive.
        page.evaluate("url => { new Image().src = url }", "http://{}:{}/".format(*TRAP))
        listener.settimeout(60)
        listener.accept()[0].close()


def test_no_other_site_can_read_the_viewer_even_if_it_knows_the_address(page, served, model):
    url = served("work")
    page.goto(f"{model.url}/another-site")
    with page.expect_event("requestfailed"):
        assert page.evaluate(READ, [f"{url}data/catalog", "cors"]) == "refused"
    assert page.evaluate(READ, [f"{url}data/catalog", "no-cors"]) == "refused"
    with page.expect_console_message(lambda message: "frame-ancestors" in message.text):
        page.evaluate("src => document.body.append(Object.assign(document.createElement('iframe'), {src}))", url)
    # Chromium takes every name under localhost for this machine, as it would a name that a site has rebound.
    assert page.goto(url.replace("127.0.0.1", "rebound.localhost")).status == 403
    assert page.evaluate(READ, ["data/catalog", "cors"]) == "refused"
    page.goto(url)
    assert page.evaluate(READ, ["data/catalog", "cors"]) == 200
