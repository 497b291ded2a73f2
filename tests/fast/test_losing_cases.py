"""The cases that lost, with their causes, and the result of a trigger set."""

import random

import pytest

import skilltrial
from harness.skills import KNOWS_FACT, cases
from skilltrial.grading.script_failures import failed_script
from skilltrial.model.records import AgentOutput
from skilltrial.scoring.triggers import share_of
from skilltrial_runner.trajectory import TrajectoryRecorder

TRACEBACK = "Traceback (most recent call last):\n  File ...\nKeyError: 'total'\n"
RUN = "python3 .agents/skills/demo/scripts/sum.py"


def test_each_case_that_lost_has_its_cause_from_the_records(make_skill, options):
    scripts = {"scripts/bug.sh": "echo no such rate >&2; exit 2", "scripts/lack.sh": "pandoc_absent x"}
    made = [{"type": "file_exists", "file": "out.txt"}]
    dataset = [
        {"id": "good", "prompt": "Code?", "assertions": [KNOWS_FACT]},
        {"id": "casual", "prompt": "[[ignore skills]] Code?", "assertions": [KNOWS_FACT]},
        {"id": "refund", "prompt": "[[run: sh .agents/skills/demo/scripts/bug.sh]]", "assertions": made},
        {"id": "convert", "prompt": "[[run: sh .agents/skills/demo/scripts/lack.sh]]", "assertions": made},
        {"id": "wrong", "prompt": "File?", "assertions": made},
        {"id": "joke", "prompt": "A joke?", "should_trigger": False},
    ]
    (result,) = skilltrial.evaluate(make_skill(dataset, files=scripts), **options | {"agent": "builtin"}).results
    assert {case.case: case.cause for case in result.details.losing_cases} == {
        "casual": "not-loaded",
        "refund": "script-failed",
        "convert": "package-missing",
        "wrong": "check-failed",
        "joke": "wrongly-loaded",
    }


def test_a_result_names_the_five_worst_and_counts_them_all(make_skill, options):
    harmed = {"id": "z", "prompt": "Q", "assertions": [KNOWS_FACT | {"type": "not_contains_phrase"}]}
    unmet = cases(6, assertions=[{"type": "contains_phrase", "phrase": "never"}])
    details = skilltrial.evaluate(make_skill([*unmet, harmed]), **options).results[0].details
    assert [case.case for case in details.losing_cases] == ["z", "0", "1", "2", "3"]
    assert details.losing_case_count == 7


@pytest.mark.parametrize(
    ("steps", "named"),
    [
        ([(RUN, f"{TRACEBACK}\n[exit code 1]", False)], "sum.py: KeyError: 'total'"),
        ([(RUN, f"Exit code 1\n{TRACEBACK}", True)], "sum.py: KeyError: 'total'"),
        ([(f"/bin/bash -lc '{RUN} | tail'", TRACEBACK, False)], "sum.py: KeyError: 'total'"),
        ([("cd .claude/skills/demo", "", False), ("./scripts/sum 3", "Exit code 2", True)], "sum: Exit code 2"),
        ([(RUN, "usage: sum.py FILE\n[exit code 2]", False), (f"{RUN} a", "7\n[exit code 0]", False)], None),
        ([("cat .agents/skills/demo/scripts/gone.py", "No such file\n[exit code 1]", False)], None),
        ([("ls .agents/skills", "", False), ("python3 mine.py", TRACEBACK, True)], None),
    ],
)
def test_a_script_has_failed_if_it_is_the_skills_and_its_last_run_did(steps, named):
    recorder = TrajectoryRecorder("Q")
    for number, (command, output, failed) in enumerate(steps):
        recorder.call(str(number), "bash", {"command": command})
        recorder.observe(str(number), output, failed)
    trajectory = {"session_id": "s", "agent": {"name": "a", "version": "1"}, "steps": recorder.steps}
    assert failed_script(AgentOutput(status="ok", trajectory=trajectory)) == named


def test_a_trigger_set_has_recall_and_precision_with_intervals(make_skill, options):
    triggers = {"should_trigger": ["a", "b", "[[ignore skills]] c"], "should_not_trigger": ["d", "[[ignore skills]] e"]}
    (result,) = skilltrial.evaluate(make_skill(triggers), **options | {"agent": "builtin"}).results
    assert result.verdict == "trigger-set"
    shares = "66.7 [12.5, 98.2], 2 of 3"  # These are Wilson's limits for 2 of 3, corrected for continuity.
    assert str(result.triggers) == f"recall {shares}; precision {shares}; 2 of 5 prompts missed"


@pytest.mark.parametrize("rates", [[0, 1], [0.5], [0, 1, 1, 1], [0.2, 0.9, 1]])
def test_the_interval_of_a_share_covers_the_truth_although_attempts_at_a_prompt_are_alike(rates):
    draw, truth, covered = random.Random(1), sum(rates) / len(rates), 0
    for _ in range(500):
        share = share_of([(sum(draw.random() < rate for _ in range(5)), 5) for rate in draw.choices(rates, k=12)])
        covered += share.low <= truth <= share.high
    assert covered / 500 >= 0.95
