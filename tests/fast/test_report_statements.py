"""What reports say, in every format, of work that was lost, failed or capped, and of unusual runs."""

import json
import re
import shlex
import subprocess
from xml.etree import ElementTree

import jsonschema
import pytest
from aiohttp import web

import skilltrial
from harness.in_process import command
from harness.local import COMMAND
from harness.skills import KNOWS_FACT, TOKEN, cases, manifest, write_files
from harness.tools import REPOSITORY
from harness.viewing import StaticReport, Viewer, only_result, trial_rows
from skilltrial.reports.model import why_unearned
from skilltrial.scoring.results import Lift, Result
from skilltrial.store.folder import FolderStore


def printed(kind, *arguments):
    return command("report", "--format", kind, *arguments).stdout


def unescaped_markdown(*arguments):
    return printed("markdown", *arguments).replace("\\", "")


def flags_of(options):
    return [f"--{name.replace('_', '-')}={value}" for name, value in options.items()]


def typed_elsewhere(line):
    """Runs a command as a report shows it, in a shell and in another folder."""
    line = line.replace("skilltrial ", f"{shlex.quote(COMMAND)} ", 1)
    return subprocess.check_output(line, shell=True, cwd="/", stderr=subprocess.STDOUT, text=True)


def fail_with_the_skill(body):
    text = json.dumps(body)
    if "You grade the work" in text:
        is_spoiled = "unjudged" in text and "FACT the harbour" in text
        reply = {"choices": [{"message": {"role": "assistant", "content": "no JSON"}, "finish_reason": "stop"}]}
        return web.json_response(reply) if is_spoiled else None
    cause = next((cause for cause in ("bad field", "bad role") if cause in text and "FACT" in text), None)
    return cause and web.json_response({"error": {"message": cause}}, status=400)


def test_lost_trials_are_told_first_with_every_cause_their_arm_and_their_paid_answers(make_skill, options, model):
    spoiled = {"field": "A bad field", "field-2": "Another bad field", "role": "A bad role", "judge": "An unjudged one"}
    dataset = [{"id": name, "prompt": prompt, "assertions": ["Gives '4711'"]} for name, prompt in spoiled.items()]
    model.interfere = fail_with_the_skill
    skilltrial.evaluate(make_skill([*cases(20), *dataset]), **options)
    report = command("report", "--json").json
    jsonschema.validate(report, json.loads((REPOSITORY / "docs/report.schema.json").read_bytes()))
    ((notice,), lost) = (report["evaluations"][0][field] for field in ("notices", "unscoredTrials"))
    assert report["evaluations"][0]["results"][0]["verdict"] == "helps"
    assert notice["title"].startswith("4 trials were lost, all with the skill.")
    assert [cause.partition(":")[0] for cause in notice["causes"]] == [
        "2 with the skill (ModelRefused)",
        "1 with the skill (ModelRefused)",
        "1 with the skill (JudgeFailed)",
    ]
    assert {t["case"]: t["transcript"] and t["transcript"]["answer"] for t in lost} == {
        "field": None,
        "field-2": None,
        "role": None,
        "judge": "FACT the harbour code is 4711",
    }
    markdown, junit = unescaped_markdown(), ElementTree.fromstring(printed("junit")).find(".//system-out").text
    assert markdown.index(notice["title"]) < markdown.index(": helps")
    for text in (*notice["causes"], "--retry-lost"):
        assert text in markdown
        assert text in junit
    with Viewer() as viewer:
        for source in (viewer, StaticReport()):
            result = only_result(source)
            assert [each["title"] for each in result["notices"]] == [notice["title"]]
            assert {case["id"] for case in result["cases"][:4]} == spoiled.keys()
            assert result["spend"]["Failed tries: judge, JudgeFailed"] == "3"
            trial = source[trial_rows(result)["judge", "with"]["document"]]
            assert (trial["status"], trial["loss"]["reason"], len(trial["failedTries"])) == ("lost", "JudgeFailed", 3)
            assert "4711" in json.dumps(trial["answer"])
    assert "bad field" not in printed("json", "--share")
    assert "bad field" in typed_elsewhere(notice["command"])


