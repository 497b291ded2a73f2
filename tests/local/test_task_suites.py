"""What users are told of a suite of tasks. `--image default` runs them in bubblewrap, which is quick."""

import json
import shutil
import sys
from xml.etree import ElementTree

import pytest

import skilltrial
from harness.in_process import command
from harness.simulated_suites import SIDECAR
from harness.skills import write_files
from harness.tasks import reward_if, task_files

HAS_CODE = reward_if("grep -qs 4711 code.txt")
USES_SKILL = "command:sh .agents/skills/harbour/scripts/code.sh > code.txt; true"


@pytest.fixture(autouse=True)
def in_own_folder(options):
    pass


def write_tasks(folder, **tasks):
    for name, files in tasks.items():
        write_files(folder / "tasks" / name, files | {"environment/Dockerfile": "FROM debian:12\nWORKDIR /app\n"})


def run(*arguments):
    """No agent here calls its model."""
    return command("run", "tasks", "--image=default", "--model=m", "--base-url=http://127.0.0.1:1", *arguments)


def test_the_oracle_says_which_tasks_are_sound_and_shows_why_the_others_are_not(tmp_path):
    solves = "echo 4711 > code.txt"
    noisy = f"seq 100; echo warning >&2; printf '\\033[31m1 failed```\\n'\n{HAS_CODE}"
    write_tasks(
        tmp_path,
        good=task_files(solution=solves, test=HAS_CODE),
        wrong=task_files(solution="echo no such table >&2; exit 4", test=noisy),
        lenient=task_files(solution=solves, test=f"echo all fine\n{reward_if('true')}"),
        mute=task_files(solution=solves, test=f"test -e code.txt || exit\n{HAS_CODE}"),
        unsolved={name: text for name, text in task_files().items() if "solve" not in name},
    )
    (tmp_path / "skilltrial.toml").write_text('model = "unknown"\nattempts = 9\nuntil-settled = true\nmin-lift = 5\n')
    done = run("--agent=oracle")
    assert done.returncode == 1
    assert [line.split() for line in done.stdout.splitlines()[2:7]] == [
        ["good", "sound", "100.0", "0.0"],
        ["lenient", "unsound", "100.0", "100.0"],
        ["mute", "undecided", "100.0", "-"],
        ["unsolved", "not-run", "-", "-"],
        ["wrong", "unsound", "0.0", "0.0"],
    ]
    assert "    | no such table\n" in done.stdout
    assert "    | 100\n    | warning\n    | 1 failed```\n" in done.stdout
    assert "| 50\n" not in done.stdout
    assert "8 ran now" in done.stderr
    count = "1 of 5 tasks sound, 2 unsound, 1 undecided, 1 not run"
    assert done.stdout.endswith(f"\n{count}.\n")

    assert "gate failed: no result has a lift" in command("report").stderr
    (tmp_path / "skilltrial.toml").unlink()
    markdown = command("report", "--format=markdown").stdout
    assert f"## {count}\n" in markdown
    assert "1 failed```\n``````\n" in markdown
    for text in (done.stdout, markdown):
        assert [cause for cause in ("no usable reward", "no solution/solve.sh", "all fine") if cause not in text] == []
        assert [word for word in ("lift", "token", "verdict", "pair") if word in text.lower()] == []

    stored = skilltrial.read_results("tasks")
    report = command("report", "--json").json
    assert (
        report["soundness"] == stored.soundness.model_dump() == {"sound": 1, "unsound": 2, "undecided": 1, "notRun": 1}
    )
    (wrong,) = (result for result in stored.results if result.skill == "wrong")
    assert (wrong.verdict, wrong.lift.value, stored.ranking, stored.suites) == (None, None, [], [])
    assert wrong.soundness.solution_output == "no such table\nexit code 4"
    junit = ElementTree.fromstring(command("report", "--format=junit").stdout)
    assert {case.get("classname") for case in junit.iterfind("*/*[failure]")} == {"lenient", "wrong"}
    shared = command("report", "--json", "--share").stdout
    assert [text for text in ("no such table", "all fine", "reward.txt", "tasks/") if text in shared] == []

    codes = [command("run", f"tasks/{n}", "--image=default", "--agent=oracle").returncode for n in ("good", "unsolved")]
    assert codes == [0, 3]
    assert "the oracle measures no lift" in run("--agent=oracle", "--min-lift=0").stderr


def test_every_command_gives_the_same_lift_over_the_suite_and_gates_on_it(tmp_path):
    gains = {f"gain{number}": task_files(test=HAS_CODE) for number in range(7)}
    write_tasks(tmp_path, **gains, tie=task_files(test=reward_if("true")), sidecar=task_files() | SIDECAR)
    arguments = "--agent", USES_SKILL, "--attempts=1"
    done = run(*arguments, "--json", "--min-lift=50")
    (suite,) = done.json["suites"]
    assert done.returncode == 0
    assert (suite["verdict"], suite["lift"]["value"], suite["score"]) == ("helps", 7 / 8, {"with": 1, "without": 1 / 8})
    assert (suite["tasks"], suite["pairs"], suite["tasksBetter"], done.json["ranking"]) == (8, 8, 7, [])
    assert suite["leftOut"] == [{"reason": "NothingToGrade", "tasks": 1, "examples": ["sidecar"]}]
    assert {result["verdict"] for result in done.json["results"]} == {"inconclusive", "not-run"}

    lift = str(skilltrial.read_results("tasks").suites[0].lift)
    shown = run(*arguments).stdout
    assert shown.startswith("Task ")
    assert lift in shown
    assert "1 task left out (unsupported, or without a skill): sidecar" in shown

    # Neither the oracle's results nor its failures are any agent's.
    command("run", "tasks/tie", "--image=default", "--agent=oracle")
    assert command("report", "tasks", "--json").json["suites"] == [suite]
    shutil.rmtree(tmp_path / "tasks")
    gated = command("report", "--min-lift=50", "--output=r.json", "--output=r.md", "--output=r.html")
    assert gated.returncode == 0
    assert f"helps, lift {lift} over 8 tasks, 1 left out" in gated.stderr
    assert json.loads((tmp_path / "r.json").read_text())["suites"] == [suite]
    assert f"**Lift {lift}** over 8 tasks" in (tmp_path / "r.md").read_text()
    assert f"lift {lift}</p>" in (tmp_path / "r.html").read_text()


def test_more_attempts_are_a_further_look_and_early_stopping_gives_only_its_first_pairs(tmp_path):
    write_tasks(tmp_path, one=task_files(test=HAS_CODE), two=task_files(test=HAS_CODE))
    (first,) = run("--agent", USES_SKILL, "--json", "--attempts=1").json["suites"]
    (second,) = run("--agent", USES_SKILL, "--json", "--attempts=2", "--until-settled").json["suites"]
    assert (first["look"], second["look"], second["pairs"], second["unusedPairs"]) == (1, 2, 2, 2)


def test_a_working_folder_may_hold_this_machines_python(tmp_path):
    files = task_files(solution="echo 4711 > code.txt", test=HAS_CODE)
    top = "/root" if sys.base_prefix.startswith(("/usr", "/opt")) else f"/{sys.base_prefix.split('/')[1]}"
    write_files(tmp_path / "tasks/one", files | {"environment/Dockerfile": f"FROM debian:12\nWORKDIR {top}"})
    assert run("--agent=oracle", "--json").result["score"] == {"with": 1, "without": 0}
