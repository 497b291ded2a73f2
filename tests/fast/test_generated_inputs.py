"""`generate` makes the input files of its cases."""

import asyncio
import base64
import io
import json

import docx
import openpyxl
import pptx
import pypdfium2
import pytest
from aiohttp import web
from hypothesis import given, settings
from hypothesis import strategies as st

import skilltrial
from harness.in_process import command
from harness.skills import cases, manifest, write_files
from skilltrial.documents.conversion import Converter
from skilltrial.documents.writing import file_from
from skilltrial.model.records import OutputFile

REPORT = """\
# Harbour report

Fees rose to **€1,240** in Málaga.

1. Dredge
   - the north basin
2. Paint

| Berth | Fee |
| --- | --- |
| B12 | 40 |

---

## Outlook

Calm.
"""


@pytest.fixture
def generate(options, model):
    """The model replies with each of the drafts in turn, and then with the last again."""

    def run(skill, *drafts, flags=()):
        def reply(_):
            draft = drafts[min(len(model.requests), len(drafts)) - 1]
            case = {"kind": "explicit", "prompt": "Sum it.", "expected_output": "", "assertions": ["Gives '4711'"]}
            return web.json_response({"choices": [{"message": {"content": json.dumps({"cases": [case | draft]})}}]})

        model.interfere = reply
        server = ["--base-url", options["base_url"], "--api-key-env", "MODEL_KEY"]
        done = command("generate", skill, "--model", "scripted", *server, "--count", 1, *flags)
        model.interfere = None
        return done

    return run


def with_file(name, content="text", **more):
    return {"files": [{"name": name, "content": content}], **more}


@pytest.mark.parametrize("output", [None, "demo/mine.json", "apart/cases.json"])
def test_both_arms_get_the_files_where_the_prompt_says(generate, options, model, tmp_path, output):
    skill = write_files(tmp_path / "demo", {"SKILL.md": manifest()})
    done = generate(
        skill, with_file("data/fees.csv", "berth,fee\nB12,40\n"), flags=["--output", output] if output else []
    )
    assert "Their 1 input file went to" in done.stdout
    assert (f"Use them with --dataset {output}." in done.stdout) == bool(output)
    assert skilltrial.evaluate(skill, **options, dataset=output).results[0].pairs == 1
    given = '<file path="input/data/fees.csv">\nberth,fee\nB12,40\n\n</file>\n\nSum it.\n\nFiles: input/data/fees.csv'
    assert [body["messages"][-1]["content"] for body in model.requests[1:]].count(given) == 2


def test_the_cases_that_a_skill_already_has_get_no_new_file(generate, make_skill, options):
    skill = make_skill(cases(1), files={"evals/files/own.txt": "Mine."})
    skilltrial.evaluate(skill, **options)
    assert generate(skill, with_file("fees.csv")).returncode == 0
    assert skilltrial.evaluate(skill, **options).trials.ran == 0
    (skill / "evals/generated.json").unlink()
    assert "generated-inputs exists, and is never overwritten" in generate(skill, with_file("fees.csv")).stderr


@pytest.mark.parametrize(
    ("flawed", "told"),
    [
        (with_file("../../SKILL.txt"), "a short relative path"),
        (with_file("/tmp/x.txt"), "a short relative path"),
        (with_file(".env"), "a short relative path"),
        (with_file("docs/AGENTS.md"), "a meaning of its own"),
        (with_file("logo.png"), "cannot be made from text"),
        (with_file("a.pdf", "港"), "standard fonts have no"),
        (with_file("a.docx", "\x00"), "control characters"),
        (with_file("a.txt", "x" * 100_001), "more than 100,000 characters"),
        ({"files": [{"name": name, "content": ""} for name in ("a", "A/b")]}, "clashes"),
        (with_file("a.txt", prompt="Sum input/b.csv."), "names input/b.csv, which is not among its files"),
    ],
)
def test_a_case_whose_files_cannot_be_made_is_asked_for_again(generate, model, tmp_path, flawed, told):
    skill = write_files(tmp_path / "demo", {"SKILL.md": manifest()})
    assert generate(skill, flawed, with_file("good.txt")).returncode == 0
    assert told in json.loads(model.requests[1]["messages"][1]["content"])["why_earlier_cases_were_dropped"]
    written = {path.relative_to(tmp_path).as_posix() for path in tmp_path.rglob("*") if path.is_file()}
    assert written == {"demo/SKILL.md", "demo/evals/evals.json", "demo/evals/case-inputs/explicit-1/good.txt"}


def test_a_word_document_has_real_headings_lists_and_tables():
    document = docx.Document(io.BytesIO(file_from("a.docx", REPORT)))
    assert [(paragraph.style.name, paragraph.text) for paragraph in document.paragraphs][:5] == [
        ("Heading 1", "Harbour report"),
        ("Normal", "Fees rose to €1,240 in Málaga."),
        ("List Number", "Dredge"),
        ("List Bullet 2", "the north basin"),
        ("List Number", "Paint"),
    ]
    assert [[cell.text for cell in row.cells] for row in document.tables[0].rows] == [["Berth", "Fee"], ["B12", "40"]]


def test_a_presentation_has_a_slide_for_each_heading():
    first, second = pptx.Presentation(io.BytesIO(file_from("a.pptx", REPORT))).slides
    assert [shape.text for shape in second.shapes] == ["Outlook", "Calm."]
    assert first.shapes[2].table.cell(1, 0).text == "B12"


def test_a_pdf_has_pages_whose_text_the_judge_can_read():
    data = file_from("a.pdf", REPORT + "\nWord. " * 70)
    assert len(pypdfium2.PdfDocument(data)) == 3
    file = OutputFile(path="a.pdf", size=len(data), base64=base64.b64encode(data).decode())
    read = str(asyncio.run(Converter().read(file)))
    assert [text for text in ("Fees rose to €1,240 in Málaga.", "2. Paint", "B12", "Calm.") if text not in read] == []


def test_a_workbook_has_typed_cells_and_only_formulas_that_reach_nothing_outside():
    outward = ['=WEBSERVICE("a")', "=cmd|'/c calc'!A1", "=[b.xlsx]A!A1", "=SUM(A1)+hyperlink (A2)"]
    source = "# Sheet: Fees\n007,1.5,2027-01-02,=SUM(B1:B1)\n# Sheet: Other\n" + "\n".join(outward)
    fees, other = openpyxl.load_workbook(io.BytesIO(file_from("a.xlsx", source)))
    assert (fees.title, [cell.data_type for cell in fees[1]]) == ("Fees", ["s", "n", "d", "f"])
    assert [(cell.value, cell.data_type) for cell in other["A"]] == [(text, "s") for text in outward]


PIECES = ["# ", "- ", "1. ", "  ", "| a | b |\n|-|-|\n", "|", "---", "\n", "\n\n", "```", "> ", "<p>", "x", '"', "&#1;"]


@settings(max_examples=25)
@given(st.lists(st.sampled_from([*PIECES, "# Sheet: a/b\n", "\ufffe", "\ud800"])).map("".join))
def test_any_text_makes_a_document_or_is_refused(source):
    for suffix, start in ((".docx", b"PK"), (".pptx", b"PK"), (".xlsx", b"PK"), (".pdf", b"%PDF")):
        try:
            assert file_from(f"a{suffix}", source).startswith(start)
        except ValueError:
            continue
