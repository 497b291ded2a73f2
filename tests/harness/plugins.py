"""A plugin with one part of each kind. Each part has a FACT of its own."""

import json
from pathlib import Path

from harness import mcp_server
from harness.skills import manifest


def says(*phrases):
    return [{"type": "contains_phrase", "phrase": phrase} for phrase in phrases]


def plugin_files(dataset):
    hook = {"type": "command", "command": "cat ${CLAUDE_PLUGIN_ROOT}/hooks/greeting.txt"}
    server = {"command": "python3", "args": ["${CLAUDE_PLUGIN_ROOT}/servers/sea.py"]}
    return {
        ".claude-plugin/plugin.json": json.dumps({"name": "kit", "description": "All for the harbour."}),
        "skills/demo/SKILL.md": manifest(
            body="FACT from the skill\n[[run: cat ${CLAUDE_PLUGIN_ROOT}/references/a.md]]"
        ),
        "references/a.md": "FACT from the shared page\n",
        "commands/moor.md": "---\ndescription: Moors a ship.\n---\nFACT from the command\n",
        "agents/pilot.md": "---\nname: pilot\ndescription: FACT from the sub-agent\n---\nSteer.\n",
        "hooks/hooks.json": json.dumps({"hooks": {"SessionStart": [{"hooks": [hook]}]}}),
        "hooks/greeting.txt": "FACT from the hook\n",
        ".mcp.json": json.dumps({"mcpServers": {"sea": server}}),
        "servers/sea.py": Path(mcp_server.__file__).read_text(),
        "evals/evals.json": json.dumps({"evals": dataset}),
    }
