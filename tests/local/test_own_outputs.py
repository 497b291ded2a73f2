"""What skilltrial writes never becomes part of a skill, and what an author writes always does."""

import codecs
import json
import os
import shutil
import signal
import subprocess
import tarfile
import webbrowser
from datetime import timedelta

import pytest

from harness.choosing import topic_skill
from harness.improvable import PADDING
from harness.in_process_laptop import InProcessLaptop
from harness.local import COMMAND, Laptop, serving
from harness.registry import FakeRegistry
from harness.scripted_model import ScriptedModel
from harness.skills import FACT, TOKEN, cases, manifest, skill_files, write_files
from harness.tasks import task_files
from harness.tools import REPOSITORY
from skilltrial.suite import read_suite
from skilltrial.suite.own_outputs import is_own_output
from skilltrial_cli.cluster.upload import gather
from skilltrial_cli.commands import upkeep
from skilltrial_cli.main import main

FORMATS = next(option.type.choices for option in main.commands["report"].params if option.name == "format")
RELEASED = REPOSITORY / "tests/fixtures/format-1"
DATASET = cases(2, assertions=["Gives '4711'"])
SAVED_AS = {
    "as it is": lambda text: text.encode(),
    "with a BOM and CRLF": lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
    "in UTF-16": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "in big-endian UTF-16": lambda text: codecs.BOM_UTF16_BE + text.encode("utf-16-be"),
    "through an OEM code page": lambda text: text.encode().decode("cp437").encode("utf-16"),
    "after other text": lambda text: ("Checking out the release.\n" * 500 + text).encode(),
    "in UTF-16 after UTF-8": lambda text: b"Nightly run\r\n" + text.replace("\n", "\r\n").encode("utf-16-le"),
}
PRINTING = [
    "run . --agent chat --attempts 1 MODEL",
    "regrade . --judge-model scripted SERVER",
    "plan . MODEL",
    "show .",
    "show . --case 0",
    "validate .",
    "dedup .",
    "doctor --agent chat MODEL",
    "generate . --output ../drafts.json",
    "build .",
    "report --list",
    "compare . .",
    "bless . --reviewer Ann",
    "trust ELSEWHERE",
    "trust ELSEWHERE --revoke",
    "prune",
    "backup ELSEWHERE/backup",
    "restore .skilltrial --store ELSEWHERE/restored",
]
# These have tests of their own below, but for `submit`, which needs a cluster and prints what `run` does.
TESTED_APART = {"spend", "route", "improve", "rate", "view", "submit"}


@pytest.fixture
def laptop(tmp_path, model):
    return InProcessLaptop(tmp_path, model.url)


class Measured:
    """A skill that has been run from within its own folder."""

    def __init__(self, folder, model):
        self.folder, self.model = write_files(folder, skill_files(DATASET)), model
        self.laptop = InProcessLaptop(self.folder, model.url)
        self.run = ["run", ".", "--agent", "chat", "--attempts", "1", *self.laptop.model]
        assert self.laptop.command(*self.run).returncode == 0
        self.own_files = set(folder.iterdir())

    def calls_of_another_run(self):
        before = len(self.model.requests)
        done = self.laptop.command(*self.run)
        assert done.returncode == 0, done.stderr
        return len(self.model.requests) - before

    def in_shell(self, redirection):
        line = ["sh", "-c", f'"$@" {redirection}', "sh", COMMAND, *self.run]
        subprocess.run(line, cwd=self.folder, env=self.laptop.environment, check=True, capture_output=True)

    def tidy(self):
        for path in set(self.folder.iterdir()) - self.own_files:
            shutil.rmtree(path) if path.is_dir() else path.unlink()


@pytest.fixture(scope="module")
def measured_once(tmp_path_factory):
    model = ScriptedModel()
    with serving(model.application()) as model.url:
        yield Measured(tmp_path_factory.mktemp("outputs") / "demo", model)


@pytest.fixture
def measured(measured_once):
    yield measured_once
    measured_once.tidy()


@pytest.fixture(scope="module")
def report(measured_once):
    return measured_once.laptop.command("report", "--json").stdout


@pytest.fixture(scope="module")
def table(measured_once):
    return measured_once.laptop.command(*measured_once.run).stdout


def given_files(folder):
    return sorted(read_suite(folder, folder.parent).skill.tree.files)


def save_in_every_way(folder, name, text):
    write_files(folder, {f"{name} {way}": encode(text) for way, encode in SAVED_AS.items()})


def assert_is_left_out(measured, done):
    assert done.stdout, done.stderr
    save_in_every_way(measured.folder / "logs", "output", done.stdout)
    write_files(measured.folder, {"both.md": done.stderr + done.stdout})
    assert given_files(measured.folder) == ["SKILL.md"]


