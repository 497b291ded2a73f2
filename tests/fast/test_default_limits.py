"""The limits that skilltrial sets by itself decide no score. Those that the user sets do."""

import json
import time

import pytest
from aiohttp import web

import skilltrial
from harness import endings
from harness.scripted_model import KEY
from harness.skills import FACT, cases
from skilltrial.model.records import TRIES
from skilltrial_gateway import clocks, session

BOTH_KNOW = f"{FACT}\n"
MARK = "Think at length."  # Only the arm with the skill sends this.
NONE = {"with": 0, "without": 0}


@pytest.fixture
def evaluate(model, make_skill, tmp_path, monkeypatch):
    """Measures a skill that changes nothing in the answer."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MODEL_KEY", KEY)
    usual = {"agent": "chat", "model": "scripted", "base_url": f"{model.url}/v1", "api_key_env": "MODEL_KEY"}

    def run(dataset=None, **options):
        skill = make_skill(dataset or cases(1, BOTH_KNOW), body=MARK)
        (result,) = skilltrial.evaluate(skill, attempts=1, **usual, **options).results
        return result.model_dump(mode="json")

    return run


def test_reasoning_past_the_default_limit_finishes(evaluate, model):
    endings.reasoning(model, 20_000, MARK)
    result = evaluate()
    assert result["score"] == {"with": 1, "without": 1}


def test_a_reply_that_is_always_cut_gives_no_score(evaluate, model):
    endings.reasoning(model, 10**6, MARK)
    result = evaluate()
    assert result["pairs"] == 0
    assert result["lost"] == {"with": 1, "without": 0}
    assert "a reply was cut at 128,000 tokens" in " ".join(result["problems"])


def test_a_reply_that_the_users_limit_cuts_is_scored(evaluate, model):
    endings.reasoning(model, 20_000, MARK)
    assert evaluate(max_output_tokens=1000)["score"] == {"with": 0, "without": 1}


@pytest.mark.parametrize(("needed", "pairs"), [(12_000, 1), (20_000, 0)])
def test_a_raised_limit_falls_to_what_the_server_takes_however_it_refuses(evaluate, model, needed, pairs):
    def serve(body):
        if body["max_tokens"] > 16_384:
            return web.json_response({"error": {"message": "invalid parameter"}}, status=400)
        return endings.cut(model, body) if MARK in json.dumps(body) and body["max_tokens"] < needed else None

    model.interfere = serve
    result = evaluate()
    assert result["pairs"] == pairs
    assert result["score"]["with"] == (1 if pairs else None)
    assert result["agentFailures"] == NONE
    assert result["lost"]["without"] == 0


def test_a_raised_limit_stays_under_the_cap(evaluate, model):
    endings.reasoning(model, 10**6, MARK)
    result = evaluate(price=(0, 100), max_cost=2)
    assert result["pairs"] == 0
    cut_tokens = sum(body["max_tokens"] for body in model.requests if MARK in json.dumps(body))
    assert 1.5 < 100 * (cut_tokens + model.totals["output"]) / 1e6 <= 2


def test_a_server_that_names_only_the_field_is_asked_for_shorter_replies(evaluate, model):
    error = {"error": {"message": "the valid range of max_tokens is [1, 4096]"}}
    model.interfere = lambda body: web.json_response(error, status=400) if body["max_tokens"] > 4096 else None
    assert evaluate()["score"] == {"with": 1, "without": 1}


def test_the_worst_case_of_a_plan_covers_replies_that_are_always_cut(evaluate, model, make_skill):
    endings.reasoning(model, 10**6)
    result = evaluate(price=(1, 10))
    terms = {"agent": "chat", "model": "scripted", "base_url": model.url, "price": (1, 10), "attempts": 1}
    (planned,) = skilltrial.plan(make_skill(cases(1, BOTH_KNOW), body=MARK), **terms)
    assert 0.9 * planned.worst_case_usd < result["costUsd"] <= planned.worst_case_usd


def test_pauses_use_up_none_of_a_trials_tries(evaluate, model, monkeypatch):
    def sleep_through_the_first_calls(body):
        if MARK in json.dumps(body) and len(naps) <= TRIES:
            naps.append(3600)

    naps = []
    detector = clocks.PauseDetector(wall=lambda: time.time() + sum(naps))
    monkeypatch.setattr(session, "pause_detector", lambda: detector)
    model.interfere = sleep_through_the_first_calls
    assert evaluate()["score"] == {"with": 1, "without": 1}
    assert sum(MARK in json.dumps(body) for body in model.requests) == TRIES + 2


def test_a_judge_that_reasons_at_length_finishes(evaluate, model):
    endings.reasoning(model, 20_000, "You grade the work")
    assert evaluate(cases(1, BOTH_KNOW, ["Gives '4711'"]))["score"] == {"with": 1, "without": 1}


@pytest.mark.parametrize("options", [{}, {"max_output_tokens": 1000}])
def test_a_judges_draft_that_was_cut_is_no_grade(evaluate, model, options):
    draft = json.dumps({"checks": [{"number": 1, "quote": "", "absent": True, "passed": False}]})
    model.interfere = lambda body: endings.cut(model, body, f"Perhaps {draft}") if "response_format" in body else None
    assert evaluate(cases(1, BOTH_KNOW, ["Gives '4711'"]), **options)["pairs"] == 0


@pytest.mark.parametrize("how", [*endings.ENDINGS, "error"])
def test_a_providers_refusal_in_one_arm_gives_no_score(evaluate, model, how):
    def refuse(body):
        if how == "error":
            return web.json_response({"error": {"code": "content_filter", "message": "filtered"}}, status=400)
        return endings.ended(model, body, how)

    model.interfere = lambda body: refuse(body) if MARK in json.dumps(body) else None
    result = evaluate()
    assert result["pairs"] == 0
    assert result["agentFailures"] == NONE
    assert "refused or filtered" in " ".join(result["problems"])
