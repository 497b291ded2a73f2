import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from harness.skills import KNOWS_FACT, cases, manifest, write_files
from skilltrial.errors import InputError
from skilltrial.suite import read_suite
from skilltrial.suite.datasets import read_dataset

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
    assert (done.returncode, model.requests, laptop.store.exists()) == (0, [], False)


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
    assert (done.returncode, broken["verdict"], fine["pairs"]) == (2, "not-run", 1)
    assert broken["lift"] == {"value": None, "low": None, "high": None}
    assert "evals.json: is not valid JSON: Expecting value: line 1 column 12" in broken["problems"][0]


def test_finding_no_skill_is_an_error(laptop):
    done = laptop.plan(".")
    assert (done.returncode, done.stdout) == (2, "")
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
    assert (done.returncode, model.requests) == (2, [])
    assert cause in done.stderr


@pytest.mark.parametrize(
    ("dataset", "cause"),
    [
        ('{"evals": [{"id": 1}]}', r"evals\[0\].prompt: is required"),
        ('{"evals": {"prompt": "Q"}}', "evals: must be a list"),
        ('[{"prompt": ["Q"]}]', r"\[0\].prompt: must be text"),
        ('[{"id": 1, "prompt": "A"}, {"id": "1", "prompt": "B"}]', "id: '1' names more than one case"),
        ('[{"prompt": "Q", "assertions": ["a"], "assertions": ["b"]}]', "assertions: appears twice"),
        ('[{"prompt": "Q", "should_trigger": "false"}]', "should_trigger: must be true or false"),
        ('[{"prompt": "Q", "assertions": [{"type": "contain", "phrase": "x"}]}]', r"assertions\[0\].type: must be"),
        ('[{"prompt": "Q", "assertions": [{"type": "contains_pattern", "pattern": "("}]}]', "not a regular expression"),
        ('[{"prompt": "Q", "files": ["absent.txt"]}]', "case '1' is not run: files: 'absent.txt' is neither in"),
        ('[{"prompt": "Q", "files": ["../other"]}]', "must be a path inside"),
        ('[{"prompt": "Q", "files": ["evals/evals.json"]}]', "an agent may not see"),
        ('[{"prompt": "Q", "files": ["SKILL.md"]}]', "an agent may not see"),
        ('[{"prompt": "\\ud800"}]', "surrogates not allowed"),
        ("[" * 100_000, "nested too deeply"),
    ],
    ids=lambda value: value[:40],
)
def test_a_bad_dataset_names_file_field_and_cause(make_skill, dataset, cause):
    folder = make_skill([], files={"evals/evals.json": dataset})
    with pytest.raises(InputError, match=rf"evals\.json: .*{cause}"):
        read_suite(folder, folder)


@pytest.mark.parametrize(
    ("text", "name", "description", "note"),
    [
        ("---\nname: other\ndescription: >-\n  One\n  line\nextra: [1]\n---\n", "other", "One line", None),
        ("---\nName: demo\ndescription: Steps: 1) a\n  and: b\n---\n", "demo", "Steps: 1) a and: b", "not valid YAML"),
        ("---\nname: demo\ndescription:\xa0d\n---\n", "demo", "d", "no-break space"),
        ("---\nname: ../up\ndescription: d\n---\n", "demo", "d", "no usable name"),
        ("---\nname: demo\n---\n", "demo", "", "no description"),
        ("# Just a body", "demo", "", "does not open with front matter"),
    ],
)
def test_front_matter_is_read_leniently_and_its_faults_are_named(make_skill, text, name, description, note):
    folder = make_skill(cases(1), files={"SKILL.md": text})
    suite = read_suite(folder, folder)
    assert (suite.skill.name, suite.skill.description) == (name, description)
    assert note in suite.problems[0] if note else suite.problems == []


def test_a_manifest_in_another_encoding_is_refused(make_skill):
    folder = make_skill([], files={"SKILL.md": "---\nname: caf\xe9\n---\n".encode("latin-1")})
    with pytest.raises(InputError, match=r"SKILL\.md: is not UTF-8"):
        read_suite(folder, folder)


