"""Settings that change under the operator, and failed work whose cause is mended."""

import asyncio
import copy
from datetime import timedelta

import pytest

from harness.fake_cluster import condition
from harness.gateway import CALL_USD, until
from harness.reconciling import quick_cluster, reaches
from harness.skills import FACT, cases, catalog, skill_files
from skilltrial.errors import Unavailable
from skilltrial_gateway.upstream import ModelResponse
from skilltrial_operator import controller
from skilltrial_operator.reconciling import retries

KINDS = pytest.mark.parametrize(("kind", "trials"), [("evaluate", 6), ("sweep", 8)])
REFUSAL = ModelResponse(401, b'{"error": {"message": "this key was revoked"}}')
GPU = {"image": "skilltrial:1", "resources": {"limits": {"nvidia.com/gpu": 2}}}


@pytest.fixture
def cluster(monkeypatch):
    cluster = quick_cluster(monkeypatch)
    cluster.settings["models"]["scripted"]["baseUrl"] = "http://old.example.test/v1"
    return cluster


async def begin(cluster, kind, method=None, **controls):
    await (
        cluster.sweep("demo", template=method, **controls)
        if kind == "sweep"
        else cluster.evaluate("demo", **method or {}, **controls)
    )


async def hold_first_pair(cluster, kind, method=None):
    cluster.agents.may_finish.clear()
    await begin(cluster, kind, method, budget={"concurrency": 2})
    await until(lambda: cluster.agents.working == 2)


@KINDS
@pytest.mark.parametrize("restarts", [False, True])
@pytest.mark.parametrize(("part", "name"), [("models", "scripted"), ("profiles", "default")])
async def test_work_resumes_when_what_it_names_is_defined(cluster, kind, trials, restarts, part, name):
    whole = copy.deepcopy(cluster.settings)
    cluster.settings[part][name]["namespaces"] = ["another-team"]
    async with cluster.operator():
        await begin(cluster, kind)
        assert f"{name!r} is defined for team" in (await cluster.at_rest("demo"))["message"]
        cluster.settings = whole
        if not restarts:
            await cluster.upgrade()
            await reaches(cluster, "demo", "Complete")
    async with cluster.operator():
        assert (await reaches(cluster, "demo", "Complete"))["trials"]["graded"] == trials


@KINDS
@pytest.mark.parametrize("signal", ["new key", "annotation", "time"])
async def test_work_that_a_revoked_key_stopped_goes_on_where_it_was(cluster, monkeypatch, kind, trials, signal):
    if signal == "time":
        monkeypatch.setattr(retries, "FIRST_PAUSE", timedelta(seconds=0.1))
    answer = cluster.model.reply
    async with cluster.operator():
        await hold_first_pair(cluster, kind)
        cluster.model.reply = REFUSAL
        cluster.agents.may_finish.set()
        assert "this key was revoked" in (await reaches(cluster, "demo", "Failed"))["message"]
        cluster.model.reply = answer
        if signal == "new key":
            cluster.keys_revision = "second"
        elif signal == "annotation":
            await cluster.annotate("demo", retry="1")
        status = await reaches(cluster, "demo", "Complete")
    assert (status["run"], status["trials"]["graded"], status["trials"]["lost"]) == (1, trials, 0)
    assert status["costUsd"] == pytest.approx(trials * CALL_USD)


@pytest.mark.parametrize("kind", ["evaluate", "sweep"])
async def test_a_source_that_arrives_after_its_manifest_is_found(cluster, monkeypatch, kind):
    monkeypatch.setattr(retries, "FIRST_PAUSE", timedelta(seconds=0.02))
    async with cluster.operator():
        await getattr(cluster, kind)("demo", "late")
        await reaches(cluster, "demo", "Failed")
        cluster.add_files("late", skill_files(cases(1)))
        await reaches(cluster, "demo", "Complete")


async def test_tries_by_the_clock_come_to_an_end_and_write_nothing(cluster, monkeypatch):
    monkeypatch.setattr(retries, "FIRST_PAUSE", timedelta(microseconds=100))
    read, fetches = cluster.kube.read_config_map, []

    async def counting(namespace, name):
        fetches.extend([name] if name == "absent" else [])
        return await read(namespace, name)

    cluster.kube.read_config_map = counting
    async with cluster.operator():
        await cluster.evaluate("demo", "absent")
        await until(lambda: len(fetches) == 1 + retries.MAX_TRIES)
        await asyncio.sleep(0.25)  # The next pause would be 0.1 s.
    assert len(fetches) == 1 + retries.MAX_TRIES
    assert cluster.kube.written == ["demo"] * 2


