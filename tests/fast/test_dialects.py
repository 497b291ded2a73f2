"""A list of cases is read in any dialect, and what cannot be used costs only itself."""

import json
import unicodedata

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import skilltrial
from harness.layouts import LAYOUTS, passes, read, staged
from harness.scripted_model import KEY
from harness.skills import KNOWS_FACT, cases, manifest
from skilltrial.errors import InputError

GOOD = {"id": "good", "prompt": "Q", "assertions": ["A"]}


def dataset(root, document, **files):
    return read(root, {"evals/evals.json": document, **files})


@pytest.mark.parametrize(
    "document",
    [
        {"test_cases": [{"type": "should_trigger", "prompt": "A"}, {"type": "should_not_trigger", "prompt": "B"}]},
        {
            "evaluations": [
                {"prompt": "A", "skill_should_trigger": True},
                {"prompt": "B", "skill_should_trigger": False},
            ]
        },
        {
            "Fälle": [
                {"userPrompt": "A", "shouldTrigger": "yes"},
                {"input": {"query": "B"}, "expected": {"trigger": False}},
            ]
        },
        {
            "output_evals": [{"prompt": "A", "expected_chat_output": ["Says the code"]}],
            "more": {"should_not_trigger": ["B"]},
        },
        {
            "suites": [
                {
                    "name": "s",
                    "tests": [{"input": "A", "expected": "trigger"}, {"input": "B", "expected": "no_trigger"}],
                }
            ]
        },
        {"cases": {"a": {"prompt": "A", "should_trigger": 1}, "b": {"prompt": "B", "expected_skills": []}}},
        {"positive": [{"messages": [{"role": "user", "content": "A"}]}], "negative": ["B"]},
        {"should_trigger": [{"text": "A"}], "should_not_trigger": [{"text": "B"}]},
    ],
)
def test_cases_are_known_by_what_they_hold(tmp_path, document):
    suite = dataset(tmp_path, document)
    assert [(case.prompt, case.should_load) for case in suite.cases] == [("A", True), ("B", False)]
    assert [check.text for case in suite.cases for check in case.checks] in ([], ["Says the code"])
    assert suite.problems == []


@pytest.mark.parametrize(
    ("fields", "right", "wrong"),
    [
        ({"assertions": [{"type": "content", "pattern": r"OSPREY-\d+"}]}, "OSPREY-71", "OSPREY"),
        ({"assertions": [{"type": "must_not", "pattern": "HERON"}]}, "OSPREY", "HERON"),
        ({"assertions": [{"type": "output_not_contains", "value": "heron"}]}, "OSPREY", "HERON"),
        ({"assertions": [{"type": "contains_any", "values": ["a", "b"]}]}, "b", "c"),
        ({"assertions": [{"type": "not_contains", "value": ["a", "b"]}]}, "c", "b"),
        ({"assertions": [{"contains": "osprey"}]}, "OSPREY", "HERON"),
        ({"forbidden_regex": ["^a"]}, "ba", "ab"),
        ({"must_contain_any": ["a", "b"]}, "b", "c"),
        ({"assertions": [{"kind": "final_regex", "pattern": "^a"}]}, "ab", "ba"),
        ({"expected": {"mustNotContain": ["heron"]}}, "OSPREY", "HERON"),
    ],
)
def test_other_spellings_of_a_check(tmp_path, fields, right, wrong):
    (case,) = dataset(tmp_path, [{"prompt": "Q"} | fields]).cases
    assert (passes(case, right), passes(case, wrong)) == ([True], [False])


def test_the_checks_of_skillevaluator(tmp_path):
    script = {"script": "scripts/build.py"}
    checks = [
        {"type": "output_contains", "text": "Built"},
        script | {"type": "script_invoked"},
        script | {"type": "command_succeeded"},
    ]
    suite = dataset(tmp_path, [{"prompt": "Q", "checks": checks, "expected_script": "None"}])
    (case,) = suite.cases
    assert (passes(case, "Built"), passes(case, "built")) == ([True], [False])
    assert [(check.kind, check.value) for check in case.checks[1:]] == [("script_run", "build.py")]
    assert [(each.place, each.is_fault) for each in suite.left_out] == [("[0].checks[2]", False)]


