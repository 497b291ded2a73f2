"""What agents really write, in real sandboxes, and what a judge and a person are then shown."""

import json
import re
import sysconfig

import pytest
from aiohttp import web

from harness import documents
from harness.clis import EACH_CLI
from harness.in_process_laptop import InProcessLaptop
from harness.skills import KNOWS_FACT, cases, write_files

PACKAGES = sysconfig.get_path("purelib")
PYTHON = f"PYTHONPATH={PACKAGES} python3"
IF_SKILL = "test -d .[ac]*/skills/demo &&"


@pytest.fixture
def laptop(tmp_path, model):
    return InProcessLaptop(tmp_path, model.url)


def judged(model):
    return [json.dumps(request) for request in model.requests if "response_format" in request]


@pytest.mark.parametrize(("figure", "without"), [("4.1", 6 / 7), ("9.9", 0)], ids=["equal", "worse"])
def test_documents_are_graded_by_their_content_whichever_route_made_them(laptop, tmp_path, figure, without):
    skill = write_files(tmp_path / "demo", documents.skill_that_makes_documents(PYTHON, figure))
    result = laptop.run(skill, "--mount", PACKAGES).result
    assert result["score"] == pytest.approx({"with": 6 / 7, "without": without})


def test_the_judge_has_the_inputs_and_the_work_of_a_step_that_also_read_the_skill(laptop, make_skill, model):
    prompt = "[[ignore skills]] [[run: cat .agents/skills/demo/SKILL.md; cat input/notes.txt]]"
    dataset = cases(1, prompt, ["Every figure in the summary is in the notes", "Runs 'Berth 12'"])
    skill = make_skill(dataset, body="Quays come first.", files={"evals/files/notes.txt": "FACT Berth 12 is free"})
    assert laptop.run(skill).result["score"] == {"with": 1, "without": 1}
    assert [request for request in judged(model) if "Quays" in request] == []


def test_reasoning_stays_in_the_transcript_and_is_not_the_answer(laptop, make_skill, model):
    def think(body):
        thought = "4711, though I doubt it" if "4711" in json.dumps(body) else "No notes."
        return web.json_response({"choices": [{"message": {"content": f"<think>{thought}</think>\nI cannot tell."}}]})

    model.interfere = think
    assert laptop.run(make_skill(cases(1)), "--agent", "chat").result["score"] == {"with": 0, "without": 0}
    assert "4711" in laptop.by_arm("executions")["with"]["report"]["trajectory"]["steps"][-1]["message"]


@pytest.mark.parametrize("agent", ["builtin", *EACH_CLI])
def test_output_counts_wherever_it_is_written_and_skills_and_a_clis_state_do_not(laptop, make_skill, agent):
    paths = [".claude/settings.json", ".codex/notes", ".claude/skills/new/SKILL.md", ".git/hooks/pre-commit"]
    paths += ["~/.config/app.toml", "~/.claude/CLAUDE.md", "/tmp/out.txt"]
    writes = f"for p in {' '.join(paths)}; do mkdir -p $(dirname $p); echo 4711 > $p; done"
    prompt = f"[[run: {IF_SKILL} cp -r .[ac]*/skills/demo /tmp/copy && {writes}]]"
    skill = make_skill(cases(1, prompt, [KNOWS_FACT | {"file": path} for path in paths]))
    assert laptop.run(skill, "--agent", agent).result["score"] == {"with": 1, "without": 0}
    files = {arm: [file["path"] for file in e["report"]["files"]] for arm, e in laptop.by_arm("executions").items()}
    assert sorted(files["with"]) == sorted(path.replace("~", "/home/agent") for path in paths)
    assert files["without"] == []


def test_a_skills_own_grader_finds_output_under_a_dot_folder(laptop, make_skill):
    grader = "echo $(ls .claude/settings.json | wc -l) > /logs/verifier/reward.txt"
    config = "schema_version: 1\ngrading: {mode: custom_only}"
    prompt = f"[[run: {IF_SKILL} mkdir -p .claude && touch .claude/settings.json]]"
    skill = make_skill(cases(1, prompt, []), files={"evals/grader.sh": grader, "evals/config.yml": config})
    assert laptop.run(skill).result["score"] == {"with": 1, "without": 0}


