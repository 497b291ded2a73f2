import json

import pytest

from harness.skills import KNOWS_FACT, cases, manifest, write_files
from skilltrial.suite import read_suite

NVIDIA_SHAPE = [
    {"id": "a", "question": "Q", "ground_truth": "G", "expected_skill": "demo", "expected_behavior": ["Says 'x'"]},
    {"id": "b", "question": "Q", "ground_truth": "G", "expected_skill": None, "expected_behavior": "Declines"},
    {"id": "c", "question": "Q", "ground_truth": "G", "expected_skill": "demo", "should_trigger": False},
]


def test_both_shapes_are_counted_and_no_model_is_called(laptop, make_skill, model):
    make_skill(cases(2), "guide")
    make_skill([], "nvidia", files={"evals/evals.json": json.dumps(NVIDIA_SHAPE)})
    done = laptop.plan("skills", "--agent", "chat", "--agent", "builtin")
    rows = [
        [row[key] for key in ("name", "path", "cases", "negatives", "trials", "problems")]
        for row in done.json["skills"]
    ]
    assert rows == [["guide", "skills/guide", 2, 0, 24, []], ["nvidia", "skills/nvidia", 3, 2, 36, []]]
    assert done.returncode == 0
    assert model.requests == []
    assert not laptop.store.exists()


def test_the_table_shows_a_skills_text_as_text(laptop, make_skill):
    make_skill([{"id": "[bold]x\x1b[2J", "prompt": "Q"}])
    shown = laptop.command("plan", "skills").stdout
    assert "[bold]x" in shown
    assert "no outcome to grade" in shown
    assert "\x1b" not in shown


def test_a_broken_skill_does_not_stop_the_others(laptop, make_skill):
    make_skill(cases(1), "broken", files={"evals/evals.json": '{"evals": [}'})
    make_skill(cases(1), "fine")
    done = laptop.run("skills", "--agent", "chat")
    broken, fine = done.json["results"]
    assert done.returncode == 2
    assert broken["verdict"] == "not-run"
    assert fine["pairs"] == 1
    assert broken["lift"] == {"value": None, "low": None, "high": None}
    assert "evals.json: is not valid JSON: Expecting value: line 1 column 12" in broken["problems"][0]


def test_finding_no_skill_is_an_error(laptop):
    done = laptop.plan(".")
    assert done.returncode == 2
    assert done.stdout == ""
    assert "no SKILL.md" in done.stderr


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--agent", "clever"], "'clever' is not chat, builtin, claude-code"),
        (["--price", "3"], "expected IN,OUT"),
        (["--max-cost", "nan"], "not an amount"),
        (["--attempts", "0"], "--attempts"),
        (["--base-url", "localhost:8000"], "--base-url: must be an http or https URL"),
        (["--api-key-env", "UNSET"], "is not set"),
        (["--max-cost", "1"], "needs a price for the model 'scripted'"),
        (["--store", "gs://bucket"], "a store is a folder or s3://"),
    ],
)
def test_a_bad_option_is_named_before_any_call(laptop, make_skill, model, arguments, cause):
    done = laptop.run(make_skill(cases(1)), *arguments)
    assert done.returncode == 2
    assert model.requests == []
    assert cause in done.stderr


def test_a_linked_skill_is_found_once_and_one_outside_is_refused(laptop, make_skill, tmp_path):
    make_skill(cases(1))
    write_files(tmp_path / "elsewhere", {"SKILL.md": manifest("far")})
    (tmp_path / "skills/.claude").mkdir()
    (tmp_path / "skills/.claude/demo").symlink_to("../demo")
    (tmp_path / "skills/far").symlink_to("../elsewhere")
    demo, far = laptop.plan("skills").json["skills"]
    assert demo["path"] == "skills/demo"
    assert demo["trials"] == 6
    assert far["trials"] == 0
    assert "leads outside" in far["problems"][0]


def test_plan_gives_the_worst_cost_the_detectable_lift_and_the_split_of_checks(laptop, make_skill):
    checks = [
        "Reads SKILL.md",
        {"text": "Uses the demo skill's units", "usage": False},
        {"text": "Is ours", "usage": True},
    ]
    skill = make_skill(cases(10, assertions=checks))
    (row,) = laptop.plan(skill, "--price", "1,2", "--max-tokens", 1000, "--checks").json["skills"]
    assert [check["usage"] for check in row["checks"][:3]] == [True, False, True]
    assert row["trials"] == 60
    assert row["outcomeChecks"] == 10
    assert row["usageChecks"] == 20
    assert row["detectableLift"] == 0.36
    replies = 2 * (8192 + 128_000)  # A call whose reply is cut is sent again.
    judge = 2 * (2 * (223_000 + 600 + 8 * 37_000) + replies)
    agent = 20 * 1000 + 2 * 3000 + replies
    assert row["worstCaseUsd"] == pytest.approx(60 * (agent + judge) / 1e6, rel=0.01)
    assert laptop.plan(skill).json["skills"][0]["worstCaseUsd"] is None


def test_files_as_people_save_them_give_the_same_plan(laptop, tmp_path):
    dataset = {"evals": [{"id": "é", "prompt": "Qué?", "assertions": [KNOWS_FACT], "files": ["evals/files/é.txt"]}]}
    typed = {
        "Evals": [{"ID": "é", "Prompt": "Qué?", "Assertions": [KNOWS_FACT, ""], "Files": "evals\\files\\é.txt"}, {}]
    }
    given_file = {"evals/files/é.txt": "x"}
    clean = write_files(tmp_path / "a", {"SKILL.md": manifest(), "evals/evals.json": json.dumps(dataset), **given_file})
    saved = {
        "skill.md": manifest().replace("\n", "\r\n").encode("utf-8-sig"),
        "evals/Evals.json": json.dumps(typed, ensure_ascii=False, indent=1).replace("\n", "\r\n").encode("utf-8-sig"),
    }
    windows = write_files(tmp_path / "b", saved | given_file)
    assert read_suite(windows, windows).cases == read_suite(clean, clean).cases
    (row,) = laptop.plan(windows, LANG="C", LC_ALL="C").json["skills"]
    assert row["name"] == "demo"
    assert row["trials"] == 6
    (problem,) = row["problems"]
    assert problem.startswith("skill.md is measured under that name")