@pytest.mark.parametrize(
    ("fields", "written"),
    [
        ({"expected": {"phase": "FIX", "scenes": ["A", "B"]}}, [{"phase": "FIX"}, {"scenes": ["A", "B"]}]),
        (
            {"expect": {"avoids": ["a fixed top margin", "a second page"]}},
            [{"avoids": "a fixed top margin"}, {"avoids": "a second page"}],
        ),
        ({"assertions": [{"id": "a", "type": "max_words", "limit": 80}]}, [{"type": "max_words", "limit": 80}]),
        (
            {"expected": {"a": 1}, "failure_conditions": ["invents a total"]},
            [{"a": 1}, {"failure_conditions": "invents a total"}],
        ),
        ({"assertions": [{"check": "plain_text", "signal": "asks"}]}, [{"type": "plain_text", "signal": "asks"}]),
        ({"expected_mode": "brief", "owner": "docs"}, [{"expected_mode": "brief"}]),
    ],
)
def test_the_judge_gets_an_authors_own_structure_as_it_is_written(tmp_path, fields, written):
    suite = dataset(tmp_path, [{"prompt": "Q"} | fields])
    assert [json.loads(check.text.partition(": ")[2]) for check in suite.cases[0].checks] == written
    assert "so the judge gets them as they are written" in suite.problems[0]


@pytest.mark.parametrize(
    "check", [{"exit_code": 0}, {"maxToolCalls": 3}, {"kind": "workspace", "command": "make", "source": "a b c d"}]
)
def test_the_judge_is_not_asked_what_it_cannot_see(tmp_path, check):
    suite = dataset(tmp_path, [{"prompt": "Q", "assertions": ["A", check]}])
    assert [check.text for check in suite.cases[0].checks] == ["A"]
    assert [(each.kind, each.is_fault) for each in suite.left_out] == [("check", False)]


def test_the_judge_gets_the_description_of_a_check_whose_text_is_a_word(tmp_path):
    suite = dataset(tmp_path, [{"prompt": "Q", "assertions": [{"text": "ruff", "description": "Names the linter"}]}])
    assert suite.cases[0].checks[0].text == "Names the linter (ruff)"


def test_a_bare_name_is_not_put_to_the_judge(tmp_path):
    nested = {"prompt": "Q", "evaluation_modes": ["routing"], "execution": {"assertions": ["B"]}}
    suite = dataset(tmp_path, [GOOD | {"expected_checks": ["quality_criteria"]}, nested])
    assert [[check.text for check in case.checks] for case in suite.cases] == [["A"], ["B"]]
    assert [each.cause for each in suite.left_out] == ["a check that is only a name has no equivalent"]


def test_a_turns_checks_say_which_reply_they_are_on(tmp_path):
    turns = [{"prompt": "A", "expectations": ["Asks for the date"]}, {"prompt": "B"}]
    suite = dataset(tmp_path, [{"turns": turns}])
    assert [check.text for check in suite.cases[0].checks] == ["In its reply to message 1: Asks for the date"]
    assert suite.problems == []


def test_a_cases_own_file_is_no_input(tmp_path):
    case = GOOD | {"prompt": "Which of these two plans is the cheaper one?"}
    files = {"evals/own.json": case, "evals/other.json": GOOD}
    suite = dataset(tmp_path, [case | {"files": list(files)}], **files)
    assert suite.cases[0].inputs == ["input/other.json"]
    assert "evals.json: a file that holds a case with its checks is given to no agent as an input" in suite.problems


def test_vallys_conversations_and_negative_cases_are_found(tmp_path):
    others = {"type": "skill-invocation", "config": {"disallowed": ["demo"], "required": ["other"]}}
    suite = read(
        tmp_path, {"../../evals/demo/deploy-eval.yaml": {"stimuli": [{"turns": ["A", "B"], "graders": [others]}]}}
    )
    assert [(case.prompt, case.turns, case.should_load) for case in suite.cases] == [("A", ["B"], False)]


def test_a_file_of_checks_that_names_no_case_changes_nothing(tmp_path):
    suite = dataset(tmp_path, [GOOD], **{"evals/rubric.json": {"other": ["B"]}})
    assert ([check.text for check in suite.cases[0].checks], suite.problems) == (["A"], [])


def test_a_file_of_checks_that_cannot_be_read_is_named(tmp_path):
    suite = dataset(tmp_path, [GOOD], **{"evals/assertions.json": '{"1": ["B"],}'})
    assert [check.text for check in suite.cases[0].checks] == ["A"]
    assert [(each.file.name, "line 1" in each.cause) for each in suite.left_out] == [("assertions.json", True)]


def test_steps_with_prompts_are_one_conversation(tmp_path):
    (case,) = dataset(tmp_path, {"steps": [{"prompt": "A"}, {"prompt": "B"}], "final_assertions": ["C"]}).cases
    assert (case.prompt, case.turns, len(case.checks)) == ("A", ["B"], 1)


def test_a_trigger_files_expectation_may_be_a_word(tmp_path):
    suite = read(
        tmp_path, {"evals/trigger.json": [{"prompt": "A", "expect": "trigger"}, {"prompt": "B", "expect": "no"}]}
    )
    assert [(case.should_load, case.checks) for case in suite.cases] == [(True, []), (False, [])]


