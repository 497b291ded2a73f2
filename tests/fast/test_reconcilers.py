"""The reconcilers, against a fake Kubernetes API."""

import asyncio
import copy
import gc
import json
import weakref

import pytest

from harness.fake_cluster import condition
from harness.format_1 import EXPECTED, unpack
from harness.gateway import CALL_USD, until
from harness.reconciling import quick_cluster
from harness.skills import cases, catalog, skill_files
from skilltrial.evaluation import designs, starting
from skilltrial.grading import grader
from skilltrial.model import keys_v1
from skilltrial.suite import read_suite
from skilltrial_operator.kube.fence import Fence
from skilltrial_operator.reconciling import reconciler

BUILTIN = [{"name": "builtin", "model": "scripted"}]


@pytest.fixture
def cluster(monkeypatch):
    return quick_cluster(monkeypatch)


async def measured(cluster, name, **spec):
    await cluster.evaluate(name, **spec)
    return await cluster.at_rest(name)


def report_of(cluster, status):
    key = status["report"].removeprefix("s3://skilltrial/results/").replace(".html", ".json")
    return json.loads(cluster.store.objects[key])


async def test_applying_an_evaluation_again_is_free_unless_fresh_trials_are_asked_for(cluster):
    async with cluster.operator():
        first = await measured(cluster, "demo")
        await cluster.delete("demo")
        again = await measured(cluster, "demo")
        assert len(cluster.agents.jobs) == 6
        fresh = await measured(cluster, "fresh", fresh=True)
    assert first["costUsd"] == fresh["costUsd"] == pytest.approx(6 * CALL_USD)
    assert (again["unchanged"], again["costUsd"], again["trials"]["stored"]) == (True, 0, 6)
    assert again["results"][0]["lift"] == first["results"][0]["lift"]
    assert len(cluster.agents.jobs) == 12


async def test_two_evaluations_at_once_pay_for_each_trial_once(cluster):
    async with cluster.operator():
        cluster.agents.may_finish.clear()
        await cluster.evaluate("one")
        await cluster.evaluate("two")
        await until(lambda: all(cluster.status(name).get("phase") == "Running" for name in ("one", "two")))
        cluster.agents.may_finish.set()
        statuses = [await cluster.at_rest(name) for name in ("one", "two")]
    assert [status["results"][0]["pairs"] for status in statuses] == [3, 3]
    assert sum(status["costUsd"] for status in statuses) == pytest.approx(6 * CALL_USD)
    assert len(cluster.agents.jobs) == 6


async def test_a_new_tag_on_the_same_image_repeats_nothing_and_a_new_image_does(cluster):
    cluster.kube.image_ids |= {"skilltrial:retagged": "sha256:1", "skilltrial:2": "sha256:2"}
    counts = []
    for number, image in enumerate(cluster.kube.image_ids):
        async with cluster.operator(image):
            await cluster.sweep(f"sweep-{number}", template={"agents": BUILTIN})
            counts.append((await cluster.at_rest(f"sweep-{number}"))["skills"]["unchanged"])
    assert counts == [0, 2, 0]
    assert len(cluster.agents.jobs) == 16
    changes = [body["status"]["changes"] for name, body in cluster.kube.resources.items() if "sweep-2-one" in name]
    assert changes == [["the profile's image"]]


async def test_a_users_image_counts_by_its_content(cluster):
    cluster.kube.image_ids |= {"own:a": "sha256:a", "own:same": "sha256:a", "own:b": "sha256:b"}
    async with cluster.operator():
        specs = {tag: {"agents": BUILTIN, "sandbox": {"image": f"own:{tag}"}} for tag in ("a", "same", "b")}
        statuses = [await measured(cluster, tag, **spec) for tag, spec in specs.items()]
    assert [status["unchanged"] for status in statuses] == [False, True, False]
    assert cluster.kube.pods == {}


@pytest.mark.parametrize(("network", "hosts"), [("gateway", ["api.example.test"]), ("open", [])])
async def test_both_arms_get_a_confined_profiles_hosts_and_not_those_of_its_graders(cluster, network, hosts):
    cluster.settings["profiles"]["default"] |= {"network": network, "hosts": ["api.example.test"], "graderHosts": ["*"]}
    async with cluster.operator():
        await measured(cluster, "demo", agents=BUILTIN)
    assert [job.hosts for job in cluster.agents.jobs] == [hosts] * 6


