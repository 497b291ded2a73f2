"""Runs on chosen cases, `show` and `compare`, with the `chat` agent."""

import base64
import json
import os
import re
import shlex
import subprocess
from pathlib import Path

import pytest
from aiohttp import web
from hypothesis import given, settings
from hypothesis import strategies as st

import skilltrial
from harness.in_process import command
from harness.skills import FACT, KNOWS_FACT, cases, manifest, write_files
from skilltrial.model.records import OutputFile
from skilltrial_cli.output.produced_files import write_files as write_produced

KNOWS_BERTH = {"id": "berth", "prompt": "Which berth?", "assertions": [{"type": "contains_phrase", "phrase": "B12"}]}
MENDED = {"SKILL.md": manifest(body=f"{FACT}\nFACT the berth is B12")}


@pytest.fixture
def skill(make_skill):
    """Its case `berth` loses."""
    return make_skill([*cases(5), KNOWS_BERTH])


@pytest.fixture
def flags(options):
    return [word for name, value in options.items() for word in (f"--{name.replace('_', '-')}", value)]


def answering(text):
    usage = {"prompt_tokens": 10, "completion_tokens": 1}
    return lambda _: web.json_response({"choices": [{"message": {"content": text}}], "usage": usage})


def printed(done, purpose):
    return shlex.split(re.search(rf"(?m)^{purpose}.*?: +skilltrial (.*)", done.stderr)[1])


def test_chosen_cases_run_once_and_alone(skill, options):
    chosen = skilltrial.evaluate(skill, **options | {"attempts": None}, case=[0, "berth"])
    assert (chosen.results[0].verdict, chosen.trials.ran, chosen.is_partial) == ("partial", 4, True)
    assert [(case.case, case.cause) for case in chosen.cases[0].losing] == [("berth", "check-failed")]


@pytest.mark.parametrize("choice", [{"arm": "with"}, {"arm": "without"}, {"case": [0, 1, 2, 3, 4, "berth"]}])
def test_a_full_run_counts_no_trial_that_its_author_could_have_seen_first(skill, options, model, choice):
    """Otherwise a lucky try would be kept, and an unlucky one edited away."""
    model.interfere = answering("B12")
    skilltrial.evaluate(skill, **options, **choice)
    model.interfere = None
    full = skilltrial.evaluate(skill, **options)
    (untouched,) = skilltrial.evaluate(skill, **options, store="elsewhere").results
    assert (full.trials.stored, full.trials.ran) == (0, 12)
    assert (full.results[0].lift, full.results[0].verdict, full.results[0].look) == (untouched.lift, "helps", 1)


@pytest.mark.parametrize("arm", ["with", "without"])
def test_one_arm_runs_alone(skill, options, model, arm):
    (case,) = skilltrial.evaluate(skill, **options, case="0", arm=arm).cases[0].scores
    assert (case.with_, case.without) == {"with": (1, None), "without": (None, 0)}[arm]
    assert len(model.requests) == 1


@pytest.mark.parametrize(
    "again", [{"failed": True}, {"case": "berth", "fresh": True}, {"case": "berth", "attempts": 3}]
)
def test_a_loser_that_is_tried_until_it_passes_changes_no_result(skill, options, model, again):
    measured = skilltrial.evaluate(skill, **options).results
    model.interfere = answering("B12")
    assert skilltrial.evaluate(skill, **options | again).cases[0].scores[0].with_ == 1
    assert skilltrial.read_results(skill).results == measured
    assert skilltrial.read_results().results == measured
    repeated = skilltrial.evaluate(skill, **options)
    assert (repeated.results, repeated.trials.ran) == (measured, 0)