def test_a_folder_of_cases_for_several_skills_gives_each_only_its_own(tmp_path):
    files = {
        "../../evals/prompts/demo.json": GOOD | {"id": "by name"},
        "../../evals/prompts/a.json": GOOD | {"id": "by address", "skill_url": "https://example.com/demo/SKILL.md"},
        "../../evals/prompts/b.json": GOOD | {"skill_url": "https://example.com/other/SKILL.md"},
        "../other/SKILL.md": manifest("other"),
    }
    assert [case.id for case in read(tmp_path, files).cases] == ["by address", "by name"]


def test_prompts_without_checks_and_triggers_yield_to_cases_with_checks(tmp_path):
    files = {
        "test-prompts.json": [{"prompt": "Only a prompt"}],
        "../../suites/demo/trigger-eval.json": [{"query": "A trigger", "should_trigger": True}],
        "../../suites/demo/evals/evals.json": {"skill_name": "demo", "evals": [GOOD]},
    }
    assert [case.id for case in read(tmp_path, files).cases] == ["good"]


def test_checks_and_fixtures_are_found_under_other_names(tmp_path):
    entries = [
        {"prompt": "Q", "judge": [{"check": "A", "weight": 0.3}], "scaffold": "app"},
        GOOD | {"fixture": "suites/shop"},
        GOOD | {"id": "described", "fixture": "suites"},
    ]
    suite = dataset(tmp_path, entries, **{"templates/app/a.txt": "a", "../../suites/shop/b.txt": "b"})
    assert [(check.text, check.weight) for check in suite.cases[0].checks] == [("A", 0.3)]
    assert [case.inputs for case in suite.cases] == [["a.txt"], ["b.txt"], []]


def test_no_dataset_is_chosen_among_alternatives(tmp_path):
    suite = read(tmp_path, {"eval/gpu.json": [GOOD], "eval/hosted.json": [GOOD]})
    assert (suite.cases, suite.problems) == (
        [],
        ["other datasets are run only when named: eval/gpu.json, eval/hosted.json"],
    )


def test_values_in_json_mean_what_was_typed(tmp_path):
    checks = r'{"type": "contains", "phrase": 19.90}, {"type": "not_contains_pattern", "pattern": "\b4711\b"}'
    (case,) = dataset(tmp_path, f'[{{"id": 1.10, "prompt": "Q", "assertions": [{checks}]}}]').cases
    assert case.id == "1.10"
    assert passes(case, "19.95 and 4711") == [False, False]
    assert passes(case, "19.90 and 47110") == [True, True]


BAD_CASES = [
    ('{"id": 1}', r"\[0\].prompt: is required"),
    ('{"prompt": ["Q"]}', r"\[0\].prompt: must be text"),
    ('{"task": "ui_audit"}', r"\[0\].prompt: is required"),
    ('"Q"', r"\[0\]: must be an object"),
    ('{"prompt": "Q", "assertions": ["a"], "assertions": ["b"]}', "assertions: appears twice"),
    ('{"prompt": "Q", "should_trigger": "perhaps"}', "should_trigger: must be true or false"),
    ('{"prompt": "Q", "assertions": [{"type": "regex", "pattern": "("}]}', "not a regular expression"),
    ('{"prompt": "Q", "files": ["absent.txt"]}', "files: 'absent.txt' is neither in"),
    ('{"prompt": "Q", "files": ["/etc/passwd"]}', "must be a path inside"),
    ('{"prompt": "Q", "files": ["../../../outside.txt"]}', "leads outside"),
    ('{"prompt": "Q", "files": ["evals/evals.json"]}', "an agent may not see"),
]


@pytest.mark.parametrize(("case", "cause"), BAD_CASES)
def test_a_bad_case_is_named_and_refuses_only_a_dataset_that_has_no_other(tmp_path, case, cause):
    (tmp_path / "outside.txt").write_text("secret")
    suite = dataset(tmp_path / "root", f"[{case}, {json.dumps(GOOD)}]")
    (omission,) = suite.left_out
    assert [case.id for case in suite.cases] == ["good"]
    assert (omission.kind, omission.file.name, omission.place[:3], omission.is_fault) == (
        "case",
        "evals.json",
        "[0]",
        True,
    )
    assert suite.problems[0].startswith("case '1' is not run: evals/evals.json: [0]")
    with pytest.raises(InputError, match=rf"evals\.json: .*{cause}"):
        dataset(tmp_path / "root", f"[{case}]")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('{"evals": "Q"}', "evals: must be a list"),
        ('{"items": [{"ask": "Q"}]}', "no list in it has a request, such as a `prompt`; its fields are items"),
        ('[{"prompt": "\\ud800"}]', "surrogates not allowed"),
        ("[" * 100_000, "nested too deeply"),
    ],
    ids=lambda value: value[:20],
)
def test_a_bad_dataset_is_refused_with_its_true_cause(tmp_path, text, cause):
    with pytest.raises(InputError, match=rf"evals\.json: .*{cause}"):
        dataset(tmp_path, text)


