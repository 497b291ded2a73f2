"""The real agent CLIs against a scripted model, and the traps that each is known for."""

import json
import re
import shlex
import shutil
from pathlib import Path

import pytest
from aiohttp import web

from harness import endings, mcp_server, scripted_wire
from harness.clis import EACH_CLI, MAIN_CLIS
from harness.in_process import command
from harness.scripted_model import DESCRIPTION, KEY
from harness.skills import FACT, cases, scripted_skill, write_files
from skilltrial.model.agents import AGENTS, CLI_PACKAGES
from skilltrial_gateway import circuit_breaker
from skilltrial_local.sandboxes import agent_programs

NATIVE_PATH = {"claude-code": "/v1/messages", "codex": "/v1/responses", "opencode": "/v1/chat/completions"}
EVERY_PROTOCOL = ["--protocol", "chat", "--protocol", "messages", "--protocol", "responses"]
BUILT_IN_SKILLS = (
    "plugin-authoring|skill-creator|skill-installer|imagegen|openai-docs|customize-opencode|keybindings-help"
)


def agent_requests(model):
    return [json.dumps(request) for request in model.requests if "You grade the work" not in json.dumps(request)]


@pytest.mark.parametrize(
    ("agent", "speaks"),
    [
        *((agent, AGENTS[agent].protocol) for agent in CLI_PACKAGES),
        *(("claude-code", "chat"), ("codex", "chat"), ("codex", "messages"), ("opencode", "messages")),
    ],
)
def test_each_cli_loads_the_skill_runs_its_script_and_is_metered_on_any_protocol(
    laptop, model, tmp_path, agent, speaks
):
    skill = write_files(tmp_path / "demo", scripted_skill())
    result = laptop.run(skill, "--agent", agent, "--protocol", speaks, "--price", "3,15,0.3").result
    assert result["score"] == {"with": 1, "without": 0}, result["problems"]
    assert result["agentFailures"] == result["lost"] == {"with": 0, "without": 0}
    discoverability = result["details"]["dimensions"]["discoverability"]
    assert discoverability["recall"] == 1
    assert discoverability["usageChecks"] == 1

    totals = model.totals
    assert result["tokens"] == totals["input"] + totals["output"]
    dollars = 3 * (totals["input"] - totals["cached"]) + 0.3 * totals["cached"] + 15 * totals["output"]
    assert result["costUsd"] == pytest.approx(dollars / 1e6)
    assert totals["cached"] == 100 * (totals["calls"] - len(model.classifier.requests) - len(model.probes.requests))
    assert {path.split("/")[2] for path in model.paths} == {speaks}

    baseline = [request for request in agent_requests(model) if not re.search(r"\bdemo\b", request)]
    assert len(baseline) == laptop.by_arm("executions")["without"]["usage"]["calls"] == 2
    for request in baseline:
        assert DESCRIPTION not in request
        assert FACT not in request
    assert not re.search(BUILT_IN_SKILLS, "".join(agent_requests(model)))
    assert "SKILL.md" not in json.dumps([r for r in model.requests if "You grade the work" in json.dumps(r)])

    execution = laptop.by_arm("executions")["with"]
    trajectory = execution["report"]["trajectory"]
    assert trajectory["agent"]["name"] == agent
    assert trajectory["agent"]["version"] == CLI_PACKAGES[agent].version
    assert trajectory["agent"]["extra"]["arguments"]
    assert "trial-" not in json.dumps(trajectory["agent"])
    assert trajectory["final_metrics"]["total_prompt_tokens"] == execution["usage"]["inputTokens"]
    assert [file["path"] for file in execution["report"]["files"]] == ["code.txt"]


def test_several_agents_and_models_run_in_one_command_and_unused_skills_are_seen_as_such(laptop, make_skill, model):
    agents = [word for agent in (*MAIN_CLIS, "builtin") for word in ("--agent", agent)]
    skill = make_skill(cases(1, "[[ignore skills]]", should_trigger=False, assertions=[]))
    done = laptop.run(skill, *agents, "--model", "second", *EVERY_PROTOCOL, "--concurrency", 2)
    assert done.returncode == 0
    assert len(done.json["results"]) == 8
    assert {result["details"]["dimensions"]["discoverability"]["leftAlone"] for result in done.json["results"]} == {1}
    assert {request["model"] for request in model.requests} == {"scripted", "second"}
    assert set(model.paths) == set(NATIVE_PATH.values())


