"""Plugins, shared files and invoked skills, under the real agents."""

import json

import pytest

from harness.clis import EACH_CLI
from harness.plugins import plugin_files, says
from harness.skills import manifest, skill_files, write_files

EVERY_PROTOCOL = ["--protocol", "chat", "--protocol", "messages", "--protocol", "responses"]


def assert_full_lift(result):
    assert result["score"] == {"with": 1, "without": 0}, result["problems"]
    assert result["details"]["dimensions"]["discoverability"]["recall"] == 1


def test_claude_code_loads_every_part_of_a_plugin(laptop, tmp_path):
    facts = says("the skill", "the shared page", "the command", "the sub-agent", "the hook", "tide is high")
    case = {"prompt": "/kit:demo [[call: tide]]", "turns": ["/kit:moor"], "assertions": facts}
    plugin = write_files(tmp_path / "kit", plugin_files([case]))
    assert_full_lift(laptop.run(plugin, "--agent", "claude-code", *EVERY_PROTOCOL).result)
    assert laptop.by_arm("executions")["with"]["report"]["files"] == []


def test_another_agent_gets_a_plugins_skills_and_servers(laptop, model, tmp_path):
    case = {"prompt": "[[call: tide]]", "assertions": says("the skill", "the shared page", "tide is high")}
    plugin = write_files(tmp_path / "kit", plugin_files([case]) | {"logo.png": "A picture"})
    assert_full_lift(laptop.run(plugin, "--agent", "builtin").result)
    assert "view_picture" not in json.dumps(model.requests)  # Only one arm would have that tool.


@pytest.mark.parametrize("agent", ["builtin", *EACH_CLI])
def test_a_manual_skill_is_invoked_and_finds_the_page_that_it_refers_to(laptop, model, tmp_path, agent):
    body = "[[run: cat .[ac]*/skills/demo/../../rules/codes.md]]"
    files = skill_files([{"prompt": "[[ignore skills]] Which depot?", "assertions": says("KITE-9")}])
    files["SKILL.md"] = manifest(body=body).replace("---\n\n", "disable-model-invocation: true\n---\n\n")
    write_files(tmp_path / "repo", {".git/HEAD": "", "rules/codes.md": "FACT the depot is KITE-9"})
    skill = write_files(tmp_path / "repo/skills/demo", files)
    assert_full_lift(laptop.run(skill, "--agent", agent, *EVERY_PROTOCOL).result)
    # The page reaches the model only once the agent has read it.
    assert sum("KITE-9" in json.dumps(request) for request in model.requests) == 1
