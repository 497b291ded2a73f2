"""The manual stays true: its links lead somewhere, and its commands run."""

import re
import shlex

from harness.docs import PAGES, blocks
from harness.scripted_model import KEY
from harness.skills import manifest, write_files
from harness.tools import REPOSITORY


def anchors(page):
    headings = re.findall(r"(?m)^#+ (.*)", page.read_text())
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_every_link_leads_to_a_file_and_a_heading():
    links = [(page, *found) for page in PAGES for found in re.findall(r"\]\(([^)#:]*)#?([^):]*)\)", page.read_text())]
    targets = [(page.parent / file if file else page, anchor) for page, file, anchor in links]
    assert len(targets) > 50
    assert [(file, name) for file, name in targets if not file.exists() or (name and name not in anchors(file))] == []


def test_the_quick_start_leads_from_a_bare_skill_to_a_report(laptop, model):
    write_files(laptop.folder / "skills/pdf", {"SKILL.md": manifest("pdf")})
    script = "".join(blocks("sh", [REPOSITORY / "docs/quickstart.md"]))
    for line in re.findall(r"(?m)^skilltrial (.*)", script):
        done = laptop.command(*shlex.split(line), ANTHROPIC_API_KEY=KEY, ANTHROPIC_BASE_URL=model.url)
        assert done.returncode == 0, done.stdout + done.stderr
    assert '<span class="badge helps">helps</span>' in (laptop.folder / "report.html").read_text()
