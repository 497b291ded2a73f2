"""How tasks, Dockerfiles and Compose files are read. Nothing is built here."""

import json
import os
import shlex
import subprocess

import pytest
from hypothesis import given
from hypothesis import strategies as st

from harness.in_process import command
from harness.skills import cases, harbor_task, manifest, skill_files, write_files
from harness.tasks import task_files
from skilltrial.suite import read_suite
from skilltrial.suite.build_contexts import IgnoreRules
from skilltrial.suite.dockerfiles import Dockerfile


@pytest.fixture(autouse=True)
def without_engine(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("DOCKER_HOST", f"unix://{tmp_path}/no-engine")


def planned(path, *arguments):
    return {row["name"]: row for row in command("plan", path, "--json", *arguments).json["skills"]}


def suite_of(tmp_path, files):
    task = write_files(tmp_path / "task", files)
    return read_suite(task, task)


def test_each_task_is_one_subject_with_all_of_its_skills(tmp_path):
    for name in ("one", "two"):
        write_files(tmp_path / "tasks" / name, task_files())
    rows = planned("tasks", "--agent=builtin")
    assert {name: (row["cases"], row["trials"]) for name, row in rows.items()} == {"one": (1, 6), "two": (1, 6)}
    assert planned("tasks", "--agent=oracle")["one"]["trials"] == 2


def test_a_catalog_that_also_holds_tasks_is_still_a_catalog_of_skills(tmp_path):
    write_files(tmp_path / "repository/benchmarks/one", task_files())
    write_files(tmp_path / "repository/skills/demo", skill_files(cases(1)))
    rows = planned("repository", "--agent=builtin")
    assert {name for name, row in rows.items() if row["trials"]} == {"demo"}


def test_only_the_oracle_runs_a_task_without_skills_and_only_one_with_a_solution(tmp_path):
    write_files(tmp_path / "tasks/bare", {name: text for name, text in task_files().items() if "skills/" not in name})
    write_files(tmp_path / "tasks/open", {name: text for name, text in task_files().items() if "solve" not in name})
    assert "has no skill" in planned("tasks", "--agent=builtin")["bare"]["problems"][0]
    rows = planned("tasks", "--agent=oracle")
    assert (rows["bare"]["trials"], rows["open"]["trials"]) == (2, 0)
    assert "no solution/solve.sh" in str(rows["open"]["problems"])


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [([], "Install and start Docker"), (["--sandbox=bubblewrap"], "--sandbox bubblewrap cannot run")],
)
def test_without_an_engine_a_task_is_not_run_and_says_what_to_do(tmp_path, arguments, cause):
    done = command("run", write_files(tmp_path / "task", task_files()), "--agent=oracle", "--json", *arguments)
    assert done.returncode == 3
    assert cause in done.result["problems"][0]


def test_an_edit_of_a_skill_the_tests_or_the_solution_changes_no_image(tmp_path):
    def content(**edits):
        return suite_of(tmp_path, task_files() | edits).cases[0].container.build.content

    first = content()
    edits = {"environment/skills/tides/SKILL.md": manifest("tides"), "tests/test.sh": "", "solution/solve.sh": ""}
    assert content(**edits) == first
    assert content(**{"environment/given.txt": "other"}) != first


def test_a_task_saved_on_windows_is_the_same_task(tmp_path):
    clean, saved = task_files(), task_files()
    for name in ("task.toml", "instruction.md", "environment/Dockerfile"):
        saved[name] = "\ufeff" + saved[name].replace("\n", "\r\n")
    assert suite_of(tmp_path, saved).cases == suite_of(tmp_path, clean).cases


def test_the_agent_is_not_shown_a_canary_or_another_section(tmp_path):
    assert suite_of(tmp_path, task_files("<!-- benchmark canary 123 -->\n\nWork.")).cases[0].prompt == "Work."
    (tmp_path / "task/task.toml").unlink()
    document = "---\nsandbox: {memory: 8G}\n---\n## prompt\n\nWork.\n\n## role:critic\n\nSecret."
    (case,) = suite_of(tmp_path, {"task.md": document}).cases
    assert (case.prompt, case.container.mebibytes) == ("Work.", 8192)