@pytest.mark.parametrize("agent", EACH_CLI)
def test_an_api_error_is_never_taken_for_an_answer(laptop, make_skill, model, agent):
    def refuse_second_call(body):
        error = {"type": "error", "error": {"type": "invalid_request_error", "message": "FACT 4711 is not valid"}}
        return web.json_response(error, status=400) if "scripted_call_0" in json.dumps(body) else None

    model.interfere = refuse_second_call
    result = laptop.run(make_skill(cases(1, "[[run: true]]")), "--agent", agent, *EVERY_PROTOCOL).result
    assert result["pairs"] == 0
    assert result["agentFailures"] == {"with": 0, "without": 0}
    assert {record["fault"]["reason"] for record in laptop.records("faults")} == {"RequestRejected"}


@pytest.mark.parametrize("agent", EACH_CLI)
def test_long_reasoning_in_one_arm_gives_no_lift(laptop, make_skill, model, agent):
    endings.reasoning(model, 20_000, "Think at length")
    skill = make_skill(cases(1, f"{FACT}\n"), body="Think at length.")
    result = laptop.run(skill, "--agent", agent, *EVERY_PROTOCOL).result
    assert result["score"] == {"with": 1, "without": 1}


def test_claude_code_finishes_a_long_trial_whose_context_is_cached(laptop, make_skill, model):
    """Each of 60 turns adds 10 kB, and all that the previous call held is read from the cache."""
    turns, sizes = 60, [0]

    def work(body):
        if not body.get("tools"):
            return None
        size, step = len(json.dumps(body)) // 4, len(sizes)
        call = ("Bash", {"command": "seq 10000 11700"}, f"call_{step}") if step <= turns else None
        turn = scripted_wire.Turn(
            "m", f"id_{step}", None if call else FACT, call, size, 50, min(sizes[-1], size), False
        )
        sizes.append(size)
        return endings.reply("/v1/messages", body, turn) if step <= turns + 1 else None

    model.interfere = work
    result = laptop.run(make_skill(cases(1)), "--agent=claude-code", *EVERY_PROTOCOL, "--concurrency=1").result
    longest = max(laptop.records("executions"), key=lambda execution: execution["usage"]["calls"])
    assert longest["report"]["status"] == "ok"
    assert longest["usage"]["cachedTokens"] > 3_000_000
    assert result["agentFailures"] == {"with": 0, "without": 0}


@pytest.mark.parametrize("agent", EACH_CLI)
def test_a_refused_key_ends_the_run_without_endless_reconnects(laptop, make_skill, model, agent):
    model.interfere = lambda _: web.Response(status=401)  # The key is revoked after the probe.
    done = laptop.run(make_skill(cases(5)), "--agent", agent, *EVERY_PROTOCOL, "--concurrency", 1)
    assert done.returncode == 3
    assert len(model.requests) == 1
    assert "answered 401" in done.stderr


def test_codex_gives_up_when_its_streams_keep_breaking(laptop, make_skill, model, monkeypatch):
    monkeypatch.setattr(circuit_breaker, "MAX_OPEN_SECONDS", 0)  # Otherwise this outage is waited out for minutes.
    monkeypatch.setenv("MODEL_KEY", KEY)
    monkeypatch.chdir(laptop.folder)
    model.interfere = lambda _: web.Response(
        text='data: {"type": "response.created"}\n\n', content_type="text/event-stream"
    )
    options = [*laptop.model, "--json", "--attempts=1", "--agent=codex", *EVERY_PROTOCOL, "--timeout=60"]
    done = command("run", make_skill(cases(1)), *options)
    assert done.returncode == 3
    assert done.result["lost"] == {"with": 1, "without": 1}
    # Codex calls twice in each try of both trials. The gateway sends each call four times.
    assert len(model.requests) <= 2 * 3 * 2 * 4


def test_opencode_is_refused_without_ripgrep_and_a_missing_cli_names_its_remedy(laptop, make_skill, tmp_path):
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin/bwrap").symlink_to(shutil.which("bwrap"))
    (tmp_path / "bin/opencode").symlink_to(agent_programs.locate("opencode").files["bin/opencode"])
    bare = {"PATH": str(tmp_path / "bin"), "XDG_CACHE_HOME": str(tmp_path / "cache")}
    for agent, remedy in (("opencode", "apt install ripgrep"), ("codex", "skilltrial doctor --install codex")):
        done = laptop.run(make_skill(cases(1)), "--agent", agent, **bare)
        assert done.returncode == 3
        assert remedy in done.stderr