def test_a_file_of_the_authors_causes_new_trials(measured):
    write_files(measured.folder, {"report.json": '{"results": [{"skill": "juggling", "agent": "Ann"}]}'})
    assert measured.calls_of_another_run() > 0


# A patch needs a study, and is tested with those.
@pytest.mark.parametrize("kind", [kind for kind in FORMATS if kind != "patch"])
def test_a_report_in_any_format_causes_no_new_trials(measured, kind):
    variants = {"whole": [], "gated.md": ["--min-lift", "100"], "shared.txt": ["--share"]}
    if kind == "agentskills":
        del variants["shared.txt"]  # The command refuses that.
    for name, options in variants.items():
        measured.laptop.command("report", "--format", kind, "--output", f"out/{name}", *options)
    assert {path.name for path in (measured.folder / "out").iterdir()} == set(variants)
    assert given_files(measured.folder) == ["SKILL.md"]
    assert measured.calls_of_another_run() == 0


def test_a_saved_bill_is_no_part_of_the_skill(measured):
    for number, options in enumerate([[], ["--json"], ["--csv"], ["--by=day"], ["--period=all", "--json"]]):
        save_in_every_way(measured.folder / "logs", number, measured.laptop.command("spend", *options).stdout)
    assert given_files(measured.folder) == ["SKILL.md"]


def test_what_route_and_improve_write_is_no_part_of_the_skill(laptop):
    skill = write_files(laptop.folder / "demo", skill_files(cases(4), body=f"{FACT}\n{PADDING}"))
    write_files(laptop.folder / "skills", topic_skill("harbour", "tides") | topic_skill("trains", "tickets"))
    route = ["route", "skills", *laptop.model, "--no-growth"]
    improve = ["improve", "demo", *laptop.model, "--agent=chat", "--trim", "--margin=40", "--pairs=12"]
    for number, arguments in enumerate([route, [*route, "--json"], improve, [*improve, "--json"]]):
        done = laptop.command(*arguments)
        assert done.returncode == 0, done.stderr
        save_in_every_way(skill / "logs", number, done.stdout)
        write_files(skill, {f"both-{number}.md": done.stderr + done.stdout})
    reports = [f"--output=demo/found.{kind}" for kind in ("html", "md", "json", "patch")]
    assert laptop.command("report", *reports).returncode == 0
    assert given_files(skill) == ["SKILL.md"]


@pytest.mark.parametrize(
    "command",
    [
        "report",
        "validate . --sarif written",
        "dedup . --sarif written",
        "dedup . --save written",
        "generate . --output written.json",
        "backup written",
    ],
)
def test_a_file_that_a_command_writes_causes_no_new_trials(measured, command):
    measured.laptop.command(*command.split())
    assert len(set(measured.folder.iterdir()) - measured.own_files) == 1
    assert measured.calls_of_another_run() == 0


@pytest.mark.parametrize("form", [[], ["--json"]], ids=["table", "json"])
@pytest.mark.parametrize("command", PRINTING)
def test_what_a_command_prints_causes_no_new_trials_however_it_is_saved(measured, command, form, tmp_path):
    write_files(tmp_path, {"skilltrial.toml": "attempts = 1"})
    line = command.replace("MODEL", "--model scripted SERVER").replace("SERVER", " ".join(measured.laptop.server))
    line = line.replace("ELSEWHERE", str(tmp_path))
    done = measured.laptop.command(*line.split(), *form, XDG_STATE_HOME=str(tmp_path))
    for written in ("../drafts.json", "evals/blessed.json"):
        (measured.folder / written).unlink(missing_ok=True)
    assert_is_left_out(measured, done)
    assert measured.calls_of_another_run() == 0


def test_every_command_has_its_output_tested():
    assert {line.split()[0] for line in PRINTING} | TESTED_APART == main.commands.keys()


@pytest.mark.parametrize("form", [[], ["--json"]], ids=["table", "json"])
def test_the_runs_that_prune_would_delete_are_no_part_of_the_skill(measured, form, monkeypatch):
    older = write_files(measured.folder, {"notes.txt": "An older revision."}) / "notes.txt"
    measured.calls_of_another_run()
    older.unlink()
    monkeypatch.setattr(upkeep, "timedelta", lambda days: timedelta(days=-days))
    done = measured.laptop.command("prune", "--keep=1", *form)
    assert "demo" in done.stdout
    assert_is_left_out(measured, done)


@pytest.mark.parametrize("form", [[], ["--json"]], ids=["table", "json"])
def test_the_viewers_address_is_no_part_of_the_skill(measured, form, monkeypatch):
    monkeypatch.setattr(webbrowser, "open", lambda *_, **__: signal.raise_signal(signal.SIGINT))
    assert_is_left_out(measured, measured.laptop.command("view", *form, DISPLAY=":0"))