def test_the_one_service_of_a_compose_file_is_the_container(tmp_path):
    service = {
        "build": {"context": "${CONTEXT_DIR:-app}", "dockerfile": "Dockerfile.dev", "args": ["VERSION=3.12"]},
        "environment": ["MODE=test", "ANTHROPIC_API_KEY=${KEY}", "TOKEN"],
        "command": ["sh", "-c", "sleep infinity"],
        "volumes": ["${HOST_AGENT_LOGS_PATH}:/logs/agent", "${HOME}/.ssh:/root/.ssh"],
        "privileged": True,
    }
    files = {
        "environment/docker-compose.yaml": json.dumps({"services": {"main": service}}),
        "environment/app/Dockerfile.dev": "ARG VERSION=3.9\nFROM python:${VERSION}\nRUN true\nWORKDIR /srv",
    }
    suite = suite_of(tmp_path, task_files() | files)
    (case,) = suite.cases
    assert (case.container.build.bases, case.workdir) == (["python:3.12"], "/srv")
    assert case.container.variables == {"MODE": "test", "TOKEN": "${TOKEN}"}
    assert suite.problems == ["environment/docker-compose.yaml: these are not applied: volumes, privileged"]


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ({"environment/compose.yml": "services: {main: {}, db: {image: db}}"}, "sidecar containers are not supported"),
        ({"environment/docker-compose.yaml": "services: {db: {image: db}}"}, "not supported (db)"),
        ({"task.toml": '[[steps]]\nname = "a"'}, "several steps"),
        ({"task.toml": '[environment]\nos = "windows"'}, "Windows"),
        ({"task.toml": '[environment]\nmemory = "lots"'}, "task.toml: environment.memory: must be a size"),
        ({"environment/compose.yml": "services: {main: {build: ../../../..}}"}, "compose.yml: build: there is no"),
    ],
)
def test_plan_names_what_cannot_run(tmp_path, files, cause):
    write_files(tmp_path / "tasks/good", task_files())
    write_files(tmp_path / "tasks/other", task_files() | files)
    rows = planned("tasks", "--agent=oracle")
    assert (rows["good"]["trials"], rows["other"]["trials"]) == (2, 0)
    assert cause in rows["other"]["problems"][0]


def test_each_task_of_a_skill_has_its_own_image_once_one_needs_a_build(tmp_path):
    named = {"SKILL.md": manifest()} | harbor_task("named")
    assert suite_of(tmp_path, named).cases[0].container is None
    suite = suite_of(tmp_path, harbor_task("built", "FROM ubuntu\nRUN true\n"))
    assert [case.container.build.bases for case in suite.cases] == [["ubuntu"], ["debian:12"]]


@pytest.mark.parametrize(
    ("text", "bases", "workdir"),
    [
        ("from --platform=linux/amd64 a:1 AS one\nWORKDIR /x\nFROM one\nWORKDIR y/../z", ["a:1"], "/x/z"),
        ("FROM a AS one\nWORKDIR /x\nFROM b\nCOPY --from=one / /\nCOPY --from=c:2 /uv /bin/", ["a", "b", "c:2"], None),
        ("FROM a\nENV A=/srv \\\n# comment\n  B='app'\nWORKDIR ${A}/$B", ["a"], "/srv/app"),
        ("FROM a\nENV A /srv\nWORKDIR $A\nWORKDIR $OF_THE_BASE/x", ["a"], None),
        ("FROM a\nRUN python3 - <<'PY'\nfrom os import path\nPY\nWORKDIR /app", ["a"], "/app"),
        ("FROM a\nRUN echo '<<EOF' $((1<<4)) <<<word\nWORKDIR /app", ["a"], "/app"),
        ("# escape=`\nFROM `\n a\nWORKDIR /app", ["a"], "/app"),
    ],
)
def test_the_bases_and_the_working_folder_of_a_dockerfile(text, bases, workdir):
    dockerfile = Dockerfile(text)
    assert (dockerfile.bases, dockerfile.workdir) == (bases, workdir)


@pytest.mark.parametrize(
    "run",
    ["<<EOF\nA=47\necho ${A}11\nEOF", "cat <<-'END' | tr x 4\n\tx711\n\tEND", "<<'E'\n#!/bin/sh -e\necho 4711\nE"],
)
def test_a_here_document_becomes_a_command_that_does_the_same(run):
    line = Dockerfile(f"FROM a\nRUN {run}\n").portable_text().splitlines()[1]
    assert subprocess.check_output(json.loads(line.removeprefix("RUN ")), env={"PATH": os.defpath}) == b"4711\n"


WORDS = ["FROM", "RUN", "ARG", "ENV", "WORKDIR", "COPY", "--from=", "<<E", "E", "\n", "\\", " ", "$A", "A=", "#!", "'"]


@given(st.lists(st.sampled_from([*WORDS, "*", "[z-a]", "[a-", "]", "!", "/"]), max_size=30).map("".join))
def test_no_text_breaks_the_readers(text):
    assert Dockerfile(text).portable_text().isprintable() == (not Dockerfile(text).instructions)
    assert IgnoreRules(f"{text}\n!kept").ignores("kept", is_folder=False) is False


@pytest.mark.parametrize(
    ("name", "is_ignored"),
    [("a.log", True), ("sub/a.log", False), ("x/y/tmp/z", True), ("data/a", True), ("data/keep1", False)],
)
def test_a_dockerignore_is_anchored_and_its_last_rule_wins(name, is_ignored):
    rules = IgnoreRules("# comment\n*.log\n**/tmp\n./data/\n!data/keep[0-9]\n")
    assert rules.ignores(name, is_folder=False) == is_ignored


@pytest.mark.parametrize(
    ("settings", "flag"),
    [("allow_internet = true", "--allow-host '*'"), ('allowed_hosts = ["api.test"]', "--allow-host api.test")],
)
def test_a_task_only_asks_for_its_hosts(tmp_path, settings, flag):
    write_files(tmp_path / "task", task_files(settings=f"[environment]\n{settings}"))
    assert flag in planned("task", "--agent=builtin")["task"]["problems"][0]
    assert planned("task", "--agent=builtin", *shlex.split(flag))["task"]["problems"] == []
