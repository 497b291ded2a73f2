"""The real agent CLIs in real pods, users' own images, and work that builds on earlier evaluations."""

import json
import re

from harness.local import COMMAND
from harness.release import GIT_URL, STAND_INS
from harness.skills import FACT, cases, harbor_task, manifest, scripted_skill, skill_files
from skilltrial.model.agents import CLI_PACKAGES


def test_each_cli_loads_the_skill_runs_its_script_and_is_metered_as_the_server_counts(release, team):
    before = release.model_totals()
    agents = [{"name": agent, "model": "native"} for agent in CLI_PACKAGES]
    team.submit("clis", scripted_skill(), agents=agents, budget={"concurrency": 2, "usd": 10})
    status = team.wait("clis")
    used = {name: total - before[name] for name, total in release.model_totals().items()}
    for result in status["results"]:
        assert result["score"] == {"with": 1, "without": 0}
        assert result["problems"] == []
        found = result["details"]["dimensions"]["discoverability"]
        assert found["recall"] == 1
        assert found["usageChecks"] == 1
    assert sum(result["tokens"] for result in status["results"]) == used["input"] + used["output"]

    served = json.loads(
        release.cluster.kubectl("get", "--raw", f"/api/v1/namespaces/{STAND_INS}/pods/servers:8000/proxy/requests")
    )
    requests = [json.dumps(request) for request in served[-used["requests"] :] if request.get("tools")]
    executions = release.records(f"{status['trialStore']}/executions").values()
    without_trace = [request for request in requests if not re.search(rf"\bdemo\b|{FACT}|Knows the harbour", request)]
    baseline_calls = sum(e["usage"]["calls"] for e in executions if e["trial"]["arm"] == "without")
    assert len(without_trace) == baseline_calls == 2 * len(agents)
    versions = {(e["trial"]["agent"]["name"], e["report"]["trajectory"]["agent"]["version"]) for e in executions}
    assert versions == {(agent, pin.version) for agent, pin in CLI_PACKAGES.items()}


def test_a_harbor_task_runs_in_the_users_own_image_and_is_graded_in_a_second_pod(release, team, history):
    files = {"SKILL.md": manifest()} | harbor_task(dockerfile="FROM busybox\nCOPY . /app\n")
    files["evals/harbor/write/instruction.md"] = "[[run: grep -rho 4711 .agents/skills > code.txt]]"
    release.commit("harbor.git", files)
    source = {"git": {"url": f"{GIT_URL}/harbor.git"}}
    agents = [{"name": "command:grep -rho 4711 .agents/skills > code.txt; cat given.txt; ! which python3"}]
    agents.append({"name": "codex", "model": "native"})
    team.submit("unnamed", skill=source, agents=agents)
    team.submit("forbidden", skill=source, agents=agents, sandbox={"image": "localhost/another:1"})
    team.submit("named", skill=source, agents=agents, sandbox={"image": release.cluster.users_image})
    assert "write must run as root" in team.failure("unnamed")["message"]
    assert "is not allowed" in team.failure("forbidden")["message"]
    status = team.wait("named")
    assert [result["score"] for result in status["results"]] == [{"with": 1, "without": 0}] * 2, status
    # One pod learns the image's id, and each trial has one for its agent and one for its grader.
    assert [pod["spec"]["containers"][0]["image"] for pod in history.created] == [release.cluster.users_image] * 8
    answers = [e["report"]["answer"] for e in release.records(f"{status['trialStore']}/executions").values()]
    assert answers.count("from the image\n") == 2


def test_a_regrade_runs_on_ray_with_no_pod_and_baselines_can_be_reused_or_older(release, team, history):
    team.submit("first", skill_files(cases(2)))
    team.wait("first")
    team.kubectl("delete", "skillevaluation", "first")
    new_checks = skill_files(cases(2, assertions=["Says 'do not know'"]))
    panel = {"model": "sonnet", "panel": ["scripted"]}
    team.submit("regrade", new_checks, judge=panel, reuse={"evaluation": "first", "trials": "all"})
    (result,) = team.wait("regrade")["results"]
    assert result["lift"]["value"] == -1
    assert result["agentSpend"]["calls"] == 0
    assert len(history.created) == 4
    assert result["details"]["judgeAgreement"]["share"] == 1
    team.submit("again", skill_files(cases(2)), reuse={"evaluation": "regrade", "trials": "all"})
    report = release.command("report", team.wait("again")["store"], "--json")
    assert json.loads(report)["evaluations"][0]["results"][0]["lift"]["value"] == 1
    assert "do not know" in report

    team.submit("revised", skill_files(cases(2), body=f"{FACT}!"), reuse={"evaluation": "first"})
    assert team.wait("revised")["results"][0]["reusedTrials"] == 2
    assert len(history.created) == 6
    team.submit("against", skill_files(cases(2), body="Nothing."), baseline={"configMap": {"name": "first"}})
    assert team.wait("against")["results"][0]["score"] == {"with": 0, "without": 1}


def test_until_settled_stops_early(team):
    team.submit("settle", skill_files(cases(3)), attempts=None, untilSettled=True)
    status = team.wait("settle")
    (result,) = status["results"]
    assert result["verdict"] == "helps"
    assert result["stoppedEarly"] is True
    assert result["plannedPairs"] == 200
    assert 7 <= result["pairs"] <= 11
    assert status["summary"]["progress"] == f"{2 * result['pairs']}/{2 * result['pairs']}"


def test_doctor_finds_the_installation(release, laptop):
    findings = json.loads(release.cluster.run(COMMAND, "doctor", "--json", "--store", laptop.store).stdout)["checks"]
    (cluster,) = (finding for finding in findings if finding["name"] == "cluster")
    assert cluster["status"] == "ok"
    assert "skilltrial-operator" in cluster["message"]
