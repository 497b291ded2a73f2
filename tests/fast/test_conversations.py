"""Follow-up turns and simulated users, with the `chat` agent."""

import json

import pytest
from aiohttp import web

import skilltrial
from harness import endings, scripted_wire
from harness.conversations import asking_skill
from harness.in_process import command
from harness.scripted_model import USER
from harness.skills import cases, write_files
from skilltrial.errors import InputError
from skilltrial.suite.conversations import read_conversation
from skilltrial.suite.fields import Fields

JUDGE = "You grade the work"


def requests_to(model, role):
    return [request for request in model.requests if role in json.dumps(request)]


def agent_requests(model):
    return requests_to(model, "You are a helpful assistant")


def documents_for(model, role):
    return [json.loads(request["messages"][-1]["content"]) for request in requests_to(model, role)]


def records(tmp_path, kind):
    return [json.loads(path.read_bytes()) for path in tmp_path.glob(f".skilltrial/**/{kind}/*.json")]


def flags(options):
    return [word for name, value in options.items() for word in (f"--{name.replace('_', '-')}", value)]


def let_user_say(model, text):
    turn = scripted_wire.Turn("scripted", "id", text, None, 10, 10, 0, False)
    model.interfere = lambda body: endings.reply("/v1/chat/completions", body, turn) if USER in str(body) else None


@pytest.fixture
def skill(tmp_path):
    return write_files(tmp_path / "skills/demo", asking_skill())


def test_a_skill_that_asks_gets_the_fact_and_shows_its_lift(skill, options, model, tmp_path):
    (result,) = skilltrial.evaluate(skill, **options, price="1,2").results
    assert result.model_dump(mode="json")["score"] == {"with": 1, "without": 0}
    executions = {execution["trial"]["arm"]: execution for execution in records(tmp_path, "executions")}
    steps = [(step["source"], step["message"]) for step in executions["with"]["report"]["trajectory"]["steps"]]
    fact = "FACT the depot is OSPREY-71"
    assert steps == [("user", "Send my parcel."), ("agent", "Which depot?"), ("user", fact), ("agent", fact)]
    assert "9090" not in json.dumps([agent_requests(model), requests_to(model, JUDGE)])
    calls = {arm: (e["usage"]["calls"], e["userUsage"]["scripted"]["calls"]) for arm, e in executions.items()}
    assert calls == {"with": (2, 2), "without": (1, 1)}
    assert all(grade["userUsage"]["scripted"]["costUsd"] > 0 for grade in records(tmp_path, "grades"))


def test_the_user_and_the_judge_get_the_cases_words_in_both_arms_and_the_user_no_check(tmp_path, options, model):
    written = ["Use the demo skill to greet me.", "/demo Now send my parcel."]
    files = asking_skill(prompt=written[0], turns=written[1:], expected_output="A reference")
    skilltrial.evaluate(write_files(tmp_path / "demo", files), **options)
    last_messages = {request["messages"][-1]["content"] for request in agent_requests(model)}
    assert {*written, "greet me.\n\n(Topic: demo)", "Now send my parcel.\n\n(Topic: demo)"} == last_messages
    for document in documents_for(model, USER):
        assert set(document) == {"goal", "facts", "conversation"}
        assert [message["you"] for message in document["conversation"][::2]] == written
    conversations = [document["work"]["conversation"] for document in documents_for(model, JUDGE)]
    assert sorted(conversation[1]["agent"] for conversation in conversations) == ["I do not know.", "Which depot?"]
    assert all([message["user"] for message in conversation[::2]] == written for conversation in conversations)


def test_text_checks_read_the_last_reply_and_the_judge_every_reply_but_not_the_users_words(make_skill, options):
    checks = [{"type": "contains_phrase", "phrase": "Which depot"}, "Asks 'Which depot?'"]
    skill = make_skill(cases(1, assertions=checks, turns=["FACT north"]), body="[[ask: depot]]")
    assert skilltrial.evaluate(skill, **options).results[0].model_dump(mode="json")["score"]["with"] == 0.5
    # The scripted judge quotes the user here, which is no evidence.
    skill = make_skill(cases(1, assertions=["Says 'quite unheard of'"], turns=["That is quite unheard of."]))
    (result,) = skilltrial.evaluate(skill, **options).results
    assert result.pairs == 0
    assert "a quote that is not in the work" in result.problems[0]


def test_a_user_who_is_never_done_stops_at_the_limit(tmp_path, options, model):
    let_user_say(model, 'Here: ```json\n{"done": false, "message": "Again."}\n```')
    files = asking_skill(turns=["Well?"], user={"goal": "More.", "max_turns": 3})
    assert skilltrial.evaluate(write_files(tmp_path / "demo", files), **options).results[0].pairs == 1
    assert [execution["usage"]["calls"] for execution in records(tmp_path, "executions")] == [5, 5]
    assert len(requests_to(model, USER)) == 6


