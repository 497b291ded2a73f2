"""A SkillSweep over tasks, on a fake cluster."""

import json

import pytest

import skilltrial
from harness.fake_cluster import FakeCluster, condition
from harness.simulated_suites import SIDECAR
from harness.skills import write_files
from harness.tasks import task_files
from skilltrial.model.records import AgentOutput
from skilltrial.ports import SandboxExit
from skilltrial_operator.evaluation import reconciler as evaluation_reconciler
from skilltrial_operator.sweep import reconciler as sweep_reconciler


@pytest.fixture
def cluster(monkeypatch):
    """The tests pass whoever had the skills, and those of the task `lenient` pass everyone."""
    for module in (evaluation_reconciler, sweep_reconciler):
        monkeypatch.setattr(module, "STATUS_SECONDS", 0.01)
    cluster = FakeCluster()

    async def run(token):
        session = cluster.gateway.session(token)
        entry = json.loads(session.token_request.job.texts.get("/tests/entry.json", "null"))
        rewards = {"overall": entry["has_skill"] or entry["id"] == "lenient"} if entry else {}
        cluster.gateway.start(session)
        session.workspace = "0" * 64
        await cluster.gateway.conclude(session, AgentOutput(status="ok", answer="its output", rewards=rewards))
        return SandboxExit(message="ended")

    cluster.agents.run = run
    tasks = {f"gain{number}": task_files() for number in range(3)}
    tasks |= {"lenient": task_files(), "sidecar": task_files() | SIDECAR}
    cluster.add_files("catalog", {f"{n}/{path}": text for n, files in tasks.items() for path, text in files.items()})
    return cluster


async def test_a_sweeps_status_gate_and_report_give_the_suites_lift_apart_from_the_oracle(cluster, tmp_path):
    agents = [{"name": "command:true"}, {"name": "oracle"}]
    template = {"agents": agents, "attempts": 2, "sandbox": {"image": "own:1"}}
    cluster.kube.image_ids["own:1"] = "sha256:2"
    async with cluster.operator():
        await cluster.sweep("suite", template=template, gate={"minLift": 0.5})
        status = await cluster.at_rest("suite")
    (suite,) = status["suites"]
    assert (suite["agent"], suite["verdict"], suite["lift"]["value"]) == ("command:true", "helps", 0.75)
    assert [(cause["reason"], cause["examples"]) for cause in suite["leftOut"]] == [("NothingToGrade", ["sidecar"])]
    assert status["soundness"] == {"sound": 3, "unsound": 1, "undecided": 0, "notRun": 1}
    assert status["summary"]["verdict"].endswith("over 4 tasks, 1 left out; 3 of 5 tasks sound, 1 unsound, 1 not run")
    assert (condition(status, "GatePassed")["status"], status["top"]) == ("True", [])
    assert condition(status, "Complete")["message"] == "4 tasks have results, and 1 failed"
    (lenient,) = (cluster.status(name) for name in cluster.kube.resources if "lenient" in name)
    said = "oracle: the solution scored 100.0, doing nothing scored 100.0; unsound: doing nothing passes its tests"
    assert condition(lenient, "Complete")["message"].endswith(said)

    store = write_files(tmp_path / "store", cluster.store.objects)
    (report,) = store.glob("reports/**/report.md")
    assert "the end of the tests' output:\n\n```\nits output\n```" in report.read_text()
    stored = await skilltrial.read_results_async("team/suite", store=store)
    assert [each.model_dump(mode="json", exclude_none=True) for each in stored.suites] == [suite]
    assert stored.soundness.model_dump() == status["soundness"]