@pytest.mark.parametrize("change", [{"network": "open"}, {"hosts": ["api.example.test"]}])
async def test_a_profile_that_changes_in_mid_run_stops_it(cluster, change):
    async with cluster.operator():
        capped = await measured(cluster, "demo", agents=BUILTIN, budget={"usd": 0.35, "concurrency": 1})
    assert 0 < capped["trials"]["graded"] < 6
    cluster.settings["profiles"]["default"] |= change
    cluster.agents.jobs.clear()
    async with cluster.operator():
        await cluster.edit("demo", budget={"concurrency": 8})
        status = await cluster.at_rest("demo")
    assert "the limits, network or variables of the profile 'default' were changed" in status["message"]
    assert cluster.agents.jobs == []


async def test_a_new_judge_grades_a_begun_run_anew_and_runs_no_agent_again(cluster, monkeypatch):
    async with cluster.operator():
        capped = await measured(cluster, "demo", budget={"usd": 0.35, "concurrency": 1})
    assert 0 < capped["trials"]["graded"] < 6
    for module in (designs, starting, grader):
        monkeypatch.setattr(module, "JUDGE_VERSION", 99)
    async with cluster.operator():
        await cluster.edit("demo", budget={"concurrency": 8})
        (result,) = (await cluster.at_rest("demo"))["results"]
    assert (result["pairs"], result["judgeVersion"]) == (3, 99)
    assert len(cluster.store.records("grades")) == 6 + capped["trials"]["graded"]
    assert len(cluster.store.records("executions")) == 6


async def test_a_sweep_pays_for_lost_trials_again_only_on_request(cluster):
    cluster.agents.breaks = lambda job: "(1)" in job.prompt and any(skill.name == "one" for skill in job.skills)
    async with cluster.operator():
        await cluster.sweep("first")
        assert (await cluster.at_rest("first"))["trials"]["lost"] == 1
        cluster.agents.breaks, jobs = lambda job: False, len(cluster.agents.jobs)
        await cluster.sweep("second")
        second = await cluster.at_rest("second")
        assert (second["trials"]["lost"], second["skills"]["unchanged"]) == (1, 2)
        assert len(cluster.agents.jobs) == jobs
        await cluster.edit("second", retryLost=True)
        await until(lambda: cluster.status("second")["trials"]["graded"] == 8)
    assert len(cluster.agents.jobs) == jobs + 1


async def test_a_sweeps_report_has_whole_results_where_its_childrens_statuses_are_cut(cluster):
    agents = [{"name": f"command:echo {'long ' * 60}{number}", "model": "scripted"} for number in range(8)]
    async with cluster.operator():
        await cluster.sweep("wide", template={"agents": agents}, gate={"minLift": -1})
        status = await cluster.at_rest("wide")
    child = next(body["status"] for name, body in cluster.kube.resources.items() if name.startswith("wide-one"))
    assert "details" not in child["results"][0]
    evaluations = {evaluation["skill"]: evaluation for evaluation in report_of(cluster, status)["evaluations"]}
    assert [result["agent"] for result in evaluations["one"]["results"]] == [agent["name"] for agent in agents]
    assert evaluations["one"]["results"][0]["details"]["k"] == 1
    assert evaluations["skills/bare"]["reason"] == "NothingToGrade"
    assert condition(status, "GatePassed")["status"] == "True"


async def test_a_sweep_compares_each_skill_with_its_older_version(cluster):
    cluster.add_files("older", catalog({"one": ([], "Older."), "bare": ([], "Older.")}))
    async with cluster.operator():
        await cluster.sweep("versus", baseline={"configMap": {"name": "older"}})
        status = await cluster.at_rest("versus")
    assert [bool(job.skills) for job in cluster.agents.jobs] == [True] * 4
    assert "skills/two: configmap/older: holds no older version of two" in status["problems"]


async def test_a_narrower_evaluation_is_held_to_the_wider_result(cluster):
    harmed = cases(10, assertions=[{"type": "contains_phrase", "phrase": "idea"}])
    cluster.add_files("skill", skill_files(harmed) | {"evals/one.json": json.dumps({"evals": harmed[:1]})})
    async with cluster.operator():
        await measured(cluster, "wide", attempts=2)
        fewer = await measured(cluster, "fewer", attempts=1)
        narrow = await measured(cluster, "narrow", datasets=["evals/one.json"], gate={"minLift": -0.2})
    assert fewer["results"][0]["pairs"] == 20
    assert narrow["results"][0]["pairs"] == 2
    assert condition(narrow, "GatePassed")["status"] == "False"