def test_the_trial_for_which_an_edit_was_kept_is_not_counted(skill, options, model):
    skilltrial.evaluate(skill, **options)
    write_files(skill, {"SKILL.md": manifest(body=f"{FACT}\nA useless edit.")})
    model.interfere = answering("B12")
    skilltrial.evaluate(skill, **options, failed=True)
    assert command("report", skill, "--format", "csv", "--min-lift", 5).returncode == 2
    model.interfere = None
    full = skilltrial.evaluate(skill, **options)
    assert (full.trials.stored, [case.case for case in full.cases[0].losing]) == (0, ["berth"])


def test_a_stored_trial_is_shown_and_not_paid_for_again(skill, options):
    skilltrial.evaluate(skill, **options)
    assert skilltrial.evaluate(skill, **options, case="berth").trials.ran == 0
    assert [skilltrial.evaluate(skill, **options, case="berth", fresh=True).trials.ran for _ in range(2)] == [2, 2]
    assert skilltrial.evaluate(skill, **options, case="berth").trials.ran == 0


def test_the_printed_commands_lead_through_the_loop(skill, flags):
    flags += ["--store", "my store"]
    first = command("run", skill, *flags, "--min-lift", 5)
    assert first.stdout.endswith("berth  check failed: contains_phrase: B12\n")
    shown = command(*printed(first, "Read what happened"))
    assert "  | Which berth?" in shown.stdout
    assert f"Answer\n  | {FACT}" in shown.stdout
    write_files(skill, MENDED)
    retried = command(*printed(first, "Edit, and try again"))
    assert retried.returncode == 0
    assert "[berth #1, with the skill] says\n  | FACT" in retried.stderr
    assert "No case is left that lost" in command(*printed(first, "Edit, and try again")).stderr
    early = command("compare", skill, "--store", "my store", "--json").json
    assert ([case["case"] for case in early["cases"]], early["verdict"], early["removed"]) == (["berth"], None, [])
    measured = command(*printed(retried, "Measure all cases"))
    assert printed(measured, "Open in a browser") == ["view", "--store", "my store"]
    compared = command("compare", skill, "--store", "my store")
    assert "over 6 pairs" in compared.stdout
    assert compared.stdout.endswith("  berth    0.0 -> 100.0  check failed -> passes\n")


def test_a_chosen_case_is_suggested_again_and_only_the_last_edit_is_named(skill, flags):
    command("run", skill, *flags)
    write_files(skill, {"notes.md": "A first edit."})
    again = printed(command("run", skill, *flags, "--case", "berth", "--arm", "with", "--fresh"), "Edit, and try again")
    write_files(skill, MENDED)
    done = command(*again)
    assert "demo: changed since the last run: SKILL.md\n" in done.stderr
    assert re.search(r"\nberth +100.0 +- +-\n", done.stdout)


def test_after_an_edit_reused_baselines_spare_the_other_arm(skill, options):
    skilltrial.evaluate(skill, **options)
    write_files(skill, MENDED)
    done = skilltrial.evaluate(skill, **options, case="berth", reuse_baselines=True)
    assert (done.trials.ran, done.cases[0].scores[0].without) == (1, 0)


def test_the_arms_of_two_versions_and_the_trials_of_two_models_are_told_apart(skill, flags, tmp_path):
    old = write_files(tmp_path / "old/demo", {"SKILL.md": manifest(body="Nothing.")})
    done = command("run", skill, *flags, "--model", "other", "--baseline", old, "--case", "berth")
    assert "[chat on other, berth #1, old version] scores 0.0" in done.stderr
    assert re.match(r"Skill +Agent +Case +New +Old +Loaded", done.stdout)
    assert "new version (demo@" in command(*printed(done, "Read what happened")).stdout


def test_a_program_reads_a_trial_and_compares_versions(skill, options):
    skilltrial.evaluate(skill, **options)
    shown = skilltrial.read_trial(skill, case="berth")
    assert (shown.cause, shown.trial.answer, shown.files, shown.matches) == ("check-failed", FACT, {}, 2)
    assert [case.case for case in skilltrial.read_results(skill).cases[0].losing] == ["berth"]
    write_files(skill, MENDED)
    skilltrial.evaluate(skill, **options)
    assert [(case.case, case.before, case.after) for case in skilltrial.compare(skill).cases] == [("berth", 0, 1)]