@pytest.mark.parametrize("form", [[], ["--json"]], ids=["table", "json"])
def test_the_images_that_build_lists_are_no_part_of_the_skill(measured, form, tmp_path):
    task = write_files(tmp_path / "task", task_files())
    with FakeRegistry().serving() as registry:
        image = registry.put("team", read_suite(task, task).cases[0].container.build.content)
        done = measured.laptop.command("build", task, "--push", f"{registry.url}/team", *form, HOME=str(tmp_path))
    assert image in done.stdout
    assert_is_left_out(measured, done)


@pytest.mark.parametrize("variables", [{"FORCE_COLOR": "1", "TERM": "xterm"}, {"PYTHONIOENCODING": "ascii"}], ids=str)
def test_output_in_colour_or_in_ascii_is_left_out(measured, variables):
    done = Laptop(measured.folder, measured.model.url).command(*measured.run, **variables)
    write_files(measured.folder, {"output": done.stdout, "errors": done.stderr})
    assert given_files(measured.folder) == ["SKILL.md"]


def test_what_commands_print_as_errors_causes_no_new_trials(measured):
    commands = {
        "progress": measured.run,
        "gate": [*measured.run, "--min-lift", "100"],
        "wrote": ["report"],
        "error": ["report", "no-such-run"],
        "usage": ["run", "--no-such-option"],
        "questions": ["rate", "."],
    }
    printed = {name: measured.laptop.command(*arguments).stderr for name, arguments in commands.items()}
    assert [name for name, text in printed.items() if not text] == []
    write_files(measured.folder, printed)
    write_files(measured.folder, {f"{name}.txt": text.encode("utf-16") for name, text in printed.items()})
    assert given_files(measured.folder) == ["SKILL.md"]
    assert measured.calls_of_another_run() == 0


@pytest.mark.parametrize("redirection", [">> history", "> out.md 2> errors.txt", "| tee run.log", "> nohup.out"])
def test_a_run_that_prints_into_the_skill_starts_no_new_trials(measured, redirection):
    before = len(measured.model.requests)
    measured.in_shell(redirection)
    measured.in_shell(redirection)
    assert len(measured.model.requests) == before


@pytest.mark.parametrize(
    "note",
    [
        "Fetching the libraries for dedup into /cache/extras. This is done once.",
        "Classing checks as usage or outcome took 1 call, and cost $0.0010.",
        "builtin: 1 prompt, with 1 skill installed.",
        "demo: wrote 1 case to evals/evals.json. Review them first.",
    ],
)
def test_a_note_that_only_a_first_use_or_a_count_of_one_gives_is_recognised(tmp_path, note):
    assert is_own_output(write_files(tmp_path, {"errors": f"{note}\n"}) / "errors")


def test_a_store_under_another_name_causes_no_new_trials(measured):
    shutil.copytree(measured.laptop.store, measured.folder / "last week")
    assert given_files(measured.folder) == ["SKILL.md"]
    assert measured.calls_of_another_run() == 0


@pytest.mark.parametrize(("archive", "store"), [("local", ".skilltrial"), ("cluster", "results")])
def test_a_store_of_the_first_release_is_recognised(tmp_path, archive, store):
    with tarfile.open(RELEASED / f"{archive}.tar.gz") as files:
        files.extractall(tmp_path, filter="data")
    assert is_own_output((tmp_path / store).rename(tmp_path / "renamed"))


def test_the_outputs_of_the_first_release_are_left_out(make_skill):
    skill = make_skill(DATASET)
    with tarfile.open(RELEASED.parent / "outputs/0.1.0.tar.gz") as files:
        files.extractall(skill, filter="data")
    assert {path.name for path in (skill / "reports").iterdir()} >= {"html", "agentskills", "nvidia shared"}
    assert given_files(skill) == ["SKILL.md"]


def test_a_store_that_shares_a_folder_does_not_take_the_authors_files_with_it(measured, make_skill):
    skill = make_skill(DATASET, body="See references/guide.md.", files={"references/guide.md": FACT})
    shutil.copytree(
        measured.laptop.store, skill / "references", dirs_exist_ok=True, ignore=shutil.ignore_patterns(".*")
    )
    assert given_files(skill) == ["SKILL.md", "references/guide.md"]


