"""The cases of other tools are found, and mean here what they mean there."""

import json
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import skilltrial
from harness.layouts import LAYOUTS, PROMPT, WAZA, page, passes, read, staged
from harness.skills import manifest, write_files
from skilltrial.grading.mechanical import grade_files, grade_tool_calls
from skilltrial.model.records import AgentOutput
from skilltrial.suite import read_suite

OTHER_SKILL = {"../other/SKILL.md": manifest("other", "Other")}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_each_layout_is_found_and_none_of_its_files_reaches_the_agent(tmp_path, layout):
    suite = read(tmp_path, LAYOUTS[layout])
    (case,) = suite.cases
    (check,) = case.checks
    assert (case.id, case.prompt, case.should_load) == ("one", PROMPT, True)
    assert "4711" in check.text
    assert suite.left_out == []
    assert not any("not checked" in problem or "other datasets" in problem for problem in suite.problems)
    assert list(suite.skill.tree.files) == ["SKILL.md"]


def test_a_layout_that_is_not_in_use_is_named_and_reaches_no_agent(tmp_path):
    files = {
        "eval.yaml": {
            "tasks": [
                {"name": "a", "instruction": "Ask", "graders": [{"type": "deterministic", "run": "sh graders/a.sh"}]}
            ]
        },
        "graders/a.sh": "grep 4711",
        "quality/one/prompt.md": PROMPT,
        "quality/one/graders/a.md": page("Gives 4711", type="llm"),
    }
    suite = read(tmp_path, files | {"evals/evals.json": [{"prompt": "Q"}]})
    assert "other datasets are run only when named: eval.yaml" in suite.problems
    assert list(suite.skill.tree.files) == ["SKILL.md"]


def test_cases_above_several_skills_go_to_those_that_they_name(tmp_path):
    shared = [{"id": "mine", "skill": "demo", "prompt": "A"}, {"skill": "other", "prompt": "B"}, {"prompt": "C"}]
    assert [case.id for case in read(tmp_path, OTHER_SKILL | {"../../evals/evals.json": shared}).cases] == ["mine"]


def test_cases_above_several_skills_that_name_none_run_when_named(tmp_path):
    files = OTHER_SKILL | {f"../../{name}": content for name, content in LAYOUTS["tessl"].items()}
    assert read(tmp_path, files).problems == ["evals does not say which skill it tests; name it with --dataset"]
    assert len(read(tmp_path, files, "evals").cases) == 1


def test_cases_in_any_folder_go_to_the_skill_that_they_name_and_the_rest_are_named_once(tmp_path):
    graded = {"prompt": PROMPT, "assertions": ["Gives 4711"]}
    files = {
        "../../qa/round-2/cases.json": [graded | {"id": name, "skill": name} for name in ("demo", "other")],
        "../../notes/trigger-corpus.json": [{"query": "Hello there", "should_trigger": False}],
        "../../src/fixtures/cases.json": [graded],
    }
    suite = read(tmp_path, OTHER_SKILL | files)
    other = read_suite(tmp_path / "skills/other", tmp_path)
    assert [case.id for case in (*suite.cases, *other.cases)] == ["demo", "other"]
    assert [problem for problem in (*suite.problems, *other.problems) if "--dataset" in problem] == [
        "notes/trigger-corpus.json does not say which skill it tests; name it with --dataset"
    ]


@pytest.mark.parametrize(("skill", "fields"), [("tasks", {}), ("demo", {"expected_skill": "other"})])
def test_a_skill_does_not_take_cases_that_have_its_name_by_chance(tmp_path, skill, fields):
    files = {
        f"skills/{skill}/SKILL.md": manifest(skill),
        "skills/other/SKILL.md": manifest("other"),
        f"router/eval/{skill}.json": json.dumps([{"prompt": PROMPT, "assertions": ["Gives 4711"], **fields}]),
    }
    assert read_suite(write_files(tmp_path, files) / "skills" / skill, tmp_path).cases == []