@pytest.mark.parametrize(
    ("agent", "speaks"),
    [
        *(pytest.param(*each.values, "chat", marks=each.marks) for each in EACH_CLI),
        *(("builtin", "chat"), ("claude-code", "messages"), ("codex", "responses")),
    ],
)
def test_both_arms_get_the_declared_mcp_server(laptop, make_skill, agent, speaks):
    files = {
        "evals/environment/tools/sea.py": Path(mcp_server.__file__).read_text(),
        "evals/environment/mcp_servers.toml": '[[mcp_servers]]\nname = "sea"\ncommand = "python3 tools/sea.py"',
    }
    skill = make_skill(cases(1, "[[call: tide]]", [{"type": "contains", "phrase": "tide is high"}]), files=files)
    assert laptop.run(skill, "--agent", agent, "--protocol", speaks).result["score"] == {"with": 1, "without": 1}


ADAPTER = """
import json, os, sys
task = json.load(sys.stdin)
assert [open(fixture["path"]).read() for fixture in task["case"]["fixtures"]] == ["a"]
found = os.path.exists(task["skill_path"] + "/SKILL.md")
assert found == (task["configuration"] == "with_skill")
results = [{"text": t, "result": "pass" if found else "fail", "evidence": "seen"} for t in task["case"]["assertions"]]
answer = {key: task[key] for key in ("schema_version", "skill_name", "configuration")} | {"case_id": task["case"]["id"]}
if task["case"]["id"] == 0:
    print(json.dumps(answer | {"status": "blocked", "reason": "no licence"}))
else:
    graded = {"status": "graded", "assertion_results": results, "activation": {"skill_loaded": found}}
    print(json.dumps(answer | graded | {"usage": {"total_tokens": 5, "cost_usd": 9}}))
"""


def test_an_adapter_runs_and_grades_each_arm_and_its_own_usage_is_not_believed(laptop, make_skill, model, tmp_path):
    adapter = write_files(tmp_path / "tools", {"adapter.py": ADAPTER}) / "adapter.py"
    skill = make_skill(cases(10, assertions=["Is right", "Read SKILL.md"]), files={"evals/files/a.txt": "a"})
    result = laptop.run(skill, "--agent", f"adapter:python3 {shlex.quote(str(adapter))}", "--mount", tmp_path).result
    assert result["verdict"] == "helps"
    assert result["pairs"] == 9
    assert result["score"] == {"with": 1, "without": 0}
    assert result["lost"] == {"with": 1, "without": 1}
    assert result["agentSpend"]["calls"] == result["agentSpend"]["inputTokens"] == 0
    assert model.requests == []
    assert "the adapter reports blocked: no licence" in result["problems"][0]
    assert result["details"]["dimensions"]["discoverability"]["recall"] == 1


def test_doctor_names_each_remedy(laptop):
    def findings(*arguments, **variables):
        done = laptop.command("doctor", "--json", *laptop.model, *arguments, **variables)
        return done.returncode, {check["name"]: (check["status"], check["message"]) for check in done.json["checks"]}

    code, healthy = findings("--agent", "codex")
    assert code == 0
    assert [status for status, _ in healthy.values()] == ["ok"] * (len(CLI_PACKAGES) + 4) + ["warn", "ok", "warn"]
    broken = {"PATH": "/absent", "XDG_CACHE_HOME": "/absent", "MODEL_KEY": "wrong"}
    asked = ["--agent", "codex", "--sandbox", "bubblewrap", "--store", "/proc/store", "--context", "none"]
    code, sick = findings(*asked, **broken)
    remedies = {
        "sandbox": "install bubblewrap",
        "codex": "--install codex",
        "model": "--api-key-env",
        "judge": "--api-key-env",
        "store": "--store",
        "cluster": "kubectl",
    }
    assert code == 1
    assert [name for name, (status, _) in sick.items() if status == "fail"] == list(remedies)
    for name, remedy in remedies.items():
        assert remedy in sick[name][1]


def test_opencode_is_scored_on_its_answer_after_it_has_compacted_its_context(laptop, make_skill, model):
    error = {"error": {"message": "This model's maximum context length is 9 tokens", "code": "context_length_exceeded"}}
    model.interfere = lambda _: web.json_response(error, status=400) if len(model.requests) == 2 else None
    result = laptop.run(
        make_skill(cases(1, "[[look around]] [[run: true]]")), "--agent", "opencode", "--concurrency", 1
    ).result
    assert result["agentFailures"] == {"with": 0, "without": 0}
