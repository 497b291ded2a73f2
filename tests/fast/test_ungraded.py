"""A check that cannot be graded decides nothing, in whichever arm that happens."""

import json

import pytest
from aiohttp import web

import skilltrial
from harness.scripted_model import KEY
from harness.skills import cases

LONG = "pad " * 20_000  # The judge is not shown the middle of such an answer.


@pytest.fixture
def measure(model, make_skill, tmp_path, monkeypatch):
    """Each arm gives its answer. The judge decides from what it is shown, and says when that has been cut."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MODEL_KEY", KEY)

    def run(with_skill, without, words, **options):
        def play(body):
            first, last = (message["content"] for message in body["messages"])
            if first.startswith("You grade"):
                document = json.loads(last)
                entries = [decide(check, document["work"]["answer"]) for check in document["checks"]]
                content = json.dumps({"checks": entries})
            elif first.startswith("You are a helpful"):
                content = with_skill if "4711" in first else without
            else:
                return None
            return web.json_response({"choices": [{"message": {"content": content}}]})

        model.interfere = play
        skill = make_skill(cases(2, assertions=[f"Says {word}" for word in words]))
        server = {"base_url": f"{model.url}/v1", "api_key_env": "MODEL_KEY"}
        return skilltrial.evaluate(skill, agent="chat", model="scripted", **server, **options).results[0]

    return run


def decide(check, answer):
    is_found = (word := check["check"].split()[-1]) in answer
    needs = "unshown" if not is_found and "left out]" in answer else "nothing"
    return {"number": check["number"], "needs": needs, "quote": word * is_found, "passed": is_found}


def test_a_check_that_is_ungraded_in_one_arm_is_left_out_of_both(measure):
    result = measure(f"alpha {LONG}", "alpha", ["alpha", "beta"], attempts=3)
    assert (result.score.with_, result.score.without, result.verdict) == (1, 1, "inconclusive")
    assert result.problems[0].startswith("6 checks are ungraded (6 with the skill), and left out of both arms")


def test_no_verdict_is_given_that_the_ungraded_checks_could_overturn(measure):
    result = measure(f"alpha {LONG}", "beta gamma", ["alpha", "beta", "gamma"], attempts=3)
    assert (result.lift.value, result.verdict) == (1, "inconclusive")
    assert "ungraded in one arm" in result.details.to_settle


def test_a_verdict_stands_if_they_could_not_overturn_it(measure):
    assert measure(f"alpha gamma {LONG}", "nothing", ["alpha", "beta", "gamma"], attempts=4).verdict == "helps"


def test_pairs_with_nothing_graded_are_no_ties_to_the_stopping_rule(measure):
    result = measure(LONG, LONG, ["beta"], attempts=25, until_settled=True)
    assert (result.verdict, result.pairs, result.stopped_early) == ("not-run", 0, False)