def test_the_latest_iteration_of_a_workspace_has_the_cases_until_the_skill_has_its_own(tmp_path):
    def iteration(number):
        case = {"eval_id": number, "prompt": PROMPT, "assertions": ["Gives 4711"]}
        return {f"../demo-workspace/iteration-{number}/eval-a/eval_metadata.json": case}

    for number in (9, 10):
        assert [case.prompt for case in read(tmp_path, iteration(number)).cases] == [PROMPT]
    assert read(tmp_path, {}).datasets[0].parts[-3] == "iteration-10"
    assert [case.prompt for case in read(tmp_path, {"evals/evals.json": [{"prompt": "Own"}]}).cases] == ["Own"]


def test_many_datasets_in_one_folder_hide_no_other_from_the_note(tmp_path):
    names = [*(f"more/{number}-cases" for number in range(12)), "spare/cases", "evals"]
    suite = read(tmp_path, {f"evals/{name}.json": [{"prompt": name, "assertions": ["B"]}] for name in names})
    assert "other datasets are run only when named: 12 in evals/more/, evals/spare/cases.json" in suite.problems


def test_a_prompt_and_a_fixture_may_be_files_beside_the_cases(tmp_path):
    written = [
        {"prompt": "prompts/a.md", "expected": "right/a.md", "fixture": "fixtures/a"},
        {"prompt": "absent.md", "fixture": "a repository with a failing test"},
    ]
    files = {"evals/prompts/a.md": PROMPT, "evals/right/a.md": "4711", "evals/fixtures/a/src/a.py": "pass"}
    suite = read(tmp_path, files | {"evals/evals.json": written})
    assert [(case.prompt, case.reference) for case in suite.cases] == [(PROMPT, "4711"), ("absent.md", None)]
    assert staged(suite, suite.cases[0]) == {"src/a.py": "pass"}
    assert suite.problems == ["evals.json: these fields are not checked or applied: fixture"]


def test_a_label_or_a_skills_name_that_is_expected_is_no_check(tmp_path):
    written = {
        "evals": [{"prompt": "A", "expect": ["harbour-codes"]}, {"prompt": "B", "expect": "no-such-skill"}],
        "trigger_evals": [{"prompt": "C", "expected": "trigger"}],
    }
    suite = read(tmp_path, {"../harbour-codes/SKILL.md": manifest("harbour-codes"), "evals/evals.json": written})
    assert [(len(case.checks), case.should_load) for case in suite.cases] == [(0, None), (1, True), (0, True)]


def test_neither_a_comment_line_nor_a_checks_id_is_a_fault(tmp_path):
    written = json.dumps({"task": PROMPT, "rubric": [{"id": "code", "c": "Gives the code 4711"}]})
    suite = read(tmp_path, {"evals/evals.jsonl": f"# One case a line\n{written}\n", "evals.json": [{"prompt": "B"}]})
    assert ([len(case.checks) for case in suite.cases], suite.left_out) == ([1], [])
    assert "other datasets are run only when named: evals.json" in suite.problems


def test_cases_that_are_prose_are_named(tmp_path):
    suite = read(tmp_path, {"evals/README.md": "About", "evals/harbour.md": f"Ask: {PROMPT}"})
    assert suite.problems == ["cases that are prose or code are not read: evals/harbour.md"]


@pytest.mark.parametrize(
    ("judge", "right", "wrong"),
    [
        ({"success": [{"output_contains": {"any": ["Kite", "Gull"]}}]}, "Gull", "gull"),
        ({"success": [{"output_matches": {"not": [r"\d"]}}]}, "none", "7"),
        ({"failure": [{"output_contains": {"any": ["Kite", "Gull"]}}]}, "Tern", "Gull"),
        ({"failure": [{"output_contains": {"all": ["Kite", "Gull"]}}]}, "Gull", "Gull, Kite"),
        ({"failure": [{"output_contains": {"not": ["Kite"]}}]}, "Kite", "Gull"),
    ],
)
def test_a_skill_up_case_without_a_judge_has_the_suites(tmp_path, judge, right, wrong):
    spec = {"cases": {"files": ["evals/cases/a.yaml"]}, "judge": {"type": "rule_based", **judge}}
    written = {"input": {"prompt": PROMPT}, "context": {"files": {"src/a.py": "pass"}}}
    suite = read(tmp_path, {"evals/eval.yaml": spec, "evals/cases/a.yaml": written})
    (case,) = suite.cases
    assert (passes(case, right), passes(case, wrong)) == ([True], [False])
    assert staged(suite, case) == {"src/a.py": "pass"}