def test_the_failed_tries_of_a_run_are_not_listed_again_for_each_lost_trial(make_skill, options, model, monkeypatch):
    model.interfere, listed, keys = fail_with_the_skill, [], FolderStore.keys
    skilltrial.evaluate(skill := make_skill(cases(1, "A bad field")), **options)
    monkeypatch.setattr(FolderStore, "keys", lambda store, folder: listed.append(folder) or keys(store, folder))
    trial = skilltrial.read_trial(skill, case="0", arm="with").trial
    assert {fault.reason for fault in trial.failed_tries} == {"ModelRefused"}
    assert [folder for folder in listed if folder.endswith("/faults")] == []


def test_a_secret_in_the_id_of_a_case_is_taken_out_of_its_trials_too(make_skill, options):
    (case,) = cases(1)
    skilltrial.evaluate(make_skill([case | {"id": f"key {TOKEN}"}]), **options)
    (evaluation,) = command("report", "--json", "--transcripts=0").json["evaluations"]
    assert {trial["case"] for trial in evaluation["trials"]} == {"key [redacted]"}


def test_a_capped_run_gives_its_cap_its_spend_and_a_cap_that_finishes_it(make_skill, options):
    skill = make_skill(cases(6, "[[tokens: 100]] Which code?"))
    arguments = ["run", skill, *flags_of(options), "--price=0,1000", "--max-output-tokens=100"]
    command(*arguments, "--max-cost=0.45")
    (evaluation,) = command("report", "--json").json["evaluations"]
    (notice,) = evaluation["notices"]
    assert (evaluation["cap"]["usd"], evaluation["cap"]["chargedUsd"]) == (0.45, pytest.approx(0.4))
    assert notice["title"] == "This run stopped at the cap of $0.45, with 2 of 6 pairs scored and $0.4000 spent."
    for text in (notice["title"], "$0.4000 is charged", notice["remedy"]):
        assert text in unescaped_markdown()
        assert text in ElementTree.fromstring(printed("junit")).find(".//skipped").text
    assert only_result(StaticReport())["notices"][0]["remedy"] == notice["remedy"]
    (higher,) = re.findall(r"higher --max-cost, such as ([\d.]+\d)", notice["remedy"])
    finished = command(*arguments, f"--max-cost={higher}")
    assert (finished.returncode, "4 trials came from the store, and 8 ran now" in finished.stderr) == (0, True)


def test_a_failed_run_gives_its_cause_and_remedy_and_its_place_names_its_store(make_skill, options, model):
    model.interfere = lambda _: web.json_response({"error": {"message": "the key has expired"}}, status=401)
    skilltrial.evaluate(make_skill(cases(3)), **options, store="elsewhere")
    (evaluation,) = command("report", "--json", "--store", "elsewhere").json["evaluations"]
    notice = evaluation["notices"][0]
    assert notice["title"].startswith("A failure stopped this run, with 0 of 3 pairs scored")
    for text in ("the key has expired", "Mend the cause"):
        assert text in unescaped_markdown(evaluation["store"])
        assert text in ElementTree.fromstring(printed("junit", evaluation["store"])).find(".//error").text
        assert text in json.dumps(only_result(StaticReport(evaluation["store"]))["notices"][0])


def test_an_older_version_is_never_called_the_arm_without_the_skill(make_skill, options, tmp_path):
    old = write_files(tmp_path / "old/demo", {"SKILL.md": manifest(body="FACT nothing")})
    skilltrial.evaluate(make_skill(cases(1)), **options, baseline=old)
    result = only_result(report := StaticReport())
    assert result["armNames"] == {"with": "New version", "without": "Old version"}
    assert report[trial_rows(result)["0", "without"]["document"]]["armName"] == "Old version"
    assert "| Old version | New version |" in printed("markdown")


def test_skills_that_two_commands_ran_are_counted_once_and_each_agent_has_its_own_verdict(make_skill, options):
    skills = [make_skill(cases(6), name) for name in ("one", "two", "three")]
    skilltrial.evaluate(*skills, **options)
    skilltrial.evaluate(*skills, **options | {"model": "other", "attempts": 1}, max_cost=0, price="1,1")
    catalog = (report := StaticReport()).catalog()
    assert catalog["title"] == "Skill Lift: 3 skills"
    assert printed("markdown").startswith("# Skill Lift: 3 skills\n")
    assert command("report", "--format", "nvidia").json["skill_count"] == 3
    opened = {(row["skill"], row["agent"]): report[row["document"]]["result"] for row in catalog["results"]}
    assert (opened["two", "chat on scripted"]["verdict"], opened["two", "chat on other"]["pairs"]) == ("helps", 0)
    assert catalog["notices"][0]["title"] == "3 skills stopped at a money cap."


