"""What a sandbox may not see of a whole catalog, and what it costs to find that out."""

import hashlib
import json
import time

from hypothesis import given
from hypothesis import strategies as st

from harness.skills import skill_files, write_files
from skilltrial.util.text_search import FEW_TEXTS, TextSearch
from skilltrial_local.sandboxes.withheld import Withheld


def words(seed, count=12):
    letters = hashlib.shake_128(seed.encode()).hexdigest(3 * count)
    return " ".join(letters[start : start + 6] for start in range(0, len(letters), 6))


def withheld_of(folder, count):
    for n in range(count):
        dataset = [{"prompt": words(f"ask {n} {k}"), "expected_output": words(f"tell {n} {k}")} for k in range(10)]
        files = skill_files(dataset, f"skill-{n}", body=words(f"body {n}", 30))
        write_files(folder / f"skill-{n}", files | {"scripts/tool.py": f"# {words(f'tool {n}')}"})
    return Withheld([folder], [])


@given(st.data(), st.integers(1, 100))
def test_the_search_finds_what_seeking_each_text_would(data, shortest):
    def texts(least, most):
        return st.text("ab", min_size=least, max_size=most).map(str.encode)

    stem = data.draw(texts(shortest, shortest))
    sought = [stem, *(b"%d" % n + stem for n in range(FEW_TEXTS)), stem + b"c"]
    parts = data.draw(st.lists(st.sampled_from(sought) | texts(0, 30) | st.just(stem[:-1]), max_size=4))
    searched = b"".join(parts)
    assert set(TextSearch(sought).found_in(searched)) == {text for text in sought if text in searched}


def test_a_file_is_withheld_for_any_one_skill_of_a_catalog(tmp_path):
    withheld = withheld_of(tmp_path / "skills", 2 * FEW_TEXTS)
    body = (tmp_path / "skills/skill-7/SKILL.md").read_text().split("---")[2]
    held = {
        "pasted.md": f"Our rules:\n{body}\nThat is all.",
        "copy.py": f"# {words('tool 20')}",
        "results.json": json.dumps([words("ask 30 4"), words("tell 30 4")]),
    }
    shown = {
        "begun.md": body[:-30],
        "example.md": words("ask 30 4"),
        "two-skills.json": json.dumps([words("ask 30 4"), words("tell 31 4")]),
    }
    mounted = write_files(tmp_path / "mounted", held | shown)
    assert {path.name for path in mounted.iterdir() if withheld.holds(path)} == held.keys()


def test_a_file_takes_about_as_long_to_search_for_ten_times_the_skills(tmp_path):
    page = write_files(tmp_path, {"page.md": words("page", 20_000)}) / "page.md"

    def seconds(withheld):
        started = time.thread_time()
        assert not withheld.holds(page)
        return time.thread_time() - started

    few, many = (withheld_of(tmp_path / str(count), count) for count in (20, 200))
    assert min(seconds(many) for _ in range(5)) < 3 * min(seconds(few) for _ in range(5))