def test_a_markdown_fence_around_a_table_is_no_case(tmp_path):
    suite = read(tmp_path, {"evals/tests.csv": f"```csv\nquestion,__expected\n{PROMPT},contains: 4711\n```\n"})
    assert ([case.prompt for case in suite.cases], suite.left_out) == ([PROMPT], [])


def test_of_a_plugins_docs_the_baseline_lacks_only_what_the_plugin_leads_to(tmp_path):
    pages = {f"docs/{name}.md": f"This is the long page about the {name}." for name in ("spec", "method", "steps")}
    files = pages | {
        ".claude-plugin/plugin.json": '{"name": "kit"}',
        "skills/demo/SKILL.md": f"{manifest()}\nFollow ../../docs/method.md, and look for a docs/spec.md.",
        "commands/go.md": "Read ${CLAUDE_PLUGIN_ROOT}/docs/steps.md",
        "evals/evals.json": json.dumps([{"prompt": PROMPT, "files": list(pages)}]),
    }
    (case,) = read_suite(write_files(tmp_path, files), tmp_path).cases
    assert case.inputs == ["input/docs/spec.md"]
    assert case.skill_inputs == ["input/docs/method.md", "input/docs/steps.md"]


def test_a_broken_file_of_another_tool_is_named_with_its_cause(tmp_path):
    suite = read(tmp_path, {"evals/eval.yaml": "tasks: [\n", "evals/tasks/a.yaml": {"inputs": {"prompt": "Q"}}})
    (omission,) = suite.left_out
    assert (omission.kind, omission.file.name, suite.cases) == ("dataset", "eval.yaml", [])
    assert "evals/eval.yaml: is not valid YAML" in suite.problems[0]


def plugin_case(root, *graders, **case):
    graders = [{"name": str(number), **grader} for number, grader in enumerate(graders)]
    return read(root, {"evals/a/case.yaml": {"execution": {"prompt": "Q"}, "graders": graders, **case}})


@pytest.mark.parametrize(
    ("grader", "right", "wrong"),
    [
        ({"pattern": "code"}, "a code", "a CODE"),
        ({"pattern": "code", "flags": "gi"}, "a CODE", "a"),
        ({"pattern": "code", "match": "not_contains"}, "a", "code"),
        ({"pattern": "^- ", "flags": "m", "match": "count:2"}, "- a\n- b", "- a\n- b\n- c"),
        ({"pattern": "aa", "match": "count:2"}, "aaaa", "aaa"),
        ({"pattern": r"\bcode\b"}, "港code港", "codes"),
        ({"pattern": "a[^]b"}, "a\nb", "ab"),
    ],
)
def test_a_plugins_patterns_are_javascripts(tmp_path, grader, right, wrong):
    (case,) = plugin_case(tmp_path, {"type": "regex"} | grader).cases
    assert (passes(case, right), passes(case, wrong)) == ([True], [False])


def test_a_plugins_check_on_loading_says_whether_the_case_is_a_negative(tmp_path):
    loads = {"type": "tool_used", "tool": "Skill", "input_match": r'"skill"\s*:\s*"(?:[\w-]+:)?demo"'}
    (negative,) = plugin_case(tmp_path, loads | {"min": 0, "max": 0, "arm": "both"}).cases
    (positive,) = plugin_case(tmp_path, loads, {"type": "regex", "pattern": "a", "arm": "with-only"}).cases
    assert (negative.should_load, negative.checks[0].kind, negative.checks[0].negated) == (False, "skill_loaded", True)
    assert (positive.should_load, [check.usage for check in positive.checks]) == (True, [True, True])


@pytest.mark.parametrize(("command", "is_matched"), [("npm test", True), ("echo npm test", False)])
def test_a_plugins_input_match_sees_the_arguments_as_json(tmp_path, command, is_matched):
    (case,) = plugin_case(tmp_path, {"type": "tool_used", "tool": "Bash", "input_match": '"command":"npm'}).cases
    call = {"tool_call_id": "1", "function_name": "bash", "arguments": {"command": command}}
    steps = [{"step_id": 1, "source": "agent", "message": "", "tool_calls": [call]}]
    report = AgentOutput(
        status="ok", trajectory={"session_id": "s", "agent": {"name": "a", "version": "1"}, "steps": steps}
    )
    assert grade_tool_calls(case.checks[0].tool, report, is_usage=False)[0] is is_matched


