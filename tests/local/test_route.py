"""`route`, with real sandboxes and agents, and a stand-in that chooses by the words of the listed descriptions."""

import json
import re
import signal

import pytest
from aiohttp import web

import skilltrial
from harness.choosing import TOPICS, Chooser, topic_catalog, topic_skill
from harness.clis import EACH_CLI
from harness.cluster import eventually
from harness.in_process_laptop import InProcessLaptop
from harness.skills import write_files
from skilltrial.model.agents import AGENTS

THIEF = "tides moorings berths invoice"


@pytest.fixture
def laptop(tmp_path, model):
    return InProcessLaptop(tmp_path, model.url)


@pytest.fixture
def catalog(laptop, model):
    model.act = Chooser(work_calls=3)
    return write_files(laptop.folder / "skills", topic_catalog())


def route(laptop, *arguments):
    return laptop.command("route", "skills", "--json", *laptop.model, *arguments)


def by_name(finished):
    return {skill["name"]: skill for skill in finished.json["skills"]}


def test_it_names_thieves_silent_prompts_and_false_activations_with_one_call_a_trial(laptop, model, catalog):
    write_files(catalog, topic_skill("a-thief", "tides moorings stamps", ["Sell my stamps"]))
    write_files(
        catalog, topic_skill("trains", TOPICS["trains"], ["Any tickets?", "Hello"], ["Raffle tickets", "Some roses"])
    )
    finished = route(laptop, "--price=1,1", "--no-growth")
    skills, (agent,) = by_name(finished), finished.json["agents"]
    assert finished.returncode == 0
    assert (skills["harbour"]["recall"], skills["harbour"]["takenBy"]) == (pytest.approx(1 / 3), {"a-thief": 2})
    assert (skills["a-thief"]["recall"], skills["a-thief"]["precision"]) == (1, pytest.approx(1 / 3))
    assert skills["harbour"]["recallInterval"]["low"] < 1 / 3 < skills["harbour"]["recallInterval"]["high"]
    assert [skills["trains"][key] for key in ("recall", "precision", "loadedNothing", "falseActivations")] == [
        0.5,
        0.5,
        1,
        1,
    ]
    assert skills["gardens"]["precision"] == 1, "another skill's negative case is not held against it"
    assert [each["case"] for each in finished.json["unrouted"]] == ["trains/p1"]
    assert agent["takers"] == [{"skill": "a-thief", "trials": 2, "skills": 1}]
    # Each trial that chose a skill made one call. `Hello` took four, and one more was sent without any skill.
    assert len(model.requests) == 13 + 4 + 1
    sizes = [len(json.dumps(request)) // 4 for request in model.requests if "Sell my stamps" in json.dumps(request)]
    assert agent["descriptionTokens"] == max(sizes) - min(sizes) > 0
    assert finished.json["costUsd"] == pytest.approx((model.totals["input"] + model.totals["output"]) / 1e6)

    manifest = catalog / "gardens/SKILL.md"
    manifest.write_text(manifest.read_text() + "Further instructions.\n")
    assert route(laptop, "--price=1,1", "--no-growth").json == finished.json
    assert len(model.requests) == 18
    assert laptop.command("report", "--list").returncode == 2, "no routing trial is taken for a measurement of lift"


def test_recall_falls_as_rivals_are_added_and_a_late_choice_counts_within_the_calls(laptop, model, catalog):
    write_files(catalog, topic_skill("a-thief", " ".join(TOPICS.values()), ["[[delay: 2]] Any tides roses?"]))
    growth = route(laptop).json["agents"][0]["growth"]
    assert [(point["skills"], point["recall"]) for point in growth] == [(1, 1), (5, 0.2)]
    assert by_name(route(laptop, "--no-growth", "--calls=2"))["a-thief"]["loadedNothing"] == 1


def test_the_gate_fails_a_new_skill_that_takes_prompts_but_not_one_chosen_once_by_chance(laptop, model, catalog):
    write_files(laptop.folder / "old", topic_catalog())
    write_files(catalog, topic_skill("a-thief", THIEF, ["Catch a thief"]) | topic_skill("polite", "stamps albums"))
    failed = route(laptop, "--no-growth", "--baseline=old")
    assert (failed.returncode, failed.json["newSkills"]) == (1, ["a-thief", "polite"])
    (failure,) = failed.json["gateFailures"]
    assert failure.startswith("a-thief takes prompts")
    assert "harbour/p2, invoices/p0, in 24 of 24 fresh trials" in failure

    steady, flukes = model.act, ["polite"]
    model.act = Chooser(lambda prompt, _: flukes.pop() if "roses" in prompt and flukes else "gardens")
    passed = route(laptop, "--no-growth", "--new=polite", "--calls=3")
    assert (passed.returncode, by_name(passed)["gardens"]["takenBy"]) == (0, {"polite": 1})
    model.act = steady
    assert "did you mean 'polite'" in route(laptop, "--new=polit").stderr


def test_a_prompt_without_a_choice_leaves_the_gate_undecided_unless_it_has_failed(laptop, model, catalog):
    write_files(catalog, topic_skill("a-thief", THIEF, ["Catch a thief"]) | topic_skill("polite", "stamps albums"))
    refusal = {"error": {"message": "It was filtered.", "code": "content_filter"}}
    model.interfere = lambda body: web.json_response(refusal, status=400) if "with roses" in json.dumps(body) else None
    undecided = route(laptop, "--no-growth", "--new=polite")
    assert undecided.returncode == 3
    assert "the gate cannot be decided: builtin on scripted: no trial of 1 prompt shows a choice" in undecided.stderr
    failed = route(laptop, "--no-growth", "--new=a-thief")
    assert (failed.returncode, failed.json["agents"][0]["failedTrials"]) == (1, 1)
    assert "cannot be decided" not in failed.stderr
    assert failed.json["gateGaps"] == []


@pytest.mark.parametrize("agent", EACH_CLI)
def test_each_cli_is_stopped_at_its_choice_and_says_what_it_lists(laptop, model, agent):
    model.act = Chooser(work_calls=3)
    skills = topic_skill("harbour", 'tides & <moorings>, "berths"', ["Draw the harbour"])
    skills |= topic_skill("trains", "tickets", ["[[delay: 1]] List the trains"])
    skills["trains/SKILL.md"] = skills["trains/SKILL.md"].replace("\n", "\r\n")
    skills["unseen/SKILL.md"] = "\ufeff---\nname: unseen\ndescription: For nothing.\n---\n\nNothing.\n"
    write_files(laptop.folder / "skills", skills)
    finished = route(laptop, "--agent", agent, "--no-growth")
    listing = "shortened" if agent == "codex" else "whole"
    assert [(skill["recall"], skill["listing"]) for skill in finished.json["skills"]][:2] == [(1, listing)] * 2
    assert len(model.requests) == 1 + 2 + 1
    if agent == "codex":  # It skips a file that begins with a byte order mark.
        assert by_name(finished)["unseen"]["listing"] == "unlisted"


def test_it_notices_that_claude_code_cuts_a_long_list(laptop, model):
    model.act = Chooser()
    rivals = {
        f"rival-{n}/SKILL.md": f"---\nname: rival-{n}\ndescription: {f'Topic {n}. ' * 80}\n---\n" for n in range(150)
    }
    write_files(laptop.folder / "skills", rivals | topic_skill("harbour", "tides"))
    printed = laptop.command("route", "skills", "--agent=claude-code", "--no-growth", *laptop.model).stdout
    shown = sum(f"Topic {n}. " * 79 in json.dumps(model.requests[0]) for n in range(150))
    assert shown < 150
    assert re.search(
        rf"cuts its list of skills: it shortens or drops ({150 - shown}|{151 - shown}) descriptions", printed
    )


def test_it_holds_the_cap_and_resumes_after_it_and_after_an_interrupt(laptop, model, catalog, hold):
    priced = ("--no-growth", "--price=10,10", "--max-output-tokens=50")
    capped = route(laptop, *priced, "--max-cost=0.035")
    assert (capped.returncode, capped.stdout) == (3, "")
    assert "raise --max-cost" in capped.stderr
    assert 0 < len(model.requests) < 12
    assert 10 * (model.totals["input"] + model.totals["output"]) / 1e6 <= 0.035
    assert route(laptop, *priced, "--max-cost=1").json["agents"][0]["recall"] == 1
    assert len(model.requests) == 12 + 1

    write_files(catalog, topic_skill("trains", TOPICS["trains"], [f"Any tickets? {hold.direction}"]))
    with laptop.start("route", "skills", *laptop.model, *priced) as process:
        eventually(lambda: hold.waiting)
        process.stop(signal.SIGINT)
        hold.release()
        process.communicate()
    assert process.returncode == 130
    assert route(laptop, *priced).json["agents"][0]["trials"] == 10
    assert len(model.requests) == 12 + 1 + 1


def test_a_release_with_a_further_agent_keeps_what_the_cap_has_counted(laptop, model, catalog, monkeypatch):
    manifest = catalog / "trains/SKILL.md"
    manifest.write_text(manifest.read_text().replace("description:", "disable-model-invocation: true\ndescription:"))
    capped = ("--no-growth", "--price=10,10", "--max-output-tokens=50", "--max-cost=0.035")
    assert route(laptop, *capped).returncode == 3
    calls = len(model.requests)
    monkeypatch.setitem(AGENTS, "further", AGENTS["opencode"])
    assert route(laptop, *capped).returncode == 3
    assert len(model.requests) == calls > 0


def test_what_cannot_be_routed_is_named_before_any_call(laptop, model, catalog, options):
    assert "chat does not show which skill it chooses" in route(laptop, "--agent=chat").stderr
    with pytest.raises(skilltrial.InputError, match="min_lift: is not an option of route"):
        skilltrial.route(catalog, **options, min_lift=5)
    write_files(laptop.folder / "bare", {"SKILL.md": (catalog / "trains/SKILL.md").read_text()})
    assert "nothing to route" in laptop.command("route", "bare", *laptop.model).stderr
    assert model.requests == []

    manual = (
        (catalog / "trains/SKILL.md")
        .read_text()
        .replace("description:", "disable-model-invocation: true\ndescription:")
    )
    write_files(
        catalog, {"trains/SKILL.md": manual, "twin/SKILL.md": manual.replace("trains", "harbour"), "empty/SKILL.md": ""}
    )
    routing = skilltrial.route(catalog, **options | {"agent": "builtin"}, growth=False)
    assert [(skill.name, skill.recall) for skill in routing.skills][-1] == ("trains", None)
    for cause in (
        "empty/SKILL.md: is empty",
        "the name of another skill, and are left out: twin",
        "only a user may call",
    ):
        assert any(cause in problem for problem in routing.problems)


def test_lift_with_a_catalog_in_both_arms_shows_what_a_thief_costs(laptop, catalog):
    assert laptop.run("skills/harbour").result["lift"]["value"] == 1
    rivals = topic_skill("a-thief", THIEF) | {
        "copy/SKILL.md": (catalog / "harbour/SKILL.md").read_text().replace("name: harbour", "name: copy")
    }
    write_files(
        catalog, {path: text.replace("FACT", "Nothing") if "thief" in path else text for path, text in rivals.items()}
    )
    result = laptop.run("skills/harbour", "--catalog=skills").result
    assert (result["lift"]["value"], result["recall"]["loaded"]) == (0, 0)
    offered = {
        e["trial"]["arm"]: e["report"]["trajectory"]["agent"]["extra"]["skills"]
        for e in laptop.records("executions")
        if "a-thief" in json.dumps(e)
    }
    assert set(offered["with"]) - set(offered["without"]) == {"harbour"}
    assert "chat chooses no skill" in laptop.run("skills/harbour", "--catalog=skills", "--agent=chat").stderr
