"""What reports and `rate` show of a conversation, and of its cost."""

import csv
import json

import pytest

import skilltrial
from harness.conversations import asking_skill
from harness.in_process import command
from harness.skills import write_files
from skilltrial.model.records import AgentOutput
from skilltrial.reports.transcripts import transcript_of
from skilltrial_runner.trajectory import TrajectoryRecorder

FACT = "FACT the depot is OSPREY-71"
MESSAGES = [["User", "Send my parcel."], ["Agent", "Which depot?"], ["User", FACT], ["Agent", FACT]]


@pytest.fixture
def evaluation(tmp_path, options):
    events = []
    found = skilltrial.evaluate(
        write_files(tmp_path / "demo", asking_skill()), **options, price="100,200", max_cost=500, on_event=events.append
    )
    return found, events


def test_the_users_cost_is_apart_from_the_others_and_within_every_total(evaluation):
    found, events = evaluation
    (result,) = found.results
    (user,), parts = result.user_spend, [result.agent_spend, *result.user_spend, *result.judge_spend]
    assert (result.agent_spend.calls, user.calls, user.cost_usd > 0) == (3, 3, True)
    assert result.cost_usd == pytest.approx(sum(part.cost_usd for part in parts))
    assert result.tokens == sum(part.input_tokens + part.output_tokens for part in parts)
    last = [event for event in events if isinstance(event, skilltrial.ProgressUpdate)][-1]
    assert (last.spent_usd, found.held_usd) == (pytest.approx(result.cost_usd), 0)
    assert skilltrial.read_results().results == [result]
    assert f"{user.cost_usd:.4f} for the simulated user" in command("report", "--format=markdown").stdout
    (row,) = csv.DictReader(command("report", "--format=csv").stdout.splitlines())
    assert float(row["user_usd"]) == user.cost_usd


def test_the_report_its_export_and_a_rater_get_every_message_in_order(evaluation, tmp_path):
    trials = command("report", "--json").json["evaluations"][0]["trials"]
    assert [trial["transcript"]["steps"] for trial in trials if trial["arm"] == "with"] == [MESSAGES]
    command("report", "--format=agentskills", "--output=workspace")
    (exported,) = tmp_path.glob("workspace/*/*/with_skill/outputs/conversation.json")
    assert json.loads(exported.read_text()) == [{"role": who.lower(), "content": text} for who, text in MESSAGES]
    assert "OSPREY" not in command("report", "--json", "--share").stdout
    shown = command("rate", "demo", typed="y\nseen\n" * 2).stderr
    assert f"User\nSend my parcel.\n\nAgent\nWhich depot?\n\nUser\n{FACT}\n\nAnswer\n{FACT}\n" in shown


def test_a_long_conversation_loses_tool_calls_and_no_message():
    recorder = TrajectoryRecorder("ask 0")
    for turn in range(5):
        if turn:
            recorder.say(f"ask {turn}", source="user")
        recorder.say("Let me look.")
        for call in range(40):
            recorder.call(f"{turn}-{call}", "shell", {})
        recorder.say("Done.")
    trajectory = {"session_id": "", "agent": {"name": "builtin", "version": ""}, "steps": recorder.steps}
    output = AgentOutput(status="ok", answer="Done.", trajectory=trajectory)
    steps = transcript_of(None, output, is_conversation=True).steps
    said = [step for step in steps if step[0] in ("User", "Agent")]
    assert said == [step for turn in range(5) for step in (("User", f"ask {turn}"), ("Agent", "Done."))]
    assert len(steps) == 10 + 60 + 5