@pytest.mark.parametrize("phase", ["Pending", "Running", "Complete"])
@pytest.mark.parametrize("kind", ["evaluate", "sweep"])
async def test_a_refused_status_is_written_again(cluster, caplog, kind, phase):
    cluster.kube.refusals = 3
    cluster.kube.refuses = lambda status: ("skills" in status) == (kind == "sweep") and status["phase"] == phase
    cluster.agents.may_finish.clear()
    async with cluster.operator():
        await getattr(cluster, kind)("demo")
        await until(lambda: cluster.status("demo").get("phase") == "Running")
        cluster.agents.may_finish.set()
        status = await cluster.at_rest("demo")
    assert status["phase"] == "Complete"
    assert len(cluster.agents.jobs) == status["trials"]["graded"]
    assert [event["reason"] for event in cluster.kube.events] == ["Planned", "Measured"]
    if phase != "Pending":
        assert "cannot write the status: an admission policy has denied the request" in caplog.text


@pytest.mark.parametrize("kind", ["evaluate", "sweep"])
async def test_a_reconciler_that_fails_unexpectedly_is_logged_and_started_again(cluster, caplog, monkeypatch, kind):
    rest, failures = reconciler.Reconciler._rest, []

    async def rest_or_fail(self, *arguments):
        if self.identity.name == "demo" and not failures:
            failures.append(self)
            raise ZeroDivisionError
        await rest(self, *arguments)

    monkeypatch.setattr(reconciler.Reconciler, "_rest", rest_or_fail)
    async with cluster.operator():
        await getattr(cluster, kind)("demo")
        await cluster.at_rest("demo")
        await cluster.edit("demo", gate={"minLift": -1})
        assert condition(await cluster.at_rest("demo"), "GatePassed")["status"] == "True"
    assert "reconciling failed, and starts again" in caplog.text
    assert "ZeroDivisionError" in caplog.text


@pytest.mark.parametrize("kind", ["evaluate", "sweep"])
async def test_a_lapse_of_the_lease_is_not_reported_once_it_is_over(cluster, kind):
    calls = []

    async def fenced_and_then_slow(model):
        calls.append(model)
        if len(calls) == 1:
            Fence().require_open()
        await asyncio.Event().wait()

    cluster.gateway.server = fenced_and_then_slow
    async with cluster.operator():
        await getattr(cluster, kind)("demo")
        await until(lambda: len(calls) == 2)
        assert cluster.status("demo").get("message") is None


async def test_a_finished_run_is_freed_without_the_garbage_collector(cluster):
    cluster.agents.may_finish.clear()
    async with cluster.operator():
        await cluster.sweep("demo")
        await until(lambda: cluster.agents.working == 8)
        runs = [weakref.ref(each.run) for each in cluster.controller.evaluations.values() if each.run]
        gc.disable()
        try:
            cluster.agents.may_finish.set()
            await cluster.at_rest("demo")
            assert [run() for run in runs] == [None, None]
        finally:
            gc.enable()


@pytest.fixture
def upgraded(cluster, tmp_path):
    """The store, the resources and the settings that the first release left."""
    released, results = copy.deepcopy(EXPECTED["cluster"]), unpack("cluster", tmp_path) / "results"
    files = (path for path in results.rglob("*") if path.is_file())
    cluster.store.objects |= {path.relative_to(results).as_posix(): path.read_bytes() for path in files}
    cluster.kube.resources |= {body["metadata"]["name"]: body for body in released["resources"]}
    for body in released["resources"]:
        body["metadata"]["resourceVersion"] = "1"
    cluster.kube.config_maps |= released["sources"]["configMaps"]
    cluster.add_files("catalog", released["sources"]["git"]["commits"][-1]["files"])
    cluster.settings = released["installation"] | {"gatewayHost": "127.0.0.1"}
    del cluster.settings["drainSeconds"]  # The chart gives it to the gateway alone now.
    cluster.kube.image_ids["localhost/skilltrial:test"] = "sha256:0"
    return cluster


async def test_an_upgrade_leaves_finished_resources_as_they_are_and_resumes_a_capped_one(upgraded):
    before = copy.deepcopy(upgraded.kube.resources)
    async with upgraded.operator():
        await upgraded.edit("capped", budget={"concurrency": 8})
        status = await upgraded.at_rest("capped")
        await until(lambda: sum(upgraded.store.listed[key] for key in upgraded.store.listed if "/shards/" in key) >= 4)
    assert (status["phase"], status["trials"]["graded"], status["trials"]["stored"]) == ("Complete", 24, 0)
    assert status["costUsd"] == pytest.approx(before["capped"]["status"]["costUsd"] + 13 * CALL_USD)
    assert len(upgraded.agents.jobs) == 13
    assert set(upgraded.kube.written) == {"capped"}
    for name in before.keys() - {"capped"}:
        now = dict(upgraded.status(name))
        is_owned = "ownerReferences" in before[name]["metadata"]
        assert (now.pop("observed", None) is None) == is_owned
        assert now == before[name]["status"]