def test_an_authors_files_are_kept_although_they_resemble_outputs(make_skill, table):
    files = {
        "README.md": f"Our results:\n\n{table}",
        "references/fenced.txt": f"It prints:\n```\n{table}```\n",
        "references/named.txt": f"A sample to explain:\n{table}",
        "references/lift.md": "# Skill Lift: an introduction\n\n## Why\n\nIt matters.\n",
        "references/report.schema.json": (REPOSITORY / "docs/report.schema.json").read_text(),
        "scripts/parse.py": f'SAMPLE = """\n{table}"""\n',
        "scripts/parse": f"#!/bin/sh\ncat <<END\n{table}END\n",
        "scripts/__init__.py": "",
        "assets/server.log": "GET / 200\n",
        "assets/compiler.txt": "error: expected ';'\n",
        "assets/tests.txt": "test_sum (tests.Sums): failed\n  error   in line 3\n",
        "sample.log": "GET / 200\n",
        "report.html": "<!doctype html>\n<html>\n<title>Quarterly report</title>\n",
        "results.csv": "skill,agent,model\n",
        "junit.xml": '<testsuites name="pytest"/>',
        "archives/2026.tar": "",
        "iteration-1/benchmark.json": '{"metadata": {"skill_name": "demo"}, "run_summary": {}}',
        "iteration-1/eval-1/timing.json": "{}",
    }
    skill = make_skill(DATASET, body="Explain sample.log and references/named.txt.", files=files)
    assert given_files(skill) == sorted(["SKILL.md", *files])


def test_a_log_is_not_named_by_a_longer_name(make_skill):
    skill = make_skill(DATASET, body="Read dry-run.log.", files={"run.log": "", "dry-run.log": ""})
    assert given_files(skill) == ["SKILL.md", "dry-run.log"]


def test_an_output_that_the_skill_names_is_left_out_with_a_note(make_skill, report):
    skill = make_skill(DATASET, body="Write report.json.", files={"report.json": report})
    suite = read_suite(skill, skill)
    assert sorted(suite.skill.tree.files) == ["SKILL.md"]
    assert suite.problems == [
        "SKILL.md names report.json, but skilltrial wrote that file, so the agent does not get it"
    ]


def test_outputs_change_no_companion_environment_input_or_grader(make_skill, report):
    config = "skill_workspace: {mode: group, include: [helper]}\ngrading: {mode: custom_only}"
    folders = ["../helper", "evals/environment/data", "evals/files", "evals/targets"]
    files = {f"{folder}/own.txt": folder for folder in folders}
    files |= {"evals/config.yml": config, "evals/grader.sh": "true", "../helper/SKILL.md": manifest("helper")}
    skill = make_skill(DATASET, files=files)
    before = read_suite(skill, skill.parent)
    write_files(skill, {f"{folder}/out.json": report for folder in [*folders, "evals", "evals/environment"]})
    after = read_suite(skill, skill.parent)
    assert len(before.trees) == 5
    assert list(after.trees) == list(before.trees)
    assert after.problems == before.problems


def test_an_output_that_a_case_names_is_its_input(make_skill, report):
    skill = make_skill(
        cases(1, "Sum up this report.", files=["evals/files/named.json"]), files={"evals/files/named.json": report}
    )
    assert read_suite(skill, skill).cases[0].inputs == ["input/named.json"]


def test_an_upload_holds_only_the_outputs_that_are_a_dataset_or_an_input(laptop, make_skill, report):
    outputs = dict.fromkeys(["report.json", "evals/files/named.json", "evals/files/stray.json"], report)
    skill = make_skill(
        cases(1, "Sum up this report.", files=["evals/files/named.json"]), files=outputs | {"run.log": ""}
    )
    for name in ("chosen.json", "other.json"):
        laptop.command("generate", skill, "--output", skill / name)
    uploaded, _, _ = gather(skill, ("evals.json", "chosen.json"))
    expected = ["SKILL.md", "chosen.json", "evals/evals.json", "evals/files/named.json"]
    assert sorted(uploaded.files) == [f"local/demo/{name}" for name in expected]


def test_outputs_in_a_skill_add_no_findings(measured):
    before = measured.laptop.command("validate", ".", "--json", "--sarif", "findings.sarif").stdout
    measured.laptop.command("report", "--output", "report.html", "--output", "report.md", "--output", "report.json")
    assert measured.laptop.command("validate", ".", "--json").stdout == before


def test_a_file_cannot_escape_validation_by_posing_as_an_output(laptop, make_skill, table):
    files = {"references/steps.md": f"{table}\nUse {TOKEN}\n", "run.log": f"key={TOKEN}\n"}
    skill = make_skill(DATASET, body="Follow references/steps.md.", files=files)
    (checked,) = json.loads(laptop.command("validate", skill, "--json").stdout)["skills"]
    secrets = {found["file"]: found["severity"] for found in checked["findings"] if "secrets/" in found["rule"]}
    assert secrets == {"references/steps.md": "error", "run.log": "warning"}


def test_only_the_start_of_a_file_is_read_and_a_pipe_is_not_opened(tmp_path):
    with (tmp_path / "huge").open("wb") as file:
        file.truncate(2**40)
    os.mkfifo(tmp_path / "pipe")
    assert not is_own_output(tmp_path / "huge")
    assert not is_own_output(tmp_path / "pipe")
