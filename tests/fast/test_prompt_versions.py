"""Stored trials are reused while an agent's or the judge's version stays, so its prompts must stay too."""

import copy
import hashlib
import json
from pathlib import Path

import pytest

from skilltrial.documents.content import Picture
from skilltrial.documents.conversion import Converter
from skilltrial.grading import judge_prompt, user_prompt
from skilltrial.grading.blinding import blind_work
from skilltrial.grading.dialogue import Message
from skilltrial.grading.given import Given
from skilltrial.model.agents import AGENTS, JUDGE_VERSION, USER_VERSION
from skilltrial.model.cases import Case, Check, SimulatedUser
from skilltrial.model.records import AgentOutput, OutputFile
from skilltrial_runner import agents, shell
from skilltrial_runner.trial import TrialContext

# Add a digest for each new version, and never change one.
DIGESTS = {
    "chat": {1: "0fb1cd4ab90f8943"},
    "builtin": {1: "5901133b83857cd1"},
    "claude-code": {1: "6132c74fc75d001a"},
    "oracle": {1: "aec8c9025ce6da5b"},
    "codex": {1: "0b91f8c2d601b2c7"},
    "opencode": {1: "ec912e3d404c2195"},
    "pi": {1: "d09a40b627e9c62e"},
    "command": {1: "6427d913bd8f9bc8"},
    "adapter": {1: "c13cdb724804c6e5"},
    "user": {1: "b5cc34ff30670051"},
    "judge": {1: "0eee32d325c360e8", 2: "bbb9920f69a02eff"},
}
SERVERS = [
    {"name": "near", "transport": "stdio", "command": ["serve", "--quietly"], "url": None},
    {"name": "far", "transport": "http", "command": [], "url": "http://127.0.0.1:1/mcp"},
]
TOOL_CALLS = [
    ("load_skill", {"name": "demo"}),
    ("load_skill", {"name": "absent"}),
    ("bash", {"command": "ls"}),
    ("bash", {}),
    ("write_file", {"path": "out.txt", "content": "4711"}),
    ("absent", {}),
]
ADAPTER_RESULT = {
    **dict.fromkeys(("schema_version", "skill_name", "configuration", "case_id"), "any"),
    "status": "graded",
    "assertion_results": [],
    "activation": {"skill_loaded": True},
}


class Recorder:
    """Stands in for the gateway and for the shell, and keeps what they are given."""

    url, token = "http://gateway", "token"

    def __init__(self):
        self.seen = []

    def complete(self, trial, request):
        is_first = not self.seen
        self.seen.append(copy.deepcopy(request))
        calls = [
            {"id": str(number), "function": {"name": name, "arguments": json.dumps(arguments)}}
            for number, (name, arguments) in enumerate(TOOL_CALLS)
        ]
        return {"content": "", "tool_calls": calls if is_first else []}

    def run(self, command, stdin, environment, deadline, keep_bytes):
        self.seen.append([command, stdin, environment, keep_bytes])
        return shell.Finished(0, json.dumps(ADAPTER_RESULT), "")


def trial_of(kind):
    folder = AGENTS[kind].skills_folder
    job = {
        "agent": f"{kind}:script" if kind in ("command", "adapter") else kind,
        "model": "model",
        "prompt": "What is the code?",
        "timeoutSeconds": 600,
        "inputs": ["input/notes.txt", "input/picture.png"],
        "mcpServers": [] if kind == "builtin" else SERVERS,  # It would start them.
        "skillsFolder": folder,
        "skills": [{"name": "demo", "description": "Knows the code.", "folder": f"{folder}/demo"}],
        "request": {},
    }
    if kind == "adapter":
        job["request"] = ADAPTER_RESULT | {"case": {"id": "any", "assertions": []}}
    trial = TrialContext(job, lambda: 0)
    contents = {f"{folder}/demo/SKILL.md": b"It is 4711.", "input/notes.txt": b"Notes", "input/picture.png": b"\0"}
    trial.files = {path: (data, False) for path, data in contents.items()}
    return trial


def assert_pinned(name, version, constant, given):
    digest = hashlib.sha256(given.encode()).hexdigest()[:16]
    assert version in DIGESTS.get(name, {}), f"add {name}'s version {version} to DIGESTS, as {digest!r}"
    assert digest == DIGESTS[name][version], (
        f"{name} is now prompted or started differently, and stored trials would mix with new ones:"
        f" undo that, or raise {constant} in core/skilltrial/model/agents.py and add {digest!r} to DIGESTS"
    )


@pytest.mark.parametrize("kind", [kind for kind, agent in AGENTS.items() if agent.is_selectable])
def test_an_agent_is_prompted_as_its_version_says(kind, tmp_path, monkeypatch):
    recorder = Recorder()
    monkeypatch.setattr(shell, "run", recorder.run)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.chdir(tmp_path)
    agents.module_of(kind).run(trial_of(kind), recorder)
    written = {str(path): path.read_text() for path in sorted(tmp_path.rglob("*")) if path.is_file()}
    given = json.dumps([recorder.seen, written]).replace(str(Path.cwd()), "FOLDER").replace(str(tmp_path), "FOLDER")
    assert_pinned(kind, AGENTS[kind].version, "its descriptor's `version`", given)


async def test_the_judge_is_prompted_as_its_version_says():
    trial = trial_of("builtin")
    for number, (tool, arguments) in enumerate(TOOL_CALLS):
        trial.trajectory.call(str(number), tool, arguments)
        trial.trajectory.observe(str(number), "A long result. " * 2000)
    trial.say("A long answer. " * 10_000)
    output = AgentOutput.model_validate_json(trial.report([{"path": "out.txt", "size": 4, "text": "4711"}]))
    case = Case(id="1", prompt="What is the code?", reference="4711", checks=[Check(text="Gives the code")])
    given = Given([OutputFile(path="input/notes.txt", size=5, text="Notes")], [])
    work = await blind_work(Converter(), case, output, given)
    with_picture = work._replace(actions=None, pictures=[Picture("out.png, the picture", "AAAA")])
    requests = [judge_prompt.request(case, case.checks, *how) for how in ((work, None), (with_picture, "unusable"))]
    assert_pinned("judge", JUDGE_VERSION, "JUDGE_VERSION", json.dumps(requests))


def test_a_simulated_user_is_prompted_as_its_version_says():
    user = SimulatedUser(goal="Get the code.", facts=["It is for Oslo."], persona="Terse")
    messages = [Message("user", "What is the code?"), Message("agent", "For which harbour? " * 1000)]
    requests = [user_prompt.request(user, messages, is_repeated) for is_repeated in (False, True)]
    assert_pinned("user", USER_VERSION, "USER_VERSION", json.dumps(requests))