def picture_skill(make_skill, assertions=({"type": "contains_phrase", "phrase": "is red"},)):
    prompt = "[[run: base64 -d input/a.txt > a.png]] [[view: a.png]]"
    files = {"evals/files/a.txt": documents.produced("", documents.picture("red"))["base64"]}
    return make_skill(cases(1, prompt, assertions), files=files | {"assets/logo.png": documents.picture("blue")})


def test_builtin_can_look_at_a_picture_once_there_is_one(laptop, make_skill, model):
    assert laptop.run(picture_skill(make_skill)).result["score"] == {"with": 1, "without": 1}
    for request in map(json.dumps, model.requests):
        assert ("view_picture" in request) == ("exit code" in request)


@pytest.mark.parametrize(
    ("status", "message"),
    [
        (400, "Invalid content type. image_url is only supported by certain models."),
        (404, "No support for image input"),
    ],
)
def test_a_model_that_takes_no_pictures_loses_no_trial(laptop, make_skill, model, status, message):
    refusal = {"error": {"message": message}}
    model.interfere = lambda body: (
        web.json_response(refusal, status=status) if "data:image" in json.dumps(body) else None
    )
    result = laptop.run(picture_skill(make_skill, ["Gives '4711'", "Looks 'red'"])).result
    assert result["score"] == {"with": 1, "without": 0}
    assert result["lost"] == result["agentFailures"] == {"with": 0, "without": 0}
    assert re.match(r"2 checks are ungraded.*Looks 'red'", result["problems"][0])


def test_a_large_picture_is_metered_and_fits_under_a_cap_that_its_bytes_would_pass(laptop, make_skill, model):
    noise = "from PIL import Image; Image.effect_noise((1200, 1200), 99).save('a.png')"
    skill = make_skill(cases(1, f'[[run: {PYTHON} -c "{noise}"]]', ["Gives '4711'"]))
    model.interfere = lambda body: (
        web.json_response(
            {
                "choices": [{"message": {"content": '{"checks": [{"number": 1, "passed": false}]}'}}],
                "usage": {"prompt_tokens": 2000, "completion_tokens": 0},
            }
        )
        if "data:image" in json.dumps(body)
        else None
    )
    result = laptop.run(skill, "--mount", PACKAGES, "--price", "1,1", "--max-cost", 0.2).result
    assert min(map(len, judged(model))) > 500_000
    assert result["pairs"] == 1
    assert result["judgeSpend"][0]["costUsd"] >= 0.004


def test_a_person_is_shown_the_inputs_the_content_and_the_pictures(laptop, make_skill):
    files = {"evals/files/a.docx": documents.word("Revenue was 4.1 million")}
    files["evals/files/b.png"] = documents.picture("red")
    skill = make_skill(cases(1, "[[run: cp input/a.docx out.docx]]", ["Is 'right'"]), files=files)
    laptop.run(skill)
    shown = laptop.command("rate", skill, "--rater", "one", typed="y\nseen\n" * 2).stderr
    assert re.search(r"Inputs\ninput/a.docx.*Revenue was.*Files\nout.docx.*Revenue was 4.1", shown, re.DOTALL)
    assert re.search(r"Pictures\ninput/b.png, the picture: /\S+/1.jpg", shown)


def test_a_link_to_the_agents_own_file_is_that_file(laptop, make_skill):
    skill = make_skill(cases(1, assertions=[{"type": "contains_phrase", "phrase": "4711", "file": "code.txt"}]))
    agent = (
        "command:echo 4711 > /tmp/made; [ -d .agents/skills/demo ] && copy='ln -s' || copy=cp; $copy /tmp/made code.txt"
    )
    assert laptop.run(skill, "--agent", agent).result["score"] == {"with": 1, "without": 1}


def test_an_empty_last_message_does_not_erase_the_answer(laptop, make_skill, model):
    def answer_and_then_fall_silent(body):
        call = {"id": "1", "type": "function", "function": {"name": "bash", "arguments": '{"command": "true"}'}}
        has_called = body["messages"][-1]["role"] == "tool"
        message = {"content": ""} if has_called else {"content": "It is 4711.", "tool_calls": [call]}
        return web.json_response({"choices": [{"message": message}]})

    model.interfere = answer_and_then_fall_silent
    assert laptop.run(make_skill(cases(1))).result["score"] == {"with": 1, "without": 1}