@pytest.mark.parametrize(
    ("lift", "why"),
    [
        ((-0.5, -0.9, 0.05), "it scored 50 points lower, though that is not yet proof of harm"),
        ((0.01, -0.04, 0.06), "it adds less than 10 points"),
    ],
)
def test_a_skill_far_below_zero_is_not_said_to_add_little(lift, why):
    lift = Lift(**dict(zip(("value", "low", "high"), lift, strict=True)))
    assert why_unearned(Result(skill="a", agent="chat", verdict="inconclusive", lift=lift)) == why


@pytest.mark.parametrize("path", ["/home/alice/models/tuned", "hosted//home/alice/tuned", r"C:\Users\alice\tuned"])
def test_a_shared_report_has_no_models_path_says_what_it_is_and_leads_nowhere(make_skill, options, path):
    skilltrial.evaluate(make_skill(cases(1, assertions=["Gives '4711'"])), **options | {"model": path})
    report = StaticReport("--share")
    texts = [printed(kind, "--share") for kind in ("json", "markdown", "junit", "csv", "trials-csv", "nvidia")]
    assert "alice" not in "".join([*texts, report.text, *map(bytes.decode, report.documents.values())])
    assert "tuned-" in report.catalog()["results"][0]["agent"]
    assert report.catalog()["isShared"]
    assert "shared report" in texts[0]
    assert "shared report" in texts[1]
    assert not any("document" in trial for trial in trial_rows(only_result(report)).values())


def test_a_trigger_set_has_its_shares_and_names_the_prompts_that_missed(make_skill, options):
    dataset = [
        {"id": "found", "prompt": "Code?", "should_trigger": True},
        {"id": "casual", "prompt": "[[ignore skills]] Hm?", "should_trigger": True},
        {"id": "joke", "prompt": "A joke?", "should_trigger": False},
    ]
    skilltrial.evaluate(make_skill(dataset), **options | {"agent": "builtin"})
    result = only_result(StaticReport())
    for text in (unescaped_markdown(), printed("junit"), json.dumps([result["row"]["summary"], result["cases"]])):
        for said in ("ecall 50.0 [", "2 of 3 prompts missed", "casual", "loaded in a negative case"):
            assert said in text
        assert "ift -" not in text
    assert [(case["id"], case["isLoser"], case["wronglyLoaded"]) for case in result["cases"]] == [
        ("casual", True, False),
        ("joke", True, True),
        ("found", False, False),
    ]


def test_a_report_without_room_for_all_has_the_losers_of_every_skill_and_marks_the_rest(make_skill, options):
    loser = {"id": "z", "prompt": "Q", "assertions": [KNOWS_FACT | {"phrase": "never"}]}
    skilltrial.evaluate(*(make_skill([*cases(2), loser], name) for name in ("one", "two")), **options)
    report = StaticReport("--transcripts", 2)
    for row in report.catalog()["results"]:
        result = report[row["document"]]
        assert {key for key, trial in trial_rows(result).items() if "document" in trial} == {
            ("z", "with"),
            ("z", "without"),
        }
        assert "4 of these 6 trials" in result["casesNotice"]["title"]
        assert result["casesNotice"]["command"].startswith(f"skilltrial view {row['run']} --store /")
        assert result["spend"]["In all"].endswith(" tokens")


def test_the_list_has_verdict_lift_and_date_and_its_names_are_accepted(make_skill, options):
    skilltrial.evaluate(make_skill(cases(8)), **options)
    (listed,) = command("report", "--list", "--json").json["runs"]
    run, date, _, name, commit, verdict, lift, *_ = command("report", "--list").stdout.split()
    assert (run, date, commit, verdict, lift) == (listed["run"], listed["planned"][:10], "-", "helps", "+100.0")
    assert command("report", "--json", name).json["evaluations"][0]["run"] == run