def test_what_has_no_equivalent_is_named_with_its_file(tmp_path):
    files = LAYOUTS["plugin eval"] | {
        "evals/one/graders/order.md": page(type="tool_order", before="Read", after="Edit"),
        "evals/two/prompt.md": page(PROMPT, max_turns=3),
        "evals/two/case.yaml": {"context": {"history_file": "old.jsonl"}},
    }
    suite = read(tmp_path, files)
    assert [(each.kind, each.case, each.file.name, each.is_fault) for each in suite.left_out] == [
        ("case", "two", "prompt.md", False),
        ("check", "one", "order.md", False),
    ]
    assert suite.problems[1] == (
        "case 'one' is easier to pass, without 1 check: evals/one/graders/order.md: frontmatter: "
        "the grader 'tool_order' has no equivalent"
    )


def waza_case(root, *graders, **inputs):
    task = {"inputs": {"prompt": "Q", **inputs}, "graders": list(graders)}
    return read(root, {"evals/eval.yaml": WAZA, "evals/tasks/a.yaml": task, "evals/fixtures/src/a.txt": "kept old"})


def test_the_parts_of_a_waza_grader_share_its_weight(tmp_path):
    config = {"contains": ["A"], "not_contains_cs": ["B"], "regex_match": ["c+"], "regex_not_match": ["("]}
    suite = waza_case(tmp_path, {"type": "text", "weight": 2, "config": config})
    assert [check.weight for check in suite.cases[0].checks] == [0.5] * 3
    assert passes(suite.cases[0], "a b c") == [True] * 3
    assert passes(suite.cases[0], "B C") == [False] * 3
    assert suite.left_out[0].place == "graders[0].config.regex_not_match[0]"


ATOMS = st.sampled_from(
    ["'a' in output", "'b.' not in output", "'a' in output.lower()", "len(output) > 2", "len(output) <= 1"]
    + [f"{function}(w in output for w in ['a', 'A'])" for function in ("any", "all")]
)
EXPRESSIONS = st.recursive(
    ATOMS,
    lambda inner: st.builds("({} {} {})".format, inner, st.sampled_from(["and", "or", "and not"]), inner),
    max_leaves=4,
)


@settings(max_examples=50)
@given(EXPRESSIONS, st.text("aAb.\n", max_size=4))
def test_a_waza_expression_gives_what_python_would(tmp_path_factory, expression, answer):
    grader = {"type": "code", "config": {"assertions": [expression]}}
    (case,) = waza_case(tmp_path_factory.getbasetemp() / "expressions", grader).cases
    assert passes(case, answer) == [eval(expression, {"output": answer})]


async def test_a_check_on_a_file_also_sees_an_input_that_was_left_alone(tmp_path):
    patterns = [{"path": "src/a.txt", "must_match": ["kept", "new"], "must_not_match": ["old", "bad"]}]
    grader = {"type": "file", "config": {"must_exist": ["src/a.txt"], "content_patterns": patterns}}
    suite = waza_case(tmp_path, grader, files=[{"path": "src/a.txt"}])
    (case,) = suite.cases
    outcomes = [(await grade_files(check, AgentOutput(status="ok"), "/workspace", None))[0] for check in case.checks]
    assert outcomes == [True, False, False, True]
    assert (case.inputs, staged(suite, case)) == (["src/a.txt"], {"src/a.txt": "kept old"})
    assert [each.cause for each in suite.left_out] == ["a check that an input is kept or removed has no equivalent"]