def test_a_bad_line_and_a_repeated_id_lose_no_other_case(tmp_path):
    suite = read(tmp_path, {"evals/evals.jsonl": "\n".join([json.dumps(GOOD), "{", json.dumps(GOOD)])})
    assert [case.id for case in suite.cases] == ["good", "good#3"]
    assert "line 2 column 2" in suite.left_out[0].cause


def test_a_case_may_name_the_skill_a_shared_fixture_or_turns(tmp_path):
    entries = [
        GOOD | {"id": 1, "files": ["SKILL.md"]},
        GOOD | {"id": 2, "files": ["../../fixtures/a.txt"]},
        {"turns": ["A", "B"]},
    ]
    suite = dataset(tmp_path, entries, **{"../../fixtures/a.txt": "a"})
    own, shared, conversation = suite.cases
    assert (own.inputs, own.inputs_digest, own.skill_inputs) == ([], None, ["input/SKILL.md"])
    assert staged(suite, shared) == {"fixtures/a.txt": "a", "input/fixtures/a.txt": "a"}
    assert (conversation.prompt, conversation.turns) == ("A", ["B"])


@pytest.mark.parametrize(("written", "stored"), [("NFD", "NFC"), ("NFC", "NFD")])
def test_an_input_is_found_in_either_form_of_its_name(tmp_path, written, stored):
    name = "evals/files/März/größe é.txt"
    files = {unicodedata.normalize(stored, name): "a"}
    (case,) = dataset(tmp_path, [GOOD | {"files": [unicodedata.normalize(written, name)]}], **files).cases
    assert case.inputs == [unicodedata.normalize(written, "input/März/größe é.txt")]


def test_the_result_names_what_was_left_out_and_what_chat_cannot_be_shown(model, make_skill, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MODEL_KEY", KEY)
    inputs = {"a.txt": "仓库", "stock.csv": "仓库".encode("gbk"), "sheet.xlsx": b"PK\0"}
    entries = [case | {"files": [name]} for case, name in zip(cases(3), inputs, strict=True)]
    entries[0]["assertions"] = [KNOWS_FACT, {"type": "command", "run": "make"}]
    skill = make_skill(entries, files={f"evals/{name}": data for name, data in inputs.items()})
    server = {"base_url": f"{model.url}/v1", "api_key_env": "MODEL_KEY"}
    (result,) = skilltrial.evaluate(skill, agent="chat", model="scripted", attempts=1, **server).results
    assert (result.pairs, result.score.with_, result.score.without) == (1, 1, 0)
    assert (
        "chat is shown only UTF-8 text, so it does not run '1', '2', for input/sheet.xlsx, input/stock.csv"
        in result.problems
    )
    assert any(problem.startswith("case '0' is easier to pass, without 1 check") for problem in result.problems)


KEYS = st.sampled_from(
    ["id", "prompt", "assertions", "files", "type", "pattern", "path", "value", "config", "vars", "input", "expected"]
)
WORDS = st.sampled_from(
    ["contains", "regex", "..", "/", "\0", "*", "{{a}}", "file://", "a.yaml", "x" * 300, "text", "llm"]
)
LEAVES = st.none() | st.booleans() | st.integers() | st.text(max_size=3) | WORDS
VALUES = st.recursive(
    LEAVES, lambda inner: st.lists(inner, max_size=2) | st.dictionaries(KEYS, inner, max_size=3), max_leaves=5
)


def containers(value):
    if isinstance(value, dict | list):
        yield value
        for inner in value.values() if isinstance(value, dict) else value:
            yield from containers(inner)


@settings(max_examples=150)
@given(st.sampled_from(sorted(LAYOUTS)), st.data())
def test_a_damaged_dataset_in_any_layout_is_read_or_refused_by_name(tmp_path_factory, layout, data):
    root, files = tmp_path_factory.getbasetemp() / f"damaged {layout}", json.loads(json.dumps(LAYOUTS[layout]))
    holder = data.draw(st.sampled_from(list(containers(files))))
    keys = st.sampled_from(range(len(holder)) if isinstance(holder, list) else list(holder))
    holder[data.draw(keys if holder is files or isinstance(holder, list) else keys | KEYS)] = data.draw(VALUES)
    try:
        assert all(case.prompt.strip() for case in read(root, files).cases)
    except InputError as error:
        assert str(error).startswith(str(root))