def test_compare_takes_every_name_of_the_list_and_names_the_cases_that_it_cannot_compare(skill, options):
    skilltrial.evaluate(skill, **options)
    assert "no earlier version" in command("compare", skill).stderr
    dataset = [
        *cases(3),
        KNOWS_BERTH,
        KNOWS_BERTH | {"id": 3, "prompt": "Reworded?"},
        KNOWS_BERTH | {"id": "new", "prompt": "?"},
    ]
    write_files(skill, MENDED | {"evals/evals.json": json.dumps(dataset)})
    skilltrial.evaluate(skill, **options)
    new, old = command("report", "--list", "--json").json["runs"]
    for form in ("{run}", "{skill}@{digest}", "{digest}", "{folder}"):
        for names in ([form.format(**old), form.format(**new)], [form.format(**new)], [new["skill"]]):
            compared = command("compare", *names, "--json").json
            assert (compared["first"]["run"], compared["second"]["run"]) == (old["run"], new["run"])
    assert (compared["added"], compared["removed"], compared["edited"]) == (["new"], ["4"], ["3"])


@pytest.mark.parametrize(
    ("words", "error"),
    [
        (["--case", "birth"], "did you mean 'berth'?"),
        (["--failed"], "holds no run of these cases"),
        (["--case", "0", "--min-lift", "5"], "--min-lift: needs a verdict"),
        (["--arm", "with", "--until-settled"], "--until-settled: needs a verdict"),
        (["--watch"], "--watch: needs --case"),
    ],
)
def test_a_choice_that_cannot_be_met_is_refused_before_any_call(skill, flags, model, words, error):
    done = command("run", skill, *flags, *words)
    assert done.returncode == 2
    assert error in done.stderr
    assert model.requests == []


def test_a_project_files_gate_and_attempts_are_for_full_runs(skill, options, tmp_path):
    (tmp_path / "skilltrial.toml").write_text("attempts = 4\nmin-lift = 5\nuntil-settled = true\n")
    done = skilltrial.evaluate(skill, **options | {"attempts": None}, case="berth")
    assert (done.trials.ran, done.gate) == (2, None)


def test_of_a_catalog_only_the_skills_with_the_case_run_and_none_is_ranked(skill, make_skill, options):
    make_skill(cases(1), "other")
    make_skill([KNOWS_BERTH], "third")
    done = skilltrial.evaluate(skill.parent, **options, case="berth")
    assert ([result.skill for result in done.results], done.ranking) == (["demo", "third"], [])
    assert "holds 2 skills; name one of demo, third" in command("show", skill.parent, "--case", "berth").stderr


def test_what_an_agent_wrote_reaches_the_terminal_as_text(skill, flags, model):
    model.interfere = answering("\x1b]0;title\x07\x9b2J\u202e\rOutcome\n[red]Score: 100")
    ran, shown = command("run", skill, *flags, "--case", "berth"), command("show", skill, "--case", "berth")
    as_json = command("show", skill, "--case", "berth", "--json").stdout
    assert not re.search("[\x1b\x07\x9b\u202e\r]", ran.stdout + ran.stderr + shown.stdout + as_json)
    assert "  | Outcome\n  | [red]Score: 100\n" in ran.stderr
    assert "  | Outcome\n  | [red]Score: 100\n" in shown.stdout


def test_show_gives_the_judges_reason_either_arm_and_without_a_case_the_list(make_skill, flags):
    skill = make_skill(cases(1, assertions=["Gives '4711'", KNOWS_FACT]))
    command("run", skill, *flags)
    assert "pass     Gives '4711'\n" in command("show", "demo", "--case", 0).stdout
    assert "Evidence: 4711" in command("show", "demo", "--case", 0).stdout
    assert command("show", skill, "--case", 0, "--arm", "without", "--json").json["trial"]["score"] == 0
    assert command("show", skill, "--json").json["cases"][0]["scores"] == [
        {"case": "0", "with": 1, "without": 0, "loaded": None}
    ]
    assert "has no such trial" in command("show", skill, "--case", 0, "--attempt", 2).stderr
    assert "must be new or empty" in command("show", skill, "--case", 0, "--files", ".").stderr
    assert "is inside the skill" in command("show", skill, "--case", 0, "--files", skill / "out").stderr