def test_the_conversations_of_other_tools_are_ours(tmp_path):
    (scripted,) = waza_case(tmp_path, follow_up_prompts=["Go on"]).cases
    (answered,) = waza_case(tmp_path, responder={"instructions": "You live in Oslo.", "max_followups": 2}).cases
    provider = {"id": "promptfoo:simulated-user", "config": {"maxTurns": 3}}
    test = {"vars": {"query": "Q", "instructions": "You live in Oslo."}, "provider": provider}
    (simulated,) = read(tmp_path / "b", {"evals/promptfooconfig.yaml": {"tests": [test]}}).cases
    assert scripted.turns == ["Go on"]
    assert (answered.user.persona, answered.user.max_turns) == ("You live in Oslo.", 2)
    assert (simulated.user.persona, simulated.user.max_turns) == ("You live in Oslo.", 3)


async def test_a_dotnet_scenario_gets_its_fixtures_without_its_own_file(tmp_path):
    setup = {"copy_test_files": True, "files": [{"path": "logs/b.txt", "source": "../../tests/demo/a.txt"}]}
    checks = [{"type": "output_matches", "pattern": "code"}, {"type": "file_exists", "path": "**/*.md"}]
    scenario = {
        "name": "a",
        "prompt": "Q",
        "setup": setup,
        "assertions": checks,
        "expect_activation": False,
        "max_turns": 3,
    }
    suite = read(tmp_path, {"../../tests/demo/eval.yaml": {"scenarios": [scenario]}, "../../tests/demo/a.txt": "a"})
    (case,) = suite.cases
    report = AgentOutput(status="ok", files=[{"path": "top.md", "size": 1}])
    assert staged(suite, case) == {"a.txt": "a", "logs/b.txt": "a"}
    assert (case.should_load, passes(case, "CODE")) == (False, [True])
    assert (await grade_files(case.checks[1], report, "/workspace", None))[0] is True
    assert [each.place for each in suite.left_out] == ["scenarios[0].max_turns"]


def test_a_tessl_scenario_keeps_its_weights_and_needs_its_fixtures(tmp_path):
    files = LAYOUTS["tessl"] | {name.replace("one", "two"): content for name, content in LAYOUTS["tessl"].items()}
    files |= {
        "evals/one/scenario.json": {"fixtures": {"code": {"type": "directory", "path": "../repo", "installPath": "."}}},
        "evals/two/scenario.json": {"fixture": {"type": "commit", "repoUrl": "https://example.com/a.git"}},
        "evals/repo/a.txt": "a",
    }
    suite = read(tmp_path, files)
    (case,) = suite.cases
    assert (case.checks[0].weight, staged(suite, case)) == (60, {"a.txt": "a"})
    assert suite.problems[0].startswith("case 'two' is not run")


@pytest.mark.parametrize(
    ("kind", "value", "right", "wrong"),
    [
        ("contains", "Code", "a Code", "a code"),
        ("icontains", "Code", "a code", "a"),
        ("not-contains", "{{word}}", "a", "pier"),
        ("contains-all", ["a", "b"], "b\na", "a"),
        ("icontains-any", "x, b", "B", "a"),
        ("not-contains-any", ["x", "b"], "a", "b"),
        ("equals", "a", "a", "ab"),
        ("starts-with", "a", "ab", "ba"),
        ("regex", r"\d{4}", "4711", "471"),
    ],
)
def test_promptfoos_assertions(tmp_path, kind, value, right, wrong):
    config = {
        "defaultTest": {"assert": [{"type": kind, "value": value}]},
        "tests": [{"vars": {"query": "Q", "word": "pier"}}],
    }
    (case,) = read(tmp_path, {"evals/promptfooconfig.yaml": config}).cases
    assert (passes(case, right), passes(case, wrong)) == ([True], [False])


@pytest.mark.parametrize(
    "prompt", ["{{skill}}\n{{request}}", "file://load.js", "file://../SKILL.md", "{{a}} {{request}}"]
)
def test_promptfoos_way_of_giving_the_skill_never_reaches_the_baseline(tmp_path, prompt):
    variables = {"skill": "file://../SKILL.md", "a": "file://../SKILL.md", "request": ["A", "B"]}
    suite = read(tmp_path, {"evals/promptfooconfig.yaml": {"prompts": [prompt], "tests": [{"vars": variables}]}})
    assert [case.prompt for case in suite.cases] == ["A", "B"]