@pytest.mark.parametrize("reply", ["Thanks!", '{"done": false, "message": " "}', 400])
def test_a_failure_of_the_users_model_is_a_fault_and_never_the_agents(skill, options, model, tmp_path, reply):
    let_user_say(model, reply)
    if reply == 400:
        model.interfere = lambda body: web.json_response({}, status=400) if USER in str(body) else None
    result = command("run", skill, "--json", *flags(options)).result
    assert (result["pairs"], result["agentFailures"]) == (0, {"with": 0, "without": 0})
    faults = records(tmp_path, "faults")
    assert {fault["fault"]["message"].partition(":")[0] for fault in faults} == {"the simulated user"}
    assert reply == 400 or all(fault["userUsage"]["scripted"]["calls"] == 3 for fault in faults)


def test_the_cap_covers_the_user_and_a_higher_one_resumes(tmp_path, options, model):
    files = asking_skill(
        user={"facts": ["FACT the depot is OSPREY-71", "x" * 40_000]}, assertions=[{"type": "contains", "phrase": "71"}]
    )
    arguments = ["run", write_files(tmp_path / "demo", files), "--json", *flags(options), "--price", "100,0"]
    assert command(*arguments, "--max-cost", 2).result["pairs"] == 0
    assert not requests_to(model, USER)
    assert {fault["fault"]["reason"] for fault in records(tmp_path, "faults")} == {"BudgetExhausted"}
    assert command(*arguments, "--max-cost", 50).result["score"] == {"with": 1, "without": 0}


def test_the_worst_case_grows_with_the_users_turns(tmp_path, options):
    def worst_case(turns):
        skill = write_files(tmp_path / "demo", asking_skill(user={"goal": "Any", "max_turns": turns}))
        prices = ["--judge-model", "user", "--price", "scripted=0,0", "--price", "user=1,1"]
        return command("plan", skill, "--json", *flags(options), *prices).json["skills"][0]["worstCaseUsd"]

    assert worst_case(1) < worst_case(2) < worst_case(10)


def test_the_users_facts_and_model_are_part_of_a_trials_id_but_a_regrade_keeps_the_trials(skill, options, model):
    def agent_calls(*arguments):
        before = len(agent_requests(model))
        assert command("run", skill, "--json", *flags(options), *arguments).result["pairs"] == 1
        return len(agent_requests(model)) - before

    assert [agent_calls(), agent_calls()] == [3, 0]
    server = ["--base-url", options["base_url"], "--api-key-env", "MODEL_KEY"]
    assert command("regrade", skill, "--json", "--judge-model", "other", *server).result["pairs"] == 1
    assert len(agent_requests(model)) == 3
    assert agent_calls("--judge-model", "other") == 3
    write_files(skill, asking_skill(user={"facts": ["FACT the depot is another"]}))
    assert agent_calls() == 3


def test_a_model_of_the_users_own_keeps_the_trials_when_the_judge_changes(skill, options, model):
    for judge in ("one", "another"):
        (result,) = skilltrial.evaluate(skill, **options, user_model="person", judge_model=judge).results
        assert result.lift.value == 1
    assert [request["model"] for request in requests_to(model, USER)] == ["person"] * 3


def test_plan_names_the_conversations_that_cannot_be_held(skill, options):
    def problems(*arguments):
        return "\n".join(command("plan", skill, "--json", *arguments).json["skills"][0]["problems"])

    assert "1 case is not run: no model plays the user" in problems()
    assert "adapter does not run 1 conversation:" in problems(*flags(options | {"agent": "adapter:true"}))


@pytest.mark.parametrize(
    ("written", "prompt", "messages"),
    [
        ({"turns": ["a", {"role": "user", "content": "b"}]}, None, ["a", "b"]),
        ({"turns": ["a", "b"]}, "a", ["a", "b"]),
        ({"turns": "b", "follow_up_prompts": [{"prompt": "c"}]}, "a", ["a", "b", "c"]),
        ({"turns": 3, "user": "alice"}, "a", ["a"]),
    ],
)
def test_turns_are_read_as_people_write_them(written, prompt, messages):
    assert read_conversation(Fields(written), prompt, []) == (messages[0], messages[1:], None)


@pytest.mark.parametrize(
    ("written", "error"),
    [
        ({"turns": [{"role": "assistant", "content": "b"}]}, r"turns\[0\].role: is 'assistant'"),
        ({"turns": ["b"] * 51}, "the limit is 50"),
        ({"user": {"max_turns": 2}}, "user: needs facts"),
        ({"user": {"goal": "g", "max_turns": 0}}, "user.max_turns: must be a number from 1 to 50"),
    ],
)
def test_a_conversation_that_cannot_be_held_is_refused_with_its_field(written, error):
    with pytest.raises(InputError, match=error):
        read_conversation(Fields(written), "a", [])