async def test_a_resource_of_the_first_release_can_be_edited_and_pays_only_for_what_is_new(upgraded):
    before = upgraded.status("lone")
    async with upgraded.operator():
        await until(lambda: "observed" in before)
        attempts = upgraded.kube.resources["lone"]["spec"]["attempts"]
        await upgraded.edit("lone", attempts=attempts + 1, validation={"enabled": False}, budget={"concurrency": 8})
        status = await upgraded.at_rest("lone")
    assert (status["phase"], status["run"]) == ("Complete", 2), status["message"]
    assert len(upgraded.agents.jobs) == status["trials"]["graded"] - before["trials"]["graded"] > 0


async def test_after_an_upgrade_the_same_manifests_pay_for_no_trial_again(upgraded):
    async with upgraded.operator():
        await upgraded.sweep("third")
        swept = await upgraded.at_rest("third")
        lone = await measured(upgraded, "lone-again", source="lone")
    assert (swept["skills"]["measured"], swept["costUsd"]) == (3, 0)  # A new judge grades them again.
    assert lone["results"][0]["score"] == upgraded.status("lone")["results"][0]["score"]
    assert upgraded.agents.jobs == []
    assert upgraded.model.calls - upgraded.model.judgements == upgraded.model.classifications == 1


async def test_after_an_upgrade_old_trials_are_regraded_and_reused_as_baselines(upgraded):
    upgraded.kube.config_maps["revised"]["SKILL.md"] += "Revised again."
    checks = {
        "evals": [
            c | {"assertions": [{"type": "contains", "phrase": "know"}]}
            for c in json.loads(upgraded.kube.config_maps["lone"]["evals.json"])["evals"]
        ]
    }
    for case in checks["evals"]:
        case.pop("expected_output", None)
    for name in ("lone", "revised"):
        upgraded.kube.config_maps[name]["evals.json"] = json.dumps(checks)
    async with upgraded.operator():
        regraded = await measured(upgraded, "anew", source="lone", reuse={"evaluation": "lone", "trials": "all"})
        assert upgraded.agents.jobs == []
        revised = await measured(upgraded, "next", source="revised", reuse={"evaluation": "lone"})
    assert (regraded["results"][0]["lift"]["value"], regraded["costUsd"]) == (-1, 0)
    assert (revised["results"][0]["pairs"], revised["results"][0]["reusedTrials"]) == (2, 2)
    assert [bool(job.skills) for job in upgraded.agents.jobs] == [True, True]


@pytest.mark.parametrize("kind", ["evaluate", "sweep"])
@pytest.mark.parametrize("is_gated_later", [False, True])
async def test_a_case_that_broke_is_retested_and_fails_the_gate(cluster, make_skill, kind, is_gated_later):
    suite = read_suite(skill := make_skill(cases(6)), skill)
    scores = {keys_v1.question(case): [1, 1, 1] for case in suite.cases}
    blessing = {"agent": "chat", "model": "held", "judges": ["held"], "reviewer": "one", "synthetic": False}
    blessing |= {"blessedAt": "2026-01-01T00:00:00Z", "skillDigest": "0", "scores": scores}
    cluster.add_files("blessed", skill_files(cases(6)) | {"evals/blessed.json": json.dumps({"blessings": [blessing]})})
    cluster.agents.knows = lambda job: job.skills and "(4)" not in job.prompt
    gate, create = {"gate": {"noRegression": True}}, cluster.store.create

    async def create_slowly(key, data):
        if "retests" in key:  # A sweep looks at its evaluations meanwhile, and must not ask for the retests again.
            await asyncio.sleep(0.1)
        return await create(key, data)

    cluster.store.create = create_slowly
    async with cluster.operator():
        await getattr(cluster, kind)("demo", "blessed", **({} if is_gated_later else gate))
        await cluster.at_rest("demo")
        if is_gated_later:
            await cluster.edit("demo", **gate)
        status = await cluster.at_rest("demo")
    assert "case '4' has broken: good in 0 of 11 trials" in condition(status, "GatePassed")["message"]
    assert len(cluster.agents.jobs) == status["trials"]["graded"] == 12 + 10


async def test_a_gate_that_is_undecided_is_not_passed(cluster):
    async with cluster.operator():
        gate = condition(await measured(cluster, "demo", gate={"minLift": 0.05}), "GatePassed")
    assert (gate["status"], gate["reason"]) == ("False", "GateUndecided")
    assert "would show helps" in gate["message"]