def test_a_promptfoo_test_of_routing_is_a_trigger_case(tmp_path):
    tests = [{"vars": {"prompt": "Q"}, "assert": [{"type": "equals", "value": name}]} for name in ("demo", "other")]
    suite = read(tmp_path, {"evals/trigger-tests.yaml": tests})
    assert [(case.should_load, case.checks) for case in suite.cases] == [(True, []), (False, [])]


def test_cases_that_are_code_are_named(tmp_path):
    (omission,) = read(tmp_path, {"../../evals/skills/demo/outcomes.py": "Sample(input='Q')"}).left_out
    assert (omission.kind, omission.file.name, omission.is_fault) == ("dataset", "demo", False)


def test_a_fixture_skill_does_not_take_the_cases_above_it(tmp_path):
    files = {f"../../{name}": content for name, content in LAYOUTS["tessl"].items()}
    read(tmp_path, files | {"../../tests/fixture/SKILL.md": manifest("fixture")})
    (tmp_path / "skills/demo/SKILL.md").unlink()
    assert read_suite(tmp_path / "tests/fixture", tmp_path).cases == []


def test_of_a_chat_prompt_only_the_users_message_is_the_request(tmp_path):
    chat = [{"role": "system", "content": "file://../SKILL.md"}, {"role": "user", "content": "Shorten: {{text}}"}]
    config = {"prompts": ["file://chat.json"], "tests": [{"vars": {"text": "A"}}]}
    suite = read(tmp_path, {"evals/promptfooconfig.yaml": config, "evals/chat.json": chat})
    assert suite.cases[0].prompt == "Shorten: A"
    assert suite.problems == ["promptfooconfig.yaml: the system message of its prompt is not given to the agent"]


@pytest.mark.parametrize(
    "text",
    [
        'id,should_trigger,prompt\n1.10,true,"Is it 1,5?\nSay."\n007,false,Hi\n',
        '\ufeffID;Should trigger;Prompt\r\n1.10;WAHR;"Is it 1,5?\r\nSay."\r\n;;\r\n007;FALSCH;Hi\r\n',
        'sep=;\nOur cases;;;\n\nid;should_trigger;prompt;\n1.10;1;"Is it 1,5?\nSay.";\n007;0;Hi;\n',
        'id\tshould_trigger\tprompt\n1.10\tYes\t"Is it 1,5?\nSay."\n007\tno\tHi',
    ],
)
def test_a_table_as_spreadsheets_save_it(tmp_path, text):
    suite = read(tmp_path, {"evals/prompts.csv": text})
    assert [(c.id, c.should_load, c.prompt) for c in suite.cases] == [
        ("1.10", True, "Is it 1,5?\nSay."),
        ("007", False, "Hi"),
    ]
    assert suite.problems == []


def test_a_bad_row_is_named_by_its_line(tmp_path):
    suite = read(tmp_path, {"evals/prompts.csv": 'id,prompt\na,Yes, please\nb,"x"y\nc,\nd,Fine\n'})
    assert [case.id for case in suite.cases] == ["d"]
    assert [re.match(r"line \d", each.place)[0] for each in suite.left_out] == ["line 2", "line 3", "line 4"]


def test_a_table_in_another_encoding_is_named(tmp_path):
    suite = read(tmp_path, {"evals/prompts.csv": "prompt\n仓库\n".encode("gbk")})
    assert "evals/prompts.csv: is not UTF-8" in suite.problems[0]


def test_a_scripts_test_data_is_not_taken_for_cases(tmp_path):
    files = {"tests/cases.json": [{"input": "1 + 1", "expected": "2"}], "tests/golden/log.json": [{"query": "SELECT"}]}
    assert read(tmp_path, files).cases == []


def test_a_skill_that_is_added_between_two_calls_gets_its_cases_from_any_folder(tmp_path):
    def add(name):
        case = {"id": name, "skill": name, "prompt": PROMPT, "assertions": ["Gives 4711"]}
        write_files(tmp_path, {f"skills/{name}/SKILL.md": manifest(name), f"qa/{name}-cases.json": json.dumps([case])})

    def cases_of_each_skill():
        return [plan.cases for plan in skilltrial.plan(tmp_path, project=False)]

    add("older")
    assert cases_of_each_skill() == [1]
    add("added")
    assert cases_of_each_skill() == [1, 1]