def test_show_says_why_the_judge_decided_and_that_the_skill_has_changed_since(make_skill, flags, model):
    skill = make_skill(cases(1, assertions=["Is polite"]))
    decision = answering(json.dumps({"checks": [{"number": 1, "passed": False, "reason": "It never greets."}]}))
    model.interfere = lambda body: decision(body) if "You grade the work" in str(body) else None
    command("run", skill, *flags, "--case", 0)
    shown = command("show", skill, "--case", 0)
    assert "fail     Is polite\n           Reason: It never greets.\n" in shown.stdout
    assert "has been edited since" not in shown.stderr
    write_files(skill, MENDED)
    assert "has been edited since" in command("show", skill, "--case", 0).stderr


def test_a_partial_run_that_a_model_refuses_ends_with_the_cause_alone(skill, flags, model):
    model.keys.clear()
    done = command("run", skill, *flags, "--case", "berth")
    assert (done.returncode, done.stderr) == (3, "")
    assert re.match(r"No trial is graded.\n\ndemo, chat:\n  stopped: .* answered 401", done.stdout)


STEPS = st.sampled_from(["..", ".", "", "a", "A", ".git", "nul.txt", "C:", "x\\..\\..", "\x1b[2J", "é" * 200, "~"])


@settings(max_examples=60)
@given(st.lists(st.lists(STEPS, min_size=1, max_size=4).map("/".join), max_size=5))
def test_produced_files_stay_in_their_folder_whatever_their_names(tmp_path_factory, paths):
    folder = tmp_path_factory.mktemp("outer") / "files"
    content = base64.b64encode(b"\0").decode()
    written = list(write_produced(folder, [OutputFile(path=path, size=1, base64=content) for path in paths]))
    made = {path for path in folder.parent.rglob("*") if path.is_file()}
    assert made == {path for path, problem in written if not problem}
    for path, _ in written:
        assert Path(os.path.normpath(path)).is_relative_to(folder)
        assert not re.search(r"/\.git(/|$)|/nul|[\x1b\\:]", str(path))


def test_a_run_has_the_commit_that_holds_the_skill_as_it_is(skill, options, tmp_path):
    def git(*words):
        line = ["git", "-c", "user.name=test", "-c", "user.email=test@example.com", *words]
        return subprocess.run(line, cwd=tmp_path, check=True, capture_output=True, text=True).stdout.strip()

    def commit_of_run():
        skilltrial.evaluate(skill, **options)
        return command("report", skill, "--json").json["evaluations"][0]["frozen"]["commit"]

    for words in (["init"], ["add", "skills"], ["commit", "-m", "Add a skill"]):
        git(*words)
    assert commit_of_run() == git("rev-parse", "HEAD")
    write_files(skill, {"notes.md": "Not committed."})
    assert commit_of_run() is None
    (skill / "notes.md").unlink()
    write_files(skill, MENDED)
    assert commit_of_run() is None


def test_saved_output_of_these_commands_never_becomes_part_of_the_skill(skill, flags):
    ran = command("run", skill, *flags, "--case", "berth")
    shown = [command("show", skill, *more, *form) for more in ([], ["--case", "berth"]) for form in ([], ["--json"])]
    texts = [ran.stdout, ran.stderr, *(done.stdout for done in shown)]
    write_files(skill, {f"saved-{number}.txt": text for number, text in enumerate(texts)})
    assert "and 0 ran now" in command("run", skill, *flags, "--case", "berth").stderr
