"""`doctor` sends what a run will send, and a run finds a wrong set-up before it pays for agents."""

import json

import pytest
from aiohttp import web

import skilltrial
from harness import scripted_wire
from harness.fake_cluster import FakeCluster, condition
from harness.gateway import CALL_USD, until
from harness.in_process import command
from harness.skills import FACT, cases, catalog, skill_files
from skilltrial_gateway.upstream import ModelResponse
from skilltrial_operator.sweep import reconciler as sweep_reconciler

JUDGED = ["Gives '4711'"]
TOOL = {"type": "function", "function": {"name": "look_up", "parameters": {"type": "object"}}}
WITH_TOOLS = cases(3, tools=[TOOL])  # With these `chat` needs tools too, and no sandbox.


def refusal(message, status=400):
    return web.json_response({"error": {"message": message}}, status=status)


def reply(text, prompt_tokens):
    return web.json_response(
        scripted_wire.completion(scripted_wire.Turn("m", "id", text, None, prompt_tokens, 5, 0, False))
    )


def refusing_tools(body):
    return refusal("registry.ollama.ai/library/gemma does not support tools") if "tools" in body else None


def dropping_tools(body):
    return reply("I cannot open lockers.", len(json.dumps(body["messages"])) // 4)


def as_judge(respond):
    return lambda body: respond() if "You grade the work" in str(body) else None


@pytest.fixture
def doctor(options, monkeypatch):
    """Gives the status and the message of each check, by its name."""
    monkeypatch.setenv("PATH", "/absent")  # It must find no kubectl.

    def run(*arguments):
        server = ["--model=scripted", f"--base-url={options['base_url']}", "--api-key-env=MODEL_KEY"]
        checks = command("doctor", "--json", *server, *arguments).json["checks"]
        return {check["name"]: (check["status"], check["message"]) for check in checks}

    return run


@pytest.mark.parametrize(
    ("agent", "protocol", "path", "streams"),
    [
        ("builtin", "chat", "/v1/chat/completions", False),
        ("opencode", "chat", "/v1/chat/completions", True),
        ("claude-code", "messages", "/v1/messages", True),
        ("codex", "responses", "/v1/responses", True),
    ],
)
def test_doctor_sends_a_tool_and_then_its_result_as_the_agent_would(doctor, model, agent, protocol, path, streams):
    found = doctor("--agent", agent, "--protocol", protocol, "--protocol", "chat", "--price", "3,15")
    assert [found[name][0] for name in ("model", "judge", "context", "price")] == ["ok"] * 4
    _, first, second, judged, _ = model.probes.requests
    assert model.probes.paths[:3] == [path] * 3
    assert [(bool(turn["tools"]), turn.get("stream", False)) for turn in (first, second)] == [(True, streams)] * 2
    *_, call, result = second.get("messages") or second["input"]
    assert ["scripted_call_0" in str(call), "123" in str(call), "umbrella" in str(result)] == [True] * 3
    assert "response_format" in judged
    assert f"${(3 * model.totals['input'] + 15 * model.totals['output']) / 1e6:.4f}" in found["price"][1]


@pytest.mark.parametrize(
    ("server", "check", "status", "words"),
    [
        (refusing_tools, "model", "fail", "does not support tools"),
        (dropping_tools, "model", "fail", "drops them silently"),
        (lambda body: refusal("no signature") if "tool_call_id" in str(body) else None, "model", "fail", "its result"),
        (lambda body: reply("No.", len(json.dumps(body)) // 4), "model", "warn", "called none"),
        (lambda body: reply("No.", 10), "model", "warn", "called none"),
        (as_judge(lambda: reply("It is fine.", 900)), "judge", "fail", "unusable"),
        (lambda body: refusal("no json_schema") if "response_format" in body else None, "judge", "ok", "grades"),
        (lambda body: reply("OK", min(len(json.dumps(body)) // 4, 4096)), "context", "fail", "4,096"),
        (lambda body: refusal("context size") if len(str(body)) > 20_000 else None, "context", "warn", "no room"),
    ],
)
def test_doctor_names_the_cause(doctor, model, server, check, status, words):
    model.probes.interfere = server
    found_status, message = doctor()[check]
    assert found_status == status
    assert words in message


@pytest.mark.parametrize(
    ("server", "dataset", "words"),
    [
        (refusing_tools, WITH_TOOLS, "cannot take tools"),
        (dropping_tools, WITH_TOOLS, "drops them silently"),
        (as_judge(lambda: refusal("no such model", 404)), cases(3, assertions=JUDGED), "no such model"),
        (as_judge(lambda: reply("It is fine.", 900)), cases(3, assertions=JUDGED), "the judge 'other' cannot grade"),
    ],
)
def test_a_wrong_set_up_stops_a_catalog_before_any_agent(make_skill, options, model, server, dataset, words):
    for number in range(6):
        make_skill(dataset, f"demo-{number}")
    model.probes.interfere = server
    stopped = skilltrial.evaluate("skills", **options, judge_model="other")
    assert all(words in problem.message for problem in stopped.problems)
    assert (bool(stopped.problems), model.requests) == (True, [])
    assert len(model.probes.requests) <= 3
    model.probes.interfere = None
    mended = skilltrial.evaluate("skills", **options, judge_model="other")
    assert [(result.pairs, result.lift.value) for result in mended.results] == [(3, 1)] * 6


def test_probes_are_made_once_are_in_the_cost_and_not_when_nothing_is_left(make_skill, options, model):
    for number in range(3):
        make_skill(cases(1, assertions=JUDGED, tools=[TOOL]), f"demo-{number}")
    for _ in range(2):
        results = skilltrial.evaluate("skills", **options, judge_model="other").results
        assert [request["model"] for request in model.probes.requests] == ["scripted", "other"]
        assert sum(result.tokens for result in results) == model.totals["input"] + model.totals["output"]


def test_a_judge_that_is_the_agents_model_and_has_classed_the_checks_needs_no_probe(make_skill, options, model):
    skilltrial.evaluate(make_skill(cases(1, assertions=JUDGED)), **options)
    assert model.probes.requests == []


def test_probes_are_under_the_cap(make_skill, options, model):
    evaluation = skilltrial.evaluate(make_skill(WITH_TOOLS), **options, price=(1000, 1000), max_cost=0.01)
    assert [problem.reason for problem in evaluation.problems] == ["BudgetExhausted"]
    assert model.totals["calls"] == 0


async def test_a_sweep_fails_before_any_pod_and_an_edit_tries_again(monkeypatch):
    monkeypatch.setattr(sweep_reconciler, "STATUS_SECONDS", 0.01)
    cluster = FakeCluster()
    cluster.add_files("catalog", catalog(dict.fromkeys(("one", "two", "three"), (WITH_TOOLS, FACT))))
    send = cluster.model.send

    async def without_tools(request, max_tokens):
        refused = ModelResponse(400, b"does not support tools")
        return refused if "tools" in request.fields else await send(request, max_tokens)

    cluster.model.send = without_tools
    async with cluster.operator():
        await cluster.sweep("all")
        failed = await cluster.at_rest("all")
        assert "cannot take tools" in condition(failed, "Failed")["message"]
        assert (cluster.agents.jobs, failed["costUsd"]) == ([], pytest.approx(CALL_USD))
        cluster.model.send = send
        await cluster.edit("all", budget={"usd": 100})
        done = await cluster.at_rest("all")
    assert (done["phase"], done["costUsd"]) == ("Complete", pytest.approx(cluster.model.calls * CALL_USD))


async def test_a_probe_stays_in_the_cost_when_the_operator_is_killed_during_its_trial():
    cluster = FakeCluster()
    cluster.add_files("skill", skill_files(cases(1, tools=[TOOL])))
    cluster.agents.may_finish.clear()
    async with cluster.operator():
        await cluster.evaluate("demo")
        await until(lambda: cluster.agents.working == 2)
        at_the_kill = set(cluster.store.objects)
    for key in [key for key in cluster.store.objects if key.startswith("trials/") and key not in at_the_kill]:
        del cluster.store.objects[key]
    cluster.agents.may_finish.set()
    async with cluster.operator():
        done = await cluster.at_rest("demo")
    assert done["costUsd"] == pytest.approx(cluster.model.calls * CALL_USD)