async def test_a_failure_that_costs_money_is_not_tried_again_for_what_cannot_mend_it(cluster, monkeypatch):
    monkeypatch.setattr(retries, "FIRST_PAUSE", timedelta(0))
    cluster.agents.breaks = lambda job: True
    async with cluster.operator():
        await cluster.evaluate("demo")
        await reaches(cluster, "demo", "Failed")
        cluster.agents.breaks, cluster.keys_revision = lambda job: False, "second"
        cluster.settings["models"]["another"] = {"model": "another"}
        await cluster.upgrade()
        await cluster.evaluate("later", "catalog-of-none")
        await cluster.at_rest("later")
        await asyncio.sleep(0.1)
        assert cluster.status("demo")["phase"] == "Failed"
        await cluster.annotate("demo", retry="1")
        await reaches(cluster, "demo", "Complete")


@KINDS
async def test_the_retry_annotation_runs_lost_trials_again(cluster, kind, trials):
    cluster.agents.breaks = lambda job: "(1)" in job.prompt and job.skills
    async with cluster.operator():
        await begin(cluster, kind)
        lost = (await cluster.at_rest("demo"))["trials"]["lost"]
        cluster.agents.breaks, jobs = lambda job: False, len(cluster.agents.jobs)
        await cluster.annotate("demo", retry="1")
        await until(lambda: cluster.status("demo")["trials"]["graded"] == trials)
        assert (await cluster.at_rest("demo"))["observed"]["retry"] == "1"
    assert len(cluster.agents.jobs) - jobs == lost > 0


@KINDS
async def test_a_mended_profile_replaces_a_run_that_graded_nothing_under_the_same_cap(cluster, kind, trials):
    cluster.kube.image_ids["broken:1"] = "sha256:broken"
    cluster.settings["profiles"]["own"] = {"image": "broken:1"}
    cluster.agents.breaks = lambda job: True
    method = {"sandbox": {"profile": "own"}, "agents": [{"name": "builtin", "model": "scripted"}]}
    async with cluster.operator():
        await begin(cluster, kind, method, budget={"usd": 50})
        failed = await reaches(cluster, "demo", "Failed")
        cluster.agents.breaks, cluster.settings["profiles"]["own"]["image"] = lambda job: False, "skilltrial:1"
        await cluster.upgrade()
        status = await reaches(cluster, "demo", "Complete", run=2)
    assert status["trials"]["graded"] == trials
    assert cluster.kube.created_pods[-1]["spec"]["containers"][0]["image"] == "skilltrial:1"
    assert status["carriedUsd"] == failed["costUsd"] > 0


@KINDS
async def test_a_new_address_price_or_budget_stops_nothing_and_repeats_nothing(cluster, kind, trials):
    async with cluster.operator():
        await hold_first_pair(cluster, kind)
        cluster.settings["models"]["scripted"] |= {
            "baseUrl": "http://new.example.test/v1",
            "price": {"input": 1, "output": 2},
        }
        cluster.settings["profiles"]["default"]["pod"] = {"priorityClassName": "low"}
        cluster.settings["namespaceBudgets"] = [{"usd": 100, "clusterQueue": "own"}]
        await cluster.upgrade()
        cluster.agents.may_finish.set()
        status = await cluster.at_rest("demo")
    assert (status["phase"], status["run"], len(cluster.agents.jobs)) == ("Complete", 1, trials)
    assert [event["reason"] for event in cluster.kube.events] == ["Planned", "Measured"]
    pods = [pod for pod in cluster.kube.created_pods if pod["metadata"]["name"].startswith("trial-")]
    placed = [
        (p["spec"].get("priorityClassName"), p["metadata"]["labels"].get("kueue.x-k8s.io/queue-name")) for p in pods
    ]
    assert placed == [(None, None)] * 2 + [("low", "own")] * (trials - 2)


