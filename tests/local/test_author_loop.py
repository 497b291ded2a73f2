"""Why cases lost, trigger sets, live steps and produced files, with agents that run code."""

import re
import signal
import subprocess
import sys

import pytest

import skilltrial
from harness.in_process import command
from harness.scripted_model import KEY
from harness.skills import FACT, KNOWS_FACT, cases, manifest, write_files

MAKES_FILE = [{"type": "file_exists", "file": "out.txt"}]


@pytest.fixture
def flags(options, laptop):
    return [*laptop.model, "--attempts", 1]


def test_a_run_ends_with_each_case_that_lost_and_its_cause(make_skill, flags):
    scripts = {"scripts/bug.sh": "echo no such rate >&2; exit 2", "scripts/lack.sh": "absent_program x"}
    dataset = [
        {"id": "good", "prompt": "Code?", "assertions": [KNOWS_FACT]},
        {"id": "casual", "prompt": "[[ignore skills]] Code?", "assertions": [KNOWS_FACT]},
        {"id": "refund", "prompt": "[[run: sh .agents/skills/demo/scripts/bug.sh]]", "assertions": MAKES_FILE},
        {"id": "convert", "prompt": "[[run: bash .agents/skills/demo/scripts/lack.sh]]", "assertions": MAKES_FILE},
        {"id": "wrong", "prompt": "File?", "assertions": MAKES_FILE},
        {"id": "joke", "prompt": "A joke?", "should_trigger": False},
    ]
    assert command("run", make_skill(dataset, files=scripts), *flags).stdout.splitlines()[-6:] == [
        "Cases that lost (demo, builtin on scripted):",
        "  casual   not loaded: [[ignore skills]] Code?",
        "  convert  package missing: the program absent_program",
        "  joke     loaded in a negative case: A joke?",
        "  refund   script failed: bug.sh: no such rate",
        "  wrong    check failed: file_exists: out.txt",
    ]


def test_a_trigger_set_has_recall_precision_and_the_prompts_that_missed(make_skill, flags):
    skill = make_skill({"should_trigger": ["a", "[[ignore skills]] b"], "should_not_trigger": ["c"]})
    done = command("run", skill, *flags)
    assert done.returncode == 0
    assert "not-run" not in done.stdout
    assert re.search(r"trigger-set +50.0 \[2.7, 97.3\], 1 of 2 +50.0 \[2.7, 97.3\], 1 of 2 +2/3 ", done.stdout)
    assert re.search(r"Prompts that missed .*\n.*: \[\[ignore skills\]\] b\n.*negative case.*: c\n", done.stdout)
    assert command("run", skill, *flags, "--json").result["verdict"] == "trigger-set"


@pytest.mark.parametrize(
    ("agent", "protocol"),
    [("builtin", "chat"), ("claude-code", "messages"), ("codex", "responses"), ("opencode", "chat")],
)
def test_steps_are_told_while_the_agent_works_and_without_its_secrets(make_skill, options, model, agent, protocol):
    steps, secret = [], "hunter2-hunter2-hunter2"

    def listen(event):
        if isinstance(event, skilltrial.AgentStep):
            steps.append((event.kind, event.text, len(model.requests)))

    skill = make_skill(cases(1, "[[ignore skills]] [[run: echo FACT $((6 * 7)) $MY_TOKEN]]"))
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("MY_TOKEN", secret)
        chosen = {"agent": agent, "protocol": protocol, "env": "MY_TOKEN", "arm": "with"}
        skilltrial.evaluate(skill, **options | chosen, on_event=listen)
    assert [(kind, calls) for kind, _, calls in steps] == [("call", 1), ("result", 1), ("message", 2)]
    assert "6 * 7" in steps[0][1]
    assert "FACT 42" in steps[1][1]
    assert secret not in str(steps)
    assert KEY not in str(steps)


def test_show_prints_the_graders_output_and_writes_the_files_which_rate_offers_too(make_skill, flags, tmp_path):
    grader = {"evals/grader.sh": "echo the grader speaks; echo 1 > /logs/verifier/reward.txt"}
    grader["evals/config.yml"] = "grading: {mode: default_plus_custom}"
    prompt = r"[[run: mkdir docs; head -c 3 /dev/zero > docs/out.bin; echo aside > /tmp/note.txt]]"
    skill = make_skill(cases(1, prompt, ["Gives '4711'"]), files=grader)
    command("run", skill, *flags)
    shown = command("show", skill, "--case", 0, "--files", "made")
    assert "The grader's output\n  | the grader speaks" in shown.stdout
    assert "2. Calls bash\n  | $ mkdir docs" in shown.stdout
    assert (tmp_path / "made/docs/out.bin").read_bytes() == b"\0\0\0"
    assert (tmp_path / "made/_outside/tmp/note.txt").read_text() == "aside\n"
    assert re.search(r"Files to open\n(.*\n)?\S+/docs/out.bin\n", command("rate", skill, typed="y\nseen\n" * 2).stderr)


def lines_until_it_waits(process):
    lines = []
    for line in process.stderr:
        if line.startswith("Watching for edits"):
            break
        lines.append(line)
    return "".join(lines)


def test_watch_runs_the_case_at_each_edit_and_outlasts_a_broken_one(laptop, make_skill, model):
    skill = make_skill(cases(2), body="Nothing yet.")
    dataset = (skill / "evals/evals.json").read_text()
    with laptop.start("run", skill, *laptop.model, "--agent=chat", "--case=0", "--arm=with", "--watch") as process:
        assert "scores 0.0" in lines_until_it_waits(process)
        write_files(skill, {"evals/evals.json": dataset.replace('"id": 0', '"id": 7')})
        assert "error: --case: no case" in lines_until_it_waits(process)
        write_files(skill, {"evals/evals.json": dataset})
        assert "and 0 ran now" in lines_until_it_waits(process)
        write_files(skill, {"SKILL.md": manifest(body=FACT)})
        assert "scores 100.0" in lines_until_it_waits(process)
        process.send_signal(signal.SIGINT)
        assert "Traceback" not in process.communicate(timeout=60)[1]
    assert (process.returncode, len(model.requests)) == (130, 2)


def test_one_cap_holds_for_all_the_runs_of_watch(laptop, make_skill, model):
    skill, money = make_skill(cases(1)), ["--price=0,1000", "--max-output-tokens=20", "--max-cost=0.07"]
    with laptop.start(
        "run", skill, *laptop.model, *money, "--agent=chat", "--case=0", "--arm=with", "--watch"
    ) as process:
        for edit in range(6):  # Each run costs $0.02.
            said = lines_until_it_waits(process)
            if "--watch has spent" in said:
                break
            write_files(skill, {"SKILL.md": manifest(body=f"Edit {edit}.")})
        assert "--watch has spent $0.0600" in said
    assert (process.returncode, len(model.requests)) == (3, 3)


INTERRUPTED_IN_A_FINALIZER = """
import signal, time
from skilltrial_cli import __main__ as program
from skilltrial_cli.main import main

class Interrupted:
    def __del__(self):
        signal.raise_signal(signal.SIGINT)

@main.command()
def wait():
    Interrupted()
    for _ in range(200):
        time.sleep(0.1)

program.start()
"""


def test_ctrl_c_is_not_lost_while_python_runs_a_finalizer():
    command = [sys.executable, "-c", INTERRUPTED_IN_A_FINALIZER, "wait"]
    ended = subprocess.run(command, capture_output=True, text=True, check=False)
    assert (ended.returncode, ended.stderr) == (130, "")
