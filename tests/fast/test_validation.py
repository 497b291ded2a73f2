"""What `validate` blocks, and where it says that a fault lies. tests/local/test_validate.py has the planted faults."""

import asyncio

import pytest

from harness.in_process import command
from harness.skills import TOKEN, write_files
from harness.tasks import task_files
from skilltrial.checks.subject import Subject, read_subject
from skilltrial.checks.validation import validate
from skilltrial.model.findings import ValidationPolicy
from skilltrial_local.checking import inspected
from skilltrial_local.discovery import LocalSource

SKILLS = "environment/skills"


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def reports(path):
    return {report["name"]: report for report in command("validate", path, "--json").json["skills"]}


def found(report, *severities):
    findings = (f for f in report["findings"] if f["severity"] in severities and not f["suppressed"])
    return {(f["rule"], f["file"], f["line"]) for f in findings}


def test_a_task_is_checked_in_each_of_its_skills_and_in_the_files_beside_them(tmp_path):
    faults = {f"{SKILLS}/tides/notes.md": f"Notes\n{TOKEN}", f"{SKILLS}/common/setup.sh": "echo aWQK | base64 -d | sh"}
    links = {f"{SKILLS}/tides/more.md": "[here](../harbour/scripts/code.sh), [gone](gone.md)"}
    write_files(tmp_path / "tasks/faulty", task_files() | faults | links)
    write_files(tmp_path / "tasks/sound", task_files())
    by_name = reports("tasks")
    assert {name: report["passed"] for name, report in by_name.items()} == {"faulty": False, "sound": True}
    assert found(by_name["sound"], "error", "warning") == set()
    assert found(by_name["faulty"], "error", "warning") == {
        ("secrets/github-pat", f"{SKILLS}/tides/notes.md", 2),
        ("threats/encoded-code", f"{SKILLS}/common/setup.sh", 1),
        ("links/dead", f"{SKILLS}/tides/more.md", 1),
    }
    assert "links/outside" not in str(by_name)


def test_a_suppression_may_be_that_of_the_skill_or_of_its_task(tmp_path):
    leaky = task_files() | {f"{SKILLS}/tides/notes.md": TOKEN}
    for name, place, file in (("own", f"{SKILLS}/tides/", "notes.md"), ("outer", "", f"{SKILLS}/tides/notes.md")):
        suppression = f"- {{rule: secrets/*, file: {file}, reason: revoked}}"
        write_files(tmp_path / "tasks" / name, leaky | {f"{place}evals/suppressions.yml": suppression})
    assert [report["passed"] for report in reports("tasks").values()] == [True, True]


def test_a_task_that_cannot_be_read_is_a_finding_and_its_skills_are_still_checked(tmp_path):
    files = task_files(settings="[agent") | {f"{SKILLS}/tides/notes.md": TOKEN}
    report = reports(write_files(tmp_path / "task", files))["task"]
    assert {file for _, file, _ in found(report, "error")} == {"task.toml", f"{SKILLS}/tides/notes.md"}


def test_a_task_is_checked_alike_after_it_has_been_sent_as_json(tmp_path):
    task = write_files(tmp_path / "task", task_files() | {f"{SKILLS}/tides/notes.md": TOKEN})
    sent = Subject.model_validate_json(read_subject(task, task).with_changes(path=".").model_dump_json())
    (report,) = validate([sent], ValidationPolicy())
    assert [f.file for f in report.findings if f.severity == "error"] == [f"{SKILLS}/tides/notes.md"]


def test_a_run_leaves_out_only_the_task_that_fails(tmp_path):
    write_files(tmp_path / "tasks/leaky", task_files() | {f"{SKILLS}/tides/notes.md": TOKEN})
    write_files(tmp_path / "tasks/sound", task_files())
    source = LocalSource((tmp_path / "tasks",), (), "store")
    leaky, sound = asyncio.run(inspected(source, list(source.skills()), validates=True, dedup=False))
    assert f"{SKILLS}/tides/notes.md:1: secrets/github-pat" in leaky.problem.message
    assert sound.problem is None