@KINDS
async def test_a_run_follows_its_model_to_a_new_address_across_a_restart(cluster, kind, trials):
    async with cluster.operator():
        await begin(cluster, kind, budget={"usd": 0.35, "concurrency": 1})
        assert (await cluster.at_rest("demo"))["trials"]["graded"]
    cluster.settings["models"]["scripted"]["baseUrl"] = "http://new.example.test/v1"
    async with cluster.operator():
        await cluster.edit("demo", budget={"concurrency": 8})
        status = await cluster.at_rest("demo")
    assert (status["phase"], status["run"], len(cluster.store.records("executions"))) == ("Complete", 1, trials)


@KINDS
@pytest.mark.parametrize("remedy", ["restore", "rerun"])
async def test_no_trial_of_a_redefined_model_joins_a_run_of_the_old_one(cluster, kind, trials, remedy):
    async with cluster.operator():
        await hold_first_pair(cluster, kind)
        cluster.settings["models"]["scripted"]["temperature"] = 2
        await cluster.upgrade()
        cluster.agents.may_finish.set()
        await until(lambda: condition(cluster.status("demo"), "Failed")["reason"] == "InvalidInput")
        assert "'scripted' was redefined after planning" in cluster.status("demo")["message"]
        assert cluster.status("demo")["trials"]["graded"] == len(cluster.agents.jobs) == 2
        if remedy == "restore":
            del cluster.settings["models"]["scripted"]["temperature"]
            await cluster.upgrade()
        else:
            await cluster.annotate("demo", rerun="1")
        await reaches(cluster, "demo", "Complete")
    assert len(cluster.agents.jobs) == trials + (2 if remedy == "rerun" else 0)


async def test_a_namespaces_cap_and_slots_change_live(cluster):
    cluster.settings["namespaceBudgets"] = [{"usd": 0.35, "concurrency": 1}]
    async with cluster.operator():
        await cluster.evaluate("demo")
        await reaches(cluster, "demo", "Capped")
        assert cluster.agents.most_at_once == 1
        cluster.agents.may_finish.clear()
        cluster.settings["namespaceBudgets"] = [{"usd": 100, "concurrency": 2}]
        await cluster.upgrade()
        await until(lambda: cluster.agents.working == 2)
        cluster.agents.may_finish.set()
        await reaches(cluster, "demo", "Complete")


async def test_settings_that_belong_with_a_new_pod_or_cannot_be_read_are_left(cluster, caplog):
    async with cluster.operator():
        cluster.settings["profiles"]["default"] |= {"image": "skilltrial:2", "hasReleaseImage": True}
        cluster.settings["sources"] = [{"prefix": "https://git.example.test"}]
        await cluster.upgrade()
        cluster.settings["ofALaterRelease"] = True
        await cluster.upgrade()
        await cluster.evaluate("demo")
        await cluster.evaluate("git", skill={"git": {"url": "https://git.example.test/skills"}})
        await reaches(cluster, "demo", "Complete")
        assert "is not an allowed source" in (await cluster.at_rest("git"))["message"]
    assert {pod["spec"]["containers"][0]["image"] for pod in cluster.kube.created_pods} == {"skilltrial:1"}
    assert "the settings stay as they were: ofALaterRelease" in caplog.text


@KINDS
@pytest.mark.parametrize("allowed", [0, 1])
async def test_a_team_without_gpus_gets_no_gpu_pod_until_it_is_given_some(cluster, kind, trials, allowed):
    cluster.settings["profiles"]["gpu"], cluster.settings["namespaceBudgets"] = GPU, [{"gpus": allowed}]
    async with cluster.operator():
        await begin(cluster, kind, {"sandbox": {"profile": "gpu"}})
        refused = await cluster.at_rest("demo")
        assert f"each of its trials needs 2, and the namespace may hold {allowed}" in refused["message"]
        assert (refused["phase"], cluster.kube.created_pods) == ("Failed", [])
        cluster.agents.may_finish.clear()
        cluster.settings["namespaceBudgets"] = [{"gpus": 7}]
        await cluster.upgrade()
        await until(lambda: cluster.agents.working == 2)
        await cluster.evaluate("cpu", fresh=True, budget={"concurrency": 2})
        await until(lambda: cluster.agents.working == 4)
        cluster.agents.may_finish.set()
        assert (await reaches(cluster, "demo", "Complete"))["trials"]["graded"] == trials