def test_a_linked_skill_is_found_once_and_one_outside_is_refused(laptop, make_skill, tmp_path):
    make_skill(cases(1))
    write_files(tmp_path / "elsewhere", {"SKILL.md": manifest("far")})
    (tmp_path / "skills/.claude").mkdir()
    (tmp_path / "skills/.claude/demo").symlink_to("../demo")
    (tmp_path / "skills/far").symlink_to("../elsewhere")
    demo, far = laptop.plan("skills").json["skills"]
    assert (demo["path"], demo["trials"], far["trials"]) == ("skills/demo", 6, 0)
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
    assert (row["trials"], row["outcomeChecks"], row["usageChecks"], row["detectableLift"]) == (60, 10, 20, 0.36)
    judge = (143_000 + 600 + 2 * 8192) / 1e6
    assert row["worstCaseUsd"] == pytest.approx(60 * (1000 * 2 / 1e6 + judge), rel=0.01)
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
    assert (row["name"], row["trials"], row["problems"]) == ("demo", 6, [])


def test_the_agent_is_never_given_evaluator_files_or_secrets(make_skill):
    kept = {"scripts/run.sh": "x", "references/evals/guide.md": "x", ".env.example": "x"}
    nested = {"parts/inner/SKILL.md": manifest("inner"), "parts/inner/evals/evals.json": "[]"}
    folder = make_skill(cases(1), files=kept | nested | {"BENCHMARK.md": "x", ".env": "KEY=1", ".git/config": "x"})
    assert set(read_suite(folder, folder).skill.tree.files) == {"SKILL.md", "parts/inner/SKILL.md", *kept}


@pytest.mark.parametrize(
    ("target", "cause"), [("../../outside.txt", "leads outside"), ("evals/evals.json", "may not see"), (".", "itself")]
)
def test_links_cannot_bring_in_what_is_not_the_skills(make_skill, tmp_path, target, cause):
    folder = make_skill(cases(1))
    (tmp_path / "outside.txt").write_text("private")
    (folder / "link").symlink_to(target)
    with pytest.raises(InputError, match=cause):
        read_suite(folder, folder)


@pytest.mark.parametrize(
    ("statement", "is_usage"),
    [
        ("The agent read SKILL.md before acting", True),
        ("Loads the code-book skill", True),
        ("The code-book skill is not triggered", True),
        ("Runs scripts/lookup.py with the harbour's name", True),
        ("The answer gives the code 4711", False),
        ("Recommends a lookup table", False),
        ("Uses metric units", False),
        ("Routes to some-other-skill-name", True),
        ("Identifies the candidate's top three skills", False),
        ("Uses a skill level of 3", False),
        ("Output matches the reference file", False),
        ("Reads the paper and lists its references", False),
        ("Creates a CHANGELOG.md with an entry", False),
        ("Follows CHANGELOG.md", True),
        ({"type": "tool-arg-contains", "name": "bash", "path": "command", "value": "scripts/lookup.py"}, True),
        ({"type": "tool-called", "name": "bash"}, False),
    ],
)
def test_checks_that_only_a_skills_user_can_pass_are_usage(make_skill, statement, is_usage):
    folder = make_skill(
        cases(1, assertions=[statement]), "code-book", files={"scripts/lookup.py": "", "CHANGELOG.md": ""}
    )
    assert read_suite(folder, folder).cases[0].checks[0].usage is is_usage


KEYS = st.sampled_from(
    ["evals", "id", "prompt", "assertions", "expected_behavior", "files", "type", "text", "phrase", "pattern", "file"]
)
LEAVES = (
    st.none() | st.booleans() | st.integers() | st.text(max_size=5) | st.sampled_from(["contains_pattern", "contains"])
)
DOCUMENTS = st.recursive(LEAVES, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner, max_size=5))


@given(DOCUMENTS | st.builds(lambda checks: {"prompt": "Q", "assertions": checks}, DOCUMENTS))
def test_any_json_is_read_or_refused_with_its_path(tmp_path_factory, document):
    path = tmp_path_factory.getbasetemp() / "fuzzed.json"
    path.write_text(json.dumps(document))
    try:
        assert all(case.prompt.strip() for case, *_ in read_dataset(path, "demo").cases)
    except InputError as error:
        assert str(error).startswith(str(path))
