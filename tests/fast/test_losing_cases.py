"""The cases that lost, with their causes, and the result of a trigger set."""

import random

import pytest

import skilltrial
from harness.skills import KNOWS_FACT, cases
from skilltrial.grading.script_failures import failed_script
from skilltrial.model.records import AgentOutput, Assessment
from skilltrial.scoring.caveats import Shortfalls
from skilltrial.scoring.triggers import share_of
from skilltrial_runner.trajectory import TrajectoryRecorder

TRACEBACK = "Traceback (most recent call last):\n  File ...\nKeyError: 'total'\n"
RUN = "python3 .agents/skills/demo/scripts/sum.py"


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
        ([(RUN, f"{TRACEBACK}\n\nCommand exited with code 1", True)], "sum.py: KeyError: 'total'"),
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


def test_the_limits_of_a_share_are_wilsons_with_the_correction_for_continuity():
    share = share_of([(1, 1)] * 81 + [(0, 1)] * 182)
    assert (round(share.low, 4), round(share.high, 4)) == (0.2535, 0.3682)


@pytest.mark.parametrize("rates", [[0, 1], [0.5], [0, 1, 1, 1], [0.2, 0.9, 1]])
def test_the_interval_of_a_share_covers_the_truth_although_attempts_at_a_prompt_are_alike(rates):
    draw, truth, covered = random.Random(1), sum(rates) / len(rates), 0
    for _ in range(500):
        share = share_of([(sum(draw.random() < rate for _ in range(5)), 5) for rate in draw.choices(rates, k=12)])
        covered += share.low <= truth <= share.high
    assert covered / 500 >= 0.95


def test_a_caveat_does_not_lay_every_lack_or_failure_on_the_commonest():
    lacking, failing = Shortfalls(), Shortfalls()
    for missing, failure in [("the program a", "timeout: 1 s")] * 2 + [("the program b", "error: crashed")]:
        lacking.add("with", Assessment(score=0, checks=[], missing_dependency=missing))
        failing.add("with", Assessment(score=0, checks=[], agent_failure=failure))
    failing.add("without", Assessment(score=0, checks=[]))
    assert lacking.caveat("inconclusive", 3).text.endswith("3 trials lacked the program a or another dependency")
    assert failing.caveat("inconclusive", 3).text.endswith(" or otherwise failed in 3 trials")
