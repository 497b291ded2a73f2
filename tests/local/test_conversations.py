"""Conversations with the agents that run in a sandbox, the real CLIs among them."""

import json

import pytest

from harness.clis import EACH_CLI
from harness.conversations import asking_skill
from harness.scripted_model import USER
from harness.skills import cases, write_files

EVERY_PROTOCOL = ["--protocol", "chat", "--protocol", "messages", "--protocol", "responses"]


@pytest.mark.parametrize("agent", ["builtin", *EACH_CLI])
def test_a_skill_that_must_ask_shows_its_lift_with_a_simulated_user(laptop, model, tmp_path, agent):
    result = laptop.run(write_files(tmp_path / "demo", asking_skill()), "--agent", agent, *EVERY_PROTOCOL).result
    assert result["score"] == {"with": 1, "without": 0}, result["problems"]
    assert result["agentFailures"] == result["lost"] == {"with": 0, "without": 0}
    execution = laptop.by_arm("executions")["with"]
    said = [(step["source"], step["message"]) for step in execution["report"]["trajectory"]["steps"] if step["message"]]
    assert said[1:3] == [("agent", "Which depot?"), ("user", "FACT the depot is OSPREY-71")]
    assert execution["report"]["files"] == []
    assert (execution["usage"]["calls"], execution["userUsage"]["scripted"]["calls"]) == (3, 2)
    to_agent = [json.dumps(request) for request in model.requests if request.get("tools")]
    (resumed,) = [request for request in to_agent if "OSPREY-71" in request]
    assert all(earlier in resumed for earlier in ("Send my parcel.", "[[ask: depot]]", "Which depot?"))
    assert all(USER in json.dumps(request) for request in model.requests if "9090" in json.dumps(request))


def test_a_command_is_started_for_each_turn_and_its_sandbox_holds_no_later_turn_or_fact(laptop, make_skill):
    search = "grep -rsl -e 'PIN is 909[0]' -e 'A later tur[n]' /workspace /home /tmp/* /proc/[0-9]*/environ"
    agent = f'command:{search}; cat "$SKILLTRIAL_CONVERSATION" -'
    skill = make_skill(cases(1, "First", turns=["A later turn"], user={"facts": ["The PIN is 9090"]}))
    assert laptop.run(skill, "--agent", agent).result["pairs"] == 1
    report = laptop.by_arm("executions")["with"]["report"]
    earlier = [{"role": "user", "content": "First (0)"}, {"role": "assistant", "content": "[]First (0)"}]
    assert report["answer"] == f"{json.dumps(earlier)}A later turn"
    assert report["files"] == []