async def test_gpus_that_are_taken_away_let_the_trials_under_way_finish(cluster):
    cluster.settings["profiles"]["gpu"] = GPU
    async with cluster.operator():
        await hold_first_pair(cluster, "evaluate", {"sandbox": {"profile": "gpu"}})
        cluster.settings["namespaceBudgets"] = [{"gpus": 0}]
        await cluster.upgrade()
        cluster.agents.may_finish.set()
        status = await cluster.at_rest("demo")
    assert condition(status, "Failed")["reason"] == "NoGpuBudget"
    assert status["trials"]["graded"] == len(cluster.kube.created_pods) == 2


async def test_a_sweep_that_lost_a_skill_has_failed_and_keeps_the_others_results(cluster):
    cluster.agents.breaks = lambda job: "Doomed" in job.prompt
    cluster.add_files("catalog", catalog({"one": (cases(2), FACT), "two": (cases(1, "Doomed."), FACT)}))
    async with cluster.operator():
        await cluster.sweep("demo")
        status = await cluster.at_rest("demo")
        cluster.agents.breaks = lambda job: False
        await cluster.annotate("demo", retry="1")
        mended = await reaches(cluster, "demo", "Complete")
    assert (status["phase"], condition(status, "Failed")["reason"]) == ("Failed", "SkillsLost")
    assert status["message"].startswith("1 of 2 skills could not be measured; for example skills/two: ")
    assert (status["summary"]["progress"], [entry["skill"] for entry in status["top"]]) == ("2/2, 1 failed", ["one"])
    assert [condition(each, "Degraded")["status"] for each in (status, mended)] == ["True", "False"]


async def test_a_sweep_that_the_first_release_called_complete_stays_so_until_it_is_asked_to_retry(cluster):
    cluster.agents.breaks = lambda job: "Doomed" in job.prompt
    cluster.add_files("catalog", catalog({"one": (cases(2), FACT), "two": (cases(1, "Doomed."), FACT)}))
    async with cluster.operator():
        await cluster.sweep("demo")
        status = await cluster.at_rest("demo")
    kept = [each for each in status["conditions"] if each["type"] == "Planned"]
    status |= {"phase": "Complete", "conditions": kept, "report": None}
    del status["observed"]
    async with cluster.operator():
        await until(lambda: cluster.status("demo")["report"])
        assert cluster.status("demo")["phase"] == "Complete"
        await cluster.annotate("demo", retry="1")
        await reaches(cluster, "demo", "Failed")


async def test_a_broken_skill_degrades_its_sweep_and_one_without_cases_does_not(cluster):
    cluster.add_files(
        "broken", catalog({"one": (cases(2), FACT), "two": (cases(2), FACT)}) | {"skills/two/evals/evals.json": "{"}
    )
    async with cluster.operator():
        await cluster.sweep("bare")
        await cluster.sweep("broken", "broken")
        bare, broken = [await cluster.at_rest(name) for name in ("bare", "broken")]
    assert [(s["phase"], condition(s, "Degraded")["status"]) for s in (bare, broken)] == [
        ("Complete", "False"),
        ("Complete", "True"),
    ]
    assert [event["reason"] for event in cluster.kube.events if event["type"] == "Warning"] == ["SkillsFailed"]


async def test_pods_that_cannot_be_adopted_yet_hold_up_only_their_namespace(cluster, monkeypatch):
    monkeypatch.setattr(controller, "COUNTING_SECONDS", 0.01)
    cluster.settings["models"]["keyless"] = {"model": "held"}
    cluster.gateway._upstreams["keyless"] = cluster.model
    async with cluster.operator():
        await hold_first_pair(cluster, "evaluate", {"agents": [{"name": "chat", "model": "keyless"}]})
        left = dict(cluster.kube.pods)
    cluster.kube.pods |= left
    cluster.agents.may_finish.set()
    server, has_key = cluster.gateway.server, False

    async def without_key(model):
        if model == "keyless" and not has_key:
            raise Unavailable("the gateway cannot use the model")
        return await server(model)

    cluster.gateway.server = without_key
    async with cluster.operator():
        await cluster.evaluate("neighbour")
        await cluster.evaluate("other", namespace="another-team")
        await reaches(cluster, "other", "Complete")
        assert cluster.status("neighbour")["trials"]["graded"] == 0
        assert left.keys() <= cluster.kube.pods.keys()
        has_key = True
        await reaches(cluster, "neighbour", "Complete")
        await reaches(cluster, "demo", "Complete")
